"""Tasks that need memory: Gymnasium's with their velocities hidden, and POPGym's."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TransformObservation

#: Each task's entries that are positions.
_POSITIONS = {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1], "Acrobot-v1": [0, 1, 2, 3]}
#: From `pip install popgym` (Morad et al., 2023).
POPGYM = ("RepeatPrevious", "RepeatFirst", "CountRecall")


def _positions(name: str, **arguments: Any) -> gym.Env:
    env, shown = gym.make(name, **arguments).unwrapped, _POSITIONS[name]
    space = gym.spaces.Box(env.observation_space.low[shown], env.observation_space.high[shown])
    return TransformObservation(env, lambda observation: observation[shown], space)


def without_velocities(name: str) -> str:
    """Register a task's form without velocities, and return its id."""
    hidden, limit = f"hidden/{name}", gym.spec(name).max_episode_steps
    gym.register(hidden, _positions, max_episode_steps=limit, kwargs={"name": name})
    return hidden


def popgym(name: str) -> str:
    """Register the easy form of a POPGym task, and return its id."""
    gym.register(own := f"hidden/{name}-v0", f"popgym.envs:{name}Easy")
    return own
