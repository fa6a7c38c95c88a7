"""The exported file must act as the policy does. The policy's own NumPy path is the truth."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import tree
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rllib_nodeq import NodeQError, export_onnx
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.policies.decision_graph import Decision
from rllib_nodeq.policies.q_policy import QPolicy, Task
from rllib_nodeq.spaces.sharing import Roster
from rllib_nodeq.spaces.tree import leaves
from tests.algorithms.helpers import FIXTURES
from tests.cli.commands import error_of, output_of
from tests.nn.random_networks import random_network, shake
from tests.spaces.strategies import nested_action_spaces, observation_spaces
from tests.tasks import box

THREE_WAYS = spaces.Tuple(
    [spaces.Discrete(3, start=1), spaces.Tuple([box(0, 30), box(-5, 5, 2), box(0, 1, 0)])]
)
DEVICES = spaces.Dict(mode=spaces.MultiDiscrete([2, 3]), level=box(-3, 9, 2, np.int32))
CAMERA = spaces.Dict(
    picture=spaces.Box(0, 255, (8, 9, 3), np.uint8),
    state=spaces.Tuple([spaces.Discrete(3, start=-1), box(-9, 9, 2, np.float64)]),
    clock=box(2**60, 2**60 + 99, 1, np.int64),
    action_mask=spaces.MultiBinary(3),
)
# An export takes seconds. The tests of memory and of several policies cover the plain forms.
CASES = {
    "mlp, nested, masked": (THREE_WAYS, CAMERA, {"field": "mlp", "solver_steps": 2}, None),
    "sum, masked by info": (DEVICES, box(-1, 1, 3), {"action_structure": "sum"}, 5),
    "many choices, ascent": (
        spaces.Tuple([spaces.Discrete(20), box(1e6, 1e6 + 1, 1, np.float64)]),
        spaces.Discrete(7),
        {"ascent_steps": 1},
        20,
    ),
    "alike parts": (
        spaces.Tuple([spaces.OneOf([box(0, 1, 2), box(0, 1)])] * 3),
        spaces.Box(-1, 1, (3, 2)),
        {},
        None,
    ),
    "alike choices": (spaces.OneOf([box(0, 1, 2)] * 3), spaces.Box(-1, 1, (3, 2)), {}, None),
}


def scaled_network(action_space, observation_space=None, **options):
    network = random_network(action_space, observation_space, **options)
    rng, scales = np.random.default_rng(0), {}
    for name, buffer in network.normalizer.named_buffers():
        if name.endswith(("_mean", "_gain")):
            scales[name] = rng.uniform(0.1, 1, buffer.shape)
    codec = network.codec.observations
    network.observation_space.seed(0)
    blocks = codec.encode(network.observation_space.sample())
    network.normalizer.load(scales | {f"{name}_origin": each for name, each in blocks.items()})
    return network


def policy_of(network):
    return QPolicy({"only": network}, {}, Task(None, {}, 0.9))


def draw_batch(network, mask_size, seed, rows):
    """Observations and infos in which each part has a legal choice."""
    space, rng, batch = network.observation_space, np.random.default_rng(seed), []
    space.seed(seed)
    while len(batch) < rows:
        info = {"action_mask": rng.random(mask_size) < 0.6} if mask_size else {}
        legal = network.codec.masks.legal(observation := space.sample(), info)
        if legal is None or legal.any(axis=1).all():
            batch.append((observation, info))
    return zip(*batch, strict=True)


def inputs_for(space, observations, infos):
    inputs = {
        ".".join(["observation", *map(str, leaf.path)]): np.array(
            [leaf.read(each) for each in observations]
        )
        for leaf in leaves(space)
    }
    return inputs | {key: np.array([each[key] for each in infos]) for key in infos[0]}


def assert_same(network, outputs, actions, tolerance=0.0):
    """Read the graph's outputs as the docs say, and compare them with the policy's actions."""
    codec = network.codec.actions
    (selectors, parameters), *others = codec.parts
    for row, action in zip(zip(*outputs, strict=True), actions, strict=True):
        values = [np.array(each) for each in codec.layout.lowest_values()]
        if not others and len(selectors) < 2:
            slots = parameters[int(row[0] - sum(slot.low for slot in selectors))]
            assert not row[1][len(slots) :].any()
            for slot, value in [*zip(selectors, row), *zip(slots, row[1])]:  # noqa: B905
                values[slot.leaf].flat[slot.position] = value
        else:
            filled = iter(row)
            values = [next(filled) if each.size else each for each in values]
        rebuilt = codec.layout.assemble(values)
        for got, wanted in zip(tree.flatten(rebuilt), tree.flatten(action), strict=True):
            assert got.shape == np.shape(wanted)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)


@given(observation_spaces, nested_action_spaces, st.sampled_from([None, "sum"]))
def test_what_is_traced_acts_as_the_policy_in_any_spaces(observation_space, action_space, form):
    network = scaled_network(action_space, observation_space, action_structure=form, resolution=33)
    observations, infos = draw_batch(network, None, 0, 3)
    decision, inputs = Decision(network), inputs_for(observation_space, observations, infos)
    assert list(decision.inputs) == list(inputs)
    outputs = [each.numpy() for each in decision(*map(torch.tensor, inputs.values()))]
    assert len(set(decision.outputs)) == len(outputs)
    assert_same(network, outputs, policy_of(network).act_batch(observations))


def test_a_mask_is_read_in_the_order_of_the_action_and_joined_with_that_of_info():
    actions = spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Discrete(3))])
    masks = spaces.Dict(a=spaces.MultiBinary(3), z=spaces.MultiBinary(2))
    network = random_network(actions, spaces.Dict({"action_mask": masks}))
    joint = [[1, 1, 1, 0, 1, 1], [1, 1, 1, 1, 0, 1]]
    outputs = Decision(network, 6)(*map(torch.tensor, ([[1, 1, 0]] * 2, [[0, 1]] * 2, joint)))
    assert [each.tolist() for each in outputs] == [[1, 1], [1, 0]]


@functools.cache
def exported(case):
    action_space, observation_space, options, mask_size = CASES[case]
    network = scaled_network(action_space, observation_space, **options)
    network.needs_mask.fill_(bool(mask_size))
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(policy_of(network), file := Path(folder) / "policy.onnx")
        return network, onnxruntime.InferenceSession(file.read_bytes())


@pytest.mark.parametrize("case", CASES)
@given(seed=st.integers(0, 2**31), rows=st.integers(1, 5))
def test_onnxruntime_gives_the_same_actions(case, seed, rows):
    (network, session), mask_size = exported(case), CASES[case][-1]
    observations, infos = draw_batch(network, mask_size, seed, rows)
    outputs = session.run(None, inputs_for(network.observation_space, observations, infos))
    actions = policy_of(network).act_batch(observations, infos=infos)
    # On a flat peak, rounding may favour the next grid point.
    codec = network.codec.actions
    step = (codec.high - codec.low).max(initial=0) / (network.options.resolution - 1)
    assert_same(network, outputs, actions, 1.01 * step)


def test_several_policies_share_a_file_or_have_one_each(tmp_path):
    networks = {"leader": random_network(box(0, 1)), "pawn": random_network(spaces.Discrete(3))}
    policy = QPolicy(networks, {0: "leader", 1: "pawn", 2: "pawn"}, Task(None, {}, 0.9))
    policy.save(tmp_path)
    printed = output_of("export", tmp_path, "--onnx", tmp_path / "team.onnx")
    assert "pawn/observation" in printed
    session = onnxruntime.InferenceSession(tmp_path / "team.onnx")
    seen = np.random.default_rng(0).uniform(-1, 1, (3, 3)).astype(np.float32)
    parameters, choices = session.run(
        ["leader/parameters", "pawn/choice"],
        {"leader/observation": seen[:1], "pawn/observation": seen[1:]},
    )
    np.testing.assert_allclose(parameters[0], policy.act(seen[0], 0), atol=1e-3)
    assert choices.tolist() == policy.act_batch(seen[1:], 1)

    output_of("export", tmp_path, "--onnx", tmp_path / "one.onnx", "--agent", 2)
    session = onnxruntime.InferenceSession(tmp_path / "one.onnx")
    assert session.run(["choice"], {"observation": seen[1:]})[0].tolist() == choices.tolist()
    described = json.loads(session.get_modelmeta().custom_metadata_map["nodeq"])
    assert described[""]["agents"] == {"2": 2}
    assert "agent must be" in error_of("export", tmp_path, "--onnx", "no.onnx", "--agent", "king")


def test_memory_goes_out_and_comes_back_in(tmp_path):
    network = scaled_network(THREE_WAYS, memory=True)
    network.memory.time_gain.fill_(0.5)
    policy, rng = policy_of(shake(network, 0.3)), np.random.default_rng(0)
    export_onnx(policy, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    players = [policy.start() for _ in range(3)]
    state = np.zeros((3, session.get_inputs()[1].shape[1]), np.float32)
    for _ in range(10):
        seen, durations = rng.random((3, 3), np.float32), 4 * rng.random(3, np.float32)
        inputs = {"observation": seen, "state": state, "duration": durations}
        *outputs, state = session.run(None, inputs)
        turns = zip(players, seen, durations, strict=True)
        assert_same(network, outputs, [p.act(o, info={"duration": d}) for p, o, d in turns], 1e-5)


def test_a_shared_network_plays_each_agent_in_its_own_spaces(tmp_path):
    small, large = (box(-1, 1, 2), spaces.Discrete(2)), (box(-1, 1, 4), spaces.Discrete(5))
    options = NetworkOptions.parse({"width": 16, "agent_ids": True, "memory": True})
    torch.manual_seed(0)
    network = shake(NodeQNetwork(*large, options, Roster([large, small, small])), 0.5)
    network.needs_mask.fill_(1)
    agents = ["ox", "ant", "bee"]
    policy = QPolicy({"all": network}, dict.fromkeys(agents, "all"), Task(None, {}, 0.9))
    export_onnx(policy, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    rng, inputs, expected = np.random.default_rng(0), {}, []
    for role, (observations, actions), numbers in [("ox", large, [0]), ("ant", small, [1, 2])]:
        numbers, size = numbers * 20, session.get_outputs()[-1].shape[1]
        seen = rng.uniform(-1, 1, (len(numbers), *observations.shape)).astype(np.float32)
        masks = rng.random((len(numbers), actions.n)) < 0.8
        masks[~masks.any(axis=1), 0] = True
        given = {
            "observation": seen,
            "action_mask": masks,
            "state": np.zeros((len(seen), size), "f4"),
        }
        inputs |= {f"{role}/{name}": values for name, values in given.items()}
        turns = zip(seen, numbers, masks, strict=True)
        expected.append([policy.start().act(o, agents[n], {"action_mask": m}) for o, n, m in turns])
    choices = session.run(["ox/choice", "ant/choice"], inputs | {"ant/agent": np.array(numbers)})
    assert [each.tolist() for each in choices] == expected
    assert all(len(set(each)) > 1 for each in expected)


class Moody(nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, rows):
        return rows if rows.sum() > 0 else -rows


@pytest.mark.parametrize(
    ("options", "message"),
    [({"field": "mlp", "solver": "dopri5"}, "solver=fused"), ({"encoder": Moody}, "no branch")],
)
def test_what_cannot_be_traced_is_refused(tmp_path, options, message):
    with pytest.raises(NodeQError, match=message):
        export_onnx(policy_of(random_network(box(0, 1), **options)), tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_planning_model_is_refused(tmp_path):
    planner = FIXTURES / "format_1" / "vin"
    assert "planning model" in error_of("export", planner, "--onnx", tmp_path / "policy.onnx")
