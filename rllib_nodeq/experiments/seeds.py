"""Several seeds of one run, in parallel. Tune places them, and each keeps its own run folder."""

import contextlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow.fs
from ray import tune

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.experiments.run_folder import START, STEPS, RunFolder
from rllib_nodeq.experiments.training import claim, describe, opened, starting, stored_start
from rllib_nodeq.experiments.tuning import fit, reason
from rllib_nodeq.options import plain
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.storage.locations import Location, is_uri, within

_SCRATCH = ".tune"


def train_seeds(
    config: Any,
    folder: Location,
    seeds: Iterable[int],
    *,
    resume: bool = False,
    start_from: Policy | Location | None = None,
    on_result: Callable[[int, Mapping[str, Any]], None] | None = None,
    trust: Collection[str] = (),
    callbacks: Sequence[tune.Callback] = (),
) -> None:
    """Do what `train` does for each seed, in `folder/seed_N`, as many at once as Ray has room for.

    Args:
        config, start_from, trust: As for `train`.
        folder: One that every node can write to.
        seeds: Those to train.
        resume: Go on with the seeds that have begun, and begin the others.
        on_result: Called with a seed and the metrics of one of its iterations.
        callbacks: Tune's own, such as its loggers.

    Raises:
        KeyboardInterrupt: After saving, if Ctrl-C or SIGTERM ended the runs early.
    """
    if not (seeds := sorted(set(seeds))):
        raise NodeQError("Give at least one seed.")
    config, start = starting(config, None if resume else start_from, trust)
    config.copy(copy_frozen=False).set(seed=seeds[0]).dry_run(resume)
    with claim(folder, config, resume) as parent:
        stored = parent.read_config() if resume else {"seeds": []}
        if "seeds" not in stored:
            raise NodeQError(f"{parent} is not a folder of seeds. Resume it as it was started.")
        described = json.loads(json.dumps(describe(config), default=plain))
        parent.write_config(described | {"seeds": sorted({*stored["seeds"], *seeds})})
        if start:
            start.save(parent.path / START)
        parent.publish()
        storage = str(folder if is_uri(folder) else parent.path)
        shared = {"recipe": config, "folder": storage, "trust": trust, "origin": Path.cwd()}
        # Settings are in the space only so that loggers note them.
        space = {"env": described["env"], **described["settings"], "seed": tune.grid_search(seeds)}

        def tuner() -> tune.Tuner:
            run_config = tune.RunConfig(
                name=_SCRATCH,
                storage_path=storage,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                callbacks=[*callbacks, *([_Reporter(on_result)] if on_result else [])],
                verbose=0,
            )
            tune_config = tune.TuneConfig(trial_name_creator=lambda t: _name(t.config["seed"]))
            trainable = tune.with_resources(tune.with_parameters(_Seed, **shared), _needs(config))
            return tune.Tuner(
                trainable, param_space=space, tune_config=tune_config, run_config=run_config
            )

        try:
            results = fit(tuner, len(seeds), "seed")
        finally:
            # It repeats what the run folders hold, and TensorBoard would show each seed twice.
            with contextlib.suppress(OSError):
                filesystem, path = pyarrow.fs.FileSystem.from_uri(str(within(storage, _SCRATCH)))
                filesystem.delete_dir(path)
    if failed := [result for result in results if result.error]:
        raise NodeQError(
            f"{len(failed)} of {len(seeds)} seeds failed, and the others have finished. "
            f"{reason(failed[0].error)}"
        )


def _name(seed: int) -> str:
    return f"seed_{seed}"


def _needs(config: Any) -> tune.PlacementGroupFactory:
    stock = config.rllib_config() if hasattr(config, "rllib_config") else config
    return stock.algo_class.default_resource_request(stock.to_dict())


class _Seed(tune.Trainable):
    """Takes a run's iterations one by one."""

    def setup(
        self, config: Any, recipe: Any, folder: str, trust: Collection[str], origin: Path
    ) -> None:
        """Prepare the run, which opens with the first step."""
        with contextlib.suppress(OSError):  # Another node may have no such folder.
            os.chdir(origin)  # Relative paths in the settings mean what they do in one run.
        recipe = recipe.copy(copy_frozen=False).set(seed=config["seed"])
        self._rows = self._train(recipe, folder, trust)

    @staticmethod
    def _train(config: Any, folder: Location, trust: Collection[str]) -> Any:
        own, start = within(folder, _name(config.seed)), stored_start(RunFolder(folder), trust)
        with opened(config, own, bool(RunFolder(own).entries()), start, trust) as (
            algo,
            iterations,
        ):
            last = {STEPS: algo.steps}
            for last in iterations():
                if algo.steps < config.options.total_steps:
                    yield last | {"done": False}
        yield last | {"done": True}  # Only now is the run saved.

    def step(self) -> dict[str, Any]:
        """Return the next iteration's metrics."""
        return next(self._rows)

    def cleanup(self) -> None:
        """Save a run that is stopped early."""
        self._rows.close()


class _Reporter(tune.Callback):
    def __init__(self, on_result: Callable[[int, Mapping[str, Any]], None]) -> None:
        self._on_result = on_result

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a way of restoring that is not used here.

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        """Pass the result on."""
        self._on_result(trial.config["seed"], result)
