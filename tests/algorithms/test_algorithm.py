import json
import os
import subprocess
import sys
from unittest.mock import create_autospec

import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rllib_nodeq import (
    NodeQConfig,
    NodeQDQNLearner,
    NodeQError,
    NodeQLearner,
    NodeQModule,
    evaluate,
    load_policy,
)
from rllib_nodeq.data.replay import Replay
from rllib_nodeq.errors import NonFiniteError
from tests import tasks
from tests.algorithms.helpers import AIM, quick, trained, weights
from tests.tasks import Aim, Limb, TinyEncoder, box


@pytest.mark.parametrize(
    ("env", "env_config", "settings", "best"),
    [
        (AIM, {"unit": 1e3, "pay": 1e-3}, {}, 1e-3),
        (AIM, {"unit": 1e-3, "pay": 1e3}, {}, 1e3),
        (AIM, {}, {"field": "mlp"}, 1),
        (AIM, {}, {"encoder": TinyEncoder, "lr": 3e-3}, 1),
        ("tests.tasks:Spot", {}, {}, 1),
        ("tests.tasks:OnlyOne", {}, {}, 1),
    ],
    ids=["thousands", "thousandths", "mlp", "own-encoder", "images", "one-copy"],
)
def test_it_learns_and_exports(build, tmp_path, env, env_config, settings, best):
    trained(build(quick(env, env_config, total_steps=2500, **settings))).export_policy(tmp_path)
    assert evaluate(load_policy(tmp_path), 100)["return_mean"] > 0.93 * best


def test_masks_hold_in_acting_exploring_and_the_target(build):
    algo = build(quick("tests.tasks:Masked", gamma=1.0, n_step=1, total_steps=3000, tau=0.1))
    first = {"observations": [0], "action_mask": [1, 1, 1, 1]}
    # The second step allows choices 0 and 1 only, so it is worth 1, not 3.
    assert trained(algo).greedy_policy().q_values(first, 3, [[0.5]]) == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(
    ("timing", "expected"), [(None, (1 - 0.5**4) / (2 * np.log(2))), ("end", 0.25 + 0.25**2)]
)
def test_q_is_the_return_discounted_by_duration(build, timing, expected):
    settings = {"gamma": 0.5, "reward_timing": timing, "total_steps": 2000, "tau": 0.1}
    algo = build(quick("tests.tasks:Chain", {"length": 2, "duration": 2.0}, **settings))
    q = trained(algo).greedy_policy().q_values([0], 0, [[0.5]])
    assert q == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("by_duration", "reward", "next_value"), [(True, 0.5, 10), (False, 1, 0)])
def test_only_untimed_targets_take_the_smaller_value(build, by_duration, reward, next_value):
    bootstraps = []

    class Watcher(NodeQLearner):
        """Holds the online Q at 0, and the target network's at 10."""

        def compute_loss_for_module(self, *, module_id, batch, fwd_out, **_):
            module = self.module[module_id]
            module.target.curves.head.state_value.bias.data.fill_(10)
            bootstraps.append(batch["target"] - reward / module.network.normalizer.value_scale)
            return 0 * fwd_out["prediction"].q.mean()

    settings = {"gamma": 0.5, "n_step": 1, "tau": 1e-9, "reward_timing": "end"}
    config = quick("tests.tasks:Chain", {"truncate": True}, **settings)
    trained(build(config.set(discount_by_duration=by_duration).learners(learner_class=Watcher)))
    assert bootstraps[-1].numpy() == pytest.approx(0.5 * next_value, abs=1e-3)


def test_advantage_learning_leaves_reported_q_equal_to_the_return(build):
    policy = trained(
        build(quick(action_gap=0.5, epsilon=0.7, total_steps=6000, tau=0.1))
    ).greedy_policy()
    # The target is at 0.5, and the reward is 1 less the miss.
    q = policy.q_values([5.5], 1, [[2], [5], [8]])
    assert q == pytest.approx([0.7, 1, 0.7], abs=0.07)
    policy.networks["default_policy"].action_gap.zero_()
    assert policy.q_values([5.5], 1, [[2], [8]]) == pytest.approx([0.4, 0.4], abs=0.14)


@pytest.mark.parametrize(("length", "gap"), [(10, 0), (40, 0.4), (100, 0.8)])
def test_the_action_gap_grows_with_the_episodes_length(build, length, gap):
    config = quick(
        "tests.tasks:Chain", {"length": length}, total_steps=2000, num_envs_per_env_runner=1
    )
    algo = trained(build(config.set(updates_per_step=0.02)))
    [network] = algo.greedy_policy().networks.values()
    assert algo.used_settings()["action_gap"] == pytest.approx(gap, abs=0.03)
    assert network.action_gap == pytest.approx(gap, abs=0.03)


def test_an_action_of_many_parts_is_learned_despite_a_rare_huge_loss(build):
    algo = trained(build(quick("tests.tasks:Dials", {"penalty": 1e4}, total_steps=6000, width=64)))
    results = evaluate(algo.greedy_policy(), 20)
    assert results["return_mean"] > 0.75  # The best constant action gets 0.5.
    assert results["miss"] == algo.train()["env_runners"]["miss"] == 0.25


def test_a_run_with_no_remote_workers_starts_no_ray():
    program = f"""
import ray, rllib_nodeq
rllib_nodeq.NodeQConfig().environment({AIM!r}).evaluation(evaluation_interval=1).build_algo().train()
assert not ray.is_initialized()"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_a_researcher_can_replace_the_loss(build):
    class Pessimist(NodeQLearner):
        def compute_loss_for_module(self, *, batch, fwd_out, **_):
            return (fwd_out["prediction"].q - batch["target"] + 1).square().mean()

    config = quick("tests.tasks:Chain", {"length": 1}, total_steps=1500, gamma=1.0)
    policy = trained(build(config.learners(learner_class=Pessimist))).greedy_policy()
    assert policy.q_values([0], 0, [[0.5]]) == pytest.approx(0, abs=0.05)  # The reward is 1.


@pytest.mark.parametrize("way", ["runner", "episode", "make_env"])
def test_a_curriculum_reaches_every_copy(build, way):
    def after_iteration(algorithm, **_):
        def change(runner):
            if way == "make_env":
                runner.config.environment(env_config={"pay": 0})
                runner.make_env()
            elif way == "runner":
                runner.env.unwrapped.pay = 0

        algorithm.env_runner_group.foreach_env_runner(change)

    def after_episode(env, **_):
        if way == "episode":
            env.set_attr("pay", 0)

    made = []
    config = quick(steps_per_iteration=200).callbacks(
        on_algorithm_init=lambda algorithm, **_: made.append(algorithm.greedy_policy()),
        on_environment_created=lambda env_context, **_: made.append(env_context.vector_index),
        on_train_result=after_iteration,
        on_episode_end=after_episode,
    )
    algo = build(config)
    algo.train()
    results = algo.train()["env_runners"]
    assert results["episode_return_min"] == results["episode_return_max"] == 0
    assert made[1:17] == list(range(16))


def test_async_vectorising_gives_each_copy_a_process(build):
    config = quick("tests.tasks:OnlyOne", num_envs_per_env_runner=2, total_steps=100)
    algo = build(config.env_runners(gym_env_vectorize_mode="async"))
    assert len({os.getpid(), *algo.env_runner.env.get_attr("pid")}) == 3
    assert algo.train()["num_env_steps_sampled_lifetime"] == 100


@pytest.mark.parametrize("env", ["nodeq/Platform", f"{tasks.__file__}:Aim", "tests.tasks.Spot"])
def test_ids_without_a_version_and_paths_name_an_environment(build, env, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert build(quick(env, total_steps=50)).train()["env_runners"]["num_episodes"] > 0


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
    config = quick(total_steps=1500, steps_per_iteration=1500, epsilon=1.0).evaluation(
        evaluation_interval=1, evaluation_duration=20, evaluation_num_env_runners=runners
    )
    result = build(config).train()
    greedy = result["evaluation"]["env_runners"]
    assert result["env_runners"]["episode_return_mean"] < 0.6 < 0.85 < greedy["episode_return_mean"]
    assert greedy["num_episodes"] == 20


def test_rllibs_evaluation_stops_at_an_endless_episode(build, monkeypatch):
    monkeypatch.setattr("rllib_nodeq.rollouts.rollout.MAX_EPISODE_STEPS", 20)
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
        (lambda c: c.learners(num_learners=1, num_gpus_per_learner=99), "needs 99 GPUs"),
        (lambda c: c.training(num_epochs=3), "num_epochs has no effect"),
        (lambda c: c.training(minibatch_size=3), "minibatch_size has no effect"),
        (lambda c: c.training(grad_clip_by="value"), "grad_clip_by has no effect"),
        (lambda c: c.training(optimizer={"type": "sgd"}), "optimizer has no effect"),
        (lambda c: c.training(train_batch_size=3), "Set train_batch_size_per_learner"),
        (lambda c: c.env_runners(explore=False), "explore has no effect"),
        (lambda c: c.env_runners(batch_mode="complete_episodes"), "batch_mode has no effect"),
        (lambda c: c.env_runners(observation_filter="MeanStdFilter"), "observation_filter has no"),
        (lambda c: c.offline_data(output="somewhere"), "output has no effect"),
        (lambda c: c.update_from_dict({"num_epochs": 3}), "num_epochs has no effect"),
        (lambda c: c.update_from_dict({"n_steps": 3}), "Did you mean 'n_step'"),
        (lambda c: c.evaluation(evaluation_config={"clip_rewards": 1}), "clip_rewards has no"),
        (lambda c: c.env_runners(env_to_module_connector=lambda *_: []), "no connectors"),
        (lambda c: c.env_runners(module_to_env_connector=lambda *_: []), "no connectors"),
        (lambda c: c.training(learner_connector=lambda *_: []), "no connectors"),
    ],
)
def test_bad_configs_are_refused(build, configure, message):
    with pytest.raises(NodeQError, match=message):
        build(configure(NodeQConfig().environment(AIM)))


@pytest.mark.usefixtures("ray_runtime")
def test_the_module_trains_under_stock_dqn(build):
    tune.register_env("centred", lambda _: TransformObservation(Aim(), lambda x: x - 5, box(-1, 1)))
    config = (
        DQNConfig()
        .environment("centred", normalize_actions=False)
        .env_runners(num_envs_per_env_runner=4, rollout_fragment_length=2)
        .rl_module(
            rl_module_spec=RLModuleSpec(
                NodeQModule, model_config={"width": 32, "parameter_map": "in_order"}
            )
        )
        .learners(learner_class=NodeQDQNLearner)
        .training(lr=6e-3, epsilon=0.5, num_steps_sampled_before_learning_starts=100)
        .reporting(min_sample_timesteps_per_iteration=1600, min_time_s_per_iteration=0)
        .debugging(seed=0)
    )
    algo = build(config)
    algo.train()
    targets = np.linspace(-0.9, 0.9, 10, dtype=np.float32)
    sides, distances = algo.get_module().forward_inference({"obs": targets[:, None]})["actions"]
    aims = np.where(sides == 1, distances[1][:, 0], -distances[0][:, 0]) / 10
    assert np.abs(aims - targets).mean() < 0.15


@pytest.mark.parametrize(
    ("size", "given", "rate", "ratio"),
    [
        (1, {}, 1.5e-3, 0.05),
        (3, {}, 7e-4, 0.25),
        (3, {"lr": 0.02, "updates_per_step": 1}, 0.02, 1),
    ],
)
def test_joints_have_defaults_of_their_own_which_settings_override(build, size, given, rate, ratio):
    algo = build(quick(Limb, {"joints": size}, total_steps=10**6, steps_per_iteration=296, **given))
    learned = algo.train()["learners"]["default_policy"]
    assert learned["learning_rate"] == pytest.approx(rate, rel=1e-3)
    assert learned["num_updates_lifetime"] == 40 * ratio
    assert (algo.used_settings()["lr"], algo.used_settings()["updates_per_step"]) == (rate, ratio)


@pytest.mark.parametrize(
    ("joints", "length", "gamma", "recency"),
    [(6, 4, 0.9, 3), (6, 100, 0.9, 1), (6, 100, 0.0, 3), (1, 4, 0.9, 1)],
)
def test_joints_favour_the_latest_steps_once_those_span_many_episodes(
    build, monkeypatch, joints, length, gamma, recency
):
    draw = create_autospec(Replay.draw, side_effect=Replay.draw)
    monkeypatch.setattr(Replay, "draw", draw)
    limb = {"joints": joints, "length": length}
    build(quick(Limb, limb, gamma=gamma, steps_per_iteration=320)).train()
    assert draw.call_args.args[-1] == recency
