"""Acting, scoring, saving, loading and drawing from Python, at a usual size and at ten times it."""

import functools
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

import nodeq_envs
from benchmarks.tables import Rows, seconds
from rllib_nodeq import NodeQConfig, evaluate, load_policy, train
from rllib_nodeq.nn.encoders import mlp
from rllib_nodeq.plots import plot_run

TASK = "nodeq/CatchPoint-v0"
# A feature, its call, a baseline, and its call.
Race = tuple[str, Callable[[], Any], str, Callable[[], Any]]


def _acting(field: str, scale: int) -> Iterator[Race]:
    algo = NodeQConfig().environment(TASK).set(field=field, seed=0).build_algo()
    algo.train()
    policy, env = algo.greedy_policy(), nodeq_envs.make(TASK)
    algo.stop()
    encoder = torch.inference_mode()(mlp(4, 128, 2).forward)
    for count in (1, 100) if scale == 1 else (100 * scale,):
        batch = np.array([env.reset(seed=seed)[0] for seed in range(count)])
        ours, plain = (
            functools.partial(policy.act_batch, list(batch)),
            functools.partial(encoder, torch.from_numpy(batch)),
        )
        yield f"Act on {count:,}, `{field}`", ours, "A bare encoder", plain


def _stored(folder: Path, scale: int) -> Iterator[Race]:
    steps, episodes = 10_000 * scale, 100 * scale
    config = NodeQConfig().environment(TASK).set(seed=0, total_steps=steps, replay_capacity=steps)
    train(config.set(updates_per_step=0.001), folder)
    algo, path, pickled = config.build_algo(), folder / "copy", folder / "state.pickle"
    algo.restore_from_path(next((folder / "checkpoints").iterdir()))
    state, policy = algo.get_state(), load_policy(folder)
    env = nodeq_envs.make(TASK)

    def play() -> None:
        for seed in range(episodes):
            action, done = policy.act(env.reset(seed=seed)[0]), False
            while not done:
                done = any(env.step(action)[2:4])

    def plot_line() -> None:
        figure = Figure()
        figure.add_subplot().plot(range(steps // 1000))
        figure.savefig(folder / "line.png")

    yield (
        f"Save a checkpoint of {steps:,} steps",
        lambda: algo.save_to_path(path),
        "Pickling its state",
        lambda: pickled.write_bytes(pickle.dumps(state)),
    )
    yield (
        f"Restore one of {steps:,} steps",
        lambda: algo.restore_from_path(path),
        "Unpickling it",
        lambda: pickle.loads(pickled.read_bytes()),
    )
    yield (
        f"Evaluate {episodes:,} episodes",
        lambda: evaluate(policy, episodes),
        "One action each",
        play,
    )
    yield (
        f"Plot a run of {steps:,} steps",
        lambda: list(plot_run(policy, folder, folder / "plots", 0, None, {})),
        "One line chart",
        plot_line,
    )
    algo.stop()


def features() -> Rows:
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for races in (
                _acting("linear", scale),
                _acting("mlp", scale),
                _stored(Path(folder), scale),
            ):
                for feature, ours, baseline, theirs in races:
                    repeats = 200 if feature.startswith("Act on 1,") and scale == 1 else 3
                    yield {
                        "Feature": feature,
                        "ms": f"{seconds(ours, repeats) * 1e3:.2f}",
                        "Baseline": baseline,
                        "Its ms": f"{seconds(theirs, repeats) * 1e3:.2f}",
                    }
