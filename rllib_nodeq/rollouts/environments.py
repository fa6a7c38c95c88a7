"""Building an environment from its name."""

import importlib
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym

import nodeq_envs
from rllib_nodeq.errors import NodeQError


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


def _one_line(error: Exception) -> str:
    return re.sub(r"\s+", " ", str(error))
