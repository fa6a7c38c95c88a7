"""A default hyperparameter search with Tune and ASHA."""

import contextlib
import math
import os
import sys
from collections.abc import Collection
from typing import Any, NamedTuple

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator

from rllib_nodeq.algorithms.experiments.training import claim, describe
from rllib_nodeq.algorithms.nodeq.algorithm import NodeQ
from rllib_nodeq.algorithms.nodeq.config import NodeQConfig
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.policy import load_policy
from rllib_nodeq.run_folder import RETURN, STEPS, RunFolder

_SPACE = {
    "lr": tune.loguniform(3e-4, 5e-3),
    "n_step": tune.choice([1, 3, 5]),
    "tau": tune.loguniform(5e-3, 5e-2),
    "field": tune.choice(["linear", "mlp"]),
    "width": tune.choice([64, 128, 256]),
}
_TRIALS = "trials"
_CHECKPOINTS_PER_TRIAL = 8


class Trial(NamedTuple):
    """A trial's last mean return while exploring, how far it got, and its searched settings."""

    score: float
    steps: int
    settings: dict[str, Any]


class Candidate(NodeQ):
    """Puts the exported policy into each checkpoint, so that the winner needs no rebuilding."""

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Write RLlib's checkpoint and the policy."""
        super().save_checkpoint(checkpoint_dir)
        self.export_policy(checkpoint_dir)


def search(
    config: NodeQConfig,
    folder: str | os.PathLike[str],
    *,
    trials: int,
    fixed: Collection[str] = (),
    resume: bool = False,
) -> list[Trial]:
    """Vary the settings that are not `fixed`, export the best policy, and rank the trials.

    The first trial is `config` itself. A resumed search keeps the plan that it began with.

    Raises:
        KeyboardInterrupt: After saving, if Ctrl-C ended the search early.
    """
    with claim(folder, config, resume) as run:
        if not resume:
            plan = {"trials": trials, "searched": [name for name in _SPACE if name not in fixed]}
            run.write_config(describe(config) | {"search": plan})
        stored = run.read_config()
        if "search" not in stored:
            raise NodeQError(f"{run.path} holds a training run. Resume it with `nodeq train`.")
        plan = stored["search"]
        with contextlib.redirect_stdout(sys.stderr):
            results = _tuner(config, run, **plan).fit()
        ended = [result for result in results if result.error or result.metrics.get("done")]
        if len(ended) < plan["trials"]:
            raise KeyboardInterrupt(f"Stopped and saved after {len(ended)} trials.")
        if len(results.errors) == len(results):
            raise NodeQError(f"Every trial failed: {str(results.errors[0]).splitlines()[-1]}")

        summaries = [(_summarize(result, plan["searched"]), result) for result in results]
        # Returns after different numbers of steps do not compare, so survivors come first.
        summaries.sort(key=lambda pair: (pair[0].steps, _ordered(pair[0].score)), reverse=True)
        load_policy(summaries[0][1].checkpoint.path).save(run.path)
        return [trial for trial, _ in summaries]


def _tuner(config: NodeQConfig, run: RunFolder, trials: int, searched: list[str]) -> tune.Tuner:
    # Spelling out the defaults gives a resumed search the same keys, which Tune insists on.
    settings, steps = config.settings(), config.total_steps
    space = config.copy(copy_frozen=False).set(**settings).to_dict()
    # Each trial is given the searched settings by their bare names, which override the rest.
    space |= {name: _SPACE[name] for name in searched}
    if tune.Tuner.can_restore(str(run.path / _TRIALS)):
        return tune.Tuner.restore(
            str(run.path / _TRIALS), Candidate, param_space=space, resume_errored=True
        )
    iterations = math.ceil(steps / config.steps_per_iteration)
    return tune.Tuner(
        Candidate,
        param_space=space,
        tune_config=tune.TuneConfig(
            metric=RETURN,
            mode="max",
            num_samples=trials,
            search_alg=BasicVariantGenerator(
                points_to_evaluate=[{name: settings[name] for name in searched}],
                random_state=config.seed,
            ),
            scheduler=ASHAScheduler(
                STEPS, max_t=steps, grace_period=math.ceil(steps / 4), reduction_factor=2
            ),
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=_TRIALS,
            storage_path=str(run.path),
            stop={STEPS: steps},
            checkpoint_config=tune.CheckpointConfig(
                num_to_keep=config.checkpoints_to_keep,
                checkpoint_frequency=math.ceil(iterations / _CHECKPOINTS_PER_TRIAL),
                checkpoint_at_end=True,
            ),
            verbose=0,
        ),
    )


def _summarize(result: tune.Result, searched: list[str]) -> Trial:
    if result.error:
        return Trial(math.nan, 0, dict.fromkeys(searched, "failed"))
    chosen = NodeQConfig().update_from_dict(result.config).settings()
    score = result.metrics["env_runners"]["episode_return_mean"]
    return Trial(score, result.metrics[STEPS], {name: chosen[name] for name in searched})


def _ordered(score: float) -> float:
    return -math.inf if math.isnan(score) else score
