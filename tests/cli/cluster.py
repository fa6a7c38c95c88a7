"""A real two-node cluster that has our dependencies, but not this package."""

import contextlib
import json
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

from tests.cli.commands import wait_for
from tests.offline import ROOT, SITE

COMMAND_STEPS = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)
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
    def __init__(self, folder, stack, autoscaler):
        self.folder, self.stack = folder, stack
        # A path file adds our site-packages without running its own path files, and it is one
        # of those that installs this checkout.
        venv.create(folder / "venv", symlinks=True)
        [site] = (folder / "venv").glob("lib/*/site-packages")
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        shutil.copy(SITE / "sitecustomize.py", site)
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
        if autoscaler:
            options.append(f"--autoscaling-config={self.fake_autoscaling()}")
        head = self.start_node("head", *RAY, "start", "--head", "--block", "--num-cpus=0", *options)
        wait_for(lambda: status_without_token(f"{self.url}/api/jobs/"), head, interval=0.5)
        if not autoscaler:
            second = SECOND_NODE.format(port=self.port, folder=folder)
            self.worker = self.start_node("worker", "-c", second)

    def fake_autoscaling(self):
        """Return a config for Ray's fake provider, which starts its nodes on this machine."""
        config = {
            "cluster_name": "fake",
            "max_workers": 1,
            "head_node_type": "ray.head.default",
            "provider": {"type": "fake_multinode", "use_node_id_as_ip": True},
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            "upscaling_speed": 1.0,
            "idle_timeout_minutes": 5,
            **{f"{step}_commands": [] for step in COMMAND_STEPS},
        }
        config["provider"] |= {"disable_node_updaters": True, "disable_launch_config_check": True}
        config["available_node_types"] = {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {
                "resources": {"CPU": 2, "object_store_memory": 10**8},
                "node_config": {},
                "max_workers": 1,
            },
        }
        self.env |= {"AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_FAKE_CLUSTER": "1"}
        self.env["RAY_enable_autoscaler_v2"] = "0"
        config["provider"]["gcs_address"] = f"127.0.0.1:{self.port}"
        (self.folder / "autoscaling.json").write_text(json.dumps(config))
        return self.folder / "autoscaling.json"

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

    def submit(self, working_dir, *entrypoint, **streams):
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
        return subprocess.Popen(list(map(str, command)), env=self.env, cwd=ROOT, **streams)


@contextlib.contextmanager
def running_cluster(autoscaler=False):
    with (
        tempfile.TemporaryDirectory(prefix="nq", ignore_cleanup_errors=True) as folder,
        contextlib.ExitStack() as stack,
    ):
        yield Cluster(Path(folder), stack, autoscaler)
