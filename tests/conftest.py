"""Keeps every test, and every process that it starts, off the network and out of the real home."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
# Short, because Ray's socket paths have a length limit.
SCRATCH = Path(tempfile.mkdtemp(prefix="nq"))
# With this file in the home folder, Ray does not probe cloud metadata addresses.
(SCRATCH / "ray_bootstrap_config.yaml").write_text("{}")
os.environ.pop("RAY_ADDRESS", None)
os.environ.update(
    HOME=str(SCRATCH),
    RAY_TMPDIR=str(SCRATCH),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled://",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    GLOO_SOCKET_IFNAME="lo",
    OMP_NUM_THREADS="1",
    PYTHONPATH=str(ROOT),  # Workers import tests.tasks.
)

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(scope="session")
def ray_runtime():
    """An embedded Ray that claims four CPUs, so that tests can place actors on any machine."""
    from rllib_nodeq.algorithms import runtime

    runtime.start_ray(num_cpus=4)
    yield
    runtime.stop_ray()


@pytest.fixture
def build(ray_runtime):
    """Return a function that builds an algorithm from a config, and stop them all afterwards."""
    algorithms = []

    def build(config):
        algorithms.append(config.build_algo())
        return algorithms[-1]

    yield build
    for algorithm in algorithms:
        algorithm.stop()
