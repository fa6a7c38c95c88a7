"""Scaling out: remote env runners, several learners, and memory over a long run.

Usage: python -m benchmarks.scaling [runners] [learners] [memory]
"""

import time
from typing import Any

import gymnasium as gym
import psutil

import nodeq_envs
from benchmarks.tables import print_sections
from rllib_nodeq import NodeQConfig, evaluate
from rllib_nodeq.experiments.run_folder import STEPS

PLATFORM = "nodeq/Platform-v0"
SLEEP_SECONDS = 0.005


class SlowPlatform(gym.Wrapper):
    """Platform, as slow as a simulator in another process might be."""

    def __init__(self) -> None:
        super().__init__(nodeq_envs.make(PLATFORM))

    def step(self, action: Any) -> Any:
        time.sleep(SLEEP_SECONDS)
        return super().step(action)


def runners() -> list[dict[str, Any]]:
    rows, rates = [], {}
    for count in (0, 1, 2, 4, 8):
        config = NodeQConfig().environment("benchmarks.scaling:SlowPlatform")
        config.set(
            seed=0, num_env_runners=count, num_cpus_per_env_runner=0.2, updates_per_step=0.125
        )
        algo = config.set(steps_per_iteration=512 * max(1, count)).build_algo()
        _, *results = (algo.train() for _ in range(3))
        algo.stop()
        steps = sum(result["env_runners"]["num_env_steps_sampled"] for result in results)
        rates[count] = steps / sum(result["time_this_iter_s"] for result in results)
        row = {"Runners": count, "Steps/s": f"{rates[count]:,.0f}"}
        row["Share of linear"] = f"{rates[count] / rates[1] / count:.0%}" if count else ""
        updates = results[-1]["learners"]["default_policy"]["num_updates_lifetime"]
        row["Updates"] = f"{updates} in {algo.steps} steps"
        for phase in ("learning",):
            seconds = sum(result["timers"][f"{phase}_seconds"] for result in results)
            row[f"{phase.title()}, µs a step"] = f"{seconds / steps * 1e6:.0f}"
        rows.append(row)
    return rows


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
