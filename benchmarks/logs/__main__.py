"""`python -m benchmarks.logs [SECTION...]`. Logs and policies are kept in `runs/logs`."""

import functools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.logs.cloning import clone
from benchmarks.logs.controllers import FOLDER, TASKS, TEACHER_SEED, logged, played, teachers
from benchmarks.logs.iql import implicit_q_learning
from benchmarks.tables import Rows, print_sections
from rllib_nodeq import NodeQConfig, estimate, evaluate, load_policy

SEEDS, KINDS = (0, 1, 2), ("poor", "middling", "mixed")
_GOAL_SUCCESS, _ONLINE_BUDGET = 0.7, 60_000


def kept(path: Path, measure: Callable[[], dict]) -> dict:
    """Return a measurement, which is taken only once so that a long run can be resumed."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def _return_of(controller: Callable, task: str, seed: int) -> float:
    env, _, episodes = TASKS[task]
    return played(controller, env, max(4000, 200_000 // episodes), 2**20 + seed)[1]


def fitted(task: str, kind: str, seed: int) -> dict:
    """Return the scores of a fit and of a clone."""
    (path, logged_return), (env, _, episodes) = logged(task, kind, 0), TASKS[task]
    folder = FOLDER / task / f"fit-{kind}-{seed}"

    def measure() -> dict:
        started = time.process_time()
        algo = NodeQConfig().environment(env).offline_data(input_=path).set(seed=seed).build_algo()
        while algo.steps < algo.config.total_steps:
            algo.train()
        policy, seconds = algo.greedy_policy(), time.process_time() - started
        algo.stop()
        policy.save(folder)
        cloned = clone(path, policy.networks["default_policy"].codec, seed)
        return {
            "Logs": logged_return,
            "Cloning": _return_of(cloned, task, seed),
            "NodeQ": evaluate(policy, episodes)["return_mean"],
            "seconds": seconds,
        }

    return kept(folder.with_suffix(".json"), measure)


def spread(values: list[float], form: str = ".3g") -> str:
    return f"{statistics.mean(values):{form}} ({' / '.join(f'{each:{form}}' for each in values)})"


def fits() -> Rows:
    for task in TASKS:
        online = evaluate(teachers(task)["online"], TASKS[task].episodes)["return_mean"]
        for kind in KINDS:
            runs = [fitted(task, kind, seed) for seed in SEEDS]
            mean = {name: statistics.mean(run[name] for run in runs) for name in runs[0]}
            share = (mean["NodeQ"] - mean["Logs"]) / (online - mean["Logs"])
            yield {
                "Task": task,
                "Controller": kind,
                "Logs": f"{mean['Logs']:.3g}",
                **{name: spread([run[name] for run in runs]) for name in ("Cloning", "NodeQ")},
                "Online": f"{online:.3g}",
                "Share of the way": f"{share:.0%}",
                "CPU s": f"{mean['seconds']:.0f}",
            }


def peer() -> Rows:
    def measure(kind: str, seed: int) -> dict:
        path, started = logged("Hopper", kind, 0)[0], time.process_time()
        controller = implicit_q_learning(path, seed)
        seconds = time.process_time() - started
        return {"IQL": _return_of(controller, "Hopper", seed), "seconds": seconds}

    for kind in KINDS:
        row, paths = {"Hopper": kind}, [FOLDER / "Hopper" / f"iql-{kind}-{s}.json" for s in SEEDS]
        sides = {
            "IQL": [kept(paths[seed], functools.partial(measure, kind, seed)) for seed in SEEDS],
            "NodeQ": [fitted("Hopper", kind, seed) for seed in SEEDS],
        }
        for name, runs in sides.items():
            row[name] = spread([run[name] for run in runs], ".0f")
            row[f"{name}, CPU s"] = f"{statistics.mean(run['seconds'] for run in runs):.0f}"
        yield row


def estimates() -> Rows:
    """Judge the first seed's fits, and the online policy, by logs that none was fitted to."""
    for task in TASKS:
        cases = [(f"fit-{kind}-0", kind) for kind in KINDS] + [
            ("online", "poor"),
            ("online", "mixed"),
        ]
        for name, kind in cases:
            fitted(task, kind, 0)
            policy, path = load_policy(FOLDER / task / name), logged(task, kind, TEACHER_SEED)[0]
            found = estimate(policy, path)
            interval = "{return_mean:.3g} ({return_low:.3g} to {return_high:.3g})"
            yield {
                "Task": task,
                "Policy": "online" if name == "online" else "fitted",
                "Logs": kind,
                "Coverage": f"{found['coverage']:.0%}",
                "Estimate": "none" if "note" in found else interval.format(**found),
                "True return": f"{evaluate(policy, TASKS[task].episodes)['return_mean']:.3g}",
            }


def steps_to_success(seed: int, data: Path | None) -> dict:
    """Return the steps after which the greedy policy first scores often enough, or else None."""
    config = NodeQConfig().environment(TASKS["Goal"].env)
    config.set(seed=seed, total_steps=_ONLINE_BUDGET, evaluation_share=0, data=data and str(data))
    algo, success = config.build_algo(), 0.0
    while success < _GOAL_SUCCESS and algo.steps < _ONLINE_BUDGET:
        algo.train()
        success = evaluate(algo.greedy_policy(), 300, seed=algo.steps)["success_rate"]
    algo.stop()
    return {"steps": algo.steps if success >= _GOAL_SUCCESS else None}


def head_start() -> Rows:
    for start in ("scratch", "middling"):
        runs = [
            kept(
                FOLDER / "Goal" / f"from-{start}-{seed}.json",
                lambda s=seed, k=start: steps_to_success(
                    s, logged("Goal", k, 0)[0] if k in KINDS else None
                ),
            )
            for seed in SEEDS
        ]
        counts = (f"{run['steps']:,}" if run["steps"] else "never" for run in runs)
        yield {"Start": start, f"Steps to {_GOAL_SUCCESS:.0%} success": " / ".join(counts)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_sections({"fits": fits, "peer": peer, "estimates": estimates, "head_start": head_start})
