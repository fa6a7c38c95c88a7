"""One training run that can be stopped, killed and resumed."""

import contextlib
import json
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from rllib_nodeq.algorithms import warm_start
from rllib_nodeq.errors import DamagedFileError, NodeQError
from rllib_nodeq.experiments.journal import Journal
from rllib_nodeq.experiments.run_folder import (
    BEST,
    CUT_OFF,
    GREEDY_RETURN,
    GREEDY_STEP,
    START,
    RunFolder,
)
from rllib_nodeq.experiments.signals import stop_requests
from rllib_nodeq.options import is_plain, plain
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.policies.loading import load_policy
from rllib_nodeq.storage.locations import Location, within

logger = logging.getLogger(__name__)

# What gives stored weights and replay their meaning, and so cannot change on resuming.
_FIXED = ("env", "env_config", "algorithm", "model", "hidden", "levels")


def train(
    config: Any,
    folder: Location,
    *,
    resume: bool = False,
    start_from: Policy | Location | None = None,
    on_result: Callable[[Mapping[str, Any]], None] | None = None,
    trust: Collection[str] = (),
) -> None:
    """Train up to `config.total_steps`, keeping checkpoints, metrics and the policy in `folder`.

    Whatever ends the run, its last good state is saved first.

    Args:
        config: A `NodeQConfig`, an `ImitationConfig` or a `ReinforcementConfig`.
        folder: A new or empty folder, unless `resume`. It may be a URI, such as `s3://bucket/run`.
        resume: Go on from the last whole checkpoint there.
        start_from: A policy, or where one is, whose weights a new run starts with.
        on_result: Called with each iteration's metrics, by their names in `progress.csv`.
        trust: Names of classes that a checkpoint made elsewhere may run.

    Raises:
        KeyboardInterrupt: After saving, if Ctrl-C or SIGTERM ended the run early.
    """
    config, start = starting(config, None if resume else start_from, trust)
    with (
        opened(config, folder, resume, start, trust) as (algo, iterations),
        stop_requests(algo.interrupt) as stop,
    ):
        for row in iterations(stop.is_set):
            if on_result:
                on_result(row)
    if algo.steps < config.options.total_steps:
        raise KeyboardInterrupt(f"Stopped and saved at step {algo.steps:,}.")


def starting(
    config: Any, start_from: Policy | Location | None, trust: Collection[str]
) -> tuple[Any, Policy | None]:
    """Return the config of a run that starts from a policy, if any, and that policy."""
    if start_from is None:
        return config, None
    policy = start_from if isinstance(start_from, Policy) else load_policy(start_from, trust=trust)
    return warm_start.adapted(config, policy), policy


def stored_start(run: RunFolder, trust: Collection[str]) -> Policy | None:
    """Return the policy that `run` has started from, if any."""
    return load_policy(within(run.location, START), trust=trust) if START in run.entries() else None


@contextlib.contextmanager
def opened(
    config: Any, folder: Location, resume: bool, start: Policy | None, trust: Collection[str]
) -> Iterator[tuple[Any, Callable[..., Iterator[dict[str, Any]]]]]:
    """Yield a run's algorithm, and a generator of its iterations' metrics, which saves as it ends.

    If the block fails, the run is saved too.
    """
    options = config.options
    with claim(folder, config, resume) as run, contextlib.ExitStack() as stack:
        if resume:
            run.require_resumable()
        algo = config.build_algo()
        stack.callback(algo.stop)
        _restore(algo, run, trust)
        if not algo.steps and (start := start or stored_start(run, trust)):
            for note in warm_start.start_from(algo, start):
                logger.warning("%s", note)
            start.save(run.path / START)  # For a run that is killed before its first checkpoint.
        saver = _Saver(algo, run, config)
        stack.enter_context(saver.rescuing())
        run.write_config(describe(config, algo.used_settings()))
        journal = stack.enter_context(contextlib.closing(Journal(run, algo.steps)))

        def iterations(should_stop: Callable[[], bool] = bool) -> Iterator[dict[str, Any]]:
            while algo.steps < options.total_steps and not should_stop():
                if time.monotonic() - saver.saved_at > options.checkpoint_seconds:
                    saver.save()
                row = journal.add(algo.train())
                saver.keep_if_best(row)
                yield row
            saver.save()

        yield algo, iterations


def _restore(algo: Any, run: RunFolder, trust: Collection[str]) -> None:
    """Load the latest whole checkpoint, if there is any, and set damaged later ones aside."""
    damaged, checkpoints = [], run.checkpoints()
    for path in reversed(checkpoints):
        try:
            algo.restore_from_path(path, trust=trust)
            break
        except DamagedFileError as error:
            if path == checkpoints[0]:
                raise
            logger.warning("%s Going back to the checkpoint before it.", error)
            damaged.append(path)
    for path in damaged:
        run.set_aside(path)


class _Saver:
    """Writes an algorithm's checkpoints and policies into its run folder."""

    def __init__(self, algo: Any, run: RunFolder, config: Any) -> None:
        self._algo, self._run, self._config = algo, run, config
        self.saved_at, self._lock = time.monotonic(), threading.Lock()
        self._best = max(map(_merit, run.read_progress()), default=_merit({}))

    def save(self) -> int:
        """Store the last good state, unless that is untrained. Return its steps."""
        algo, run = self._algo, self._run
        with self._lock:
            if steps := algo.sound_steps:
                run.add_checkpoint(steps, algo.save_to_path, self._config.checkpoints_to_keep)
                algo.export_policy(run.path)
                run.write_config(describe(self._config, algo.used_settings()))
                run.publish()
        self.saved_at = time.monotonic()
        return steps

    def keep_if_best(self, row: Mapping[str, Any]) -> None:
        """Export the present policy, if its greedy score is the best so far."""
        if row.get(GREEDY_STEP) == self._algo.steps and _merit(row) >= self._best:
            self._best = _merit(row)
            self._algo.export_policy(self._run.path / BEST)

    @contextlib.contextmanager
    def rescuing(self) -> Iterator[None]:
        """Save if the block fails, or if an environment hangs where it cannot be interrupted."""
        self._algo.guard(self._abandon_process)
        try:
            yield
        except BaseException as error:
            try:
                if steps := self.save():
                    error.add_note(f"The run is saved at step {steps:,}.")
                else:
                    self._run.forget_if_untrained()
            except Exception as failure:
                if str(failure) != str(error):
                    error.add_note(f"Saving the run failed too: {failure}")
            raise

    def _abandon_process(self) -> None:
        try:
            logger.error("The environment hangs in native code. Saved at step %d.", self.save())
        finally:
            os._exit(1)


def _merit(row: Mapping[str, Any]) -> tuple[bool, float]:
    """Order greedy scores. A return that was cut off does not compare with a whole one."""
    score = float(row[GREEDY_RETURN]) if row.get(GREEDY_RETURN, "") != "" else math.nan
    return (False, -math.inf) if math.isnan(score) else (not float(row.get(CUT_OFF) or 0), score)


def describe(config: Any, used: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return what a run folder stores of `config`, whose automatic settings came out as `used`."""
    env_config = {
        name: value if is_plain(value) else f"<{type(value).__name__}>"
        for name, value in config.env_config.items()
    }
    env = config.env if isinstance(config.env, str | None) else plain(config.env)
    given = config.settings()
    automatic = {name: given[name] for name in used or {} if used and used[name] != given[name]}
    return {
        "env": env,
        "env_config": env_config,
        "settings": dict(used or given),
        "automatic": automatic,
    }


@contextlib.contextmanager
def claim(folder: Location, config: Any, resume: bool) -> Iterator[RunFolder]:
    """Lock `folder`, which must be unused or, to resume, hold a run on the same task."""
    run = RunFolder(folder)
    if resume:
        stored, given = run.read_config(), json.loads(json.dumps(describe(config), default=plain))
        for name in _FIXED:
            old, new = ((each | each["settings"]).get(name) for each in (stored, given))
            if old != new:
                raise NodeQError(f"{run} was trained with {name} {old!r}, not {new!r}.")
    else:
        run.require_unused()
    with run.locked():
        if not resume:
            run.require_unused()  # Another run may have begun and ended since.
        yield run
