"""Building an environment from its name."""

import importlib
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym

import nodeq_envs
from rllib_nodeq.errors import NodeQError

# A name, a constructor, or None for the environment that a policy was trained on.
EnvSource = str | Callable[..., Any] | None


def find_environment(name: str) -> Callable[..., Any]:
    """Return the constructor that a Gymnasium id, `module:Id` or `module:callable` stands for."""
    module_name, _, target = name.rpartition(":")
    if module_name:
        module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            raise NodeQError(f"Cannot load the environment {name!r}: {error}.") from None
        if callable(found := getattr(module, target, None)):
            return found
    if target not in nodeq_envs.MULTI_AGENT_ENVS:
        try:
            gym.spec(target)
        except gym.error.Error as error:
            raise NodeQError(f"Unknown environment {name!r}. {_one_line(error)}") from None
    return partial(nodeq_envs.make, target)


def make_environment(name: str, env_config: Mapping[str, Any]) -> Any:
    """Build the environment `name` with `env_config` as its keyword arguments."""
    constructor = find_environment(name)
    try:
        return constructor(**env_config)
    except (TypeError, ValueError, gym.error.Error) as error:
        if not env_config and not isinstance(error, gym.error.Error):
            raise
        raise NodeQError(
            f"Cannot build {name} with {dict(env_config)}: {_one_line(error)}"
        ) from error


def rebuild_environment(
    saved: str | None,
    saved_config: Mapping[str, Any],
    env: EnvSource,
    env_config: Mapping[str, Any] | None,
) -> Any:
    """Build `env` or else a policy's `saved` one, with `env_config` over its saved arguments."""
    arguments = dict(env_config or {})
    if env is None:
        env, arguments = saved, {**saved_config, **arguments}
    if env is None:
        raise NodeQError(
            "The policy's environment cannot be rebuilt from a name and JSON arguments. "
            "Name it with --env, or pass env= in Python."
        )
    return make_environment(env, arguments) if isinstance(env, str) else env(**arguments)


def _one_line(error: Exception) -> str:
    return re.sub(r"\s+", " ", str(error))
