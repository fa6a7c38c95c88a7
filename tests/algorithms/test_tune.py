import json

import numpy as np
import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining

from rllib_nodeq import Imitation, ImitationConfig, NodeQ, NodeQError, load_policy
from rllib_nodeq.experiments.run_folder import RETURN
from rllib_nodeq.experiments.search import search
from tests.algorithms.helpers import flat, quick
from tests.cli.commands import output_of

pytestmark = pytest.mark.usefixtures("ray_runtime")


class Inspected(NodeQ):
    """Reports what its runner and learner really hold."""

    def step(self):
        before = self.learner_group.get_weights()["default_policy"][
            "network.curves.head.codes.bias"
        ].sum()
        result = super().step()
        runner = self.env_runner
        network = runner.module["default_policy"].network
        learner = self.learner_group.get_state(components="learner/rl_module", inference_only=True)
        return result | {
            "before": float(before),
            "in_sync": np.array_equal(
                flat(runner.module.get_state()), flat(learner["learner"]["rl_module"])
            ),
            "built": "{field} {solver} {width}".format(**dict(network.options)),
            "runner_n_step": runner.config.n_step,
            "score": self.config.lr,
        }


def fit(trainable, space, path, iterations, **tuning):
    results = tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(
            mode="max", reuse_actors=True, max_concurrent_trials=1, **tuning
        ),
        run_config=tune.RunConfig(
            storage_path=str(path), stop={"training_iteration": iterations}, verbose=0
        ),
    ).fit()
    assert not results.errors
    return results


def test_nested_search_with_asha_builds_each_trials_network_in_a_reused_actor(tmp_path):
    config = quick(steps_per_iteration=300, solver_steps=2).training(lr=tune.loguniform(1e-4, 1e-2))
    searched = {
        "field": tune.grid_search(["linear", "mlp"]),
        "solver": tune.choice(["rk4", "fused"]),
        "width": tune.grid_search([8, 16]),
    }
    config.rl_module(model_config=config.model_config | searched)
    results = fit(Inspected, config, tmp_path, 2, metric=RETURN, scheduler=ASHAScheduler(max_t=2))
    assert len({result.metrics["pid"] for result in results}) < len(results) == 4
    for result in results:
        assert result.metrics["built"] == "{field} {solver} {width}".format(
            **result.config["_model_config"]
        )


def test_after_a_pbt_exploit_the_donors_weights_and_the_new_settings_are_in_use(tmp_path):
    def explore(config):
        return config | {"lr": config["lr"] * 2, "n_step": config["n_step"] + 1}

    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=1,
        quantile_fraction=0.5,
        custom_explore_fn=explore,
        synch=True,
    )
    config = quick(steps_per_iteration=300, total_steps=900, final_lr_fraction=1, n_step=1)
    config.training(lr=tune.grid_search([1e-4, 1e-3]))
    results = tune.Tuner(
        Inspected,
        param_space=config,
        tune_config=tune.TuneConfig(
            metric="score", mode="max", scheduler=scheduler, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            storage_path=str(tmp_path), stop={"training_iteration": 2}, verbose=0
        ),
    ).fit()
    # Tune's logs may lose the iteration before a pause, so only the last results are read.
    donor, exploited = sorted((each.metrics for each in results), key=lambda last: last["score"])
    assert exploited["before"] == pytest.approx(donor["before"]) != 0
    assert exploited["learners"]["default_policy"]["learning_rate"] == 2e-3
    assert exploited["runner_n_step"] == 2
    assert exploited["in_sync"]


def test_the_registered_name_refuses_a_trial_that_cannot_fit(tmp_path):
    with pytest.raises(NodeQError, match=r"needs 5 CPUs.*has 4"):
        fit("NodeQ", quick(num_env_runners=4), tmp_path, 1, metric=RETURN)


@pytest.mark.parametrize(
    ("trainable", "config"),
    [(NodeQ, quick()), (Imitation, ImitationConfig().set(total_steps=16, maps=4))],
    ids=["nodeq", "imitation"],
)
def test_a_trials_checkpoint_opens_as_an_algorithm_and_as_a_policy(tmp_path, trainable, config):
    [result] = fit(trainable, config, tmp_path, 1, metric="training_iteration")
    algo = trainable.from_checkpoint(result.checkpoint)
    assert algo.steps == config.total_steps
    assert type(load_policy(result.path)) is type(algo.greedy_policy())
    algo.stop()
    assert "return_mean" in output_of("evaluate", result.path, "--episodes", 2)
    assert "learning_curve.png" in output_of("plot", result.path)
    compared = output_of("compare", tmp_path, "--json", "--out", tmp_path / "curves.png")
    assert [row["name"] for row in json.loads(compared)["rows"]] == [result.path]


def test_a_search_ranks_by_greedy_score_where_no_episode_ends(tmp_path):
    config = quick("tests.tasks:Chain", {"length": -1})
    [trial] = search(config, tmp_path, trials=1)
    assert (trial.score, trial.steps) == (5, 400)  # Five steps of 1: the budget of a point.
