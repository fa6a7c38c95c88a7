import gymnasium as gym
import numpy as np
import pytest
import torch

import nodeq_envs
from rllib_nodeq.data.experience import Experience, Horizon
from rllib_nodeq.data.independence import _related
from rllib_nodeq.data.scales import ObservationScales
from rllib_nodeq.nn.normalization import Normalizer
from rllib_nodeq.spaces import ObservationCodec
from tests.data.playing import played
from tests.tasks import Chain, Dials, box


def scaled(rows):
    codec = ObservationCodec(box(0, 1, rows.shape[1], rows.dtype))
    [name], scales, normalizer = codec.blocks, ObservationScales(codec), Normalizer(codec, True)
    for piece in np.split(rows, [1, 40]):
        scales.add({name: piece})
    normalizer.load(scales.estimate({name: rows}))
    return normalizer({name: torch.from_numpy(rows)})[name].numpy()


@pytest.mark.parametrize(
    ("offset", "unit", "dtype"),
    [
        (0.7, 1e-4, np.float32),
        (0, 1e4, np.float32),
        (1.8e9, 1e-3, np.float64),
        (2**61, 1, np.int64),
    ],
)
def test_readings_become_their_z_scores_whatever_their_offset(offset, unit, dtype):
    numbers = np.random.default_rng(0).integers(100, size=(500, 2))
    expected = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    np.testing.assert_allclose(scaled(dtype(offset + numbers * unit)), expected, atol=2e-3)


def test_rare_readings_stay_apart_and_outliers_do_not_squash_the_rest():
    rows = np.zeros((5000, 2), np.float32)
    rows[:, 1] = np.random.default_rng(0).normal(size=5000)
    rows[[7, 9], 0], rows[5, 1] = [1, 2], 1e6
    values = scaled(rows)
    assert values[9, 0] - values[7, 0] > 0.5
    assert np.delete(values[:, 1], 5).std() > 0.3
    assert np.abs(values).max() < 30


def calibration(make, episodes, epsilon=1.0, repeat=1, **horizon):
    [(codec, steps)] = played(make, episodes, copies=8, epsilon=epsilon, repeat=repeat)[0].values()
    experience = Experience(codec, 10_000, Horizon(**horizon))
    experience.add(steps)
    return experience.calibrate(torch.Generator())


class Billed(Dials):
    """The first dial's choice is paid for five steps later, and nothing shows it meanwhile."""

    def reset(self, **arguments):
        self.bills = [0] * 5
        return super().reset(**arguments)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.bills.append(action[0][0])
        return observation, reward - 0.05 * self.bills.pop(0), *rest


class Shift(gym.Env):
    """Ten hours, of which the time is shown. The second choice pays, but has a `risk` of ending."""

    observation_space, action_space = box(0, 10, 2), gym.spaces.Discrete(2)

    def __init__(self, risk=0.0, wear=0.0):
        self.risk, self.wear = risk, wear

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(2, np.float32)
        return self.state, {}

    def step(self, action):
        self.state = self.state + np.float32([1, self.wear * action])
        is_over = self.state[0] == 10 or self.np_random.random() < self.risk * action
        return self.state, self.np_random.normal(action), bool(is_over), False, {}


@pytest.mark.parametrize(
    ("make", "horizon", "gamma"),
    [
        (Dials, {}, 0),
        (Dials, {"gamma": 0.9}, 0.9),
        (Billed, {}, 0.99),
        (lambda: nodeq_envs.make("nodeq/CatchPoint-v0"), {}, 0.99),
        (Shift, {}, 0),
        (Shift, {"is_markov": False}, 0.99),
        (lambda: Shift(risk=0.15), {}, 0.99),
        (lambda: Shift(wear=1e-6), {}, 0.99),
    ],
    ids=["independent", "given", "delayed-reward", "dynamic", "clock", "hidden", "risk", "wear"],
)
def test_the_future_is_ignored_only_where_no_action_bears_on_it(make, horizon, gamma):
    assert calibration(make, 200, **horizon).returns.discounting.gamma == gamma


@pytest.mark.parametrize(
    ("make", "gamma"), [(lambda: nodeq_envs.make("nodeq/EdgeOffloading-v0"), 0), (Billed, 0.99)]
)
def test_a_repeated_action_is_told_from_a_delayed_reward(make, gamma):
    assert calibration(make, 350, epsilon=0.6, repeat=100).returns.discounting.gamma == gamma


def test_what_teammates_see_together_counts_once():
    """Twelve plants see one price, which is one sample and not twelve."""
    rng, moment = np.random.default_rng(0), np.arange(6000) // 12
    prices, next_prices = rng.normal(size=(2, 500, 40))[:, moment]
    assert _related(prices, next_prices, np.arange(6000))
    assert not _related(prices, next_prices, moment)
    own, next_own = rng.normal(size=(2, 6000, 40))
    assert _related(own, next_own + 0.1 * own, moment)


def test_durations_count_unless_the_task_says_otherwise():
    timed = calibration(lambda: Chain(duration=4.0), 10).discounting
    assert timed == (pytest.approx(0.99**0.25), True, "spread")
    assert not calibration(
        lambda: Chain(duration=4.0), 10, by_duration=False
    ).discounting.by_duration


@pytest.mark.parametrize(("penalty", "is_bent"), [(0, 0), (1e4, 1)])
def test_only_huge_losses_bend_the_values(penalty, is_bent):
    scales = calibration(lambda: Dials(penalty=penalty), 50).scales
    assert scales["is_bent"] == is_bent
    assert scales["value_scale"] < 1
