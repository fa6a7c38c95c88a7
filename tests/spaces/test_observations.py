import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import ObservationCodec
from tests.spaces.strategies import observation_spaces
from tests.tasks import box


@given(observation_spaces)
def test_rows_equal_gymnasiums_flattening(space):
    space.seed(0)
    observation = space.sample()
    row = ObservationCodec(space).encode(observation)
    np.testing.assert_allclose(row, spaces.flatten(space, observation), rtol=1e-6)


def test_unflatten_restores_the_nesting():
    space = spaces.Dict(a=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 9, (2, 2))]))
    codec = ObservationCodec(space)
    one_hot, grid = codec.unflatten(codec.encode({"a": (3, [[1, 2], [3, 4]])})[None])["a"]
    assert (one_hot.tolist(), grid.tolist()) == ([[0, 0, 1]], [[[1, 2], [3, 4]]])


def test_images_are_stored_as_bytes():
    assert ObservationCodec(spaces.Box(0, 255, (8, 8), np.uint8)).dtype == np.uint8


@pytest.mark.parametrize(
    ("mask", "legal"),
    [
        ([0, 1, 0, 0, 1, 1], [1, 4, 5]),
        ([0, 1], [3, 4, 5]),
        ([1, 0, 1, 0, 1], [0, 2]),
    ],
)
def test_masks_of_a_two_part_choice(mask, legal):
    codec = ObservationCodec(spaces.Dict(a=box(0, 1), action_mask=spaces.MultiBinary(len(mask))))
    row = codec.encode({"a": [0.5], "action_mask": mask})
    assert np.flatnonzero(row[codec.mask_columns((2, 3))].all(axis=1)).tolist() == legal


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
