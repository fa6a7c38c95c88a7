import pytest
from hypothesis import settings

import tests.offline  # Before anything imports Ray.
import tests.site.sitecustomize  # noqa: F401

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="module")
def ray_runtime():
    """An embedded Ray that claims four CPUs, so that tests can place actors on any machine.

    It ends with the file, since an idle Ray keeps using the CPU.
    """
    from rllib_nodeq.algorithms import runtime

    runtime.start_ray(num_cpus=4)
    yield
    runtime.stop_ray()


@pytest.fixture
def build(request):
    """Return a function that builds an algorithm from a config, and stop them all afterwards."""
    from rllib_nodeq.algorithms import runtime

    algorithms = []

    def build(config):
        if runtime.remote_workers(config):
            request.getfixturevalue("ray_runtime")
        algorithms.append(config.build_algo())
        return algorithms[-1]

    yield build
    for algorithm in algorithms:
        algorithm.stop()
