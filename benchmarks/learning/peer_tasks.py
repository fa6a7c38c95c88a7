"""Our tasks for outside peers, which do not scale their own data.

Platform and Goal get the scaling of the published experiments (Bester et al., 2019), and no
parameter hints.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import (
    FlattenObservation,
    TransformAction,
    TransformObservation,
    TransformReward,
)

import nodeq_envs
from benchmarks.learning import hidden

_PLAYER = [(0, 20), (-15, 15), (-1, 1), (-1, 1), (-np.pi, np.pi)]
_BALL_AND_EXTRAS = [(0, 20), (-15, 15), (-3, 3), (-3, 3), (-1, 1), (-1, 1), (-7.01, 14.02)]
# Each task's observation bounds, if not those of its space, and its unit of reward.
_SCALES = {
    "nodeq/Platform-v0": ([(0, 1)] * 9, 1),
    "nodeq/Goal-v0": (_PLAYER * 2 + _BALL_AND_EXTRAS, 50),
    "nodeq/EdgeOffloading-v0": (None, 1),
    "hidden/CartPole-v1": ([(-2.4, 2.4), (-0.21, 0.21)], 10),
    "hidden/Pendulum-v1": (None, 100),
    "hidden/Acrobot-v1": (None, 10),
    **{f"hidden/{name}-v0": (None, 1) for name in hidden.POPGYM},
}


def scaled(name: str) -> gym.Env:
    """Build the task with observations in about [-1, 1] and rewards up to 1."""
    bounds, unit = _SCALES[name]
    env = FlattenObservation(nodeq_envs.make(name))
    own = env.observation_space
    low, high = np.array(bounds, np.float32).T if bounds else (own.low, own.high)
    space = gym.spaces.Box(-np.inf, np.inf, low.shape)
    parts = getattr(env.action_space, "spaces", [None])
    if isinstance(parts[0], gym.spaces.OneOf):
        env = _without_one_of(env)
    env = TransformObservation(env, lambda x: 2 * (x - low) / (high - low) - 1, space)
    return TransformReward(env, lambda reward: reward / unit)


def _without_one_of(env: gym.Env) -> gym.Env:
    """RLlib takes no `OneOf`, so each device gets a choice and a parameter for every choice."""
    devices = env.action_space
    low, high = (
        np.ravel([[getattr(box, end) for box in device] for device in devices])
        for end in ("low", "high")
    )
    choices = gym.spaces.MultiDiscrete([len(device) for device in devices])

    def native(action: Any) -> Any:
        rows = zip(action[0], np.reshape(action[1], (len(devices), -1, 1)), strict=True)
        return tuple((choice, values[choice]) for choice, values in rows)

    return TransformAction(env, native, gym.spaces.Tuple([choices, gym.spaces.Box(low, high)]))


def score(
    name: str, act: Callable[[np.ndarray], list[Any]], episodes: int, seed: int
) -> dict[str, float]:
    """Play `episodes` side by side. `act` takes a scaled observation of each, ended or not."""
    seeds = np.random.default_rng(seed).integers(2**31, 2**32, episodes).tolist()
    envs = [scaled(name) for _ in seeds]
    seen = np.array([env.reset(seed=each)[0] for env, each in zip(envs, seeds, strict=True)])
    running, total, successes = set(range(episodes)), 0.0, 0.0
    while running:
        actions = act(seen)
        for index in list(running):
            seen[index], reward, terminated, truncated, info = envs[index].step(actions[index])
            total += reward * _SCALES[name][1]
            if terminated or truncated:
                successes += info.get("is_success", False)
                running.remove(index)
    return {"return_mean": total / episodes, "success_rate": successes / episodes}
