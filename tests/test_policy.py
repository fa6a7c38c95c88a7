import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from gymnasium.spaces import Discrete, OneOf, Tuple
from hypothesis import given, settings

from rllib_nodeq import NodeQError, evaluate, load_policy
from rllib_nodeq.nn.node.network import as_tensors
from rllib_nodeq.nn.node.td import regret
from rllib_nodeq.plots.episodes import Decision
from rllib_nodeq.plots.figures import q_curves
from rllib_nodeq.policies.q_policy import QPolicy, Task
from rllib_nodeq.storage.trust import remember
from tests.nn.random_networks import Oscillator, random_network
from tests.spaces.strategies import nested_action_spaces
from tests.tasks import Aim, Chain, TinyEncoder, box

OBSERVATION = np.array([0.1, -0.4, 0.9], np.float32)
SPACE = Tuple([Discrete(3), box(-5, 5), box(0, 1, 0), box(10, 20, 2)])


def policy_of(network, env=None, **env_config):
    remember(env, env_config)
    return QPolicy({"p": network}, {"default_agent": "p"}, Task(env, env_config, 0.5, False))


def columns_of(network):
    return network.codec.stack([network.codec.observe(OBSERVATION, {}, 0)])


@pytest.fixture
def saved(tmp_path):
    return policy_of(random_network(SPACE, field="mlp")).save(tmp_path)


@pytest.mark.parametrize(
    "options", [{}, {"field": "mlp"}, {"field": Oscillator, "encoder": TinyEncoder}]
)
def test_a_loaded_policy_is_the_saved_one(tmp_path, options):
    policy = policy_of(random_network(SPACE, **options))
    policy.networks["p"].normalizer.observation_float32_mean.fill_(0.3)
    policy.save(tmp_path)
    loaded, grid = load_policy(tmp_path), np.linspace(-5, 5, 7)[:, None]
    np.testing.assert_equal(loaded.act(OBSERVATION), policy.act(OBSERVATION))
    np.testing.assert_equal(
        loaded.q_values(OBSERVATION, 0, grid), policy.q_values(OBSERVATION, 0, grid)
    )


def test_q_values_are_in_the_environments_units():
    policy = policy_of(random_network(Tuple([Discrete(1), box(-5, 5)])))
    grid = np.linspace(-5, 5, 1025)[:, None]
    q = policy.q_values(OBSERVATION, 0, grid)
    assert policy.act(OBSERVATION)[1] == pytest.approx(grid[q.argmax()])
    policy.networks["p"].normalizer.value_scale.fill_(1000)
    np.testing.assert_allclose(policy.q_values(OBSERVATION, 0, grid), 1000 * q, rtol=1e-5)


@settings(max_examples=25)
@given(nested_action_spaces)
def test_every_parts_curves_peak_at_the_greedy_action(space):
    policy = policy_of(network := random_network(space, action_structure="sum"))
    actions, rng = network.codec.actions, np.random.default_rng(0)
    assert space.contains(policy.act(OBSERVATION))
    (best_choices,), (unit,) = network.act(columns_of(network))

    def q(part, choice, unit):
        choices = np.where(np.arange(len(best_choices)) == part, choice, 0)
        values = actions.from_unit(choices, unit)[:, part, : actions.counts[part, choice]]
        return policy.q_values(OBSERVATION, choice, values, part=part)

    peaks = [q(part, choice, unit[None]).item() for part, choice in enumerate(best_choices)]
    assert peaks == pytest.approx([peaks[0]] * len(peaks), abs=1e-4)
    for part, choice in np.argwhere(actions.exists):
        gaps = np.maximum(actions.levels[:, choice] - 1, 0)
        others = rng.random((20, *unit.shape))
        others = np.where(gaps > 0, (others * gaps).round() / np.maximum(gaps, 1), others)
        assert q(part, choice, others).max() <= peaks[0] + 0.02


@pytest.mark.parametrize("gap", [0, 0.8])
def test_a_parts_q_values_are_those_of_the_whole_action_with_that_part_replaced(gap):
    network = random_network(Tuple([OneOf([box(0, 1), box(0, 1, 2)])] * 5))
    network.normalizer.is_bent.fill_(1)
    network.action_gap.fill_(gap)
    seen = as_tensors(columns_of(network))
    choices, parameters, _ = network.select(seen)
    choices[0, 3], parameters[0, 3] = 1, torch.tensor([0.2, 0.9])
    q = policy_of(network).q_values(OBSERVATION, 1, [[0.2, 0.9]], part=3)
    widened = network(seen, choices, parameters).q.sinh()
    shortfall = regret(network, seen, choices, parameters, bent=True)
    assert shortfall > 0
    assert q == pytest.approx((widened + gap * shortfall).item(), abs=1e-5)


def test_the_plot_shows_the_q_values_of_each_parts_legal_choices():
    policy = policy_of(network := random_network(Tuple([OneOf([box(0, 1)] * 3)] * 18)))
    mask = np.arange(3) <= np.arange(18)[:, None] % 3
    info = {"action_mask": mask.astype(np.int8)}
    decision = Decision(None, OBSERVATION, network.codec.observe(OBSERVATION, info, 0))
    for part, axes in enumerate(q_curves(policy, [decision], "012").axes[:18]):
        lines = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
        assert sorted(map(int, lines)) == np.flatnonzero(mask[part]).tolist()
        for choice, line in lines.items():
            q = policy.q_values(OBSERVATION, int(choice), line.get_xdata(), part=part, info=info)
            np.testing.assert_allclose(line.get_ydata(), q, atol=1e-5)


def test_q_values_take_any_number_of_parameters_and_refuse_bad_ones(saved):
    policy = load_policy(saved)
    assert policy.q_values(OBSERVATION, 1, np.empty((4, 0))).shape == (4,)
    assert policy.q_values(OBSERVATION, 2, [[10, 20], [15, 15]]).shape == (2,)
    for choice, parameters, message in [
        (3, [], "0 to 2"),
        (0, [[6]], "lie from"),
        (2, [[10]], "n, 2"),
    ]:
        with pytest.raises(NodeQError, match=message):
            policy.q_values(OBSERVATION, choice, parameters)


def test_the_solver_can_change_after_training(saved):
    grid = np.linspace(-5, 5, 9)[:, None]
    q = {
        solver: load_policy(saved, solver=solver).q_values(OBSERVATION, 0, grid)
        for solver in ("fused", "dopri5", "euler")
    }
    assert np.abs(q["fused"] - q["dopri5"]).max() < 0.1 * np.abs(q["euler"] - q["dopri5"]).max()


def test_running_a_policy_imports_no_ray(saved):
    program = f"""
import sys, rllib_nodeq.nn
from rllib_nodeq import load_policy, evaluate
load_policy({str(saved)!r}).act([0, 0, 0])
assert "ray" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:-9] + bytes(range(9))],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(NodeQError, match="damaged"):
        load_policy(saved.parent)


def test_a_newer_format_is_refused(saved):
    safetensors.torch.save_file({}, saved, {"format_version": "3"})
    with pytest.raises(NodeQError, match=r"version 3.*Upgrade"):
        load_policy(saved)


def test_evaluation_reports_known_returns(monkeypatch):
    policy = policy_of(
        random_network(Chain.action_space, Chain.observation_space), "tests.tasks:Chain"
    )
    assert evaluate(policy, 70, env_config={"length": 3}) == {
        "episodes": 70,
        "return_mean": 3,
        "return_stderr": 0,
        "discounted_return_mean": 1.75,
        "length_mean": 3,
    }
    cut = evaluate(policy, 2, env_config={"length": -1}, max_steps=20)
    assert (cut["return_mean"], cut["episodes_cut_off"]) == (20, 2)
    monkeypatch.setattr("rllib_nodeq.rollouts.rollout.MAX_EPISODE_STEPS", 20)
    with pytest.raises(NodeQError, match="time limit"):
        evaluate(policy, 1, env_config={"length": -1})
    with pytest.raises(NodeQError, match="not those of the policy"):
        evaluate(policy, 1, env=Aim)


def test_evaluation_repeats_for_a_seed():
    policy = policy_of(
        random_network(Aim().action_space, Aim().observation_space), "tests.tasks:Aim"
    )
    assert (
        evaluate(policy, 20, seed=1) == evaluate(policy, 20, seed=1) != evaluate(policy, 20, seed=2)
    )
