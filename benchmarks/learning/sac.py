"""SAC with its stock settings, from Stable-Baselines3 or from SBX, its port to JAX.

Install them with `pip install stable-baselines3 sbx-rl`.
"""

import importlib

import gymnasium as gym
import numpy as np

from rllib_nodeq.experiments.run_folder import STEPS

#: The package of each method.
PACKAGES = {"sac": "stable_baselines3", "sbx": "sbx"}
_STEPS_PER_ITERATION = 250


class SoftActorCritic:
    """Has as much of an RLlib Algorithm's interface as the benchmarks use."""

    def __init__(self, method: str, env: str, seed: int) -> None:
        library, self._env = importlib.import_module(PACKAGES[method]), env
        self._model = library.SAC("MlpPolicy", gym.make(env), seed=seed, device="cpu")

    def train(self) -> dict[str, int]:
        self._model.learn(_STEPS_PER_ITERATION, reset_num_timesteps=False)
        return {STEPS: self._model.num_timesteps}

    def score(self, episodes: int, seed: int) -> dict[str, float]:
        """Return the deterministic policy's mean return."""
        env, total = gym.make(self._env), 0.0
        for each in np.random.default_rng(seed).integers(2**31, 2**32, episodes).tolist():
            observation, ends = env.reset(seed=each)[0], [False]
            while not any(ends):
                action, _ = self._model.predict(observation, deterministic=True)
                observation, reward, *ends, _ = env.step(action)
                total += float(reward)
        return {"return_mean": total / episodes}

    def stop(self) -> None:
        self._model.env.close()
