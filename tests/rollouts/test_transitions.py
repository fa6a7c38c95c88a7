import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import zeta

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.rollouts.adapters import adapt
from rllib_nodeq.rollouts.episode import Discounting, Episode, Player
from rllib_nodeq.rollouts.exploration import Exploration
from rllib_nodeq.rollouts.stepping import play
from rllib_nodeq.rollouts.transitions import Trail
from tests.nn.random_networks import random_network
from tests.tasks import SCHEDULE, SIGNATURE, Chain, ParallelLedger, TurnLedger, wage


def run_episode(env, n_step, discounting):
    """Return each agent's transitions, and the outcome."""
    env = adapt(env)
    sinks = {agent: [] for agent in env.agents}

    def enlist(agent):
        observation_space, action_space = env.spaces(agent)
        network = random_network(action_space, observation_space)
        return Player(agent, network, Trail(n_step, sinks[agent]))

    [episode] = play([env], 1, lambda env: Episode(env, 0, discounting, enlist), max_steps=1000)
    return sinks, episode.outcome()


@given(st.integers(1, 6), st.integers(1, 8), st.booleans(), st.sampled_from([None, 0.0, 0.5, 3.0]))
def test_n_step_returns_are_right_at_both_kinds_of_ending(length, n_step, truncate, duration):
    discounting = Discounting(0.9, by_duration=duration is not None)
    sinks, outcome = run_episode(Chain(length, truncate, duration), n_step, discounting)
    [transitions] = sinks.values()
    discount = 0.9 if duration is None else 0.9**duration
    first_reward = 1 if duration is None else discount
    assert [t.rows[0] for t in transitions] == list(range(length))
    for start, transition in enumerate(transitions):
        span = min(n_step, length - start)
        terminal = start + span == length and not truncate
        assert transition.reward == pytest.approx(
            sum(first_reward * discount**i for i in range(span))
        )
        assert transition.discount == pytest.approx(0 if terminal else discount**span)
        assert transition.next_rows[0] == start + span
    expected = sum(first_reward * discount**i for i in range(length))
    assert (outcome.total_return, outcome.discounted_return) == pytest.approx((length, expected))


def test_a_random_action_cuts_earlier_returns_short():
    sink = []
    trail = Trail(3, sink)
    for time, explored in enumerate([True, False, True, False]):
        trail.decide(time, 0, None, explored)
        trail.observe(10**time, 1.0, time + 1)
    trail.close(4)
    spans = [(t.rows, t.reward, t.next_rows) for t in sink]
    assert spans == [(0, 11, 2), (1, 10, 2), (2, 1100, 4), (3, 1000, 4)]


@pytest.mark.parametrize("duration", [None, -1, float("nan")])
def test_discounting_by_a_missing_or_bad_duration_is_refused(duration):
    with pytest.raises(NodeQError, match="duration"):
        run_episode(Chain(duration=duration), 1, Discounting(0.9, by_duration=True))


@pytest.mark.parametrize("env", [ParallelLedger, TurnLedger])
@pytest.mark.parametrize("n_step", [1, 2, 9])
def test_every_reward_reaches_the_decision_that_earned_it(env, n_step):
    sinks, _ = run_episode(env(), n_step, Discounting(1.0, by_duration=False))
    for agent, (decisions, end) in SCHEDULE.items():
        expected = []
        for index, tick in enumerate(decisions):
            until = [*decisions, end][min(index + n_step, len(decisions))]
            reward = sum(wage(agent, t) for t in range(tick + 1, until + 1))
            expected.append((SIGNATURE[agent], tick, reward, until, (agent, until) != ("bob", end)))
        actual = [(*t.rows[:2], t.reward, t.next_rows[1], t.discount) for t in sinks[agent]]
        assert actual == expected


def test_random_parts_are_kept_for_a_zeta_distributed_time():
    exploration, rng, repeats = Exploration(1.0, 0.0, max_repeat=5), np.random.default_rng(0), []
    draws, starts = [], []
    for _ in range(4000):
        detour = exploration.draw(rng, np.arange(1), 0)
        starts += exploration.persist(rng, detour, [repeats])
        draws.append(detour.uniform.item())
    assert starts[1:] == (np.diff(draws) != 0).tolist()
    lengths = np.diff(np.flatnonzero(starts))
    assert lengths.max() == 5
    assert np.mean(lengths == 1) == pytest.approx(1 / zeta(1.6), abs=0.04)


@pytest.mark.parametrize("sharing", [0.0, 0.5, 1.0])
def test_teammates_share_their_random_numbers_as_often_as_asked(sharing):
    groups = np.repeat(np.arange(2000), 3)
    noise = (
        Exploration(0.5, 1.0, sharing).draw(np.random.default_rng(0), groups, 1).noise.view(-1, 3)
    )
    assert (noise.std(dim=1) == 0).float().mean() == pytest.approx(sharing, abs=0.04)
    assert noise[:, 0].std() == pytest.approx(1, abs=0.05)
