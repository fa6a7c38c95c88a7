"""Building a config's environment, however it is named."""

import functools
import inspect
import pkgutil
from typing import Any

import gymnasium as gym
from ray.rllib.env.env_context import EnvContext

from rllib_nodeq.algorithms import private
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import is_plain
from rllib_nodeq.rollouts.copies import Maker
from rllib_nodeq.rollouts.environments import make_environment, registered_id


def is_class_path(env: Any) -> bool:
    """Whether `env` is in RLlib's form `package.module.Class`."""
    if not isinstance(env, str) or private.registered_env_creator(env):
        return False
    return "." in env and ":" not in env and env not in gym.registry and not registered_id(env)


def _rllib_creator(env: Any) -> Any:
    """Return the constructor of an environment given in one of RLlib's own ways, or None."""
    if is_class_path(env):
        try:
            return pkgutil.resolve_name(env)
        except (ImportError, AttributeError, ValueError) as error:
            raise NodeQError(f"Cannot load the environment {env!r}: {error}.") from None
    return private.registered_env_creator(env) if isinstance(env, str) else env


def env_context(config: Any, worker_index: int, vector_index: int) -> EnvContext:
    """Return `env_config` as RLlib hands it to one copy."""
    workers = config.num_env_runners
    return EnvContext(config.env_config, worker_index, vector_index, num_workers=workers)


def maker(config: Any, worker_index: int = 0) -> Maker:
    """Return a function that builds copies of `config.env`, in any process.

    A class or a creator from `tune.register_env` gets an `EnvContext`, as anywhere in RLlib.
    A name as the command line takes it gets `env_config` as keyword arguments.
    """
    if config.env is None:
        raise NodeQError("No environment is set. Call config.environment(...).")
    if (creator := _rllib_creator(config.env)) is None:
        env, arguments = config.env, dict(config.env_config)
        return lambda _: make_environment(env, arguments)
    return functools.partial(_create, creator, env_context(config, worker_index, 0))


def _create(creator: Any, context: EnvContext, index: int) -> Any:
    if not context and not inspect.signature(creator).parameters:
        return creator()
    return creator(context.copy_with_overrides(vector_index=index))


def portable_name(config: Any) -> str | None:
    """Return the name that rebuilds the environment without Ray, if there is one."""
    if _rllib_creator(config.env) is not None or not is_plain(config.env_config):
        return None
    return registered_id(config.env) or config.env
