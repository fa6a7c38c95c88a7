import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from nodeq_envs.delay.consensus import DelayConsensus, optimum
from nodeq_envs.delay.consensus.graphs import build_graph
from nodeq_envs.delay.consensus.rules import ACTIONS, MAX_DELAY


def rewards_of(env, policy, episodes, **options):
    """Returns agent 0's reward in every round."""
    env.reset(seed=0)
    rewards = []
    for _ in range(episodes):
        observations, _ = env.reset(options=options)
        while env.agents:
            observations, reward, *_ = env.step({a: policy(o) for a, o in observations.items()})
            rewards.append(reward["agent_0"])
    return np.array(rewards)


def sample_actions(env):
    return {agent: env.action_space(agent).sample() for agent in env.possible_agents}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"num_agents": 7, "graph": "ring"}])
def test_passes_pettingzoo_checks(settings):
    parallel_api_test(DelayConsensus(**settings))
    parallel_seed_test(lambda: DelayConsensus(**settings))


def test_an_episode_is_ten_rounds_of_shared_reward_and_then_terminates():
    env = DelayConsensus()
    observations, _ = env.reset(seed=1)
    for left in range(9, -1, -1):
        shown = observations["agent_2"][0]
        observations, rewards, terminations, truncations, _ = env.step(sample_actions(env))
        assert env.last_round.stiffness == pytest.approx(shown)
        assert observations["agent_1"] in env.observation_space("agent_1")
        assert observations["agent_1"][1] == pytest.approx(left / 10)
        assert list(rewards.values()) == [env.last_round.decay_rate] * 3
        assert list(terminations.values()) == [left == 0] * 3
        assert not any(truncations.values())
    with pytest.raises(RuntimeError, match="reset"):
        env.step(sample_actions(env))


def test_the_optimum_at_unit_stiffness():
    env = DelayConsensus()
    action = env.optimal_action(np.array([1.0, 1.0]))
    assert action in env.action_space("agent_0")
    assert ACTIONS.decode(action) == (1, pytest.approx(0.968, abs=0.001))
    assert rewards_of(env, env.optimal_action, 1, stiffness=1) == pytest.approx(0.582, abs=0.001)


def test_the_optimal_policy_earns_the_optimal_return():
    env = DelayConsensus()
    assert env.optimal_return == pytest.approx(8.26, abs=0.02)
    rewards = rewards_of(env, env.optimal_action, episodes=30)
    standard_error = rewards.std() / np.sqrt(len(rewards))
    assert rewards.mean() == pytest.approx(env.optimal_return / 10, abs=3 * standard_error)


@pytest.mark.parametrize(("points", "reward"), [(1, 0.0), (5, 0.522), (9, 0.692), (17, 0.713)])
def test_the_best_reward_on_a_grid_of_delays(points, reward):
    actions = [(choice, h) for choice in range(3) for h in np.linspace(0, MAX_DELAY, points)]
    best = [
        max(optimum.evaluate(stiffness, *action).reward for action in actions)
        for stiffness in optimum.stiffness_quadrature()
    ]
    assert np.mean(best) == pytest.approx(reward, abs=0.002)


def test_random_and_constant_baselines():
    env = DelayConsensus()
    space = env.action_space("agent_0")
    space.seed(0)
    assert rewards_of(env, lambda _: space.sample(), 200).mean() == pytest.approx(0.056, abs=0.01)
    constant = ACTIONS.encode(1, 1.05)
    assert rewards_of(env, lambda _: constant, 500).mean() == pytest.approx(0.424, abs=0.01)


@pytest.mark.parametrize("settings", [{"num_agents": 4}, {"graph": "line"}])
def test_no_optimum_is_claimed_for_other_teams(settings):
    env = DelayConsensus(**settings)
    assert env.optimal_return is None
    with pytest.raises(ValueError, match="only for three agents"):
        env.optimal_action(np.array([1.0, 1.0]))


@pytest.mark.parametrize(
    ("name", "adjacency"),
    [
        ("complete", 1 - np.eye(4)),
        ("ring", [[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0]]),
        ("ring", [[0, 1], [1, 0]]),
        ("line", [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]),
        ("star", [[0, 1, 1, 1], [1, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]]),
    ],
)
def test_named_graphs_equal_their_matrices(name, adjacency):
    np.testing.assert_equal(build_graph(name, len(adjacency)), build_graph(adjacency))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"num_agents": 1}, "at least 2"),
        ({"num_agents": 2.5}, "integer"),
        ({"graph": "torus"}, "Unknown graph"),
        ({"graph": [[0, 1], [1]]}, "matrix of numbers"),
        ({"graph": [[0, 1, 1], [1, 0, 1]]}, "square"),
        ({"graph": [[0, 1], [1, 0]], "num_agents": 3}, "has 2 agents"),
        ({"graph": [[0, -1], [-1, 0]]}, "not negative"),
        ({"graph": [[1, 1], [1, 0]]}, "diagonal"),
        ({"graph": [[0, 1], [0, 0]]}, "symmetric"),
        ({"graph": [[0, 1, 0], [1, 0, 0], [0, 0, 0]]}, r"disconnected.*\[2\]"),
        ({"render_mode": "human"}, "render_mode"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        DelayConsensus(**settings)


def test_a_bad_stiffness_and_a_missing_action_are_refused():
    env = DelayConsensus()
    with pytest.raises(ValueError, match="stiffness must lie"):
        env.reset(options={"stiffness": 5})
    env.reset()
    with pytest.raises(ValueError, match="agent_1 has no action"):
        env.step({"agent_0": ACTIONS.encode(0, 0.0)})
