"""Every use of a private name of Ray's, and every hook that RLlib does not mean to be public."""

import contextlib
import functools
import json
import tempfile
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
import torch
from ray._common.utils import get_system_memory
from ray._private import parameter, ray_constants, services
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.rllib.algorithms import algorithm
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE
from ray.rllib.core.learner.torch import torch_learner
from ray.rllib.env import env_runner_group
from ray.tune import registry

_SECONDS_TO_STOP = 5


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def registered_env_creator(name: str) -> Callable[..., Any] | None:
    """Return what `tune.register_env` stored under `name`, if anything."""
    known = registry._global_registry.contains(registry.ENV_CREATOR, name)
    return registry._global_registry.get(registry.ENV_CREATOR, name) if known else None


def may_grow() -> bool:
    """Whether an autoscaler may add nodes. Ray's own do not say how many."""
    worker = ray._private.worker.global_worker
    if worker.node.is_head():  # This process started it.
        return False
    nodes = worker.gcs_client.get_all_node_info().values()
    if any(
        node.node_type_name or node.instance_id for node in nodes
    ):  # The second autoscaler names its nodes.
        return True
    if is_autoscaler_v2(fetch_from_server=True):
        return False
    status = worker.gcs_client.internal_kv_get(
        ray_constants.DEBUG_AUTOSCALING_STATUS.encode(), None
    )
    kinds = json.loads(status or "{}").get("autoscaler_report", {}).get("active_nodes")
    # With no autoscaler, the first one's monitor makes up a kind for each node.
    return not kinds or not all(kind.startswith(("node_", "local.cluster")) for kind in kinds)


def loopback_address() -> contextlib.AbstractContextManager[None]:
    """Stop Ray from finding its address by routing to a public host.

    Its switch for this is read on import, which may have happened before ours.
    """
    return _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False)


@contextlib.contextmanager
def embedded_processes() -> Iterator[None]:
    """Let `ray.init` start its processes in their own sessions, and its agent on a free port.

    A signal to the user's process group then leaves them up while the run is saved. They still
    end with the driver. With the usual port, `ray.init` waits for seconds beside another Ray.
    """
    anywhere = functools.partial(parameter.RayParams, dashboard_agent_listen_port=0)
    detached = functools.partial(services.ConsolePopen, start_new_session=True)
    with _replaced(parameter, "RayParams", anywhere), _replaced(services, "ConsolePopen", detached):
        yield


def memory_limit() -> int:
    """Return the bytes of memory of this machine, or of its container if that has fewer."""
    return get_system_memory()


def is_wanted(owner: Any, component: str, components: Any, not_components: Any) -> bool:
    """Return whether the arguments of a Checkpointable's `get_state` ask for `component`."""
    return owner._check_component(component, components, not_components)


def call_learners(group: Any, functions: Mapping[int, Callable[[Any], Any]]) -> list[Any]:
    """Call learners, by rank, each with a function of its own. Return results and errors alike.

    Once one has failed, others may wait for it for ever. Those are ended.
    """
    if group.is_local:
        return [functions[0](group._learner)]
    workers = group._workers
    calls = {workers[rank].apply.remote(each): rank for rank, each in functions.items()}
    results: dict[int, Any] = {}
    while calls:
        has_failed = any(isinstance(each, Exception) for each in results.values())
        ready, stuck = ray.wait(list(calls), timeout=_SECONDS_TO_STOP if has_failed else None)
        for call in () if ready else stuck:
            ray.kill(workers[calls[call]])
        for call in ready:
            try:
                results[calls[call]] = ray.get(call)
            except ray.exceptions.RayError as error:
                results[calls[call]] = error
            del calls[call]
    return [results[rank] for rank in functions]


def kill_learners(group: Any) -> None:
    """End remote learners at once. Asked politely, one that waits for a dead peer never answers."""
    if group is not None and group.is_remote and not group._is_shut_down:
        group._backend_executor.shutdown(graceful_termination=False)
        group._is_shut_down = True


class _EnvRunnerGroup(env_runner_group.EnvRunnerGroup):
    """Needs no Ray cluster unless it has remote runners, and never waits long for one to stop."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        if config.num_env_runners:
            super().__init__(config=config, **kwargs)
            return
        with _replaced(env_runner_group, "ray", types.SimpleNamespace(put=lambda value: value)):
            super().__init__(config=config, **kwargs)

    def sync_weights(self, policies: Any = None, **kwargs: Any) -> None:
        source = kwargs.get("from_worker_or_learner_group")
        if self.num_remote_env_runners():
            super().sync_weights(policies, **kwargs)
        elif source is not None:
            wanted = f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}"
            inference_only = kwargs.get("inference_only", False)
            weights = source.get_state(wanted, inference_only=inference_only)[COMPONENT_LEARNER]
            self.local_env_runner.set_state({COMPONENT_RL_MODULE: weights[COMPONENT_RL_MODULE]})

    def stop(self) -> None:
        try:
            self.foreach_env_runner(lambda runner: runner.stop(), timeout_seconds=_SECONDS_TO_STOP)
        finally:
            self._worker_manager.clear()


def _local_device(config: Any, gpus: float) -> torch.device:
    return torch.device("cuda", config.local_gpu_idx) if gpus else torch.device("cpu")


class Algorithm(algorithm.Algorithm):
    """RLlib's, except that it starts no Ray by itself and calls `finish_setup`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with contextlib.nullcontext() if ray.is_initialized() else loopback_address():
            super().__init__(*args, **kwargs)

    def setup(self, config: Any) -> None:
        """Build the env runners and the learners."""
        # RLlib asks Ray for a local learner's GPU, which would start it.
        find_device = torch_learner.get_device if ray.is_initialized() else _local_device
        with (
            _replaced(algorithm, "EnvRunnerGroup", _EnvRunnerGroup),
            _replaced(torch_learner, "get_device", find_device),
        ):
            super().setup(config)

    def finish_setup(self) -> None:
        """Complete the algorithm, before `on_algorithm_init` sees it."""

    def _set_up_metrics(self) -> None:
        super()._set_up_metrics()
        self.finish_setup()

    def _setup_logdir(self) -> None:
        if self._storage:
            super()._setup_logdir()
        else:  # RLlib's own lies in the home folder, which a container may lack.
            self._scratch = tempfile.TemporaryDirectory(prefix="nodeq-")
            self._logdir = self._scratch.name


class UnwrappedLearner(torch_learner.TorchLearner):
    """A learner whose own optimiser averages gradients, so that its modules need no DDP."""

    @property
    def distributed(self) -> bool:
        """False, which keeps `add_module` from wrapping a module."""
        return False

    def _make_modules_ddp_if_necessary(self) -> None:
        pass
