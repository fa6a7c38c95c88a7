"""Starting or joining Ray, and checking that a job can fit on it."""

import atexit
import contextlib
import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ray
import torch

import nodeq_envs
import rllib_nodeq
from rllib_nodeq.algorithms import private
from rllib_nodeq.errors import NodeQError

logger = logging.getLogger(__name__)

_OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    **({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
    **({"GLOO_SOCKET_IFNAME": "lo0"} if sys.platform == "darwin" else {}),
}
_TOKEN = secrets.token_hex(32)  # Ray keeps the first that a process gives it.
_REMEDY = "Use fewer env runners or learners, or ask for less for each."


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
    target = address or os.environ.get("RAY_ADDRESS") or "local"
    if target == "local":
        _start_embedded(options)
        return
    if target.startswith(("ray://", "http://", "https://")):
        raise NodeQError(
            f"The driver must run on the cluster, and {target} is a way in from outside. Use "
            "`ray job submit`, or the head's HOST:6379 from one of its nodes."
        )
    if address is not None:
        runtime_env = options.setdefault("runtime_env", {})
        runtime_env["py_modules"] = [*runtime_env.get("py_modules", []), rllib_nodeq, nodeq_envs]
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError) as error:
        raise NodeQError(f"Cannot join the Ray cluster at {target}: {error}") from None


def is_running() -> bool:
    """Whether this process has started or joined Ray."""
    return ray.is_initialized()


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
    token = os.environ.get("RAY_AUTH_TOKEN") or _TOKEN
    with (
        _environment(_OFFLINE | {"RAY_AUTH_TOKEN": token, "HOME": home}),
        private.loopback_address(),
        private.embedded_processes(),
    ):
        ray.init("local", include_dashboard=False, **options)


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    usual = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(usual)


def remote_workers(config: Any) -> list[dict[str, float]]:
    """Return the resources of each actor that an AlgorithmConfig asks for."""
    runner = {"CPU": config.num_cpus_per_env_runner, "GPU": config.num_gpus_per_env_runner}
    cpus, gpus = config.num_cpus_per_learner, config.num_gpus_per_learner
    learner = {"CPU": (0 if gpus else 1) if cpus == "auto" else cpus, "GPU": gpus}
    runners = config.num_env_runners + config.evaluation_num_env_runners
    return [
        *[runner | config.custom_resources_per_env_runner] * runners,
        *[learner | (config.custom_resources_per_learner or {})] * config.num_learners,
    ]


def make_room(config: Any) -> None:
    """Start Ray if `config` has remote workers, and check that they and a local learner fit."""
    if config.num_gpus_per_learner and not config.num_learners and not torch.cuda.is_available():
        raise NodeQError(
            "A local learner needs a GPU on this machine, which has none. To use one on another "
            "node, set num_learners=1."
        )
    if not (workers := remote_workers(config)):
        return
    start_ray()
    if ray.util.get_current_placement_group() is not None:  # Tune has reserved it already.
        return
    require_resources(workers)
    free = ray.available_resources()
    for name, amount in _total(workers).items():
        if amount > free.get(name, 0) + 1e-6:
            logger.warning("Waiting for %g %ss; %g are free.", amount, name, free.get(name, 0))


def require_resources(workers: Sequence[Mapping[str, float]]) -> None:
    """Raise if the cluster can never hold `workers`, since Ray would wait for ever."""
    if private.may_grow():
        return
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    for name, amount in _total(workers).items():
        if amount > (most := sum(node.get(name, 0) for node in nodes)) + 1e-6:
            raise NodeQError(
                f"This run needs {amount:g} {name}s, but the cluster has {most:g}. {_REMEDY}"
            )
    needs = Counter(tuple((k, v) for k, v in each.items() if v) for each in workers)
    for need, count in needs.items():
        room = sum(
            min(((node.get(k, 0) + 1e-6) // v for k, v in need), default=count) for node in nodes
        )
        if room < count:
            raise NodeQError(
                f"This run needs {count} workers with {dict(need)} each, but the cluster's nodes "
                f"hold {room:g} of them. {_REMEDY}"
            )


def _total(workers: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for each in workers for name in each)
    return {name: sum(each.get(name, 0) for each in workers) for name in names}
