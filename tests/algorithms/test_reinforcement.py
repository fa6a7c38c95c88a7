import pytest

from rllib_nodeq import ReinforcementConfig, evaluate, load_policy, train
from rllib_nodeq.run_folder import STEPS, RunFolder
from tests.algorithms.helpers import trained


def reinforcement(**settings):
    return ReinforcementConfig().environment(env_config={"size": 8, "moves": 4}).set(**settings)


def test_stock_ppo_learns_to_plan_from_a_remote_runner(build):
    run = build(reinforcement(total_steps=8000, num_env_runners=1))
    # Untrained, it heads straight for the goal, which is enough on four maps in five.
    assert evaluate(run.greedy_policy(), 200)["success_rate"] < 0.85
    assert evaluate(trained(run).greedy_policy(), 200)["success_rate"] > 0.95


@pytest.mark.usefixtures("ray_runtime")
def test_stock_dqn_learns_to_plan_across_a_resume(tmp_path):
    train(reinforcement(algorithm="dqn", total_steps=2000), tmp_path)
    train(reinforcement(algorithm="dqn", total_steps=4000), tmp_path, resume=True)
    steps = [int(row[STEPS]) for row in RunFolder(tmp_path).read_progress()]
    assert steps == sorted(set(steps))
    assert evaluate(load_policy(tmp_path), 200)["success_rate"] > 0.9
