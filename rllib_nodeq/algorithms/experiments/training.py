"""One training run that can be stopped, killed and resumed."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from rllib_nodeq.algorithms.experiments.journal import Journal
from rllib_nodeq.algorithms.experiments.signals import stop_requests
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import is_plain, plain
from rllib_nodeq.run_folder import RunFolder

# What gives stored weights and replay their meaning, and so cannot change on resuming.
_FIXED = ("env", "env_config", "algorithm", "model", "hidden", "levels", "parameter_map")


def train(
    config: Any,
    folder: str | os.PathLike[str],
    *,
    resume: bool = False,
    on_result: Callable[[Mapping[str, Any]], None] | None = None,
) -> None:
    """Train up to `config.total_steps`, keeping checkpoints, metrics and the policy in `folder`.

    Args:
        config: A `NodeQConfig`, an `ImitationConfig` or a `ReinforcementConfig`.
        folder: A new or empty folder, unless `resume`.
        resume: Go on from the last whole checkpoint there.
        on_result: Called with each iteration's metrics, by their names in `progress.csv`.

    Raises:
        KeyboardInterrupt: After saving, if Ctrl-C or SIGTERM ended the run early.
    """
    options = config.options
    with claim(folder, config, resume) as run, contextlib.ExitStack() as stack:
        algo = config.build_algo()
        stack.callback(algo.stop)
        if checkpoints := run.checkpoints():
            algo.restore_from_path(checkpoints[-1])
        run.write_config(describe(config))
        journal = stack.enter_context(contextlib.closing(Journal(run, algo.steps)))
        stop = stack.enter_context(stop_requests(algo.interrupt))

        def save() -> float:
            run.add_checkpoint(algo.steps, algo.save_to_path, options.checkpoints_to_keep)
            algo.export_policy(run.path)
            return time.monotonic()

        saved_at = time.monotonic()
        while algo.steps < options.total_steps and not stop.is_set():
            if time.monotonic() - saved_at > options.checkpoint_seconds and algo.steps:
                saved_at = save()
            row = journal.add(algo.train())
            if on_result:
                on_result(row)
        save()
        if algo.steps < options.total_steps:
            raise KeyboardInterrupt(f"Stopped and saved at step {algo.steps:,}.")


def describe(config: Any) -> dict[str, Any]:
    """Return what a run folder stores of `config`."""
    env_config = {
        name: value if is_plain(value) else f"<{type(value).__name__}>"
        for name, value in config.env_config.items()
    }
    env = config.env if isinstance(config.env, str) else plain(config.env)
    return {"env": env, "env_config": env_config, "settings": config.settings()}


def claim(
    folder: str | os.PathLike[str], config: Any, resume: bool
) -> contextlib.AbstractContextManager[RunFolder]:
    """Lock `folder`, which must be unused or, to resume, hold a run on the same task."""
    run = RunFolder(folder)
    if not resume:
        run.require_unused()
        return run.locked()
    stored, given = run.read_config(), json.loads(json.dumps(describe(config), default=plain))
    for name in _FIXED:
        old, new = ((each | each["settings"]).get(name) for each in (stored, given))
        if old != new:
            raise NodeQError(f"{run.path} was trained with {name} {old!r}, not {new!r}.")
    return run.locked()
