"""Print how fast each parametrized-action environment runs under a random policy, on one core.

Usage: python benchmarks/environments.py [--steps N]
"""

import argparse
import itertools
import time
from typing import Any

import gymnasium

import nodeq_envs

TASKS: list[tuple[str, dict[str, int]]] = [
    ("Platform-v0", {}),
    ("Goal-v0", {}),
    ("HardGoal-v0", {}),
    ("Moving-v0", {}),
    ("Sliding-v0", {}),
    ("CatchPoint-v0", {}),
    ("HardMove-v0", {"n": 4}),
    ("HardMove-v0", {"n": 10}),
    ("Precision-v0", {"dims": 1}),
    ("Precision-v0", {"dims": 6}),
]
# Sampling an action costs more than playing it, so a pool is drawn beforehand and reused.
POOL_SIZE = 101
REPEATS = 5


def time_play(env: gymnasium.Env, actions: list[Any], steps: int) -> tuple[float, float, float]:
    """Return the steps per second with resets included, then the seconds per step and per reset."""
    env.reset(seed=0)
    reset_seconds, resets = 0.0, 0
    started = time.perf_counter()
    for action in itertools.islice(itertools.cycle(actions), steps):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            reset_started = time.perf_counter()
            env.reset()
            reset_seconds += time.perf_counter() - reset_started
            resets += 1
    seconds = time.perf_counter() - started
    return steps / seconds, (seconds - reset_seconds) / steps, reset_seconds / max(resets, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000, help=f"in each of {REPEATS} repeats")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")

    print(f"{'environment':<22}{'steps/s':>10}{'us/step':>10}{'us/reset':>10}")
    for name, kwargs in TASKS:
        env = nodeq_envs.make(f"nodeq/{name}", **kwargs)
        env.action_space.seed(0)
        actions = [env.action_space.sample() for _ in range(POOL_SIZE)]
        # Taking the best repeat leaves out compilation and interruptions by other processes.
        rate, step, reset = max(time_play(env, actions, steps) for _ in range(REPEATS))
        label = " ".join([name, *(f"{key}={value}" for key, value in kwargs.items())])
        print(f"{label:<22}{rate:>10,.0f}{1e6 * step:>10.1f}{1e6 * reset:>10.1f}")


if __name__ == "__main__":
    main()
