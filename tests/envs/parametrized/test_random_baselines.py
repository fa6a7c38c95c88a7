"""A random policy scores as on the original programs, which checks the noise and the starts."""

import math

import numpy as np
import pytest

from tests.envs.parametrized.actions import random_steps, started

HORIZON_25 = {"max_episode_steps": 25}


# Each reference is a mean and its standard error over 3,000 episodes of the original program.
@pytest.mark.parametrize(
    ("name", "kwargs", "episodes", "reference_return", "reference_length"),
    [
        ("Platform", {}, 3000, (0.1534, 0.0019), (2.205, 0.019)),
        ("Goal", {}, 3000, (-8.158, 0.047), (1.043, 0.004)),
        ("Moving", {}, 500, (-1.3137, 0.0083), (115.2, 1.0)),
        ("Sliding", {}, 500, (-1.2479, 0.0084), (140.1, 1.2)),
        ("CatchPoint", {}, 1000, (-27.30, 0.47), (21.14, 0.08)),
        ("HardMove", {"n": 4, **HORIZON_25}, 1000, (-32.52, 0.53), (24.21, 0.08)),
        ("HardMove", {"n": 6, **HORIZON_25}, 1000, (-32.37, 0.53), (24.17, 0.08)),
        ("HardMove", {"n": 8, **HORIZON_25}, 1000, (-32.33, 0.53), (24.21, 0.08)),
        ("HardMove", {"n": 10, **HORIZON_25}, 1000, (-32.35, 0.53), (24.21, 0.08)),
    ],
)
def test_random_policy_matches(name, kwargs, episodes, reference_return, reference_length):
    returns, lengths = np.zeros((2, episodes))
    steps = random_steps(started(name, **kwargs), seed=0)
    episode = 0
    while episode < episodes:
        _, reward, terminated, truncated, _ = next(steps)
        returns[episode] += reward
        lengths[episode] += 1
        episode += terminated or truncated

    for sample, (mean, error) in ((returns, reference_return), (lengths, reference_length)):
        combined_error = math.hypot(error, sample.std() / math.sqrt(episodes))
        assert sample.mean() == pytest.approx(mean, abs=3.5 * combined_error)
