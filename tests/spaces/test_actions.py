import json

import numpy as np
import pytest
import tree
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, OneOf, Tuple
from hypothesis import given
from hypothesis import strategies as st

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import ActionCodec, space_from_json, space_to_json
from rllib_nodeq.spaces.parts import require_certain_order
from tests.spaces.strategies import action_spaces, nested_action_spaces, observation_spaces
from tests.tasks import box


@given(nested_action_spaces, st.sampled_from([None, "in_order"]), st.integers(0, 99))
def test_every_member_of_a_space_can_be_played(space, parameter_map, seed):
    """Decoding what was encoded gives back every number that the environment would read."""
    codec = ActionCodec(space, parameter_map)
    space.seed(seed)
    choices, parameters = codec.encode(space.sample())
    [action] = codec.decode(choices[None], parameters[None])
    assert space.contains(action)
    again = codec.encode(action)
    np.testing.assert_array_equal(again[0], choices)
    np.testing.assert_allclose(again[1], parameters, atol=1e-3)


@pytest.mark.parametrize(
    "space",
    [
        Tuple([Discrete(2), box(0, 1), box(0, 1)]),
        Tuple([Discrete(2), Tuple([box(0, 1), box(0, 1)])]),
        Dict(fire=Discrete(2), pan=box(0, 1), tilt=box(0, 1)),
        Tuple([spaces.MultiDiscrete([3] * 12), box(-1, 1, 12)]),
        Tuple([spaces.MultiBinary(9), box(-1, 1, 5, np.float64), box(0, 7, 3, np.int16)]),
    ],
)
def test_no_control_is_pinned_unless_the_space_says_so(space):
    codec = ActionCodec(space)
    space.seed(0)
    for member in (space.sample() for _ in range(20)):
        [action] = codec.decode(*(each[None] for each in codec.encode(member)))
        for ours, theirs in zip(tree.flatten(action), tree.flatten(member), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
            assert ours.dtype == theirs.dtype


@given(action_spaces() | observation_spaces | st.just(Box(-np.inf, np.array([1, np.inf], "f"))))
def test_spaces_survive_strict_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space


@pytest.mark.parametrize(
    ("space", "counts"),
    [
        (Tuple([Discrete(3), Tuple([box(0, 1, 2), box(0, 1, 0), box(0, 1)])]), [[2, 0, 1]]),
        (Tuple([Discrete(2), box(0, 1, 2), box(0, 1)]), [[3, 3]]),
        (Tuple([Discrete(3), box(0, 1, 2)]), [[2, 2, 2]]),
        (Tuple([Discrete(2), Discrete(3), box(0, 1)]), [[1] * 6]),
        (OneOf([box(0, 1, 3), box(0, 1)]), [[3, 1]]),
        (box(0, 1, 2), [[2]]),
        (Discrete(3), [[0, 0, 0]]),
        (box(0, 1, 12), [[1]] * 12),
        (Tuple([OneOf([box(0, 1), box(0, 1, 2)])] * 10), [[1, 2]] * 10),
        (Tuple([spaces.MultiDiscrete([3] * 11), box(0, 1, 11)]), [[1, 1, 1]] * 11),
    ],
)
def test_each_part_and_choice_gets_the_parameters_that_the_space_implies(space, counts):
    assert ActionCodec(space).counts.tolist() == counts


def test_in_order_gives_each_choice_its_box():
    space = Tuple([Discrete(2), box(0, 1, 2), box(0, 1)])
    assert ActionCodec(space, "in_order").counts.tolist() == [[2, 1]]


def test_parameter_map_routes_values_to_their_slots():
    space = Tuple([Discrete(3, start=1), Box(np.array([0, -1], "f"), np.array([10, 1], "f"))])
    codec = ActionCodec(space, [[0], [1], []])
    actions = codec.decode(np.arange(3)[:, None], np.full((3, 1, 1), 0.75))
    assert [(k, x.tolist()) for k, x in actions] == [(1, [7.5, -1]), (2, [0, 0.5]), (3, [0, -1])]


def test_parameter_map_follows_the_users_keys_or_asks_for_their_names():
    parts = [("kind", Discrete(2)), ("speed", box(0, 1)), ("angle", box(0, 1))]
    first = np.zeros((1, 1), int), np.ones((1, 1, 1))
    for space, slots in [(Dict(parts), [[0], [1]]), (Dict(dict(parts)), [["speed"], ["angle"]])]:
        codec = ActionCodec(space, slots)
        require_certain_order(codec.layout, slots)
        [action] = codec.decode(*first)
        assert (action["speed"], action["angle"]) == (1, 0)
    with pytest.raises(NodeQError, match="Name the slots"):
        require_certain_order(ActionCodec(Dict(dict(parts))).layout, [[0], [1]])


def test_the_widest_bounds_do_not_overflow():
    space = box(-1.7e308, 1.7e308, dtype=np.float64)
    codec = ActionCodec(space)
    [action] = codec.decode(np.array([[0]]), np.array([[[0.75]]]))
    assert action[0] == pytest.approx(0.85e308)
    assert codec.encode(action)[1] == pytest.approx(0.75)


def test_an_environment_may_change_the_action_that_it_is_given():
    codec = ActionCodec(Tuple([Discrete(2), box(0, 1), box(0, 1)]), "in_order")
    arguments = np.array([[0]]), np.array([[[0.5]]])
    codec.decode(*arguments)[0][2][:] = 99
    assert codec.decode(*arguments)[0][2] == 0


@pytest.mark.parametrize(
    ("space", "parameter_map", "message"),
    [
        (Tuple([Discrete(1), box(0, np.inf)]), None, r"action\[1\] is unbounded.*finite bounds"),
        (spaces.Text(3), None, "Text are not supported"),
        (Discrete(10**5), None, "limit is 65,536"),
        (box(0, 1, 5000), None, "limit is 4,096"),
        (Tuple([Discrete(2), box(0, 1, 2)]), [[0]], "1 entries.*2 choices"),
        (Tuple([Discrete(2), box(0, 1, 2)]), [[0], [2]], "slots below 2"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(space, parameter_map, message):
    with pytest.raises(NodeQError, match=message):
        ActionCodec(space, parameter_map)
