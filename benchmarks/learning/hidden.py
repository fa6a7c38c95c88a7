"""Gymnasium's tasks with their velocities hidden."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TransformObservation

#: Each task's entries that are positions.
_POSITIONS = {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1], "Acrobot-v1": [0, 1, 2, 3]}


def _without_velocities(name: str, **arguments: Any) -> gym.Env:
    env, shown = gym.make(name, **arguments).unwrapped, _POSITIONS[name]
    space = gym.spaces.Box(env.observation_space.low[shown], env.observation_space.high[shown])
    return TransformObservation(env, lambda observation: observation[shown], space)


def registered(name: str) -> str:
    """Register a task's form without velocities, and return its id."""
    hidden, limit = f"hidden/{name}", gym.spec(name).max_episode_steps
    gym.register(hidden, _without_velocities, max_episode_steps=limit, kwargs={"name": name})
    return hidden
