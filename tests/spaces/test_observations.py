import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import LEGAL, Codec, ObservationCodec
from rllib_nodeq.spaces.observations import is_picture
from rllib_nodeq.spaces.tree import leaves
from tests.spaces.strategies import observation_spaces
from tests.tasks import box


@given(observation_spaces)
def test_every_number_comes_back_exactly(space):
    space.seed(0)
    observation, codec = space.sample(), ObservationCodec(space)
    restored = codec.unflatten({k: v[None] for k, v in codec.encode(observation).items()})
    for leaf in leaves(space):
        expected = spaces.flatten(leaf.space, leaf.read(observation))
        np.testing.assert_array_equal(leaf.read(restored).ravel(), expected)


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (box(-np.inf, np.inf, dtype=np.float64), np.float64([1.8e9 + 0.25])),
        (box(0, 2**62, dtype=np.int64), np.int64([2**60 + 1])),
        (box(0, 255, dtype=np.uint8), np.float32([0.25])),
        (box(0, 255, dtype=np.uint8), np.int64([300])),
    ],
)
def test_no_cast_loses_what_the_environment_gave(space, value):
    [block] = ObservationCodec(space).encode(value).values()
    assert block.tolist() == value.tolist()


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (spaces.Box(0, 255, (84, 84, 4), np.uint8), True),
        (spaces.Box(0, 1, (3, 32, 32)), True),
        (spaces.Box(0, 255, (64, 64), np.uint8), True),
        (spaces.Box(-1, 1, (8, 8)), False),
        (spaces.Box(-np.inf, np.inf, (100, 100)), False),
        (spaces.Box(0, 1, (50, 20)), False),
    ],
)
def test_a_table_or_a_window_of_prices_is_no_picture(space, expected):
    assert is_picture(space) == expected


TWO_PARTS = spaces.MultiDiscrete([2, 3])


@pytest.mark.parametrize(
    ("mask", "legal"),
    [
        ([0, 1, 0, 0, 1, 1], [1, 4, 5]),
        ([0, 1], [3, 4, 5]),
        ([1, 0, 1, 0, 1], [0, 2]),
        (([1, 0], [1, 0, 1]), [0, 2]),
    ],
)
def test_masks_of_a_two_part_choice_are_found_wherever_they_are(mask, legal):
    flat = np.hstack(mask)
    inner = spaces.Dict(a=box(0, 1), action_mask=spaces.MultiBinary(len(flat)))
    member = {"a": [0.5], "action_mask": flat}
    for space, observation, info in [
        (inner, member, {}),
        (spaces.Dict(deep=inner), {"deep": member}, {}),
        (spaces.Tuple([box(0, 1), inner]), ([0.5], member), {}),
        (box(0, 1), [0.5], {"action_mask": mask}),
    ]:
        row = Codec(space, TWO_PARTS).observe(observation, info)
        assert np.flatnonzero(row[LEGAL]).tolist() == legal


def test_each_part_of_a_sum_has_its_own_mask():
    codec = Codec(box(0, 1), spaces.Tuple([spaces.OneOf([box(0, 1)] * 2)] * 3))
    row = codec.observe([0.5], {"action_mask": ([1, 0], [0, 1], [1, 1])})
    assert row[LEGAL].tolist() == [[True, False], [False, True], [True, True]]


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"k": 0, "x": [1, np.nan]}, r"observation\['x'\] is NaN"),
        ({"k": 0, "x": [1.0]}, r"observation\['x'\] does not fit.*shape \(1,\)"),
        ({"k": -1, "x": [1, 2]}, r"observation\['k'\] does not fit"),
        ({"x": [1, 2]}, r"observation\['k'\] does not fit"),
    ],
)
def test_a_bad_observation_is_named(observation, message):
    codec = ObservationCodec(spaces.Dict(k=spaces.Discrete(2), x=box(0, 9, 2)))
    with pytest.raises(NodeQError, match=message):
        codec.encode(observation)
