import json
import shutil

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rllib_nodeq import NodeQConfig, NodeQError, evaluate, load_policy, train
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.nn.node.network import as_tensors
from rllib_nodeq.policies.transfer import transfer
from tests.algorithms.helpers import AIM, FIXTURES, quick
from tests.cli.commands import error_of, output_of
from tests.nn.random_networks import random_network
from tests.spaces.strategies import observation_spaces
from tests.tasks import Aim, TinyEncoder, box

# Too few steps for an update, so that the result is what the run has started from.
UNTRAINED = ["--steps", 8]


def choices(count):
    return spaces.Tuple([spaces.Discrete(count), box(0, 1, 2)])


def calibrated(network):
    rng = np.random.default_rng(0)
    buffers = network.normalizer.named_buffers()
    network.normalizer.load({k: rng.uniform(1, 3, v.shape) for k, v in buffers if "observ" in k})
    return network


def blank(observations, actions, **options):
    return NodeQNetwork(observations, actions, NetworkOptions.parse({"width": 16} | options))


def q_of(network, observation):
    seen = as_tensors(network.codec.stack([network.codec.observe(observation, {})]))
    return network(seen, torch.tensor([[1]]), torch.tensor([[[0.3, 0.8]]])).q.item()


@given(observation_spaces, observation_spaces, st.sampled_from([(2, 3), (3, 2), (17, 20)]))
def test_new_readings_and_choices_leave_q_as_it_was(kept, added, counts):
    before = spaces.Dict(kept=kept, list=box(-5, 5, 2))
    after = spaces.Dict(added=added, kept=kept, list=box(-5, 5, 3, np.float64))
    old, new = (
        calibrated(random_network(choices(counts[0]), before, share_alike=False)),
        blank(after, choices(counts[1]), share_alike=False),
    )
    notes = " ".join(transfer(old, new))
    after.seed(0)
    seen = after.sample()
    assert q_of(new, seen) == pytest.approx(q_of(old, seen | {"list": seen["list"][:2]}), abs=1e-5)
    assert "observation['added']" in notes
    assert "(2,) to (3,)" in notes
    assert f"from {counts[0]} to {counts[1]} choices" in notes
    assert "curves" not in notes


def test_what_choices_shared_is_kept_with_their_rows_and_otherwise_named():
    two, three = (spaces.OneOf([box(0, 1)] * count) for count in (2, 3))
    old = calibrated(random_network(two, rows := spaces.Box(-1, 1, (2, 4))))
    assert transfer(old, new := blank(rows, two)) == []
    assert q_of(new, np.ones((2, 4))) == pytest.approx(q_of(old, np.ones((2, 4))))
    assert "learned again" in " ".join(transfer(old, blank(rows, three)))


def test_a_reading_that_never_varied_has_no_weight_once_it_does():
    old, new = calibrated(random_network(choices(2))), blank(box(-1, 1, 3), choices(2))
    old.normalizer.observation_float32_gain[1] = 0
    assert transfer(old, new) == []
    new.normalizer.observation_float32_gain[1] = 5
    assert q_of(new, [0.1, 0.9, 0.2]) == pytest.approx(q_of(old, [0.1, 0.0, 0.2]))


def test_what_does_not_fit_is_named_or_refused():
    old = random_network(choices(2))
    [note] = transfer(old, blank(box(-1, 1, 3), choices(2), field="mlp"))
    assert "curves.fields.0.hidden" in note
    assert "encoder" not in note
    with pytest.raises(NodeQError, match="do not fit"):
        transfer(old, blank(box(-1, 1, 3), choices(2), width=8))


class AimWithClock(Aim):
    """The same task, with a useless reading in other units, and a hundredth of the pay."""

    def __init__(self):
        super().__init__(pay=0.01)
        self.observation_space = box(0, 2e6, 2)

    def observe(self):
        return np.append(super().observe(), self.np_random.normal(1e6, 50)).astype(np.float32)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    train(quick(total_steps=2000), folder := tmp_path_factory.mktemp("source"))
    return folder


def test_a_changed_task_keeps_the_skill_and_gets_its_own_scales(source, tmp_path, caplog):
    config = NodeQConfig().environment(f"{__name__}:AimWithClock").set(seed=1, total_steps=400)
    train(config, tmp_path / "warm", start_from=source)
    train(config.set(width=32), tmp_path / "cold")
    assert "(1,) to (2,)" in caplog.text
    warm, cold, old = map(load_policy, (tmp_path / "warm", tmp_path / "cold", source))
    assert evaluate(warm, 100)["return_mean"] > 0.009 > evaluate(cold, 100)["return_mean"]
    new, old = (next(iter(each.networks.values())).normalizer for each in (warm, old))
    means, gains = new.observation_float32_mean, new.observation_float32_gain
    assert means.tolist() == pytest.approx([old.observation_float32_mean.item(), 1e6], rel=1e-3)
    assert gains[0].item() == pytest.approx(old.observation_float32_gain.item(), rel=0.005)
    assert gains[1].item() == pytest.approx(1 / 50, rel=0.15)
    assert new.value_scale < old.value_scale / 50


class NarrowAim(Aim):
    def observe(self):
        return 5 + (super().observe() - 5) / 100


def test_first_steps_that_cover_little_do_not_upset_the_scales(source, tmp_path):
    train(quick(f"{__name__}:NarrowAim"), tmp_path, start_from=source)
    networks = (next(iter(load_policy(each).networks.values())) for each in (tmp_path, source))
    new, old = (each.normalizer.observation_float32_gain.item() for each in networks)
    assert new == pytest.approx(old, rel=0.05)


def test_a_run_that_was_killed_at_once_starts_from_the_same_policy(source, tmp_path):
    command = ["train", AIM, *UNTRAINED, "--out", tmp_path]
    output_of(*command, "--from", source)
    assert json.loads((tmp_path / "config.json").read_text())["settings"]["width"] == 32
    shutil.rmtree(tmp_path / "checkpoints")
    (tmp_path / "policy.safetensors").unlink()
    output_of(*command, "--from", "gone", "--resume")
    assert evaluate(load_policy(tmp_path), 20) == evaluate(load_policy(source), 20)


class Pretrained(TinyEncoder):
    def initialize(self):
        for each in self.parameters():
            torch.nn.init.constant_(each, 0.5)


def test_an_encoder_needs_trust_and_is_not_initialized_again(tmp_path, monkeypatch):
    name = f"{__name__}:Pretrained"
    train(quick(encoder=name), tmp_path / "old")
    monkeypatch.setenv("HOME", str(tmp_path))
    command = ["train", AIM, *UNTRAINED, "--from", tmp_path / "old", "--out", tmp_path / "new"]
    assert "--trust" in error_of(*command)
    output_of(*command, "--trust", name)
    old, new = (load_policy(tmp_path / each).q_values([5.5], 0, [3]) for each in ("old", "new"))
    assert old == new


def test_policies_follow_their_agents(tmp_path):
    old = load_policy(folder := FIXTURES / "format_1" / "two_policies")
    config = quick(old.task.env, old.task.env_config, total_steps=8, policy_sharing="none")
    del config._model_config["width"]
    train(config, tmp_path, start_from=folder)
    new = load_policy(tmp_path, trust=[old.task.env])
    for agent in old.agents:
        pair = [
            each.networks[each.policy_id(agent)].curves.head.codes.weight for each in (old, new)
        ]
        assert pair[0].equal(pair[1])


def test_a_planner_goes_on_by_imitation_or_reinforcement(tmp_path):
    old = load_policy(folder := FIXTURES / "format_1" / "vin")
    arguments = ["--from", folder, "--out", tmp_path]
    assert "cannot start from each other" in error_of(
        "imitate", old.task.env, "--from", FIXTURES / "format_1" / "goal"
    )
    output_of("imitate", old.task.env, *arguments, "--steps", 1, "--set", "lr=1e-9")
    rllib = 'rllib={"train_batch_size_per_learner": 32, "minibatch_size": 32}'
    small = ["--set", rllib, "--set", "num_envs_per_env_runner=1", "--set", "lr=1e-9"]
    output_of(
        "train", old.task.env, "--from", folder, "--out", tmp_path / "ppo", *UNTRAINED, *small
    )
    for run in (tmp_path, tmp_path / "ppo"):
        torch.testing.assert_close(load_policy(run).planner.state_dict(), old.planner.state_dict())
