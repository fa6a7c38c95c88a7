"""Building an environment from its name, and reading what it says about itself."""

import dataclasses
import importlib
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
from pettingzoo import AECEnv, ParallelEnv

import nodeq_envs
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.rollouts.adapters import SOLE_AGENT, Adapter, Agent

#: A name, a constructor, or None for the environment that a policy was trained on.
type EnvSource = str | Callable[..., Any] | None


@dataclasses.dataclass(frozen=True)
class Description:
    """What can be known of an environment without playing it.

    Attributes:
        spaces: Each possible agent's observation and action space.
        is_independent: Whether several copies are known to work side by side in one process.
        is_vector: Whether it is a Gymnasium vector environment, which holds its own copies.
        state_size: The size of its `state()`, if it declares a `state_space`.
        takes_turns: Whether its agents decide one after another, as in an AEC game.
    """

    spaces: dict[Agent, tuple[gym.Space, gym.Space]]
    metadata: dict[str, Any]
    time_limit: int | None
    is_multi_agent: bool
    is_independent: bool
    is_vector: bool = False
    state_size: int = 0
    takes_turns: bool = False

    @classmethod
    def of(cls, adapter: Adapter) -> Self:
        """Describe one environment."""
        spaces = {agent: adapter.spaces(agent) for agent in adapter.agents}
        declared = adapter.metadata.get("independent_copies")
        is_independent = _is_all_gymnasium(adapter.env) if declared is None else bool(declared)
        limit = _time_limit(adapter.env)
        state = getattr(adapter.env, "state_space", None) if adapter.is_multi_agent else None
        size = gym.spaces.flatdim(state) if isinstance(state, gym.spaces.Box) else 0
        facts = (limit, adapter.is_multi_agent, is_independent)
        return cls(
            spaces, dict(adapter.metadata), *facts, state_size=size, takes_turns=adapter.takes_turns
        )

    @classmethod
    def of_vector(cls, env: gym.vector.VectorEnv) -> Self:
        """Describe a vector environment."""
        spaces: Any = {SOLE_AGENT: (env.single_observation_space, env.single_action_space)}
        return cls(spaces, dict(env.metadata), _time_limit(env), False, False, is_vector=True)

    def __deepcopy__(self, memo: Any) -> Self:
        """RLlib copies its config often, and a space may hold a thousand Boxes."""
        return self


def _time_limit(env: Any) -> int | None:
    """Return the limit that `env` declares, by Gymnasium's convention or by PettingZoo's."""
    if isinstance(env, AECEnv | ParallelEnv):
        cycles = getattr(env.unwrapped, "max_cycles", None)
        return int(cycles) if isinstance(cycles, Integral) else None
    return getattr(getattr(env, "spec", None), "max_episode_steps", None)


def _is_all_gymnasium(env: Any) -> bool:
    """Whether `env` and each of its wrappers is one of Gymnasium's own, which share no state."""
    is_own = type(env).__module__.startswith("gymnasium.")
    return is_own and (not isinstance(env, gym.Wrapper) or _is_all_gymnasium(env.env))


def registered_id(name: str) -> str | None:
    """Return the registered id that `name` is, or of which it leaves out the latest version."""
    for candidate in (name, f"{name}-v0"):
        if candidate in nodeq_envs.MULTI_AGENT_ENVS:
            return candidate
    if ":" in name or not re.fullmatch(r"([\w-]+/)?[\w.-]+", name):
        return None
    namespace, stem, version = parse_env_id(name)
    if version is None:
        name = get_env_id(namespace, stem, find_highest_version(namespace, stem))
    return name if name in gym.registry else None


def find_environment(name: str) -> Callable[..., Any]:
    """Return the constructor for an id, `module:Id`, `module:callable` or `file.py:callable`."""
    source, _, target = name.rpartition(":")
    if source and callable(found := getattr(_import(source, name), target, None)):
        return found
    if (known := registered_id(target)) is None:
        try:
            gym.spec(target)
        except gym.error.Error as error:
            raise NodeQError(f"Unknown environment {name!r}. {_one_line(error)}") from None
    return partial(nodeq_envs.make, known or target)


def _import(source: str, name: str) -> Any:
    if source.endswith(".py") or "/" in source:
        # As for a script, the modules beside the file can be imported too.
        path = Path(source).absolute()
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
        source = path.name.removesuffix(".py")
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        raise NodeQError(f"Cannot load the environment {name!r}: {error}.") from None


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
