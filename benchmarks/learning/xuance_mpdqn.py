"""XuanCe's MP-DQN with the settings that it ships for Platform. Runs in `.venv-xuance`.

Usage: python -m benchmarks.learning.xuance_mpdqn ENV SEED MEASURE CURVE_EPISODES EPISODES
"""

import contextlib
import json
import sys
import tempfile
import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import xuance
from xuance.torch.agents import MPDQN_Agent

from benchmarks.learning import peer_tasks


class OldGymTask:
    """A task in the form that XuanCe's agent expects: old Gym's API, one parameter per choice.

    Goal's kick has a second parameter that has no effect, so the peer is spared it.
    """

    num_envs, max_episode_steps = 1, 200

    def __init__(self, name: str, seed: int) -> None:
        self.env = peer_tasks.scaled(name)
        self.env.reset(seed=seed)
        choices, self._boxes = self.env.action_space
        firsts = [gym.spaces.Box(box.low[:1], box.high[:1]) for box in self._boxes]
        self.action_space = gym.spaces.Tuple([choices, gym.spaces.Tuple(firsts)])
        self.observation_space = gym.spaces.Tuple(
            [self.env.observation_space, gym.spaces.Discrete(200)]
        )

    def native(self, choice: int, values: Any) -> Any:
        """Return the task's own action, given one value per choice."""
        return choice, [
            np.resize(value, box.shape) for value, box in zip(values, self._boxes, strict=True)
        ]

    def reset(self) -> Any:
        return self.env.reset()

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(self.native(*action))
        return (observation, 0), reward, terminated or truncated, info


def main(name: str, seed: int, measure: str, curve_episodes: int, episodes: int) -> dict[str, Any]:
    """Return the record that `methods.py` describes."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - XuanCe uses the global generator.
    started, task = time.process_time(), OldGymTask(name, seed)
    config = xuance.get_arguments("mpdqn", "Platform", "Platform-v0")
    config.device, config.seed, config.parallels, config.logger = "cpu", seed, 1, "tensorboard"
    agent = MPDQN_Agent(config, task)
    build_seconds = time.process_time() - started
    low, span = np.ravel(agent.action_low), np.ravel(agent.action_range)

    @torch.no_grad()
    def act(observations: np.ndarray) -> list[Any]:
        states = torch.from_numpy(observations)
        parameters = agent.policy.con_action(states)
        choices = agent.policy.Qeval(states, parameters).argmax(dim=1).tolist()
        return list(map(task.native, choices, low + span * (parameters.numpy() + 1) / 2))

    seconds, curve = 0.0, []
    for done in range(config.eval_interval, config.running_steps + 1, config.eval_interval):
        started = time.process_time()
        agent.train(config.eval_interval)
        seconds += time.process_time() - started
        curve.append(
            [done, seconds, peer_tasks.score(name, act, curve_episodes, 1000 + seed)[measure]]
        )
    final = peer_tasks.score(name, act, episodes, 2000 + seed)
    return {"final": final, "curve": curve, "build_seconds": build_seconds}


if __name__ == "__main__":
    name, seed, measure, *counts = sys.argv[1:]
    # XuanCe writes logs into the current folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(main(name, int(seed), measure, *map(int, counts))))
