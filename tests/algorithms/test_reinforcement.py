from unittest import mock

import numpy as np
import pytest
import torch
from ray.rllib.core.columns import Columns

import nodeq_envs
from nodeq_envs.planning.gridworld import GridWorld
from rllib_nodeq import NodeQError, ReinforcementConfig, VINModule, evaluate, load_policy, train
from rllib_nodeq.algorithms.vin.reinforcement import PlanningDQN
from rllib_nodeq.experiments.run_folder import STEPS, RunFolder
from tests.algorithms.helpers import trained


def reinforcement(**settings):
    return ReinforcementConfig().environment(env_config={"size": 8, "moves": 4}).set(**settings)


def test_stock_ppo_learns_to_plan_from_a_remote_runner(build):
    run = build(reinforcement(total_steps=8000, num_env_runners=1))
    # Untrained, it heads straight for the goal, which is enough on four maps in five.
    assert evaluate(run.greedy_policy(), 200)["success_rate"] < 0.85
    assert evaluate(trained(run).greedy_policy(), 200)["success_rate"] > 0.95
    lone_walls = torch.eye(9).view(9, 1, 3, 3)
    impossible = run.greedy_policy().planner.available(lone_walls)[:, :, 1, 1] < 0
    assert impossible.T.nonzero().tolist() == [[0, 1], [1, 7], [2, 5], [3, 3]]


def test_moves_on_sparse_maps_teach_which_are_impossible_in_a_maze():
    env, rows = GridWorld(size=10, moves=4), []
    env.action_space.seed(0)
    for seed in range(400):
        observation, _ = env.reset(seed=seed)
        following, _, terminated, *_ = env.step(action := env.action_space.sample())
        rows.append((observation, following, action, terminated))
    columns = (Columns.OBS, Columns.NEXT_OBS, Columns.ACTIONS, Columns.TERMINATEDS)
    batch = dict(zip(columns, torch.utils.data.default_collate(rows), strict=True))
    torch.manual_seed(0)
    module = VINModule(observation_space=env.observation_space, action_space=env.action_space)
    optimizer = torch.optim.Adam(module.parameters(), lr=0.02, betas=(0.9, 0.9))
    no_rewards = mock.Mock(**{"compute_loss_for_module.return_value": 0})
    for _ in range(200):
        optimizer.zero_grad()
        module.compute_self_supervised_loss(learner=no_rewards, batch=batch).backward()
        optimizer.step()

    maze = GridWorld(size=21, moves=4, layout="maze")
    maps, free = torch.tensor(maze.reset(seed=0)[0]["map"][None]).float(), ~maze.grid.blocked
    possible = (module.planner.available(maps)[0] >= 0).numpy()
    np.testing.assert_array_equal(possible[:, free], np.isfinite(maze.grid.costs)[:, free])


def test_stock_dqn_learns_to_plan_across_a_resume(tmp_path):
    train(reinforcement(algorithm="dqn", total_steps=2000), tmp_path)
    [checkpoint] = RunFolder(tmp_path).checkpoints()
    restored = PlanningDQN.from_checkpoint(checkpoint)
    assert restored.local_replay_buffer.get_num_timesteps() == restored.steps >= 2000
    restored.stop()
    train(reinforcement(algorithm="dqn", total_steps=4000), tmp_path, resume=True)
    steps = [int(row[STEPS]) for row in RunFolder(tmp_path).read_progress()]
    assert steps == sorted(set(steps))
    assert evaluate(load_policy(tmp_path), 200)["success_rate"] > 0.9


def test_a_model_that_rewards_cannot_train_is_refused():
    env = nodeq_envs.make("nodeq/Terrain-v0", size=4)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    with pytest.raises(NodeQError, match="only from demonstrations"):
        VINModule(**spaces, model_config={"model": "vin-pictures"})
