import os
import time

import numpy as np
import pytest

from rllib_nodeq import NodeQ, NodeQError, evaluate, load_policy, train
from rllib_nodeq.algorithms.runtime import require_resources
from rllib_nodeq.errors import EnvironmentFailure, LearnerFailure
from rllib_nodeq.experiments.run_folder import RunFolder
from tests.algorithms.helpers import flat, quick, trained, weights
from tests.tasks import Aim

FAULTY = "tests.tasks:Faulty"


def test_remote_runs_repeat_and_keep_the_ratio_of_updates(build):
    config = quick(
        "nodeq/Platform-v0", num_env_runners=2, total_steps=1257, steps_per_iteration=700
    )
    outcomes = []
    for _ in range(2):
        algo = build(config)
        algo.train()
        result = algo.train()
        assert result["num_env_steps_sampled_lifetime"] == 1257
        assert result["learners"]["default_policy"]["num_updates_lifetime"] == 250
        outcomes.append(weights(algo))
    np.testing.assert_array_equal(*outcomes)


def test_two_learners_keep_identical_weights_learn_and_restore(build, tmp_path):
    algo = trained(build(quick(num_learners=2, total_steps=2000)))
    algo.save_to_path(tmp_path)
    saved = weights(algo)
    assert evaluate(algo.greedy_policy(), 100)["return_mean"] > 0.9
    sizes = algo.call_learners(
        [lambda each: len(each.learning["default_policy"].experience.replay)]
    )
    assert sum(sizes) == 2001  # Both hold the first episode.
    assert min(sizes) > 900
    assert (
        NodeQ.from_checkpoint(tmp_path, num_learners=0).train()["learners"]["default_policy"][
            "replay_size"
        ]
        == 3000
    )
    algo.train()
    algo.restore_from_path(tmp_path)
    np.testing.assert_array_equal(weights(algo), saved)
    algo.train()
    states = algo.learner_group.foreach_learner(lambda learner: learner.module.get_state())
    np.testing.assert_array_equal(*(flat(state.get()) for state in states))


@pytest.mark.parametrize(("fault", "runners"), [("raise", 0), ("raise", 1), ("die", 1)])
def test_one_failure_is_survived(build, tmp_path, fault, runners):
    env_config = {"fault": fault, "after": 20, "flag": str(tmp_path / "struck")}
    algo = trained(build(quick(FAULTY, env_config, num_env_runners=runners, total_steps=2000)))
    assert (tmp_path / "struck").exists()
    assert evaluate(algo.greedy_policy(), 100)["return_mean"] > 0.9
    health = (algo.train()["fault_tolerance"] for _ in range(100))
    assert any(each["num_healthy_workers"] == runners for each in health)


@pytest.mark.parametrize("runners", [0, 1])
def test_an_environment_that_keeps_raising_ends_the_run_with_its_traceback(build, runners):
    algo = build(quick(FAULTY, {"fault": "raise", "after": 3}, num_env_runners=runners))
    with pytest.raises(EnvironmentFailure, match=r"(?s)tasks\.py.*in step.*on fire"):
        algo.train()


@pytest.mark.usefixtures("ray_runtime")
def test_a_dead_learner_leaves_the_last_good_state_saved(tmp_path):
    def kill(algorithm, **_):
        if algorithm.steps == 600:
            algorithm.learner_group.foreach_learner(lambda _: os._exit(1))

    config = quick(num_learners=1, total_steps=900, steps_per_iteration=300)
    with pytest.raises(LearnerFailure):
        train(config.callbacks(on_train_result=kill), tmp_path)
    assert [path.name for path in RunFolder(tmp_path).checkpoints()] == ["step_000000000600"]
    assert evaluate(load_policy(tmp_path), 5)["episodes"] == 5


def test_a_slow_runner_does_not_hold_up_the_others(build):
    class Uneven(Aim):
        def __init__(self, context):
            super().__init__()
            self.seconds = 0.01 * (context.worker_index == 2)

        def step(self, action):
            time.sleep(self.seconds)
            return super().step(action)

    algo = trained(build(quick(Uneven, num_env_runners=2, total_steps=3000, updates_per_step=0.02)))
    count = algo.env_runner_group.foreach_env_runner
    quick_one, slow_one = count(
        lambda each: each.num_env_steps_sampled_lifetime, local_env_runner=False
    )
    assert quick_one + slow_one == algo.steps == 3000
    assert quick_one > 2 * slow_one


def test_a_worker_must_fit_on_one_node(monkeypatch):
    monkeypatch.setattr("rllib_nodeq.algorithms.private.may_grow", lambda: False)
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 3}}] * 2)
    require_resources([{"CPU": 2}] * 2)
    with pytest.raises(NodeQError, match="hold 2 of them"):
        require_resources([{"CPU": 2}] * 3)
