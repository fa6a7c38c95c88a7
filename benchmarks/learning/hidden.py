"""Gymnasium's tasks with their velocities hidden, registered as `hidden/NAME`."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TransformObservation

#: Each task's entries that are positions.
_POSITIONS = {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1], "Acrobot-v1": [0, 1, 2, 3]}


def _without_velocities(name: str, **arguments: Any) -> gym.Env:
    env, shown = gym.make(name, **arguments).unwrapped, _POSITIONS[name]
    space = gym.spaces.Box(env.observation_space.low[shown], env.observation_space.high[shown])
    return TransformObservation(env, lambda observation: observation[shown], space)


for _name in _POSITIONS:
    _limit = gym.spec(_name).max_episode_steps
    gym.register(
        f"hidden/{_name}", _without_velocities, max_episode_steps=_limit, kwargs={"name": _name}
    )
