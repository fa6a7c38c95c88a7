"""Logs of a poor, a middling and a mixed controller: noisy snapshots of one online run."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rllib_nodeq import NodeQConfig, evaluate, load_policy
from rllib_nodeq.data.logs.trajectories import Trajectory
from rllib_nodeq.policies.evaluation import open_for
from rllib_nodeq.policies.recording import play_trajectories

FOLDER = Path("runs/logs")


class Task(NamedTuple):
    """An environment, the `steps` of its online run, and the `episodes` that score a policy."""

    env: str
    steps: int
    episodes: int = 1000
    form: str = ".3f"
    settings: tuple[tuple[str, Any], ...] = ()


TASKS = {
    "Platform": Task("nodeq/Platform-v0", 20_000),
    "Goal": Task("nodeq/Goal-v0", 150_000, form=".1f"),
    # Its noise is fixed here, so that the logs stay the same when defaults change.
    "Hopper": Task(
        "Hopper-v5", 100_000, 20, ",.0f", (("parameter_noise", [(0, 0.2), (100_000, 0.04)]),)
    ),
}
LOGGED_STEPS, TEACHER_SEED, SEEDS = 20_000, 100, (0, 1, 2)
# How far each controller's return lies from a random one's to the online policy's.
_SHARES = {"poor": 0.2, "middling": 0.5}
_MIXTURES = {"poor": ["poor"], "middling": ["middling"], "mixed": ["random", "poor", "middling"]}
_RANDOM_SHARE, _NOISE = 0.1, 0.05


def kept(path: Path, measure: Callable[..., dict], *arguments: Any) -> dict:
    """Return a measurement, which is taken only once so that a long run can be resumed."""
    if not path.exists():
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())


def noisy(policy, seed: int, random_share: float = _RANDOM_SHARE):
    """Return a controller that blurs `policy`'s parameters, and sometimes acts at random."""
    [network], rng = policy.networks.values(), np.random.default_rng(seed)
    codec = network.codec

    def control(observation):
        if rng.random() < random_share:
            choice = rng.integers(codec.actions.exists.sum(axis=1))[None]
            parameters = rng.random((1, *codec.actions.shape[::2]))
        else:
            choice, parameters = network.act(codec.stack([codec.observe(observation, {})]))
            parameters = (parameters + rng.normal(0, _NOISE, parameters.shape)).clip(0, 1)
        return codec.actions.decode(choice, parameters)[0]

    return control


def played(controller, env: str, steps: int, seed: int) -> tuple[list[Trajectory], float]:
    """Return a controller's trajectories, and their mean return."""
    returns: list[float] = []
    with open_for(controller, env, {}, 1) as copies:
        trajectories = list(play_trajectories(controller, copies, steps, seed, returns))
    return trajectories, float(np.mean(returns))


def teachers(task: str) -> dict:
    """Return the `poor`, `middling` and `online` policies of a task, training them if need be."""
    plan, folder = TASKS[task], FOLDER / task
    env, steps, episodes = plan.env, plan.steps, plan.episodes
    if not (folder / "online").exists():
        config = NodeQConfig().environment(env).set(**dict(plan.settings))
        config.set(total_steps=steps, seed=TEACHER_SEED, steps_per_iteration=steps // 100)
        algo, snapshots = config.set(evaluation_share=0).build_algo(), []
        while algo.steps < steps:
            algo.train()
            snapshots.append(algo.greedy_policy())
        algo.stop()
        final = snapshots[-1]
        low, high = (
            played(noisy(final, 0, 1), env, 1000, 0)[1],
            evaluate(final, episodes)["return_mean"],
        )
        early = snapshots[:12] + snapshots[12:50:4]
        shares = np.array(
            [
                (played(noisy(each, 0), env, max(600, 50_000 // episodes), 0)[1] - low)
                / (high - low)
                for each in early
            ]
        )
        for name, share in _SHARES.items():
            early[np.abs(shares - share).argmin()].save(folder / name)
        final.save(folder / "online")
    return {name: load_policy(folder / name) for name in (*_SHARES, "online")}


def logged(task: str, kind: str, seed: int) -> tuple[Path, float]:
    """Return where the logs of a kind are, and their mean return, recording them if need be."""
    path = FOLDER / task / f"{kind}-{seed}.parquet"
    if not path.exists():
        policies, trajectories = teachers(task), []
        for index, name in enumerate(_MIXTURES[kind]):
            share = 1 if name == "random" else _RANDOM_SHARE
            controller = noisy(policies.get(name, policies["poor"]), seed + index, share)
            steps = LOGGED_STEPS // len(_MIXTURES[kind])
            trajectories += played(controller, TASKS[task].env, steps, seed + index)[0]
        tables = list(map(_table, trajectories, itertools.count()))
        columns = {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
        pd.DataFrame(columns).to_parquet(path)
    return path, float(pd.read_parquet(path).groupby("episode")["reward"].sum().mean())


def _table(trajectory: Trajectory, episode: int) -> dict[str, np.ndarray]:
    count, parameters, chosen = len(trajectory.rewards), trajectory.actions, {}
    if isinstance(parameters, tuple):
        choices, boxes = parameters
        widest = max(box.shape[1] for box in boxes)
        padded = np.array([np.pad(box, [(0, 0), (0, widest - box.shape[1])]) for box in boxes])
        parameters, chosen = padded[choices, np.arange(count)], {"choice": choices}
    return {
        "episode": np.full(count, episode),
        **{f"observation_{i}": each[:-1] for i, each in enumerate(trajectory.observations.T)},
        **chosen,
        **{f"parameter_{i}": each for i, each in enumerate(parameters.T)},
        "reward": trajectory.rewards,
        "terminated": (np.arange(count) == count - 1) & trajectory.terminated,
    }
