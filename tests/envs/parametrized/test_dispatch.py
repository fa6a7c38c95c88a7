"""Power dispatch against its specification, written out again here."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import nodeq_envs


def make(**options):
    return nodeq_envs.make("nodeq/PowerDispatch-v0", **options)


def plant_cost(observation, choice, output):
    capacity, _, wear, *fuels = observation.tolist()
    return fuels[choice - 1] * output + wear * output**2 / capacity + 2 * capacity if choice else 0


def team_cost(state, observations, actions):
    price, shortfall, cost = float(state[0]), float(state[1]), 0.0
    for name, (choice, outputs) in actions.items():
        output = float(outputs[choice].sum())
        cost += plant_cost(observations[name], choice, output)
        shortfall -= output
    return cost + price * shortfall + 0.03 * shortfall**2


def best(env, observations):
    return {name: env.optimal_action(seen) for name, seen in observations.items()}


def chance(env, observations):
    return {name: env.action_space(name).sample() for name in observations}


@pytest.fixture
def env():
    env = make(render_mode="rgb_array")
    for seed, name in enumerate(env.possible_agents):
        env.action_space(name).seed(seed)
    return env


def test_all_share_a_reward_that_falls_with_the_teams_cost(env):
    for seed in range(20):
        observations, _ = env.reset(seed=seed)
        state, actions = env.state(), chance(env, observations)
        assert state in env.state_space
        waste = team_cost(state, observations, actions)
        waste -= team_cost(state, observations, best(env, observations))
        (reward,) = set(env.step(actions)[1].values())
        assert 24 * reward == pytest.approx(1 - waste / 17_500, abs=1e-5)


def test_the_optimum_meets_the_lower_bound_that_the_price_gives(env):
    # Without the squared shortfall, which is never negative, the cost separates by plant.
    for seed in range(20):
        observations, _ = env.reset(seed=seed)
        price, demand = env.state()[:2].tolist()
        bound = price * demand
        for seen in observations.values():
            outputs = np.linspace(0.1, 1, 2000) * float(seen[0])
            costs = [plant_cost(seen, fuel, outputs) for fuel in range(1, len(seen) - 2)]
            bound += min(0, np.min(costs - price * outputs))
        cost = team_cost(env.state(), observations, best(env, observations))
        assert cost == pytest.approx(bound, abs=0.05)


@pytest.mark.parametrize(("team", "expected", "slack"), [(best, 1, 1e-6), (chance, 0, 0.1)])
def test_the_optimum_earns_one_and_chance_nothing(env, team, expected, slack):
    total = 0
    for seed in range(10):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            actions = team(env, observations)
            assert all(actions[name] in env.action_space(name) for name in env.agents)
            observations, rewards, *_ = env.step(actions)
            total += rewards["plant_0"]
    assert total / 10 == pytest.approx(expected, abs=slack)


def test_passes_pettingzoos_checks_and_renders(env):
    parallel_api_test(make(), num_cycles=30)
    parallel_seed_test(make, num_cycles=30)
    observations, _ = env.reset(seed=0)
    start = env.render()
    env.step(best(env, observations))
    assert (env.render() != start).any()
