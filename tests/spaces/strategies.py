"""Hypothesis strategies for Gymnasium spaces."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st


@st.composite
def boxes(draw, min_size=0):
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int32]))
    shape = draw(st.sampled_from([(0,), (), (1,), (3,), (2, 2)][min_size:]))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    scale = 20 if dtype is np.int32 else draw(st.sampled_from([1e-3, 1, 1e4]))
    low, high = np.sort(rng.normal(size=(2, *shape)) * scale, axis=0).astype(dtype)
    return spaces.Box(np.asarray(low), np.asarray(high), shape, dtype)


discretes = st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2))
indicators = discretes | st.sampled_from(
    [spaces.MultiDiscrete([2, 3], start=[1, -1]), spaces.MultiBinary(2)]
)


@st.composite
def action_spaces(draw):
    selector = draw(discretes)
    per_choice = {"min_size": int(selector.n), "max_size": int(selector.n)}
    own_boxes = draw(st.lists(boxes(), **per_choice))
    mixed = draw(st.lists(boxes() | discretes, **per_choice))
    shared = draw(boxes(1))
    forms = [
        spaces.Tuple([selector, spaces.Tuple(mixed)]),
        spaces.Tuple([selector, *own_boxes]),
        spaces.Tuple([selector, shared]),
        spaces.Tuple([selector, draw(indicators), shared]),
        spaces.Dict(action_type=selector, action_args=shared),
        spaces.Dict(kind=selector, values=spaces.Tuple(own_boxes)),
        spaces.OneOf(mixed),
        shared,
        draw(indicators),
    ]
    return draw(st.sampled_from(forms))


nested_action_spaces = st.recursive(
    action_spaces(),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.lists(parts, min_size=1, max_size=3).map(spaces.OneOf)
        | st.dictionaries(st.sampled_from("zab"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=3,
)


observation_spaces = st.recursive(
    boxes(1) | indicators | st.just(spaces.Box(0, 255, (8, 9, 3), np.uint8)),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)
