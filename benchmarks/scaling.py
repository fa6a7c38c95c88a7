"""Scaling out: remote env runners, several learners, and memory over a long run.

Usage: python -m benchmarks.scaling [runners] [learners] [memory]
"""

import time
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

import nodeq_envs
from benchmarks.tables import Rows, print_sections
from rllib_nodeq import NodeQConfig, evaluate
from rllib_nodeq.experiments.run_folder import STEPS

PLATFORM = "nodeq/Platform-v0"
SLEEP_SECONDS = 0.05


class SlowPlatform(gym.Wrapper):
    """Platform, as slow as a simulator in another process might be."""

    def __init__(self, context: Any) -> None:
        super().__init__(nodeq_envs.make(PLATFORM))
        straggles = context.get("has_straggler") and context.worker_index == 1
        self._seconds = SLEEP_SECONDS * (5 if straggles else 1)

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        return super().step(action)


def _sampling(count: int, has_straggler: bool) -> tuple[float, float]:
    """Return the steps a second, and the CPU seconds of the driver and its learner for each."""
    config = NodeQConfig().environment(SlowPlatform, env_config={"has_straggler": has_straggler})
    config.set(seed=0, num_env_runners=count, num_cpus_per_env_runner=0.05, evaluation_share=0)
    algo = config.set(steps_per_iteration=192 * count, updates_per_step=0.125).build_algo()
    while algo.steps < 512:  # Learning has then begun, and a straggler has been noticed.
        algo.train()
    before = np.array([algo.steps, time.perf_counter(), time.process_time()])
    for _ in range(2):
        algo.train()
    steps, seconds, work = [algo.steps, time.perf_counter(), time.process_time()] - before
    algo.stop()
    return steps / seconds, work / steps


def runners() -> Rows:
    alone = 0.0
    for count, has_straggler in ((1, False), (8, False), (8, True), (32, False)):
        rate, work = _sampling(count, has_straggler)
        alone = alone or rate
        yield {
            "Runners": f"{count}{', one of them 5 times slower' * has_straggler}",
            "Steps/s": f"{rate:,.0f}",
            "Share of linear": f"{rate / alone / (count - 0.8 * has_straggler):.0%}",
            "Driver's CPU, µs a step": f"{work * 1e6:,.0f}",
        }


def learners() -> list[dict[str, Any]]:
    rows = []
    for seed in range(3):
        config = (
            NodeQConfig().environment(PLATFORM).set(seed=seed, num_learners=2, total_steps=20_000)
        )
        algo = config.build_algo()
        while (result := algo.train())[STEPS] < config.total_steps:
            pass
        weights = algo.learner_group.foreach_learner(
            lambda learner: b"".join(
                w.tobytes() for w in learner.module["default_policy"].get_state().values()
            )
        )
        rows.append(
            {
                "Seed": seed,
                "Return": f"{evaluate(algo.greedy_policy(), seed=2000 + seed)['return_mean']:.3f}",
                "Identical weights": len({each.get() for each in weights}) == 1,
                "Training, s": f"{result['time_total_s']:.0f}",
            }
        )
        algo.stop()
    return rows


def memory() -> list[dict[str, Any]]:
    config = (
        NodeQConfig()
        .environment(PLATFORM)
        .set(seed=0, total_steps=1_100_000, replay_capacity=50_000)
    )
    # Few updates and many environments get through the steps quickly; every code path still runs.
    algo = config.set(updates_per_step=1 / 256, num_envs_per_env_runner=64).build_algo()
    rows = []
    while algo.steps < config.total_steps:
        if algo.train()[STEPS] % 250_000 == 100_000:
            megabytes = psutil.Process().memory_info().rss // 10**6
            rows.append({"Steps": f"{algo.steps:,}", "Resident MB": megabytes})
    algo.stop()
    return rows


if __name__ == "__main__":
    print_sections({"runners": runners, "learners": learners, "memory": memory})
