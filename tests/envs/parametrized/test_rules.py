"""Rules of the published tasks, checked against values worked out from their definitions."""

import math

import numpy as np
import pytest

from nodeq_envs.parametrized.goal import physics as goal_physics
from tests.envs.parametrized.actions import play, random_steps, started

FAR_FROM_TARGET = {"x": 0.0, "y": 0.0, "target_x": 0.9, "target_y": 0.9}


@pytest.mark.parametrize(("choice", "ticks"), [(0, 20), (1, 144), (2, 104)])
def test_platform_durations(choice, ticks):
    env = started("Platform", {"player_x": 1000}, noise=False)  # No enemy comes this far.
    assert play(env, choice, 0)[4]["duration"] == ticks


def test_platform_is_truncated_after_200_decisions():
    env = started("Platform", {"player_x": 1000})
    endings = [play(env, 0, 0)[2:4] for _ in range(200)]
    assert endings == [(False, False)] * 199 + [(False, True)]


def test_platform_succeeds_in_mid_air():
    _, reward, terminated, _, info = play(started("Platform", {"player_x": 1000}), 1, 720)
    assert reward == pytest.approx(35 / 1035)
    assert terminated
    assert info["is_success"]
    assert info["duration"] < 50


@pytest.mark.parametrize(
    ("ball", "distance"),
    [(17 + 2j, 3), (17 - 11.01j, 5), (21 + 9j, 1.99), (21 - 9j, 16.01), (23 + 1j, 0)],
)
def test_goal_measures_a_miss_below_the_goal_from_the_far_post(ball, distance):
    discs = np.zeros(3, dtype=goal_physics.DISC)
    discs["position"][goal_physics.BALL] = ball
    assert goal_physics.miss_distance(discs) == pytest.approx(distance)


@pytest.mark.parametrize(
    ("keeper", "features"),
    [
        (14 + 5j, [-0.8, -0.6, 9.5]),
        (13 + 6j, [-0.6, -0.8, 14.02]),
        (13 - 2j, [-0.6, 0.8, -7.01]),
        (10 + 0j, [0, 1, -7.01]),
        (10 + 5j, [0, -1, 7.01]),
    ],
)
def test_goal_appends_the_line_from_keeper_to_ball(keeper, features):
    discs = np.zeros(3, dtype=goal_physics.DISC)
    discs["position"] = [0, keeper, 10 + 2j]
    assert goal_physics.observe(discs)[14:].tolist() == pytest.approx(features, abs=1e-6)


@pytest.mark.parametrize(
    ("hard_action", "plain_action"),
    [
        ((0, -0.75, 1), (0, 5, -3)),
        ((1, 1), (1, -7.01)),
        ((2, -1), (1, -1.402)),
        ((3, -1), (1, 1.402)),
        ((8, 1), (1, 1.402)),
        ((9, 0.5), (1, 2.103)),
        ((10, -1), (2, 7.01)),
    ],
)
def test_hard_goal_actions_stand_for_goal_actions(hard_action, plain_action):
    hard = play(started("HardGoal"), *hard_action)
    plain = play(started("Goal"), *plain_action)
    np.testing.assert_allclose(hard[0], plain[0], atol=1e-5)
    assert hard[1] == pytest.approx(plain[1])
    assert hard[2:] == plain[2:]


def test_goal_episodes_end_with_a_reward_and_only_then():
    steps = random_steps(started("Goal"), seed=0)
    for _ in range(500):
        _, reward, terminated, _, info = next(steps)
        assert (reward != 0) == terminated
        assert (reward == 50) == info["is_success"]


@pytest.mark.parametrize("name", ["Moving", "Sliding"])
def test_standing_still_terminates_on_decision_201_with_return_minus_1_2(name):
    env = started(name, FAR_FROM_TARGET)
    observations, rewards, terminations, truncations, _ = zip(
        *(play(env, 2) for _ in range(201)), strict=True
    )
    assert sum(rewards) == pytest.approx(-1.2)
    assert terminations.index(True) == 200
    assert not any(truncations)
    assert observations[-1] in env.observation_space


@pytest.mark.parametrize(("name", "position"), [("Moving", [1, 1]), ("Sliding", [2, 0])])
def test_a_turn_redirects_moving_but_not_sliding(name, position):
    env = started(name, {**FAR_FROM_TARGET, "theta": 0.0})
    play(env, 0, 1)
    stride = 0.005 * 0.5
    assert (play(env, 1, 1)[0][:2] / stride).tolist() == pytest.approx(position, abs=1e-6)


def test_catch_point_ends_on_the_decision_after_the_eleventh_miss():
    env = started("CatchPoint", FAR_FROM_TARGET)
    assert not any(play(env, 1)[2] for _ in range(11))
    assert play(env, 0, 0.25)[1:] == (0.0, True, False, {"is_success": False})


@pytest.mark.parametrize(
    ("choice", "direction"), [(0b1000, [1, 0]), (0b0001, [0, -1]), (0b1100, [1, 1]), (15, [0, 0])]
)
def test_hard_move_reads_actuators_from_the_most_significant_digit(choice, direction):
    velocity = play(started("HardMove"), choice, 1)[0][:2]
    np.testing.assert_allclose(velocity, 0.2 / math.sqrt(2) * np.array(direction), atol=1e-7)
