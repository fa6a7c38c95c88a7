"""Running a `Tuner` so that it stops, and fails, as a single run does."""

import contextlib
import signal
import sys
from collections.abc import Callable

from ray import tune

from rllib_nodeq.algorithms.runtime import start_ray
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.experiments.signals import handling

UNSHARED_STORAGE = (
    "Trials run on every node, and each writes into --out. Give a folder that all nodes have "
    "mounted, or a URI such as s3://bucket/run."
)


def fit(make_tuner: Callable[[], tune.Tuner], trials: int, noun: str = "trial") -> tune.ResultGrid:
    """Return the results of all `trials`, of which at least one has succeeded.

    Raises:
        KeyboardInterrupt: After saving, if Ctrl-C or SIGTERM ended them early.
    """
    start_ray()
    as_ctrl_c = handling([signal.SIGTERM], lambda: signal.raise_signal(signal.SIGINT))
    with contextlib.redirect_stdout(sys.stderr), as_ctrl_c:
        results = make_tuner().fit()
    if any("Unable to set up cluster storage" in str(error) for error in results.errors):
        raise NodeQError(UNSHARED_STORAGE)
    # A trial that was resumed and then stopped by its scheduler has no result that says so.
    stored = tune.ExperimentAnalysis(results.experiment_path, storage_filesystem=results.filesystem)
    ended = [trial for trial in stored.trials if trial.is_finished()]
    if len(ended) < trials:
        raise KeyboardInterrupt(f"Stopped and saved after {len(ended)} {noun}s.")
    if len(results.errors) == len(results):
        raise NodeQError(f"Every {noun} failed: {reason(results.errors[0])}")
    return results


def reason(error: Exception) -> str:
    """Return the gist of a trial's error, without its traceback."""
    return str(getattr(error, "cause", error)).strip().splitlines()[-1]
