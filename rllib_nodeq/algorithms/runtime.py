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
    with mock.patch.dict(os.environ, _OFFLINE | token, HOME=home), private.loopback_address():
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


def warn_if_waiting(needed: Mapping[str, float]) -> None:
    """Say so if `needed` is not free right now."""
    free = ray.available_resources()
    for name, amount in needed.items():
        if amount > free.get(name, 0) + 1e-6:
            logger.warning("Waiting for %g %ss; %g are free.", amount, name, free.get(name, 0))
