import numpy as np
import pytest
from pettingzoo.test import api_test, seed_test

from nodeq_envs.delay.rendezvous import TimedRendezvous
from nodeq_envs.delay.rendezvous.optimum import Plan, optimal_plan
from nodeq_envs.delay.rendezvous.rules import ACTIONS, MAX_WAIT, ROAD, SHORTCUT, View


def play_episode(env, policy):
    """Returns what `last()` gave on each agent's turns, the dead step included."""
    env.reset()
    turns = {agent: [] for agent in env.agents}
    for agent in env.agent_iter():
        observation, reward, terminated, _, info = env.last()
        turns[agent].append((observation, reward, info["duration"]))
        env.step(None if terminated else policy(observation))
    return turns


def discounted_returns(policy, episodes):
    env = TimedRendezvous()
    env.reset(seed=0)
    returns = []
    for _ in range(episodes):
        _, rewards, durations = zip(*play_episode(env, policy)["agent_0"], strict=True)
        returns.append(np.dot(rewards, env.metadata["gamma"] ** np.cumsum(durations)))
    return np.array(returns)


def assert_mean(returns, expected):
    standard_error = returns.std() / np.sqrt(len(returns))
    assert returns.mean() == pytest.approx(expected, abs=3 * standard_error)


def random_policy():
    space = ACTIONS.new_space()
    space.seed(0)
    return lambda _: space.sample()


@pytest.mark.filterwarnings("error", "ignore:Action space for each agent probably")
def test_passes_pettingzoo_checks():
    api_test(TimedRendezvous())
    seed_test(TimedRendezvous)


def test_durations_span_the_episode_and_both_agents_get_the_whole_reward():
    env, policy = TimedRendezvous(), random_policy()
    env.reset(seed=0)
    for _ in range(200):
        turns = play_episode(env, policy)
        first, last = sorted(journey.latest.arrival for journey in env.journeys.values())
        for agent, history in turns.items():
            observations, rewards, durations = zip(*history, strict=True)
            decision_times = [leg.decided for leg in env.journeys[agent].legs]
            assert np.cumsum(durations) == pytest.approx([*decision_times, last])
            assert rewards == pytest.approx([0, 0, np.exp(-((last - first) ** 2) / 0.045)])
            assert all(seen in env.observation_space(agent) for seen in observations)


def test_observations_show_nominal_times_from_the_acting_agents_side():
    env = TimedRendezvous()
    env.reset(seed=0)
    approach = env.journeys["agent_1"].approach
    assert env.last()[0] == pytest.approx([2, 2, ROAD, approach.nominal_arrival, 0, 0])

    env.step(ACTIONS.encode(SHORTCUT, 3.0))
    assert env.agent_selection == "agent_1"
    assert env.last()[0] == pytest.approx([2, 1, SHORTCUT, 4.0 - approach.arrival, 0, 0])

    env.step(ACTIONS.encode(ROAD, 3.0))
    assert env.agent_selection == "agent_0"
    env.step(ACTIONS.encode(SHORTCUT, 0.0))
    since = env.time - env.journeys["agent_0"].latest.arrival
    assert env.agent_selection == "agent_1"
    assert env.last()[0] == pytest.approx([1, 0, 0, 0, 1, since])


def test_the_optimum_on_the_last_legs():
    view = View(1, 0, ROAD, 2.5, False, 0.0)
    assert optimal_plan().decide(view) == pytest.approx((0.670, ROAD, 0.8), abs=0.001)
    env = TimedRendezvous()
    action = env.optimal_action(np.array(view, np.float32))
    assert action in env.action_space("agent_0")
    assert ACTIONS.decode(action) == pytest.approx((ROAD, 0.8))


def test_the_optimal_policy_earns_the_optimal_return():
    env = TimedRendezvous()
    assert env.optimal_discounted_return == pytest.approx(0.5427, abs=0.0005)
    assert_mean(discounted_returns(env.optimal_action, 5000), env.optimal_discounted_return)


@pytest.mark.parametrize(("points", "value"), [(1, 0.194), (5, 0.394), (9, 0.454), (17, 0.517)])
def test_the_best_value_on_a_grid_of_waits(points, value):
    assert Plan(np.linspace(0, MAX_WAIT, points)).start_value() == pytest.approx(value, abs=0.001)


def test_random_and_constant_baselines():
    assert_mean(discounted_returns(random_policy(), 2000), 0.028)
    hurry = ACTIONS.encode(SHORTCUT, 0.0)
    assert_mean(discounted_returns(lambda _: hurry, 5000), 0.044)


def test_misuse_is_refused():
    env = TimedRendezvous()
    with pytest.raises(RuntimeError, match="reset"):
        env.step(ACTIONS.encode(ROAD, 0.0))
    env.reset()
    with pytest.raises(ValueError, match="needs an action"):
        env.step(None)
    with pytest.raises(ValueError, match="no leg left"):
        env.optimal_action(np.zeros(6))
