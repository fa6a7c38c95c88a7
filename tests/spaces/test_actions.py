import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, OneOf, Tuple
from hypothesis import given
from hypothesis import strategies as st

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import ActionCodec, space_from_json, space_to_json
from tests.spaces.strategies import action_spaces, observation_spaces
from tests.tasks import box


@given(action_spaces(), st.integers(0, 99))
def test_decoded_actions_are_members_and_encode_back(space, seed):
    codec, rng = ActionCodec(space), np.random.default_rng(seed)
    choices = rng.integers(codec.num_choices, size=8)
    unit = rng.uniform(-0.3, 1.3, (8, codec.max_parameters)).clip(0, 1).astype(np.float32)
    for choice, parameters, action in zip(choices, unit, codec.decode(choices, unit), strict=True):
        assert space.contains(action)
        encoded_choice, encoded = codec.encode(action)
        levels = codec.levels[choice]
        tolerance = np.where(levels > 0, 0.5 / np.maximum(levels - 1, 0.5), 0) + 1e-3
        assert encoded_choice == choice
        assert np.all(np.abs(encoded - parameters) <= tolerance)


@given(action_spaces() | observation_spaces | st.just(Box(-np.inf, np.array([1, np.inf], "f"))))
def test_spaces_survive_strict_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space


@pytest.mark.parametrize(
    ("space", "counts"),
    [
        (Tuple([Discrete(3), Tuple([box(0, 1, 2), box(0, 1, 0), box(0, 1)])]), [2, 0, 1]),
        (Tuple([Discrete(2), box(0, 1, 2), box(0, 1)]), [2, 1]),
        (Tuple([Discrete(3), box(0, 1, 2)]), [2, 2, 2]),
        (Dict(kind=Discrete(2), a=box(0, 1), b=box(0, 1)), [2, 2]),
        (Tuple([Discrete(2), Discrete(3), box(0, 1)]), [1] * 6),
        (Tuple([Discrete(2), Tuple([Discrete(9), box(0, 1)])]), [1, 1]),
        (OneOf([box(0, 1, 3), box(0, 1)]), [3, 1]),
        (box(0, 1, 2), [2]),
        (Discrete(3), [0, 0, 0]),
    ],
)
def test_each_choice_gets_the_parameters_that_its_layout_implies(space, counts):
    assert ActionCodec(space).counts.tolist() == counts


def test_parameter_map_routes_values_to_their_slots():
    space = Tuple([Discrete(3, start=1), Box(np.array([0, -1], "f"), np.array([10, 1], "f"))])
    codec = ActionCodec(space, [[0], [1], []])
    actions = codec.decode(np.arange(3), np.full((3, 1), 0.75))
    assert [(k, x.tolist()) for k, x in actions] == [(1, [7.5, -1]), (2, [0, 0.5]), (3, [0, -1])]


def test_the_widest_bounds_do_not_overflow():
    space = box(-1.7e308, 1.7e308, dtype=np.float64)
    codec = ActionCodec(space)
    [action] = codec.decode(np.array([0]), np.array([[0.75]]))
    assert action[0] == pytest.approx(0.85e308)
    assert codec.encode(action)[1] == pytest.approx(0.75)


def test_an_environment_may_change_the_action_that_it_is_given():
    codec = ActionCodec(Tuple([Discrete(2), box(0, 1), box(0, 1)]))
    arguments = np.array([0]), np.array([[0.5]])
    codec.decode(*arguments)[0][2][:] = 99
    assert codec.decode(*arguments)[0][2] == 0


@pytest.mark.parametrize(
    ("space", "parameter_map", "message"),
    [
        (Tuple([Discrete(1), box(0, np.inf)]), None, r"action\[1\] is unbounded.*finite bounds"),
        (spaces.Text(3), None, "Text are not supported"),
        (spaces.MultiDiscrete([100] * 5), None, "limit is 65,536"),
        (box(0, 1, 65), None, "limit is 64"),
        (Tuple([Discrete(2), box(0, 1, 2)]), [[0]], "1 entries.*2 choices"),
        (Tuple([Discrete(2), box(0, 1, 2)]), [[0], [2]], "slots below 2"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(space, parameter_map, message):
    with pytest.raises(NodeQError, match=message):
        ActionCodec(space, parameter_map)
