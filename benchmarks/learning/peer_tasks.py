"""Platform and Goal for outside peers, which do not scale their own data.

They get the scaling of the published experiments (Bester et al., 2019), and no parameter hints.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward

import nodeq_envs

_PLAYER = [(0, 20), (-15, 15), (-1, 1), (-1, 1), (-np.pi, np.pi)]
_BALL_AND_EXTRAS = [(0, 20), (-15, 15), (-3, 3), (-3, 3), (-1, 1), (-1, 1), (-7.01, 14.02)]
# Each task's observation bounds, and its unit of reward.
_SCALES = {
    "nodeq/Platform-v0": ([(0, 1)] * 9, 1),
    "nodeq/Goal-v0": (_PLAYER * 2 + _BALL_AND_EXTRAS, 50),
}


def scaled(name: str) -> gym.Env:
    """Build the task with observations in about [-1, 1] and rewards up to 1."""
    bounds, unit = _SCALES[name]
    low, high = np.array(bounds, np.float32).T
    space = gym.spaces.Box(-np.inf, np.inf, low.shape)
    env = TransformObservation(
        nodeq_envs.make(name), lambda x: 2 * (x - low) / (high - low) - 1, space
    )
    return TransformReward(env, lambda reward: reward / unit)


def score(
    name: str, act: Callable[[np.ndarray], list[Any]], episodes: int, seed: int
) -> dict[str, float]:
    """Play `episodes` side by side, with `act` taking a batch of scaled observations."""
    seeds = np.random.default_rng(seed).integers(2**31, 2**32, episodes).tolist()
    envs = [scaled(name) for _ in seeds]
    running = {env: env.reset(seed=each)[0] for env, each in zip(envs, seeds, strict=True)}
    total = successes = 0.0
    while running:
        for env, action in zip(list(running), act(np.array(list(running.values()))), strict=True):
            running[env], reward, terminated, truncated, info = env.step(action)
            total += reward * _SCALES[name][1]
            if terminated or truncated:
                successes += info["is_success"]
                del running[env]
    return {"return_mean": total / episodes, "success_rate": successes / episodes}
