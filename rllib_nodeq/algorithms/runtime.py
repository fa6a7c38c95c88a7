"""Starting or joining Ray, and checking that a job can fit on it."""

import atexit
import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import ray

import nodeq_envs
import rllib_nodeq
from rllib_nodeq.algorithms import private
from rllib_nodeq.errors import NodeQError

logger = logging.getLogger(__name__)

_OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
}


def start_ray(address: str | None = None, **options: Any) -> None:
    """Make sure that Ray is running; it stops with this process.

    With no `address` and no RAY_ADDRESS (which a Ray job has), Ray starts embedded, and neither
    listens nor connects beyond loopback.

    Args:
        address: A cluster to join. This package is sent to its workers.
        **options: For `ray.init`.
    """
    if ray.is_initialized():
        return
    options = {"logging_level": logging.WARNING, **options}
    if (address or os.environ.get("RAY_ADDRESS", "local")) == "local":
        _start_embedded(options)
        return
    if address is not None:
        runtime_env = options.setdefault("runtime_env", {})
        runtime_env["py_modules"] = [*runtime_env.get("py_modules", []), rllib_nodeq, nodeq_envs]
    try:
        ray.init(address, **options)
    except ConnectionError as error:
        raise NodeQError(f"Cannot join the Ray cluster at {address}: {error}") from None


def stop_ray() -> None:
    """Leave the cluster, and end it if it is embedded."""
    ray.shutdown()


def _start_embedded(options: dict[str, Any]) -> None:
    # Ray asks cloud metadata services where it runs, even with usage reports off, unless it
    # finds this file in its home folder. Workers get the real home back.
    home = tempfile.mkdtemp(prefix="nodeq-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    runtime_env = options.setdefault("runtime_env", {})
    runtime_env["env_vars"] = {"HOME": str(Path.home()), **runtime_env.get("env_vars", {})}
    # A token in the environment is found under either home.
    token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)}
    with (
        mock.patch.dict(os.environ, _OFFLINE | token, HOME=home),
        private.loopback_address(),
        private.any_agent_port(),
    ):
        ray.init("local", include_dashboard=False, **options)


def require_resources(needed: Mapping[str, float]) -> None:
    """Raise if the cluster can never supply `needed`, since Ray would wait for ever."""
    total, limits = ray.cluster_resources(), private.autoscaling_limits()
    for name, amount in needed.items():
        most = max(total.get(name, 0), limits.get(name, 0))
        if amount > most + 1e-6:
            raise NodeQError(
                f"This run needs {amount:g} {name}s, but the cluster has {most:g}. Use fewer env "
                "runners or learners, or ask for less for each."
            )


def require_room(config: Any) -> None:
    """Check that an AlgorithmConfig's actors can fit, and say so if they must wait."""
    if ray.util.get_current_placement_group() is not None:  # Tune has reserved it already.
        return
    runners = config.num_env_runners + config.evaluation_num_env_runners
    learner_cpus = config.num_cpus_per_learner
    if learner_cpus == "auto":
        learner_cpus = 0 if config.num_gpus_per_learner else 1
    learner_gpus = max(1, config.num_learners) * config.num_gpus_per_learner
    needed = {
        "CPU": runners * config.num_cpus_per_env_runner + config.num_learners * learner_cpus,
        "GPU": runners * config.num_gpus_per_env_runner + learner_gpus,
        **{name: runners * each for name, each in config.custom_resources_per_env_runner.items()},
    }
    require_resources(needed)
    free = ray.available_resources()
    for name, amount in needed.items():
        if amount > free.get(name, 0) + 1e-6:
            logger.warning("Waiting for %g %ss; %g are free.", amount, name, free.get(name, 0))
