"""Tables and learning curves from the records of finished runs."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.learning.plan import TASKS
from benchmarks.tables import markdown

# Task -> method -> one record per seed.
Records = dict[str, dict[str, list[dict[str, Any]]]]
_PLATFORM_MARKS = (0.95, 0.99)
_ROUNDING = 5e-4


def _curves(runs: list[dict[str, Any]]) -> np.ndarray:
    """[seeds, points, (steps, seconds, score)]."""
    return np.array([run["curve"] for run in runs])


def _first(curve: np.ndarray, score: float) -> np.ndarray:
    """Return the [steps, seconds] at which `curve` first reaches `score`; infinite if never."""
    reached = curve[curve[:, 2] >= score]
    return reached[0, :2] if len(reached) else np.full(2, math.inf)


def _final_scores(records: Records) -> Iterator[dict[str, Any]]:
    for task, methods in records.items():
        for method, runs in methods.items():
            variants = {method: TASKS[task].measure}
            if "dopri5" in runs[0]["final"]:
                variants[f"{method}, run under dopri5"] = "dopri5"
            steps, seconds, _ = _curves(runs)[:, -1].mean(axis=0)
            for name, key in variants.items():
                scores = [run["final"][key] for run in runs]
                yield {
                    "Task": task,
                    "Method": name,
                    "Steps": f"{steps:,.0f}",
                    "Mean": f"{np.mean(scores):.3f}",
                    "Seeds": " ".join(f"{score:.3f}" for score in scores),
                    "Training, s": f"{seconds:.0f}",
                }


def _platform_marks(methods: dict[str, list[dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    for method, runs in methods.items():
        row = {"Method": method}
        for mark in _PLATFORM_MARKS:
            firsts = np.array([_first(curve, mark) for curve in _curves(runs)])
            steps, seconds = np.median(firsts, axis=0)
            count = f"({np.isfinite(firsts[:, 0]).sum()} of {len(runs)} seeds)"
            median = (
                f"{steps:,.0f} steps, {seconds:.1f} s" if math.isfinite(steps) else "not reached"
            )
            row[f"Median to {mark}"] = f"{median} {count}"
        yield row


def _races(records: Records) -> Iterator[dict[str, Any]]:
    """The best point of each rival's mean curve, and when each side's median seed gets there."""
    for task in ("platform", "goal"):
        curves = {method: _curves(runs) for method, runs in records.get(task, {}).items()}
        for rival in (name for name in curves if "nodeq" in curves and "nodeq" not in name):
            best = curves[rival][:, :, 2].mean(axis=0).max()
            theirs, ours = (
                np.median([_first(curve, best - _ROUNDING)[1] for curve in curves[name]])
                for name in (rival, "nodeq")
            )
            yield {
                "Task": task,
                "Rival": rival,
                "Its best score": f"{best:.3f}",
                "Its time, s": f"{theirs:.1f}",
                "Our time, s": f"{ours:.1f}" if math.isfinite(ours) else "not reached",
                "Ratio": f"{theirs / ours:.1f}",
            }


def tables(records: Records) -> str:
    """Return all the tables, as Markdown."""
    parts = (_final_scores(records), _platform_marks(records.get("platform", {})), _races(records))
    return "\n\n".join(markdown(rows) for rows in map(list, parts) if rows)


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
        axes.set(title=task, xlabel="CPU seconds of training", ylabel=TASKS[task].measure)
        axes.set_xscale("log" if "ppo" in methods else "linear")
        axes.legend(fontsize="x-small")
    figure.savefig(path, dpi=80)
