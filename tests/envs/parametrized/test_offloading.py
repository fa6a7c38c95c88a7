"""Edge offloading against its specification, written out again here, and against brute force."""

import itertools
import math

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import nodeq_envs
from nodeq_envs.parametrized.offloading import heuristic


def make(devices, **options):
    return nodeq_envs.make("nodeq/EdgeOffloading-v0", devices=devices, **options).unwrapped


def job_cost(job, choice, value, senders, devices):
    bits, cycles, decibels, urgency = map(float, job)
    if choice == 0:
        return cycles * value**2 / 2 + urgency * cycles / value
    upload = bits / (2 * np.log2(1 + 10 ** (decibels / 10) * value))
    remote = cycles / (1.2 * devices / senders) if choice == 1 else 0.6
    return value * upload + urgency * (upload + remote)


def total_cost(jobs, action):
    senders = sum(choice == 1 for choice, _ in action)
    return sum(
        np.min(job_cost(job, choice, values.astype(float), senders, len(jobs)))
        for job, (choice, values) in zip(jobs, action, strict=True)
    )


@pytest.mark.parametrize("devices", [1, 2, 5])
def test_no_joint_choice_on_a_fine_grid_beats_the_optimum(devices):
    env, grids = make(devices), [np.linspace(low, 2, 400) for low in (0.2, 0.02, 0.02)]
    for seed in range(8):
        jobs, _ = env.reset(seed=seed)
        least = min(
            total_cost(jobs, [(choice, grids[choice]) for choice in choices])
            for choices in itertools.product(range(3), repeat=devices)
        )
        assert least * 0.9999 < total_cost(jobs, env.optimal_action(jobs)) <= least * (1 + 1e-9)


def test_any_action_costs_what_the_specification_says():
    env = make(7)
    env.action_space.seed(0)
    for seed in range(20):
        jobs, _ = env.reset(seed=seed)
        action = env.action_space.sample()
        _, reward, *_, info = env.step(action)
        assert info["cost"] == pytest.approx(total_cost(jobs, action))
        assert 20 * reward == pytest.approx(
            total_cost(jobs, env.optimal_action(jobs)) / info["cost"]
        )


@pytest.mark.parametrize("devices", [10, 256])
def test_the_optimum_earns_one_and_the_heuristic_lies_between_it_and_chance(devices):
    env, returns = make(devices), []
    env.action_space.seed(0)
    for policy in (lambda _: env.action_space.sample(), heuristic, env.optimal_action):
        (jobs, _), rewards, truncated = env.reset(seed=0), [], False
        assert policy(jobs) in env.action_space
        while not truncated:
            jobs, reward, _, truncated, _ = env.step(policy(jobs))
            rewards.append(reward)
        returns.append(sum(rewards))
    assert returns[0] < 0.6 < returns[1] < 0.97
    assert returns[2] == pytest.approx(env.optimal_return)


@pytest.mark.filterwarnings("ignore:.*we recommend using a symmetric and normalized space")
def test_passes_gymnasiums_checker():
    check_env(make(3, render_mode="rgb_array"))


@pytest.mark.parametrize(
    "action", [[(0, [1])], [(3, [1])] * 2, [(0.5, [1])] * 2, [(1, [math.nan])] * 2, [0, 1], None]
)
def test_a_bad_action_is_refused(action):
    env = make(2)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="2 pairs"):
        env.step(action)


def test_too_many_devices_are_refused():
    with pytest.raises(ValueError, match="devices must be an integer from 1 to 256"):
        make(257)
