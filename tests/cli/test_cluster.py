import shutil
import subprocess

import pytest

from rllib_nodeq.experiments.run_folder import STEPS, RunFolder
from tests.cli.cluster import running_cluster, status_without_token
from tests.cli.commands import SMALL, error_of, nodeq, score, succeeds, wait_for
from tests.offline import ROOT


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        yield running


def test_the_cluster_needs_a_token_and_lacks_this_package(cluster):
    assert status_without_token(f"{cluster.url}/api/jobs/") == 401
    importing = [cluster.python, "-c", "import rllib_nodeq"]
    assert subprocess.run(importing, env=cluster.env, cwd=cluster.folder, check=False).returncode


def test_a_tuned_example_runs_as_a_job(cluster, tmp_path):
    job = cluster.submit("tuned_examples", "platform_nodeq.py", "--steps", 300, "--out", tmp_path)
    assert job.wait(200) == 1  # So few steps miss the example's target.
    assert RunFolder(tmp_path).read_progress()[-1][STEPS] == "300"
    assert 0 < score(tmp_path)["return_mean"] < 0.99


def test_a_users_environment_trains_on_the_second_node_and_survives_its_loss(cluster, tmp_path):
    project, run = tmp_path / "project", RunFolder(tmp_path / "shared")
    project.mkdir()
    shutil.copy(ROOT / "tests" / "tasks.py", project / "my_task.py")
    arguments = ("train", "my_task:Aim", "--steps", 8000, "--num-env-runners", 1, "--out", run.path)
    job = cluster.submit(project, "-m", "rllib_nodeq", *arguments, *SMALL)
    wait_for(run.read_progress, job)
    cluster.kill(cluster.worker)
    assert job.wait(200) == 0
    progress = run.read_progress()
    healthy = [row["fault_tolerance/num_healthy_workers"] for row in progress]
    assert (healthy[0], healthy[-1], progress[-1][STEPS]) == ("1", "0", "8000")
    assert score(run.path, cwd=project)["return_mean"] > 0.95


def test_more_than_the_cluster_can_ever_hold_is_refused(cluster, tmp_path):
    joined = ("--address", f"127.0.0.1:{cluster.port}", "--out", tmp_path)
    result = nodeq("train", "nodeq/Platform-v0", *joined, "--num-env-runners", 9, env=cluster.env)
    assert result.returncode == 1
    assert "needs 9 CPUs" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--address", "ray://127.0.0.1:1"], "ray job submit"),
        (["--set", "num_gpus_per_learner=1"], "local learner needs a GPU"),
    ],
)
def test_a_driver_in_the_wrong_place_is_refused(tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert message in error_of("train", "nodeq/Platform-v0", "--out", tmp_path, *arguments)


def test_an_autoscaler_brings_up_the_workers_that_a_run_needs(tmp_path):
    with running_cluster(autoscaler=True) as growing:
        joined = ("--address", f"127.0.0.1:{growing.port}", "--out", tmp_path)
        succeeds(
            "train",
            "nodeq/Platform-v0",
            "--steps",
            300,
            "--num-env-runners",
            1,
            *joined,
            env=growing.env,
        )
    assert RunFolder(tmp_path).read_progress()[-1]["fault_tolerance/num_healthy_workers"] == "1"
