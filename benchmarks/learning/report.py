"""Tables and learning curves from the records of finished runs."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.learning.plan import TASKS
from benchmarks.tables import Rows, markdown, spread

Runs = list[dict[str, Any]]  # One record for each seed.
Records = dict[str, dict[str, Runs]]  # By task and method.
_PLATFORM_MARKS = (0.95, 0.99)
_ROUNDING = 5e-4


def _curves(runs: Runs) -> np.ndarray:
    """[seeds, points, (steps, seconds, score)]."""
    return np.array([run["curve"] for run in runs])


def _first(curve: np.ndarray, score: float) -> np.ndarray:
    """Return the [steps, seconds] at which `curve` first reaches `score`; infinite if never."""
    reached = curve[curve[:, 2] >= score]
    return reached[0, :2] if len(reached) else np.full(2, math.inf)


def _scores(task: str, runs: Runs, key: str | None = None) -> np.ndarray:
    return np.array([run["final"][key or TASKS[task].measure] for run in runs]) / TASKS[task].rounds


def _steps(runs: Runs) -> str:
    return f"{round(runs[0]['curve'][-1][0], -3):,}"


def _beside_published(records: Records) -> Rows:
    for task, methods in records.items():
        plan = TASKS[task]
        for method, key, title, published in (
            ("nodeq", None, plan.title, plan.published),
            ("nodeq-mlp", None, f"{plan.title}, `mlp` field", ""),
            ("nodeq-mlp", "dopri5", "The same policies, run under dopri5 at 1e-6", ""),
        ):
            if plan.published and method in methods:
                yield {
                    "Task": title,
                    "Measure": "success" if plan.measure == "success_rate" else "return",
                    "Steps": _steps(methods[method]),
                    "NodeQ": spread(_scores(task, methods[method], key)),
                    "Best published": published,
                }


def _beside_bins(records: Records) -> Rows:
    for task, methods in records.items():
        if TASKS[task].optimum and "nodeq" in methods:
            binned = [
                f"N = {name.removeprefix('bins-')}: {_scores(task, runs).mean():z.3f}"
                for name, runs in methods.items()
                if name.startswith("bins-")
            ]
            yield {
                "Task": TASKS[task].title,
                "Steps": _steps(methods["nodeq"]),
                "NodeQ": spread(_scores(task, methods["nodeq"])),
                "`mlp` field": spread(_scores(task, methods["nodeq-mlp"]))
                if "nodeq-mlp" in methods
                else "",
                "Binned DQN, mean": "; ".join(binned),
                "Optimum": TASKS[task].optimum,
            }


def _teams(records: Records) -> Rows:
    for task, methods in records.items():
        for method, runs in methods.items():
            if method.startswith("team-"):
                yield {
                    "Task": TASKS[task].title,
                    "Steps": _steps(runs),
                    "`team`": f"`{method[5:]}`",
                    "Score": spread(_scores(task, runs)),
                }


def _platform_marks(records: Records) -> Rows:
    for method, runs in records.get("platform", {}).items():
        row = {"Platform": f"`{method}`"}
        for mark in _PLATFORM_MARKS:
            firsts = np.array([_first(curve, mark) for curve in _curves(runs)])
            steps, seconds = np.median(firsts, axis=0)
            count = f"({np.isfinite(firsts[:, 0]).sum()} of {len(runs)} seeds)"
            median = f"{steps:,.0f} steps, {seconds:.1f} s" if math.isfinite(steps) else "never"
            row[f"Median to {mark}"] = f"{median} {count}"
        yield row


def _races(records: Records) -> Rows:
    """The best point of each rival's mean curve, and when each side's median seed gets there."""
    for task, methods in records.items():
        curves = {method: _curves(runs) for method, runs in methods.items()}
        rivals = [name for name in curves if not name.startswith(("nodeq", "team-"))]
        for rival in rivals if "nodeq" in curves else ():
            best, runs = curves[rival][:, :, 2].mean(axis=0).max(), records[task][rival]
            theirs, ours = (
                np.median([_first(curve, best - _ROUNDING)[1] for curve in curves[name]])
                for name in (rival, "nodeq")
            )
            times = {
                "Its time, s": f"{theirs:.1f}" if math.isfinite(theirs) else "never",
                "Our time, s": f"{ours:.1f}" if math.isfinite(ours) else "never",
                "Ratio": f"{theirs / ours:.1f}" if math.isfinite(theirs + ours) else "",
            }
            yield {
                "Task": TASKS[task].title,
                "Rival": f"`{rival}`",
                "Its steps": _steps(runs),
                "Its final score": spread(_scores(task, runs)),
                "Ours": spread(_scores(task, methods["nodeq"])),
                "Its best score": f"{best:.3f}",
                **(times if best else dict.fromkeys(times, "")),
            }


def tables(records: Records) -> str:
    """Return all the tables, as Markdown."""
    parts = (_beside_published, _beside_bins, _teams, _platform_marks, _races)
    return "\n\n".join(markdown(rows) for part in parts if (rows := list(part(records))))


def plot(records: Records, path: Path) -> None:
    """Draw each task's greedy score against training time: the seeds' mean and range."""
    columns = min(4, len(records))
    rows = math.ceil(len(records) / columns)
    figure = Figure(figsize=(3.6 * columns, 2.7 * rows), layout="constrained")
    for index, (task, methods) in enumerate(records.items(), start=1):
        axes = figure.add_subplot(rows, columns, index)
        for method, runs in methods.items():
            curves = _curves(runs)
            seconds, scores = curves[:, :, 1].mean(axis=0), curves[:, :, 2]
            axes.plot(seconds, scores.mean(axis=0), label=method)
            axes.fill_between(seconds, scores.min(axis=0), scores.max(axis=0), alpha=0.2)
        plan = TASKS[task]
        axes.set(title=plan.title, xlabel="CPU seconds of training", ylabel=plan.measure)
        axes.set_xscale("log" if "ppo" in methods else "linear")
        axes.legend(fontsize="x-small")
    figure.savefig(path, dpi=80)
