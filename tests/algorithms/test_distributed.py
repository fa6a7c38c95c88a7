import numpy as np
import pytest

from rllib_nodeq import evaluate
from rllib_nodeq.errors import EnvironmentFailure
from tests.algorithms.helpers import flat, quick, trained, weights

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
