import json

import numpy as np
import pytest
import torch

import nodeq_envs
from nodeq_envs.planning.grid import OFFSETS
from rllib_nodeq import ImitationConfig, NodeQError, evaluate, load_policy, train
from tests.algorithms.helpers import FIXTURES, trained
from tests.cli.commands import output_of

SMALL = {"size": 10}


def imitation(env_config=SMALL, **settings):
    settings = {"total_steps": 5000, "maps": 500} | settings
    return ImitationConfig().environment(env_config=env_config).set(**settings)


def test_the_vin_fails_untrained_and_then_solves_far_larger_maps_optimally():
    run, large = imitation().build_algo(), {"size": [41, 61], "layout": "maze"}
    assert evaluate(run.greedy_policy(), 20, env_config=large)["success_rate"] < 0.2
    report = evaluate(trained(run).greedy_policy(), 20, env_config=large)
    assert (report["success_rate"], report["trajectory_difference"]) == (1, 0)
    assert report["success_low"] == pytest.approx(0.025 ** (1 / 20))


def test_a_differential_drive_learns_to_turn_and_solves_larger_mazes(tmp_path):
    run = imitation({"size": 9, "moves": 3, "layout": "maze"}, total_steps=2000).build_algo()
    assert evaluate(run.greedy_policy(), 20, env_config={"size": 31})["success_rate"] < 0.3
    policy = load_policy(trained(run).export_policy(tmp_path))
    report = evaluate(policy, 20, env_config={"size": 31})
    assert (report["success_rate"], report["trajectory_difference"]) == (1, 0)
    with pytest.raises(NodeQError, match=r"\(row, column, heading\)"):
        policy.act({"map": np.zeros((1, 5, 5)), "goal": [1, 1], "position": [2, 2]})
    output_of("plot", tmp_path)


def test_random_kernels_learn_where_the_moves_lead():
    run = imitation(kernels="random").build_algo()
    assert evaluate(run.greedy_policy(), 50)["success_rate"] < 0.3
    assert trained(run).greedy_policy().planner.outcomes()[:, :2].tolist() == [*map(list, OFFSETS)]


def test_the_vin_learns_what_each_kind_of_ground_costs():
    run = imitation(SMALL | {"terrain_costs": [2, 5]}, total_steps=10_000).build_algo()
    planner = trained(run).greedy_policy().planner
    grounds = torch.tensor([[0.0, 0, 0], [0, 1, 0], [0, 0, 1]])[..., None, None]
    costs = planner.costs(grounds.expand(3, 3, 3, 3))[:, :4, 1, 1].mean(dim=1).detach()
    np.testing.assert_allclose(costs / costs[0], [1, 2, 5], rtol=0.15)


@pytest.mark.parametrize(
    ("model", "least"), [("vin-paper", 0.9), ("vin-hierarchical", 0.9), ("cnn", 0.5), ("fcn", 0.5)]
)
def test_the_papers_models_learn_and_load(tmp_path, model, least):
    run = trained(imitation({"size": 8}, model=model, total_steps=2000).build_algo())
    report = evaluate(load_policy(run.export_policy(tmp_path)), 100)
    assert report == evaluate(run.greedy_policy(), 100)
    assert report["success_rate"] > least


def test_a_file_of_single_paths_is_enough(tmp_path):
    env = nodeq_envs.make("nodeq/GridWorld-v0", **SMALL)
    columns = {name: [] for name in ("maps", "goals", "map_index", "positions", "actions")}
    for index in range(400):
        observation, _ = env.reset(seed=index)
        path = np.array(env.unwrapped.expert_path)
        columns["maps"].append(observation["map"][0])
        columns["goals"].append(observation["goal"])
        columns["map_index"] += [index] * (len(path) - 1)
        columns["positions"] += path[:-1].tolist()
        columns["actions"] += [OFFSETS.index(tuple(step)) for step in np.diff(path, axis=0)]
    np.savez(tmp_path / "paths.npz", **columns)
    run = trained(imitation(demonstrations=str(tmp_path / "paths.npz")).build_algo())
    assert evaluate(run.greedy_policy(), 100, env_config={"size": 20})["success_rate"] >= 0.97


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    config = imitation(total_steps=1200, maps=20, checkpoint_seconds=1e-6)

    def crash(row):
        if row["num_env_steps_sampled_lifetime"] == 800:
            raise OSError

    with pytest.raises(OSError, match="saved at step 800"):
        train(config, tmp_path, on_result=crash)
    train(config, tmp_path, resume=True)
    unbroken = trained(config.build_algo()).greedy_policy().planner.state_dict()
    torch.testing.assert_close(load_policy(tmp_path).planner.state_dict(), unbroken)


def test_a_policy_is_not_scored_under_other_rules():
    policy = imitation(maps=1).build_algo().greedy_policy()
    with pytest.raises(NodeQError, match="trained for 8 moves with corner cutting"):
        evaluate(policy, 1, env_config={"corner_cutting": False})


@pytest.mark.parametrize("fixture", [FIXTURES / "format_1" / "bare"], ids=["format_1"])
def test_what_a_release_stored_still_opens(fixture):
    expected = json.loads((fixture / "expected.json").read_text())
    run = imitation(maps=20).build_algo()
    run.restore_from_path(fixture / "vin" / "checkpoint")
    for policy in (load_policy(fixture / "vin"), run.greedy_policy()):
        costs = policy.planner.costs(torch.eye(3)[None, None])[0, :, 0, 1]
        assert costs.tolist() == pytest.approx(expected["vin"], rel=1e-4)
    assert run.train()["num_env_steps_sampled_lifetime"] == 800


def test_two_learners_imitate_with_identical_weights(build):
    algo = trained(build(imitation(num_learners=2, total_steps=4000, maps_per_batch=4)))
    np.testing.assert_equal(*algo.call_learners([lambda learner: learner.module.get_state()]))
    assert evaluate(algo.greedy_policy(), 50)["success_rate"] > 0.95


def test_imitation_has_rllibs_evaluation_and_callbacks(build):
    seen = []
    config = imitation(total_steps=8).evaluation(evaluation_interval=1, evaluation_duration=5)
    result = build(config.callbacks(on_evaluate_end=lambda **_: seen.append(1))).train()
    assert (result["evaluation"]["env_runners"]["episodes"], seen) == (5, [1])
