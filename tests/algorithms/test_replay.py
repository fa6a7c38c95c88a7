import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rllib_nodeq.algorithms.nodeq.replay import Replay


@given(st.integers(1, 9), st.lists(st.integers(1, 12), min_size=1, max_size=6))
def test_replay_holds_and_samples_the_latest_transitions(capacity, sizes):
    replay, copy = Replay(capacity), Replay(capacity)
    for part in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]):
        replay.add({"reward": part, "rows": part[:, None] * [1, -1]})
    latest = list(range(sum(sizes)))[-capacity:]
    copy.set_state(replay.get_state())
    drawn, again = (each.sample(300, np.random.default_rng(0)) for each in (replay, copy))
    assert replay.get_state()["reward"].tolist() == latest
    assert set(drawn["reward"]) == set(latest)
    np.testing.assert_array_equal(drawn["rows"][:, 1], -drawn["reward"])
    np.testing.assert_equal(drawn, again)
