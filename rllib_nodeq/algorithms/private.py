"""Every use of a private name of Ray's, apart from hooks that RLlib means to be overridden."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from ray._common.utils import get_system_memory
from ray._private import parameter, ray_constants, state
from ray.tune import registry


def registered_env_creator(name: str) -> Callable[..., Any] | None:
    """Return what `tune.register_env` stored under `name`, if anything."""
    known = registry._global_registry.contains(registry.ENV_CREATOR, name)
    return registry._global_registry.get(registry.ENV_CREATOR, name) if known else None


def autoscaling_limits() -> dict[str, float]:
    """Return the resources that the cluster can grow to; empty if it has no autoscaler."""
    return state.state.get_max_resources_from_cluster_config() or {}


def loopback_address() -> AbstractContextManager[Any]:
    """Stop Ray from finding its address by routing to a public host.

    Its switch for this is read on import, which may have happened before ours.
    """
    return mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


def any_agent_port() -> AbstractContextManager[Any]:
    """Let `ray.init` give its agent a free port.

    It has no such option, and waits for seconds if another Ray on the machine has the usual one.
    """
    anywhere = functools.partial(parameter.RayParams, dashboard_agent_listen_port=0)
    return mock.patch.object(parameter, "RayParams", anywhere)


def memory_limit() -> int:
    """Return the bytes of memory of this machine, or of its container if that has fewer."""
    return get_system_memory()


def stop_syncing_env_runners(config: Any) -> None:
    """Stop an Algorithm from exchanging state with its env runners after every iteration."""
    config._dont_auto_sync_env_runner_states = True


def has_connectors(config: Any) -> bool:
    """Return whether an AlgorithmConfig was given a connector of any kind."""
    acting = config._env_to_module_connector or config._module_to_env_connector
    return bool(acting or config._learner_connector)


def is_wanted(owner: Any, component: str, components: Any, not_components: Any) -> bool:
    """Return whether the arguments of a Checkpointable's `get_state` ask for `component`."""
    return owner._check_component(component, components, not_components)
