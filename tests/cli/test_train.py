import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image

from rllib_nodeq import NodeQError, load_policy
from rllib_nodeq.cli import launch
from rllib_nodeq.experiments.journal import Journal
from rllib_nodeq.experiments.run_folder import RETURN, STEPS, RunFolder
from tests.cli.commands import NODEQ, SMALL, error_of, nodeq, output_of, score, succeeds, wait_for

AIM = "tests.tasks:Aim"


def processes_marked(marker):
    """Return the ids of the processes that inherited `marker` in their environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if marker.encode() in path.read_bytes():
                found.append(path.parent.name)
        except OSError:
            continue
    return found


def test_train_evaluate_and_plot(tmp_path):
    marked = os.environ | {"NODEQ_TEST_MARKER": str(tmp_path)}
    result = succeeds("train", "nodeq/Platform-v0", "--steps", 3000, cwd=tmp_path, env=marked)
    run = tmp_path / "runs" / "platform-v0-1"
    *progress, last = result.stderr.splitlines()
    assert all(
        re.fullmatch(r"[\d,/]+ steps  return \S+  greedy \S+  [\d,]+ steps/s", line)
        for line in progress
    )
    assert last == "Saved in runs/platform-v0-1"
    time.sleep(1)
    assert not processes_marked(f"NODEQ_TEST_MARKER={tmp_path}")

    assert [row[STEPS] for row in RunFolder(run).read_progress()] == ["1000", "2000", "3000"]
    assert json.loads((run / "config.json").read_text())["settings"]["total_steps"] == 3000
    assert any(run.glob("events.out.tfevents.*"))
    assert score(run)["return_mean"] > 0.4  # Random actions get 0.15.
    pictures = [Path(line) for line in output_of("plot", run).splitlines()]
    assert [path.name for path in pictures] == ["learning_curve.png", "q_values.png", "episode.gif"]
    with Image.open(pictures[2]) as animation:
        assert animation.n_frames > 1


@pytest.mark.skipif(
    not shutil.which("strace") or not shutil.which("unshare") or os.geteuid(),
    reason="needs strace, and root for a network namespace",
)
def test_embedded_ray_uses_loopback_only_without_help(tmp_path):
    """Runs with none of the test suite's Ray settings, in a namespace that has no other network."""
    bare = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_"))}
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto",
        "-s",
        "0",
        "-o",
        tmp_path / "calls",
    ]
    arguments = ("train", AIM, "--steps", 300, "--num-env-runners", 1, "--out", tmp_path / "run")
    succeeds(*arguments, prefix=[*isolated, *traced], env=bare | {"HOME": str(tmp_path)})
    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'(?:connect|sendto)\(.*(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(52365)" not in calls  # The agent's usual port is left to any other Ray.


def test_a_run_survives_ctrl_c_and_then_a_kill_during_a_checkpoint(tmp_path):
    run, total = RunFolder(tmp_path), 7000
    start = [*NODEQ, "train", AIM, "--out", str(tmp_path)]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([*start, "--steps", str(total), *SMALL], **options) as process:
        wait_for(lambda: len(run.read_progress()) >= 2, process)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        assert "Stopped and saved at step" in process.communicate()[1]
    assert process.returncode == 130
    [first] = run.checkpoints()

    with subprocess.Popen(
        [*start, "--resume", "--set", "checkpoint_seconds=0.001"], **options
    ) as process:
        wait_for(lambda: run.checkpoints() != [first], process)
        wait_for(lambda: any(tmp_path.glob("checkpoints/.*.partial")), process, interval=0)
        os.killpg(process.pid, signal.SIGKILL)
    saved_at = int(run.checkpoints()[-1].name.removeprefix("step_"))

    output_of(*start[len(NODEQ) :], "--resume")
    returns = {int(row[STEPS]): float(row[RETURN]) for row in run.read_progress()}
    assert [int(row[STEPS]) for row in run.read_progress()] == sorted(returns)
    assert saved_at < max(returns) == total
    assert returns[saved_at + 1000] > returns[saved_at] - 0.1
    assert [path.name for path in sorted((tmp_path / "checkpoints").iterdir())] == [
        f"step_{total - 1000:012d}",
        f"step_{total:012d}",
    ]
    assert score(tmp_path)["return_mean"] > 0.95


@pytest.mark.parametrize(
    ("fault", "extra", "code"),
    [(None, ["--num-env-runners", "1"], 130), ("hang", [], 130), ("hang in C", [], 1)],
)
def test_sigterm_to_the_group_saves_even_if_the_simulator_hangs(tmp_path, fault, extra, code):
    run, flag = RunFolder(tmp_path / "run"), tmp_path / "struck"
    task = json.dumps({"fault": fault, "after": 80 if fault else 10**9, "flag": str(flag)})
    command = [*NODEQ, "train", "tests.tasks:Faulty", "--env-config", task, "--out", str(run.path)]
    with subprocess.Popen([*command, *SMALL, *extra], start_new_session=True) as process:
        wait_for(flag.exists if fault else run.read_progress, process)
        process.terminate()  # `timeout` signals the process, and then its group.
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(50) == code
    assert run.checkpoints()
    assert load_policy(run.path).act([5.0])


def test_json_stays_clean_when_a_simulator_prints_from_c(tmp_path):
    output_of(
        "train",
        "tests.tasks:Faulty",
        "--env-config",
        '{"fault": "print"}',
        "--steps",
        1,
        "--out",
        tmp_path,
    )
    result = succeeds("evaluate", tmp_path, "--json", "--episodes", 3)
    assert json.loads(result.stdout)["episodes"] == result.stderr.count("from C") == 3


def test_runs_that_start_together_get_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert launch.new_folder(AIM) != launch.new_folder(AIM)


def test_a_full_disk_under_the_events_is_reported(tmp_path):
    journal = Journal(RunFolder(tmp_path), 0)
    [events] = (
        entry
        for entry in Path("/proc/self/fd").iterdir()
        if "tfevents" in os.path.realpath(entry) and str(tmp_path) in os.path.realpath(entry)
    )
    with Path("/dev/full").open("wb") as full:
        os.dup2(full.fileno(), int(events.name))
    with pytest.raises(NodeQError, match="No space left"):
        journal.add({STEPS: 1, "time_this_iter_s": 1})
    journal.close()


@pytest.mark.usefixtures("ray_runtime")
def test_a_search_is_interrupted_resumed_ranked_and_exported(tmp_path):
    start = ["tune", AIM, "--out", str(tmp_path)]
    settings = ["--steps", "2000", "--trials", "3", "--set", "field=linear", *SMALL]
    with subprocess.Popen([*NODEQ, *start, *settings], start_new_session=True) as process:
        wait_for(lambda: any(tmp_path.glob("trials/*/checkpoint_*")), process)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    header, *rows = (
        line.split() for line in output_of(*start, "--resume").splitlines() if line.strip()
    )
    assert header[:3] == ["rank", "return", "steps"]
    assert [row[0] for row in rows] == ["1", "2", "3"]
    assert rows[0][2] == "2000"
    assert score(tmp_path)["return_mean"] > 0.9
    assert "nodeq tune" in error_of("train", AIM, "--out", tmp_path, "--resume")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nodeq/Platfrom-v0", "Unknown environment.*Platform"),
        ("train nowhere:Env", "No module named 'nowhere'"),
        ("train nodeq/Platform-v0 --set feild=mlp", "Did you mean 'field'"),
        ("train nodeq/Platform-v0 --set lr=fast", "Bad value 'fast' for lr"),
        ("train nodeq/Platform-v0 --set lr", "KEY=VALUE"),
        ("train nodeq/Platform-v0 --set field=cubic", "Cannot find 'cubic'"),
        ("train nodeq/Platform-v0 --steps 0", "Bad value 0 for total_steps"),
        ("train nodeq/Platform-v0 --env-config {", "not valid JSON"),
        ('train nodeq/Platform-v0 --env-config {"nois":1}', "Cannot build.*nois"),
        ("train nodeq/Platform-v0 --out used", "already in use"),
        ("train nodeq/Platform-v0 --out nowhere://run", "Cannot use nowhere://run"),
        ("imitate nodeq/GridWorld-v0 --set steps=9", "K is iterations"),
        ("train nodeq/Platform-v0 --out missing --resume", "config.json is missing"),
        ("train nodeq/Platform-v0 --out used --resume", "config.json is missing or damaged"),
        ("evaluate missing", "missing does not exist"),
        ("plot used", "No policy found"),
    ],
)
def test_bad_input_gets_one_line_before_ray_starts(tmp_path, monkeypatch, arguments, message):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "config.json").write_text("{")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rllib_nodeq.algorithms.runtime.start_ray", pytest.fail)
    assert re.search(message, error_of(*arguments.split()))
    assert [path.name for path in tmp_path.iterdir()] == ["used"]


def test_help_imports_nothing_heavy():
    result = nodeq("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numpy", "gymnasium"}
