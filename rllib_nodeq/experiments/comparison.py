"""Finding runs and Tune trials, and pooling those that differ only by their seed."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.experiments import run_folder
from rllib_nodeq.experiments.run_folder import GREEDY_RETURN, LOSS, RETURN, RunFolder, curve_of
from rllib_nodeq.options import refuse_unknown
from rllib_nodeq.storage.locations import Location, shown, within

# Enough for a folder of searches, each of which keeps its trials in a subfolder.
_DEPTH = 3
_NOT_COMPARED = re.compile(r"seed|__.*|checkpoint_seconds|checkpoints_to_keep")


class Run(NamedTuple):
    """A run or a trial: where it is, its settings as text, and its metrics."""

    location: Location
    settings: dict[str, str]
    progress: list[dict[str, str]]


class Group(NamedTuple):
    """Runs that differ only by their seed.

    Attributes:
        settings: What sets it apart from the other groups of its folder.
        steps, values: [T] steps, as far as all have come, and the [runs, T] metric there.
    """

    name: str
    settings: str
    runs: list[Location]
    steps: np.ndarray
    values: np.ndarray

    def summary(self, score: Callable[[Location], float] | None = None) -> dict[str, Any]:
        """Return the metric at the end and averaged over the steps, and each run's `score`."""
        span = np.ptp(self.steps)
        measures = {
            "final": self.values[:, -1],
            "average": np.trapezoid(self.values, self.steps) / span if span else self.values[:, 0],
        }
        if score:
            measures["fresh_return"] = np.array([score(run) for run in self.runs])
        row: dict[str, Any] = {"name": f"{self.name} {self.settings}".strip()}
        row |= {"runs": len(self.runs), "steps": int(self.steps[-1])}
        for name, values in measures.items():
            row[name], row[f"{name}_interval"] = map(float, mean_and_interval(values))
        return row


def mean_and_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[runs, ...] -> the mean, and half of Student's 95% interval, which is NaN for one run."""
    count, mean = len(values), values.mean(axis=0)
    if count == 1:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / count**0.5


def compare(folders: Sequence[Location], metric: str | None = None) -> tuple[str, list[Group]]:
    """Return the metric, by default the best that all runs have, and each folder's groups."""
    found = {folder: list(_runs(folder, _DEPTH)) for folder in folders}
    for folder, runs in found.items():
        if not runs:
            raise NodeQError(f"{shown(folder)} holds no run or trial with any progress.")
    every = [run for runs in found.values() for run in runs]
    if metric is None:
        shared = (
            key
            for key in (GREEDY_RETURN, RETURN, LOSS)
            if all(len(curve_of(run.progress, key)) for run in every)
        )
        metric = next(shared, RETURN)
    elif not any(metric in run.progress[-1] for run in every):
        refuse_unknown([metric], {name for run in every for row in run.progress for name in row})
    return metric, [group for pair in found.items() for group in _groups(*pair, metric)]


def _runs(location: Location, depth: int) -> Iterator[Run]:
    folder = RunFolder(location)
    entries = folder.entries()
    if run_folder.TRIAL_RESULTS in entries or run_folder.PROGRESS in entries:
        if progress := folder.read_progress():
            yield Run(location, _settings(folder, run_folder.TRIAL_RESULTS in entries), progress)
    elif depth:
        for name in entries:
            yield from _runs(within(location, name), depth - 1)


def _settings(folder: RunFolder, is_trial: bool) -> dict[str, str]:
    config = folder.read_trial_config() if is_trial else folder.read_config()
    for group in ("_model_config", "model_config", "settings"):
        config = (config.pop(group, None) or {}) | config
    return {
        # Tune describes objects by their addresses.
        name: re.sub(r" at 0x\w+", "", _text(value))
        for name, value in config.items()
        if name != "automatic" and not _NOT_COMPARED.fullmatch(name)
    }


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _groups(folder: Location, runs: list[Run], metric: str) -> Iterator[Group]:
    pools: dict[str, list[Run]] = {}
    for run in runs:
        pools.setdefault(_text(run.settings), []).append(run)
    names = sorted({name for run in runs for name in run.settings})
    varied = [k for k in names if len({run.settings[k] for run in runs if k in run.settings}) > 1]
    for pool in pools.values():
        curves = [curve_of(run.progress, metric) for run in pool]
        for run, curve in zip(pool, curves, strict=True):
            if not len(curve):
                raise NodeQError(f"{shown(run.location)} has no {metric}. Choose another --metric.")
        last = min(curve[-1, 0] for curve in curves)
        first = min(max(curve[0, 0] for curve in curves), last)
        steps = np.unique(np.concatenate(curves)[:, 0].clip(first, last))
        own = pool[0].settings
        settings = " ".join(f"{name}={own[name]}" for name in varied if name in own)
        yield Group(
            shown(pool[0].location if len(pool) == 1 else folder),
            re.sub(r"\d\.\d{6,}", lambda number: f"{float(number[0]):.3g}", settings),
            [run.location for run in pool],
            steps,
            np.array([np.interp(steps, *curve.T) for curve in curves]),
        )
