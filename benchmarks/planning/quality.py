"""Final policies on maps that they never saw. Hyperparameters were chosen on seeds from 100 up."""

import itertools
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from benchmarks.tables import Rows
from benchmarks.training import FINAL_SEED, trained
from nodeq_envs.planning.files import load_map
from nodeq_envs.planning.files.scenarios import read_scenario
from nodeq_envs.planning.gridworld import GridWorld
from rllib_nodeq import ImitationConfig, PlanningPolicy, ReinforcementConfig, evaluate
from rllib_nodeq.planning.grid.routes import find_routes

SEEDS = range(int(os.environ.get("NODEQ_BENCHMARK_SEEDS", "3")))
_LARGE_EPISODES = 200
_PAPER_HIERARCHICAL_STEPS = {8: 4, 16: 10, 28: 16}
# Success in percent, from Tamar et al. (2016).
_PAPER = {
    "vin-paper": {8: 99.6, 16: 99.3, 28: 97},
    "vin-hierarchical": {8: 99.3, 16: 99, 28: 98.1},
    "cnn": {8: 97.9, 16: 87.6, 28: 74.2},
    "fcn": {8: 97.3, 16: 88.3, 28: 76.6},
}


def reference(name: str) -> Path:
    if "NODEQ_REFERENCE_DATA" not in os.environ:
        raise SystemExit(f"Set NODEQ_REFERENCE_DATA to a folder that holds {name}.")
    return Path(os.environ["NODEQ_REFERENCE_DATA"], name)


def score_on_released_maps(policy: PlanningPolicy, size: int) -> dict[str, Any]:
    """Play each of the VIN authors' 1,000 test problems once."""
    data = scipy.io.loadmat(reference("vin_gridworld") / f"gridworld_{size}_test.mat")
    blocked = 1 - data["all_im_data"].reshape(-1, size, size).transpose(0, 2, 1)
    problems = zip(blocked.astype(np.uint8), data["all_states_xy"].ravel(), strict=True)
    report = evaluate(policy, len(blocked), env=lambda: _GivenProblems(size, problems))
    assert next(problems, None) is None
    return report


class _GivenProblems(GridWorld):
    """Takes maps, with paths as the labels, from an iterator that its copies share."""

    def __init__(self, size: int, problems: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
        super().__init__(size)
        self._problems = problems

    def reset(self, **_: Any) -> Any:
        blocked, path = next(self._problems)
        path = path.astype(np.int64) - 1
        start = {"map": blocked[None], "goal": path[-1], "position": path[0]}
        result = super().reset(options={"start": start})
        self.expert_path = list(map(tuple, path.tolist()))
        return result


def _columns(runs: list[tuple[dict[str, Any], float]]) -> dict[str, str]:
    reports, seconds = zip(*runs, strict=True)

    def mean(key: str) -> str:
        return f"{np.mean([report.get(key, np.nan) for report in reports]):z.3f}"

    worst = min(reports, key=lambda report: report["success_rate"])
    return {
        "Success, %": " / ".join(f"{100 * report['success_rate']:.1f}" for report in reports),
        "95% interval of the lowest": "{:.1f} to {:.1f}".format(
            100 * worst["success_low"], 100 * worst["success_high"]
        ),
        "Loss": mean("prediction_loss"),
        "Suboptimal moves": mean("suboptimal_move_rate"),
        "Excess cost": mean("trajectory_difference"),
        "Excess moves": mean("trajectory_difference_moves"),
        "Training, s": f"{np.mean(seconds):.0f}",
    }


def released(models: list[str], seeds: Iterable[int] = SEEDS) -> Rows:
    for model, size in itertools.product(models, (8, 16, 28)):
        config = ImitationConfig().environment(env_config={"size": size}).set(model=model)
        if model == "vin-hierarchical":
            config.set(iterations=_PAPER_HIERARCHICAL_STEPS[size])
        runs = []
        for seed in seeds:
            policy, seconds = trained(config.set(seed=seed))
            runs.append((score_on_released_maps(policy, size), seconds))
        paper = _PAPER.get(model, {}).get(size, "")
        yield {"Model": f"`{model}`", "Size": size, **_columns(runs), "Paper, %": paper}


def movingai() -> Rows:
    for seed in SEEDS:
        config = ImitationConfig().environment(env_config={"corner_cutting": False})
        policy, seconds = trained(config.set(seed=seed))
        routes, started = [], time.process_time()
        for path in sorted(reference("movingai").glob("*.map")):
            world, scenario = load_map(path), path.with_name(f"{path.stem}-even-1.scen")
            routes += find_routes(policy, world, read_scenario(scenario, world).problems)
        ratios = [route.length_ratio for route in routes if route.path]
        yield {
            "Seed": seed,
            "Training, s": f"{seconds:.0f}",
            "Solved": f"{len(ratios):,} of {len(routes):,}",
            "Mean length ratio": f"{np.mean(ratios):.4f}",
            "Worst ratio": f"{np.max(ratios):.4f}",
            "Planning, s": f"{time.process_time() - started:.0f}",
        }


def terrain() -> Rows:
    config = ImitationConfig().environment(env_config={"terrain_costs": [3, 8]})
    untrained = [(config.set(seed=0).build_algo().greedy_policy(), 0.0)]
    policies = [trained(config.set(seed=seed)) for seed in SEEDS]
    for label, size, runs in (("no", 16, untrained), ("yes", 16, policies), ("yes", 64, policies)):
        scored = [(evaluate(p, 500, env_config={"size": size}), seconds) for p, seconds in runs]
        yield {"Trained": label, "Size": size} | _columns(scored)


def _successes(policies: Iterable[PlanningPolicy], **env_config: Any) -> str:
    """Return each policy's success in percent, on episodes of its own."""
    episodes = _LARGE_EPISODES if env_config else 1000
    reports = (
        evaluate(policy, episodes, FINAL_SEED + seed, env_config=env_config)
        for seed, policy in enumerate(policies)
    )
    return " / ".join(f"{100 * report['success_rate']:.1f}" for report in reports)


def _before_and_after(config: Any) -> dict[str, str]:
    """Score `config` untrained, trained, and on mazes larger than it ever saw."""
    run = config.set(seed=0).build_algo()
    untrained = run.greedy_policy()
    run.stop()
    policies, seconds = zip(*(trained(config.set(seed=seed)) for seed in SEEDS), strict=True)
    return {
        "Untrained, %": _successes([untrained]),
        "Success, %": _successes(policies),
        "64 x 64 mazes, %": _successes(policies, size=64, layout="maze"),
        "Training, s": f"{np.mean(seconds):.0f}",
    }


def reinforcement() -> Rows:
    for algorithm, size, moves, steps in (
        ("ppo", 8, 4, 60_000),
        ("ppo", 16, 4, 60_000),
        ("ppo", 16, 8, 60_000),
        ("dqn", 16, 4, 15_000),
    ):
        config = ReinforcementConfig().environment(env_config={"size": size, "moves": moves})
        row = {"Algorithm": algorithm.upper(), "Size": size, "Moves": moves, "Steps": f"{steps:,}"}
        yield row | _before_and_after(config.set(algorithm=algorithm, total_steps=steps))


def drive() -> Rows:
    arguments = {"size": 15, "moves": 3, "layout": "maze"}
    yield _before_and_after(ImitationConfig().environment(env_config=arguments))


def kernels() -> Rows:
    for name, config in (
        ("Imitation", ImitationConfig()),
        ("PPO, 4 moves", ReinforcementConfig().environment(env_config={"moves": 4})),
    ):
        yield {"Training": name} | _before_and_after(config.set(kernels="random"))
