import itertools

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import nodeq_envs
from nodeq_envs.planning.grid import MOVE_NAMES

N, S, E, W, NE = map(MOVE_NAMES.index, ("N", "S", "E", "W", "NE"))


def make(**arguments):
    return nodeq_envs.make("nodeq/GridWorld-v0", **arguments).unwrapped


def follow_expert(env, observation):
    while True:
        move = env.optimal_moves[:, *observation["position"]].argmax()
        observation, _, terminated, truncated, info = env.step(move)
        if terminated or truncated:
            return info


def at_a_corner(**arguments):
    """The goal lies north-east of the agent, who has a wall to the north."""
    env, walls = make(size=5, **arguments), np.zeros((1, 5, 5), np.uint8)
    walls[0, 1, 2] = 1
    start = {"map": walls, "goal": np.array([1, 3]), "position": np.array([2, 2])}
    env.reset(options={"start": start})
    return env


@pytest.mark.parametrize(
    "arguments",
    [{}, {"size": [7, 21], "moves": 4, "layout": "maze"}, {"terrain_costs": [2, 5]}, {"moves": 3}],
    ids=str,
)
def test_it_passes_the_checker_and_its_expert_pays_the_least_cost(arguments):
    env = make(render_mode="rgb_array", **arguments)
    check_env(env)
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        least = env.distances[*observation["position"]]
        assert follow_expert(env, observation) == {"is_success": True, "cost": pytest.approx(least)}


def test_rewards_and_endings():
    assert at_a_corner().step(NE)[1:4] == (1, True, False)
    assert at_a_corner(corner_cutting=False).step(NE)[1:4] == (-1, True, False)
    assert at_a_corner().step(N)[1:4] == (-1, True, False)
    env = at_a_corner()
    endings = [env.step(move)[1:4] for move in (S, W, E)]
    assert endings == [(-0.01, False, False), (-0.01, False, False), (-0.01, False, True)]


def test_no_map_is_in_both_splits():
    train, test = (
        {env.reset(seed=seed)[0]["map"].tobytes() for seed in range(500)}
        for env in (make(size=6), make(size=6, split="test"))
    )
    assert min(len(train), len(test)) > 20
    assert not train & test


def test_the_curriculum_moves_the_start_away_as_episodes_succeed():
    env, distances = make(curriculum=True), []
    for seed in itertools.chain([0], [None] * 60):
        observation, _ = env.reset(seed=seed)
        distances.append(follow_expert(env, observation)["cost"])
    assert distances[0] == 1
    assert np.mean(distances[-20:]) > 5


@pytest.mark.parametrize(
    "arguments",
    [{"size": 4}, {"size": 3000}, {"moves": 6}, {"layout": "cave"}, {"terrain_costs": [0]}],
    ids=str,
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        make(**arguments)
