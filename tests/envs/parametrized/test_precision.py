"""Precision's landscape and its optimum, found by brute force."""

import numpy as np
import pytest

from tests.envs.parametrized.actions import play, started

GRID = np.linspace(0, 1, 501)


@pytest.mark.parametrize("dims", range(1, 7))
@pytest.mark.parametrize("width", [0.03, 1e-6])
def test_the_optimal_action_earns_exactly_one(dims, width):
    env = started("Precision", dims=dims, width=width).unwrapped
    for _ in range(20):
        action = env.optimal_action(env.reset()[0])
        assert action in env.action_space
        assert env.step(action)[1:] == (1.0, True, False, {"is_success": True})
    assert env.optimal_return == 1.0


@pytest.mark.parametrize("seed", range(8))
def test_a_sweep_finds_the_optimum_the_lesser_choice_and_the_decoy(seed):
    env = started("Precision").unwrapped
    observation, _ = env.reset(seed=seed)
    best, peaks = env.optimal_action(observation)
    rewards = np.array([[play(env, choice, value)[1] for value in GRID] for choice in range(2)])

    assert best == (observation[0] >= 0)
    assert 0.999 < rewards[best].max() <= 1
    assert rewards[1 - best].max() == pytest.approx(0.7, abs=1e-3)
    assert GRID[rewards.argmax(axis=1)] == pytest.approx(np.concatenate(peaks), abs=0.002)
    from_peak = abs(GRID - peaks[best])
    off_peak = np.where(from_peak > 0.1, rewards[best], 0)
    assert off_peak.max() == pytest.approx(0.6, abs=1e-3)
    assert from_peak[off_peak.argmax()] == pytest.approx(0.4, abs=0.002)


def test_the_score_averages_the_mean_and_the_product():
    env = started("Precision", dims=3).unwrapped
    best, peaks = env.optimal_action(env.reset()[0])
    first, second, third = peaks[best].tolist()
    decoy = third + (0.4 if third < 0.5 else -0.4)
    _, reward, _, _, info = play(env, best, first, second + 0.03, decoy)
    heights = np.array([1, np.exp(-0.5), 0.6])
    assert reward == pytest.approx((heights.mean() + heights.prod()) / 2)
    assert not info["is_success"]


def test_every_peak_sweeps_its_range_in_its_own_way():
    env = started("Precision", dims=6).unwrapped
    peaks = np.array([np.concatenate(env.optimal_action(env.reset()[0])[1]) for _ in range(500)])
    assert peaks.min(axis=0) == pytest.approx(0.1, abs=0.01)
    assert peaks.max(axis=0) == pytest.approx(0.9, abs=0.01)
    differences = abs(peaks[:, :, None] - peaks[:, None, :]).mean(axis=0)
    assert differences[np.triu_indices(12, k=1)].min() > 0.03
