"""Jobs on a real two-node cluster that has our dependencies, but not this package."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import urllib.error
import urllib.request
import venv
from pathlib import Path

import pytest

from rllib_nodeq.run_folder import STEPS, RunFolder
from tests.cli.commands import SMALL, score, wait_for

ROOT = Path(__file__).parent.parent.parent
RAY = ["-m", "ray.scripts.scripts"]
# `ray start --address` declines under the setting that keeps Ray on loopback, so the second
# node is started as Ray's own test clusters start theirs.
SECOND_NODE = """
import signal
from ray._private.node import Node
from ray._private.parameter import RayParams

settings = RayParams(
    gcs_address="127.0.0.1:{port}", num_cpus=2, object_store_memory=10**8,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0,
    temp_dir="{folder}/second",  # Nodes that shared a folder would delete the files of each other.
)
node = Node(settings, head=False)
print("Ray runtime started")
signal.pause()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def status_without_token(url):
    try:
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).status
        )
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        # A path file adds our site-packages without running its own path files, and it is one
        # of those that installs this checkout.
        venv.create(folder / "venv", symlinks=True)
        [site] = (folder / "venv").glob("lib/*/site-packages")
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        self.python = str(folder / "venv" / "bin" / "python")
        self.env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(folder),
            "PATH": f"{folder}/venv/bin:{os.environ['PATH']}",
        }
        self.port, dashboard = free_port(), free_port()
        self.url = f"http://127.0.0.1:{dashboard}"
        # The head has no CPUs to give, so env runners must go to the second node.
        ports = {"port": self.port, "dashboard-port": dashboard}
        ports |= {
            name: free_port() for name in ("ray-client-server-port", "dashboard-agent-listen-port")
        }
        options = [f"--{name}={port}" for name, port in ports.items()]
        head = self.start_node("head", *RAY, "start", "--head", "--block", "--num-cpus=0", *options)
        wait_for(lambda: status_without_token(f"{self.url}/api/jobs/"), head, interval=0.5)
        self.worker = self.start_node(
            "worker", "-c", SECOND_NODE.format(port=self.port, folder=folder)
        )

    def start_node(self, name, *arguments):
        log = self.folder / f"{name}.log"
        node = subprocess.Popen(
            [self.python, "-u", *arguments],
            env=self.env,
            cwd=self.folder,
            start_new_session=True,
            stdout=self.stack.enter_context(log.open("w")),
        )
        self.stack.callback(self.kill, node)
        wait_for(lambda: "Ray runtime started" in log.read_text(), node)
        return node

    def kill(self, node):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGKILL)
        node.wait()

    def submit(self, working_dir, *entrypoint):
        """Run the documented command."""
        options = [
            "--address",
            self.url,
            "--runtime-env",
            "cluster/runtime_env.yaml",
            "--working-dir",
            working_dir,
        ]
        command = [sys.executable, *RAY, "job", "submit", *options, "--", "python", *entrypoint]
        return subprocess.Popen(list(map(str, command)), env=self.env, cwd=ROOT)


@pytest.fixture(scope="module")
def cluster():
    with (
        tempfile.TemporaryDirectory(prefix="nq", ignore_cleanup_errors=True) as folder,
        contextlib.ExitStack() as stack,
    ):
        yield Cluster(Path(folder), stack)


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
