"""The behaviour that all parametrized-action tasks share."""

import copy
import math
import pickle
from itertools import islice

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from tests.envs.parametrized.actions import play, random_steps, started

NAMES = ["Platform", "Goal", "HardGoal", "Moving", "Sliding", "CatchPoint", "HardMove", "Precision"]
every_task = pytest.mark.parametrize("name", NAMES)


def rollout(env, seed, steps=60):
    return list(islice(random_steps(env, seed), steps))


@every_task
@pytest.mark.filterwarnings(
    "error",
    "ignore:.*A Box observation space m..imum value is -?infinity",
    "ignore:.*we recommend using a symmetric and normalized space",
)
def test_passes_gymnasiums_checker_without_unexpected_warnings(name):
    check_env(started(name).unwrapped)


@every_task
def test_a_seed_determines_the_episodes_whether_or_not_they_are_rendered(name):
    plain, rendered = started(name), started(name, render_mode="rgb_array")
    assert data_equivalence(rollout(plain, 3), rollout(rendered, 3), exact=True)
    assert not data_equivalence(rollout(plain, 3), rollout(plain, 4))


@pytest.mark.parametrize("name", ["Platform", "Goal", "HardGoal"])
@pytest.mark.parametrize("noise", [True, False])
def test_only_noise_makes_one_decision_vary(name, noise):
    env = started(name, noise=noise)
    start, parameters = ({}, [1.0]) if name == "Platform" else ({"player_y": 5.0}, [0.5, 0.0])
    observations = set()
    for _ in range(2):
        env.reset(options={"start": start})
        observations.add(play(env, 0, *parameters)[0].tobytes())
    assert len(observations) == (2 if noise else 1)


@every_task
def test_steps_stay_in_the_observation_space_and_report_info(name):
    env = started(name)
    keys = {"is_success", "duration"} if name in NAMES[:3] else {"is_success"}
    for observation, _, terminated, _, info in rollout(env, 0, steps=1000):
        assert observation in env.observation_space
        assert set(info) == keys
        assert terminated or not info["is_success"]


@every_task
def test_an_out_of_range_action_is_not_modified(name):
    env = started(name)
    action = (0, tuple(box.high.astype(np.float64) + 1 for box in env.action_space[1]))
    original = copy.deepcopy(action)
    env.step(action)
    assert data_equivalence(action, original, exact=True)


@every_task
def test_a_pickled_task_carries_on_identically(name):
    env = started(name)
    env.action_space.seed(0)
    twin, action = pickle.loads(pickle.dumps(env)), env.action_space.sample()
    assert data_equivalence(env.step(action), twin.step(action), exact=True)


@every_task
def test_frames_show_the_last_decision_and_forget_it_on_reset(name):
    env = started(name, render_mode="rgb_array")
    first = env.render()
    play(env, 0, *env.action_space[1][0].high)
    second = env.render()
    assert first.dtype == np.uint8
    assert first.shape == second.shape == (*first.shape[:2], 3)
    below_caption = slice(40, None)
    if name != "HardMove":  # Its choice 0 gives no force.
        assert (first[below_caption] != second[below_caption]).any()
    env.reset(seed=0)
    np.testing.assert_array_equal(env.render(), first)


@every_task
def test_every_choice_has_a_name_except_in_hard_move(name):
    env = started(name)
    expected = 0 if name == "HardMove" else env.action_space[0].n
    assert len(set(env.metadata.get("choice_names", ()))) == expected


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize(
    ("name", "kwargs", "cause"),
    [
        ("Platform", {"noise": "false"}, "noise must be True or False"),
        ("Goal", {"noise": 0.1}, "noise must be True or False"),
        ("Moving", {"render_mode": "ansi"}, "render_mode must be"),
        ("HardMove", {"n": 0}, "n must be an integer from 1 to 16"),
        ("HardMove", {"n": 4.5}, "n must be an integer"),
        ("Precision", {"dims": 7}, "dims must be an integer from 1 to 6"),
        ("Precision", {"width": 0}, "width must be a positive number"),
        ("Precision", {"width": math.nan}, "width must be a positive number"),
        ("Moving", {"start": {"z": 0}}, "Unknown start value 'z'"),
        ("Goal", {"start": {"player_y": math.inf}}, "'player_y' must be a finite number"),
        ("Platform", {"start": {"player_x": 2000}}, "outside the observation space"),
        ("HardMove", {"start": {"n": 6}}, "start is for n=6"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(name, kwargs, cause):
    with pytest.raises(ValueError, match=cause):
        started(name, **kwargs)


@pytest.mark.parametrize(
    ("action", "cause"),
    [((-1,), "from 0 to 2"), ((3,), "from 0 to 2"), ((0,), "shape"), ((0, math.nan), "finite")],
)
def test_bad_actions_are_refused_with_their_cause(action, cause):
    with pytest.raises(ValueError, match=cause):
        play(started("Moving"), *action)
