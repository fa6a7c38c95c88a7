"""Learning on a GPU: that it works, and from what size it pays.

Usage: python -m benchmarks.gpu [checks] [remote] [updates] [runs]
"""

import atexit
import functools
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from benchmarks.tables import Rows, print_sections
from rllib_nodeq import (
    ImitationConfig,
    NodeQConfig,
    ReinforcementConfig,
    evaluate,
    load_policy,
    train,
)

PLATFORM, PICTURES = "nodeq/Platform-v0", "benchmarks.gpu:Pictures"
GPU = {"num_gpus_per_learner": 1}


class Pictures(gym.Env):
    """Name the lit column of four 84 x 84 frames."""

    metadata = {"independent_copies": True}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gym.spaces.Box(0, 83, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.time, self.column = 0, int(self.np_random.integers(84))
        return self._frames(), {}

    def step(self, action: Any) -> Any:
        reward = 1 - abs(float(action[0]) - self.column) / 83
        self.time, self.column = self.time + 1, (self.column + 5) % 84
        return self._frames(), reward / 50, False, self.time == 50, {}

    def _frames(self) -> np.ndarray:
        frames = np.zeros((84, 84, 4), np.uint8)
        frames[:, self.column] = 255
        return frames


def _nodeq(env: str, **settings: Any) -> Any:
    return NodeQConfig().environment(env).set(**{"seed": 0, "total_steps": 2000} | settings)


def _imitation(task: str, model: str, **settings: Any) -> Any:
    config = ImitationConfig().environment(f"nodeq/{task}-v0")
    return config.set(**{"model": model, "total_steps": 200, "maps": 50} | settings)


@functools.cache
def _logs() -> str:
    """Return a table of random one-step episodes."""
    _, path = tempfile.mkstemp(".csv")
    atexit.register(Path(path).unlink)
    seen, aim = np.random.default_rng(0).random((2, 2000))
    rows = np.column_stack(
        [np.arange(2000), seen, seen > 0.5, aim, -abs(seen - aim), np.ones(2000)]
    )
    header = "episode,observation_0,choice,parameter_0,reward,terminated"
    np.savetxt(path, rows, "%g", ",", header=header, comments="")
    return path


def _cases() -> dict[str, Any]:
    planners = {
        "GridWorld": ("vin", "vin-paper", "vin-hierarchical", "cnn", "fcn"),
        "MarsRover": ("vin-pictures", "vin"),
        "Navigation": ("vin", "cnn"),
        "WebNav": ("vin", "vin-paper", "reactive"),
    }
    return {
        "`linear`": _nodeq(PLATFORM, total_steps=10_000),
        "`mlp`": _nodeq(PLATFORM, field="mlp", total_steps=10_000),
        "Several parameters": _nodeq("nodeq/Goal-v0"),
        "A sum of parts": _nodeq("nodeq/EdgeOffloading-v0"),
        "Pictures": _nodeq(PICTURES),
        "A team": _nodeq("nodeq/PowerDispatch-v0", team="mixer"),
        "Logged data": NodeQConfig().offline_data(input_=_logs()).set(seed=0, total_steps=400),
        "Memory": _nodeq("nodeq/CatchPoint-v0", memory=True),
        "The robot": _nodeq(
            "nodeq/ParametrizedNavigation-v0", encoder="rllib_nodeq:VINEncoder", total_steps=400
        ),
        **{
            f"`{m}` on {task}": _imitation(task, m)
            for task, models in planners.items()
            for m in models
        },
        **{
            name.upper(): ReinforcementConfig().set(algorithm=name, total_steps=1500)
            for name in ("ppo", "dqn")
        },
    }


def _check(name: str, config: Any) -> dict[str, Any]:
    """Train half way on the GPU, resume there, resume on the CPU, and score the exported policy."""
    total, started = config.options.total_steps, time.perf_counter()
    on_cpu = {"num_gpus_per_learner": 0, "num_learners": 0, "total_steps": total + 1}
    try:
        with tempfile.TemporaryDirectory() as folder:
            train(config.copy().set(**GPU, total_steps=total // 2), folder)
            train(config.copy().set(**GPU), folder, resume=True)
            policy, outcome = load_policy(folder), "yes"
            if config.env is not None:
                outcome += f", with return {evaluate(policy, 20)['return_mean']:.2f}"
            train(config.copy().set(**on_cpu), folder, resume=True)
    except Exception:
        traceback.print_exc(-6)
        outcome, failures[:] = "FAILED", [name]
    print(name, outcome, f"{time.perf_counter() - started:.0f} s", file=sys.stderr, flush=True)
    return {"Case": name, "Trains, resumes and opens on a CPU": outcome}


def checks() -> Rows:
    return [_check(name, config) for name, config in _cases().items()]


def remote() -> Rows:
    cases = _cases()
    chosen = {name: cases[name].set(num_learners=1) for name in cases if name in _REMOTE}
    for config in chosen.values():
        if not isinstance(config, ImitationConfig):
            config.set(num_env_runners=2)
    return [_check(name, config) for name, config in chosen.items()]


def _rate(work: Callable[[], float], seconds: float = 2.0) -> float:
    """Return the units per second of `work`, which says how many it did, once it is warm."""
    work()
    started, done = time.perf_counter(), 0.0
    while time.perf_counter() - started < seconds:
        done += work()
    return done / (time.perf_counter() - started)


def updates() -> Rows:
    for field in ("linear", "mlp"):
        algo = _nodeq(PLATFORM, field=field, train_batch_size_per_learner=256, **GPU).build_algo()
        algo.train()
        [learning] = algo.call_learners([lambda learner: learner.learning["default_policy"]])

        def work(learning: Any = learning) -> float:
            before = learning.updates
            learning.train(1000, 1256, seed=0)
            torch.cuda.synchronize()
            return learning.updates - before

        graphed = _rate(work)
        learning.graph.enabled = False
        eager = _rate(work)
        algo.stop()
        yield {
            "Field": f"`{field}`",
            "Eager": f"{eager:,.0f}",
            "One graph": f"{graphed:,.0f}",
            "Ratio": f"{graphed / eager:.1f}",
        }


def _steps_per_second(config: Any) -> float:
    algo = config.build_algo()

    def work() -> float:
        before = algo.steps
        algo.train()
        return algo.steps - before

    while algo.steps < 300:
        algo.train()
    rate = _rate(work, 3.0)
    algo.stop()
    return rate


def runs() -> Rows:
    long = {"total_steps": 10**6, "replay_capacity": 30_000, "evaluation_share": 0}
    for name, config in {
        "Platform": _nodeq(PLATFORM, **long, updates_per_step=0.25),
        "Platform, `mlp`": _nodeq(PLATFORM, **long, updates_per_step=0.25, field="mlp"),
        "HalfCheetah, one update a step": _nodeq(
            "HalfCheetah-v5", **long, updates_per_step=1, steps_per_iteration=320
        ),
        "84 x 84 x 4 pictures": _nodeq(
            PICTURES, **long, updates_per_step=0.25, steps_per_iteration=128
        ),
        "Imitation on 16 x 16 grids": _imitation("GridWorld", "vin", total_steps=10**6),
        "Imitation on Mars": _imitation("MarsRover", "vin-pictures", total_steps=10**6),
    }.items():
        one, eight, gpu = (
            _steps_per_second(config.copy().set(**settings))
            for settings in ({}, {"num_cpus_for_main_process": 8}, GPU)
        )
        row = {
            "Steps/s": name,
            "1 core": f"{one:,.0f}",
            "8 cores": f"{eight:,.0f}",
            "GPU": f"{gpu:,.0f}",
        }
        yield row | {"To 1 core": f"{gpu / one:.1f}", "To 8 cores": f"{gpu / eight:.1f}"}


_REMOTE = ("`linear`", "`vin` on GridWorld", "PPO")
failures: list[str] = []

if __name__ == "__main__":
    print_sections({"checks": checks, "remote": remote, "updates": updates, "runs": runs})
    sys.exit(bool(failures))
