"""Acting, scoring, saving, loading and drawing from Python, at a usual size and at ten times it."""

import functools
import io
import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure

import nodeq_envs
from benchmarks.networks import OBSERVATIONS, Workload
from benchmarks.tables import Rows, seconds
from rllib_nodeq import NodeQConfig, Policy, evaluate, load_policy, train
from rllib_nodeq.nn.encoders import mlp
from rllib_nodeq.plots.episodes import Decision
from rllib_nodeq.plots.figures import q_curves
from rllib_nodeq.plots.run import plot_run
from rllib_nodeq.policies.q_policy import QPolicy, Task

TASK = "nodeq/CatchPoint-v0"


class Race(NamedTuple):
    """A feature, named by its usual size, and the plainest program that is like it."""

    feature: str
    ours: Callable[[], Any]
    baseline: str
    theirs: Callable[[], Any]


def _policy(field: str, task: str = TASK) -> Policy:
    algo = NodeQConfig().environment(task).set(field=field, seed=0).build_algo()
    algo.train()
    policy = algo.greedy_policy()
    algo.stop()
    return policy


def _acting(policies: dict[str, Policy], scale: int) -> Iterator[Race]:
    for count, (name, policy) in itertools.product((1, 100), policies.items()):
        env = nodeq_envs.make(policy.task.env)
        batch = np.array([env.reset(seed=seed)[0] for seed in range(count * scale)])
        encoder = torch.inference_mode()(mlp(batch.shape[1], 128, 2).forward)
        ours = functools.partial(policy.act_batch, list(batch))
        plain = functools.partial(encoder, torch.from_numpy(batch))
        yield Race(f"Act on {count}, {name}", ours, "A bare encoder", plain)


def _scoring(policy: Policy, scale: int) -> Race:
    env, episodes = nodeq_envs.make(TASK), 100 * scale

    def play() -> None:
        for seed in range(episodes):
            observation, ends = env.reset(seed=seed)[0], [False]
            while not any(ends):
                observation, _, *ends, _ = env.step(policy.act(observation))

    return Race("Evaluate 100 episodes", lambda: evaluate(policy, episodes), "A plain loop", play)


def _parts(scale: int) -> Race:
    network, observation = Workload(2, 1, parts := 25 * scale).network, np.zeros(OBSERVATIONS)
    policy = QPolicy({"p": network}, {}, Task(None, {}, 0))
    decision = Decision(None, observation, network.codec.observe(observation, {}, 0))

    def plot_panels() -> None:
        figure = Figure()
        figure.subplots(parts // 5, 5)
        figure.savefig(io.BytesIO())

    return Race(
        "Plot the curves of 25 parts",
        lambda: q_curves(policy, [decision], None).savefig(io.BytesIO()),
        "As many empty panels",
        plot_panels,
    )


def _stored(folder: Path, scale: int) -> Iterator[Race]:
    steps = 10_000 * scale
    config = NodeQConfig().environment(TASK).set(seed=0, total_steps=steps, replay_capacity=steps)
    train(config.set(updates_per_step=0.001), folder)
    algo, path, pickled = config.build_algo(), folder / "copy", folder / "state.pickle"
    algo.restore_from_path(next((folder / "checkpoints").iterdir()))
    state, policy = algo.get_state(), load_policy(folder)

    def plot_line() -> None:
        figure = Figure()
        figure.add_subplot().plot(range(steps // 1000))
        figure.savefig(folder / "line.png")

    yield Race(
        "Save a checkpoint of 10,000 steps",
        lambda: algo.save_to_path(path),
        "Pickling its state",
        lambda: pickled.write_bytes(pickle.dumps(state)),
    )
    yield Race(
        "Restore it",
        lambda: algo.restore_from_path(path),
        "Unpickling it",
        lambda: pickle.loads(pickled.read_bytes()),
    )
    yield Race(
        "Plot that run: two figures and a GIF",
        lambda: list(plot_run(policy, folder, folder / "plots", 0, None, {})),
        "One line chart",
        plot_line,
    )
    algo.stop()


def _times(policies: dict[str, Policy], scale: int) -> Iterator[tuple[Race, float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        single = [_scoring(policies["`linear`"], scale), _parts(scale)]
        for races in (_acting(policies, scale), single, _stored(Path(folder), scale)):
            for race in races:
                yield race, seconds(race.ours, 3), seconds(race.theirs, 3)


def features() -> Rows:
    policies = {f"`{field}`": _policy(field) for field in ("linear", "mlp")}
    policies["`linear` on Platform"] = _policy("linear", "nodeq/Platform-v0")
    usual, tenfold = (list(_times(policies, scale)) for scale in (1, 10))
    for (race, ours, theirs), (_, ours_large, theirs_large) in zip(usual, tenfold, strict=True):
        yield {
            "Feature": race.feature,
            "ms": f"{ours * 1e3:,.2f}",
            "At 10x the size": f"{ours_large / ours:.1f}x",
            "Baseline": race.baseline,
            "Its ms": f"{theirs * 1e3:,.2f}",
            "Its growth": f"{theirs_large / theirs:.1f}x",
        }
