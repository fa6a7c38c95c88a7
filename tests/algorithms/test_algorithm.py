import json

import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rllib_nodeq import NodeQConfig, NodeQDQNLearner, NodeQError, NodeQModule, evaluate, load_policy
from rllib_nodeq.errors import NonFiniteError
from tests.algorithms.helpers import AIM, quick, trained, weights
from tests.tasks import Aim, TinyEncoder, box


@pytest.mark.parametrize(
    ("env", "env_config", "settings", "best"),
    [
        (AIM, {"unit": 1e3, "pay": 1e-3}, {}, 1e-3),
        (AIM, {"unit": 1e-3, "pay": 1e3}, {}, 1e3),
        (AIM, {}, {"field": "mlp", "solver_steps": 4}, 1),
        (AIM, {}, {"encoder": TinyEncoder, "lr": 3e-3}, 1),
        ("tests.tasks:Spot", {}, {}, 1),
    ],
    ids=["thousands", "thousandths", "mlp", "own-encoder", "images"],
)
def test_it_learns_and_exports(build, tmp_path, env, env_config, settings, best):
    trained(build(quick(env, env_config, total_steps=2500, **settings))).export_policy(tmp_path)
    assert evaluate(load_policy(tmp_path), 100)["return_mean"] > 0.93 * best


def test_masks_hold_in_acting_exploring_and_the_target(build):
    algo = build(quick("tests.tasks:Masked", gamma=1.0, n_step=1, total_steps=3000, tau=0.1))
    first = {"observations": [0], "action_mask": [1, 1, 1, 1]}
    # The second step allows choices 0 and 1 only, so it is worth 1, not 3.
    assert trained(algo).greedy_policy().q_values(first, 3, [[0.5]]) == pytest.approx(4, abs=0.3)


def test_q_is_the_return_discounted_by_duration(build):
    settings = {"gamma": 0.5, "discount_by_duration": True, "total_steps": 2000, "tau": 0.1}
    algo = build(quick("tests.tasks:Chain", {"length": 2, "duration": 2.0}, **settings))
    q = trained(algo).greedy_policy().q_values([0], 0, [[0.5]])
    assert q == pytest.approx(0.25 + 0.25**2, abs=0.02)


def test_advantage_learning_leaves_reported_q_equal_to_the_return(build):
    policy = trained(build(quick(action_gap=0.5, total_steps=4000, tau=0.1))).greedy_policy()
    # The target is at 0.5, and the reward is 1 less the miss.
    q = policy.q_values([5.5], 1, [[2], [5], [8]])
    assert q == pytest.approx([0.7, 1, 0.7], abs=0.07)
    policy.networks["default_policy"].action_gap.zero_()
    assert policy.q_values([5.5], 1, [[2], [8]]) == pytest.approx([0.4, 0.4], abs=0.14)


def test_seeded_runs_repeat(build):
    first, again, other = (weights(trained(build(quick(seed=seed)))) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_steps_and_updates_are_exact(build):
    algo = build(quick(total_steps=777, steps_per_iteration=500, updates_per_step=0.1))
    results = [algo.train() for _ in range(3)]
    assert [result["num_env_steps_sampled_lifetime"] for result in results] == [500, 777, 1000]
    learner = results[-1]["learners"]["default_policy"]
    assert (learner["num_updates_lifetime"], learner["replay_size"]) == (74, 1000)
    assert json.loads(json.dumps(results[-1]["env_runners"]))["num_episodes"] == 223


def test_callbacks_see_rllib_episodes_and_log_metrics(build):
    class Lengths(RLlibCallback):
        def on_episode_end(self, *, episode, metrics_logger, **_):
            metrics_logger.log_value("clock", np.sum(episode.get_observations()), reduce="mean")

    seen = []
    config = quick("tests.tasks:Chain", total_steps=200).callbacks(Lengths)
    algo = build(config.callbacks(on_train_result=lambda result, **_: seen.append(result)))
    assert algo.train()["env_runners"]["clock"] == 0 + 1 + 2 + 3 + 4
    assert len(seen) == 1


@pytest.mark.parametrize("runners", [0, 1])
def test_rllibs_evaluation_plays_greedy_episodes(build, runners):
    config = quick("tests.tasks:Chain", total_steps=100).evaluation(
        evaluation_interval=1, evaluation_duration=20, evaluation_num_env_runners=runners
    )
    results = build(config).train()["evaluation"]["env_runners"]
    assert (results["episode_return_mean"], results["num_episodes"]) == (4, 20)


def test_rllibs_evaluation_stops_at_an_endless_episode(build, monkeypatch):
    monkeypatch.setattr("rllib_nodeq.algorithms.nodeq.env_runner.MAX_EPISODE_STEPS", 20)
    config = quick("tests.tasks:Chain", {"length": -1}, total_steps=100)
    with pytest.raises(NodeQError, match=r"passed 20 steps.*time limit"):
        build(config.evaluation(evaluation_interval=1)).train()


@pytest.mark.parametrize("env", [Aim, "registered"])
def test_rllibs_ways_to_name_an_environment_work(build, env):
    class Configured(Aim):
        def __init__(self, config):
            super().__init__(pay=config["pay"])

    tune.register_env("registered", Configured)
    config = quick(Configured if env is Aim else env, {"pay": 0}, total_steps=50)
    assert build(config).train()["env_runners"]["episode_return_max"] == 0


@pytest.mark.parametrize(
    ("env_config", "settings", "source"),
    [
        ({"fault": "reward", "after": 5}, {}, "environment's reward"),
        ({"fault": "observation", "after": 5}, {}, "environment's observation"),
        ({"fault": "reward", "after": 10**6}, {"lr": 1e30}, "loss of default_policy"),
    ],
)
def test_a_nan_stops_the_run_and_names_its_source(build, env_config, settings, source):
    with pytest.raises(NonFiniteError, match=source):
        trained(build(quick("tests.tasks:Faulty", env_config, **settings)))


@pytest.mark.parametrize(
    ("configure", "message"),
    [
        (lambda c: c.training(n_steps=3), "Did you mean 'n_step'"),
        (lambda c: c.training(gamma=2), "Bad value 2 for gamma"),
        (lambda c: c.rl_module(model_config={"feild": "mlp"}), "Did you mean 'field'"),
        (lambda c: c.training(replay_capacity=10**13), "GB.*At most"),
        (lambda c: c.env_runners(num_env_runners=9), "needs 9 CPUs.*has 4"),
        (lambda c: c.learners(num_gpus_per_learner=99), "needs 99 GPUs"),
        (lambda c: c.env_runners(env_to_module_connector=lambda *_: []), "no connectors"),
        (lambda c: c.env_runners(module_to_env_connector=lambda *_: []), "no connectors"),
        (lambda c: c.training(learner_connector=lambda *_: []), "no connectors"),
    ],
)
def test_bad_configs_are_refused(build, configure, message):
    with pytest.raises(NodeQError, match=message):
        build(configure(NodeQConfig().environment(AIM)))


def test_the_module_trains_under_stock_dqn(build):
    tune.register_env("centred", lambda _: TransformObservation(Aim(), lambda x: x - 5, box(-1, 1)))
    config = (
        DQNConfig()
        .environment("centred", normalize_actions=False)
        .env_runners(num_envs_per_env_runner=4, rollout_fragment_length=1)
        .rl_module(rl_module_spec=RLModuleSpec(NodeQModule, model_config={"width": 32}))
        .learners(learner_class=NodeQDQNLearner)
        .training(lr=3e-3, epsilon=0.5, num_steps_sampled_before_learning_starts=100)
        .reporting(min_sample_timesteps_per_iteration=2400, min_time_s_per_iteration=0)
        .debugging(seed=0)
    )
    algo = build(config)
    algo.train()
    targets = np.linspace(-0.9, 0.9, 10, dtype=np.float32)
    sides, distances = algo.get_module().forward_inference({"obs": targets[:, None]})["actions"]
    aims = np.where(sides == 1, distances[1][:, 0], -distances[0][:, 0]) / 10
    assert np.abs(aims - targets).mean() < 0.15
