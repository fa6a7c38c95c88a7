import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.data.replay import Replay, Returns
from rllib_nodeq.data.steps import select
from rllib_nodeq.errors import NodeQError
from tests.data.playing import played
from tests.tasks import SCHEDULE, SIGNATURE, Chain, ParallelLedger, Spot, TurnLedger, wage

SEEN = "observation_float32"


def every_transition(codec, steps, returns):
    replay = Replay(codec, 1000)
    replay.add(steps)
    return replay.transitions(torch.from_numpy(np.flatnonzero(~steps["last"])), returns)


@given(
    st.integers(1, 6),
    st.integers(1, 8),
    st.booleans(),
    st.sampled_from([None, 0.0, 0.5, 3.0]),
    st.sampled_from(["spread", "end"]),
)
def test_n_step_returns_equal_their_closed_form(length, n_step, truncate, duration, timing):
    def worth(decisions):
        """Of a reward of 1 for each decision, paid at a steady rate or as it ends."""
        if duration is None:
            return (1 - 0.9**decisions) / (1 - 0.9)
        if timing == "end" or duration == 0:
            return sum(0.9 ** (duration * (i + 1)) for i in range(decisions))
        return integrate.quad(lambda t: 0.9**t / duration, 0, decisions * duration)[0]

    discounting = Discounting(0.9, duration is not None, timing)
    rows, [episode] = played(lambda: Chain(length, truncate, duration))
    batch = every_transition(*rows["default_agent"], Returns(discounting, n_step))
    assert batch.seen[SEEN][:, 0].tolist() == list(range(length))
    for start in range(length):
        span = min(n_step, length - start)
        is_terminal = start + span == length and not truncate
        time = span * (1 if duration is None else duration)
        assert batch.reward[start] == pytest.approx(worth(span), rel=1e-5)
        assert batch.discount[start] == pytest.approx(0 if is_terminal else 0.9**time, rel=1e-5)
        assert batch.next_seen[SEEN][start, 0] == start + span
    assert episode.outcome().discounted_return(discounting) == pytest.approx(worth(length))


def test_a_steady_cost_is_worth_the_same_however_it_is_cut_into_actions():
    costs = [
        Discounting(0.9, True).total(-torch.tensor(cut), torch.tensor(cut))
        for cut in ([12.0], [1.0, 8.0, 3.0])
    ]
    assert costs == pytest.approx([(1 - 0.9**12) / math.log(0.9)] * 2)


def test_a_random_action_cuts_earlier_returns_short():
    codec, steps = played(lambda: Chain(4, truncate=True))[0]["default_agent"]
    steps["explored"][:4], steps["reward"][1:] = [True, False, True, False], [1, 10, 100, 1000]
    batch = every_transition(codec, steps, Returns(Discounting(1.0), 3))
    assert batch.reward.tolist() == [11, 10, 1100, 1000]
    assert batch.next_seen[SEEN][:, 0].tolist() == [2, 2, 4, 4]


@pytest.mark.parametrize("duration", [None, -1, float("nan")])
def test_discounting_by_a_missing_or_bad_duration_is_refused(duration):
    _, [episode] = played(lambda: Chain(duration=duration))
    with pytest.raises(NodeQError, match="duration"):
        episode.outcome().discounted_return(Discounting(0.9, by_duration=True))


@pytest.mark.parametrize("env", [ParallelLedger, TurnLedger])
@pytest.mark.parametrize("n_step", [1, 2, 9])
def test_every_reward_reaches_the_decision_that_earned_it(env, n_step):
    rows, _ = played(env)
    for agent, (decisions, end) in SCHEDULE.items():
        expected = []
        for index, tick in enumerate(decisions):
            until = [*decisions, end][min(index + n_step, len(decisions))]
            reward = sum(wage(agent, t) for t in range(tick + 1, until + 1))
            expected.append([SIGNATURE[agent], tick, reward, until, (agent, until) != ("bob", end)])
        now, _, _, reward, discount, later, *_ = every_transition(
            *rows[agent], Returns(Discounting(1.0), n_step)
        )
        assert (
            torch.column_stack([now[SEEN][:, :2], reward, later[SEEN][:, 1], discount]).tolist()
            == expected
        )


@given(st.integers(8, 60), st.integers(1, 50))
def test_a_full_ring_draws_only_whole_recent_transitions(capacity, piece):
    codec, steps = played(lambda: Chain(5), episodes=30, copies=3)[0]["default_agent"]
    steps[SEEN][:, 0] += 10 * steps["episode"]
    replay = Replay(codec, capacity)
    for start in range(0, len(steps["last"]), piece):
        replay.add(select(steps, slice(start, start + piece)))
    batch = replay.transitions(replay.draw(2000), Returns(Discounting(1.0), 1))
    now, later = batch.seen[SEEN][:, 0], batch.next_seen[SEEN][:, 0]
    assert capacity / 2 <= len(replay) <= 1.5 * capacity
    assert (later == now + 1).all()
    kept = replay.steps()
    assert set(now.tolist()) == set(kept[SEEN][~kept["last"], 0].tolist())
    np.testing.assert_array_equal(kept[SEEN], steps[SEEN][-len(kept["last"]) :])


def test_a_picture_is_stored_once_as_bytes():
    class Film(Chain):
        observation_space = spaces.Box(0, 255, (84, 84, 4), np.uint8)

        def reset(self, **_):
            return self.observation_space.sample(), super().reset()[1]

        def step(self, action):
            return self.observation_space.sample(), *super().step(action)[1:]

    codec, steps = played(lambda: Film(50))[0]["default_agent"]
    replay = Replay(codec, 100)
    replay.add(steps)
    assert sum(each.nbytes for each in replay.steps().values()) < 1.01 * 51 * 84 * 84 * 4


def test_a_column_widens_rather_than_cast():
    codec, steps = played(Spot, episodes=3)[0]["default_agent"]
    [name], replay = codec.observations.blocks, Replay(codec, 100)
    replay.add(steps)
    replay.add(steps | {name: steps[name] + np.float32(0.5)})
    assert set(np.unique(replay.steps()[name])) == {0, 0.5, 255, 255.5}


@pytest.mark.parametrize("recency", [1, 2, 3])
def test_the_latest_decisions_get_the_share_of_draws_that_recency_gives_them(recency):
    [(codec, steps)] = played(lambda: Chain(20))[0].values()
    replay = Replay(codec, 1000)
    replay.add(steps)
    drawn = replay.seen(replay.draw(40_000, torch.Generator().manual_seed(0), recency))[SEEN]
    shares = np.bincount(19 - drawn.flatten().long()).cumsum() / len(drawn)
    assert shares == pytest.approx((np.arange(1, 21) / 20) ** (1 / recency), abs=0.01)
