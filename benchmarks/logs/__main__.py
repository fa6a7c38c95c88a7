"""`python -m benchmarks.logs [SECTION...]`. Logs and policies are kept in `runs/logs`."""

import functools
import statistics
from collections.abc import Callable

import torch

from benchmarks.logs import head_start
from benchmarks.logs.cloning import clone
from benchmarks.logs.controllers import (
    FOLDER,
    SEEDS,
    TASKS,
    TEACHER_SEED,
    kept,
    logged,
    played,
    teachers,
)
from benchmarks.logs.iql import implicit_q_learning
from benchmarks.tables import Rows, print_sections, spread
from benchmarks.training import trained
from rllib_nodeq import NodeQConfig, estimate, evaluate, load_policy

KINDS = ("poor", "middling", "mixed")


def _return_of(controller: Callable, task: str, seed: int) -> float:
    env, episodes = TASKS[task].env, TASKS[task].episodes
    return played(controller, env, max(4000, 200_000 // episodes), 2**20 + seed)[1]


def fitted(task: str, kind: str, seed: int) -> dict:
    """Return the scores of a fit and of a clone."""
    path, logged_return = logged(task, kind, 0)
    env, episodes = TASKS[task].env, TASKS[task].episodes
    folder = FOLDER / task / f"fit-{kind}-{seed}"

    def measure() -> dict:
        config = NodeQConfig().environment(env).offline_data(input_=path)
        policy, seconds = trained(config.set(seed=seed))
        policy.save(folder)
        cloned = clone(path, policy.networks["default_policy"].codec, seed)
        return {
            "Logs": logged_return,
            "Cloning": _return_of(cloned, task, seed),
            "NodeQ": evaluate(policy, episodes)["return_mean"],
            "seconds": seconds,
        }

    return kept(folder.with_suffix(".json"), measure)


def fits(task: str) -> Rows:
    online = evaluate(teachers(task)["online"], TASKS[task].episodes)["return_mean"]
    for kind in KINDS:
        runs = [fitted(task, kind, seed) for seed in SEEDS]
        mean = {name: statistics.mean(run[name] for run in runs) for name in runs[0]}
        share, form = (mean["NodeQ"] - mean["Logs"]) / (online - mean["Logs"]), TASKS[task].form
        yield {
            "Task": task,
            "Controller": kind,
            "Logs": f"{mean['Logs']:{form}}",
            **{name: spread([run[name] for run in runs], form) for name in ("Cloning", "NodeQ")},
            "Online": f"{online:{form}}",
            "Share of the way": f"{share:.0%}",
            "CPU s": f"{mean['seconds']:.0f}",
        }


def peer() -> Rows:
    def measure(kind: str, seed: int) -> dict:
        controller, seconds = implicit_q_learning(logged("Hopper", kind, 0)[0], seed)
        return {"IQL": _return_of(controller, "Hopper", seed), "seconds": seconds}

    for kind in KINDS:
        row, paths = {"Hopper": kind}, [FOLDER / "Hopper" / f"iql-{kind}-{s}.json" for s in SEEDS]
        sides = {
            "IQL": [kept(paths[seed], measure, kind, seed) for seed in SEEDS],
            "NodeQ": [fitted("Hopper", kind, seed) for seed in SEEDS],
        }
        for name, runs in sides.items():
            row[name] = spread([run[name] for run in runs], TASKS["Hopper"].form)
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


if __name__ == "__main__":
    torch.set_num_threads(1)
    sections = {f"fits-{task.lower()}": functools.partial(fits, task) for task in TASKS}
    sections |= {"peer": peer, "estimates": estimates}
    print_sections(sections | {"from-goal": head_start.goal, "from-junction": head_start.junction})
