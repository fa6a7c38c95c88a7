"""A default hyperparameter search with Tune and ASHA."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator

from rllib_nodeq.algorithms.nodeq import NodeQ, NodeQConfig
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.experiments.run_folder import GREEDY_RETURN, STEPS, RunFolder
from rllib_nodeq.experiments.training import claim, describe
from rllib_nodeq.experiments.tuning import fit
from rllib_nodeq.policies.loading import load_policy
from rllib_nodeq.storage.locations import Location, is_uri, within

_SPACE = {
    "lr": tune.loguniform(3e-4, 5e-3),
    "n_step": tune.choice([1, 3, 5]),
    "gamma": tune.choice([0.5, 0.9, 0.97, 0.99, 0.997]),
    "tau": tune.loguniform(5e-3, 5e-2),
    "field": tune.choice(["linear", "mlp"]),
    "width": tune.choice([64, 128, 256]),
}
_TRIALS = "trials"
_CHECKPOINTS_PER_TRIAL, _EVALUATION_SHARE = 8, 0.25


class Trial(NamedTuple):
    """A trial's last greedy return, how far it got, and its searched settings."""

    score: float
    steps: int
    settings: dict[str, Any]


def search(
    config: NodeQConfig,
    folder: Location,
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
    config.dry_run(resume)
    with claim(folder, config, resume) as run:
        if not resume:
            plan = {"trials": trials, "searched": [name for name in _SPACE if name not in fixed]}
            run.write_config(describe(config) | {"search": plan})
            run.publish()
        stored = run.read_config()
        if "search" not in stored:
            raise NodeQError(f"{run} holds a training run. Resume it with `nodeq train`.")
        plan = stored["search"]
        results = fit(lambda: _tuner(config, run, **plan), plan["trials"])
        summaries = [(_summarize(result, plan["searched"]), result) for result in results]
        # Returns after different numbers of steps do not compare, so survivors come first.
        summaries.sort(key=lambda pair: (pair[0].steps, _ordered(pair[0].score)), reverse=True)
        with summaries[0][1].checkpoint.as_directory() as checkpoint:
            load_policy(checkpoint).save(run.path)
        run.publish()
        return [trial for trial, _ in summaries]


def _tuner(config: NodeQConfig, run: RunFolder, trials: int, searched: list[str]) -> tune.Tuner:
    # Spelling out the defaults gives a resumed search the same keys, which Tune insists on.
    settings, steps = config.settings(), config.total_steps
    space = config.copy(copy_frozen=False).set(**settings).to_dict()
    # Each trial is given the searched settings by their bare names, which override the rest.
    space |= {name: _SPACE[name] for name in searched}
    space["evaluation_share"] = max(config.evaluation_share, _EVALUATION_SHARE)
    storage = str(run.location if is_uri(run.location) else run.path)
    if tune.Tuner.can_restore(earlier := str(within(storage, _TRIALS))):
        return tune.Tuner.restore(earlier, NodeQ, param_space=space, resume_errored=True)
    # The first trial's rate must be a number in the searched range, even if it is the default.
    module, *_ = config.get_multi_rl_module_spec(inference_only=True).build().values()
    settings["lr"] = config.options.suited_to(module.network.codec.actions).lr
    iterations = math.ceil(steps / config.steps_per_iteration)
    return tune.Tuner(
        NodeQ,
        param_space=space,
        tune_config=tune.TuneConfig(
            metric=GREEDY_RETURN,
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
            storage_path=storage,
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
    score = result.metrics["evaluation"]["env_runners"]["episode_return_mean"]
    return Trial(score, result.metrics[STEPS], {name: chosen[name] for name in searched})


def _ordered(score: float) -> float:
    return -math.inf if math.isnan(score) else score
