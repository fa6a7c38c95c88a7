"""Pictures, forces, links and the robot, from training to the saved policy and its plots."""

import shutil

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

import nodeq_envs
from rllib_nodeq import (
    ImitationConfig,
    NodeQDQNLearner,
    NodeQError,
    NodeQModule,
    evaluate,
    load_policy,
    train,
)
from tests.algorithms.helpers import quick, trained
from tests.cli.commands import output_of

ROBOT = "nodeq/ParametrizedNavigation-v0"
SMALL = {"MarsRover": {"size": 10}, "Navigation": {"size": 8}, "WebNav": {"pages": 300}}


def imitation(name, **settings):
    return ImitationConfig().environment(f"nodeq/{name}-v0", env_config=SMALL[name]).set(**settings)


@pytest.mark.parametrize("name", ["MarsRover", "Navigation"])
def test_training_halves_the_vins_failures(name):
    run = imitation(name, total_steps=3000, maps=1000).build_algo()
    before = 1 - evaluate(run.greedy_policy(), 200)["success_rate"]
    assert 1 - evaluate(trained(run).greedy_policy(), 200)["success_rate"] < before / 2


def test_planning_on_links_beats_reacting():
    runs = (imitation("WebNav", model=m, total_steps=800).build_algo() for m in ("vin", "reactive"))
    planning, reacting = (evaluate(trained(run).greedy_policy(), 200) for run in runs)
    assert planning["success_low"] > reacting["success_high"]


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *(("MarsRover", model) for model in ("vin-pictures", "vin", "vin-paper", "cnn")),
        *(("Navigation", model) for model in ("vin", "cnn")),
        *(("WebNav", model) for model in ("vin", "vin-paper", "reactive")),
    ],
)
def test_every_model_is_saved_whole_and_drawn(tmp_path, name, model):
    run = trained(imitation(name, model=model, total_steps=32).build_algo())
    run.export_policy(tmp_path)
    assert evaluate(load_policy(tmp_path), 8) == evaluate(run.greedy_policy(), 8)
    output_of("plot", tmp_path)
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {"plan.png", "episode.gif"}


def test_a_file_of_forces_teaches_what_the_expert_does(tmp_path):
    config = imitation("Navigation", total_steps=64, maps=10)
    shown = config.build_algo()
    [data] = shown.call_learners([lambda learner: learner.demonstrations])
    np.savez(tmp_path / "forces.npz", **data)
    read = config.set(demonstrations=str(tmp_path / "forces.npz")).build_algo()
    torch.testing.assert_close(*(trained(run).get_module().state_dict() for run in (shown, read)))
    np.savez(tmp_path / "forces.npz", **data | {"positions": data["positions"] + 8})
    with pytest.raises(NodeQError, match="positions must lie on the map"):
        config.build_algo()


def test_a_policy_is_not_scored_on_another_site():
    policy = imitation("WebNav", maps=1).build_algo().greedy_policy()
    with pytest.raises(NodeQError, match="another site"):
        evaluate(policy, 1, env_config={"pages": 301})


def test_the_robot_keeps_its_planner_and_needs_its_folder_only_at_the_start(tmp_path):
    source, run = tmp_path / "planner", tmp_path / "robot"
    grid = ImitationConfig().environment(env_config={"size": 8, "corner_cutting": False})
    train(grid.set(total_steps=64), source)
    taught = load_policy(source).planner.state_dict()
    encoder = {"encoder": "rllib_nodeq:VINEncoder", "encoder_config": {"planner": str(source)}}
    train(quick(ROBOT, {"size": 8}, **encoder), run)
    shutil.rmtree(source)
    train(quick(ROBOT, {"size": 8}, total_steps=450, **encoder), run, resume=True)

    policy = load_policy(run)
    [network] = policy.networks.values()
    [kept] = (part for name, part in network.named_modules() if name.endswith("view.planner"))
    torch.testing.assert_close(kept.state_dict(), taught, rtol=0, atol=0)
    assert evaluate(policy, 2, env_config={"size": 20})["episodes"] == 2


def test_stock_dqn_gives_the_encoder_its_planner(tmp_path):
    grid = ImitationConfig().environment(env_config={"size": 8, "corner_cutting": False})
    train(grid.set(total_steps=16), tmp_path)
    env = nodeq_envs.make(ROBOT, size=8)
    encoder = {"encoder": "rllib_nodeq:VINEncoder", "encoder_config": {"planner": str(tmp_path)}}
    config = DQNConfig().rl_module(rl_module_spec=RLModuleSpec(NodeQModule, model_config=encoder))
    spaces = {"default_policy": (env.observation_space, env.action_space)}
    learner = config.learners(learner_class=NodeQDQNLearner).build_learner(spaces=spaces)
    module = learner.module["default_policy"]
    for network in (module.network, module.target):
        taught = load_policy(tmp_path).planner.state_dict()
        torch.testing.assert_close(network.encoder.view.planner.state_dict(), taught)


@pytest.mark.parametrize("encoder", ["VINEncoder", "CNNEncoder"])
def test_the_td_loss_trains_a_whole_encoder(build, encoder):
    algo = build(quick(ROBOT, {"size": 8}, encoder=f"rllib_nodeq:{encoder}"))
    [before] = algo.greedy_policy().networks.values()
    policy = trained(algo).greedy_policy()
    [after] = policy.networks.values()
    pairs = zip(before.named_parameters(), after.parameters(), strict=True)
    unchanged = [name for (name, old), new in pairs if "view" in name and old.equal(new)]
    # Only imitation teaches which moves are impossible, and a softmax's sharpness.
    assert all("availability" in name or "sharpness" in name for name in unchanged)
    env = nodeq_envs.make(ROBOT, size=8)
    assert policy.act(env.reset(seed=0)[0]) in env.action_space
