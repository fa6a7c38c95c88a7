import math

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import nodeq_envs
from nodeq_envs.planning.continuous.particle import Navigation
from nodeq_envs.planning.continuous.robot import ParametrizedNavigation

seeds = st.integers(0, 10**6)


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", ["Navigation", "ParametrizedNavigation", "MarsRover", "WebNav"])
def test_gymnasiums_checker_passes(name):
    env = nodeq_envs.make(f"nodeq/{name}-v0", render_mode="rgb_array").unwrapped
    check_env(env)
    assert env.data_origin == "synthetic"


@given(seeds, st.sampled_from([Navigation, ParametrizedNavigation]))
def test_no_action_leads_into_or_through_an_obstacle(seed, task):
    env = task(size=8)
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(60):
        before, action = env.position, env.action_space.sample()
        assert env.step(action)[0] in env.observation_space
        # The particle moves along one axis at a time, so its line may cut a corner.
        points = np.linspace(env.position, before, 1 if task is Navigation else 200)
        assert np.isfinite(env.cells.distances[*np.rint(points).astype(int).T]).all()


@given(seeds, st.sampled_from(["obstacles", "maze"]))
def test_the_particles_expert_comes_to_rest_on_the_goal(seed, layout):
    env, truncated = Navigation(size=11, layout=layout), False
    env.reset(seed=seed)
    while not truncated:
        *_, truncated, info = env.step(env.expert_forces(env.position[None], env.velocity[None])[0])
    assert info["distance"] < 0.01


@given(seeds)
def test_a_robot_that_follows_the_route_stops_on_the_goal(seed):
    env = ParametrizedNavigation()
    env.reset(seed=seed)
    assert env.step((2, ([0], [0], [])))[4]["is_success"] == (
        math.dist(env.position, env.goal) < 0.25
    )
    for _ in range(100):
        offset = env.routes(env.position[None])[0][0] - env.position
        angle = math.remainder(math.atan2(*offset[::-1]) - env.heading, math.tau)
        for choice in (0, 1):
            env.step((choice, ([angle], [math.hypot(*offset)], [])))
    _, reward, terminated, _, info = env.step((2, ([0], [0], [])))
    assert (reward, terminated, info["is_success"]) == (1, True, True)
