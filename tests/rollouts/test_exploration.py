import numpy as np
import pytest
from scipy.special import zeta

from rllib_nodeq.rollouts.exploration import Exploration, Explorer

CHOICE_AND_PARAMETER = np.ones((1, 2), bool)


@pytest.mark.parametrize("epsilon", [0.05, 0.3])
@pytest.mark.parametrize("episode_length", [3, 500])
def test_epsilon_is_the_share_of_random_decisions_despite_repeats(epsilon, episode_length):
    explorer, rng, random = Explorer(CHOICE_AND_PARAMETER), np.random.default_rng(0), []
    exploration = Exploration(epsilon, 0.0, max_repeat=100)
    for step in range(2000):
        if step % episode_length == 0:
            repeats = [[] for _ in range(64)]
        perturbation, _ = explorer.draw(exploration, rng, np.arange(64), repeats)
        random.append(perturbation.replace.any(dim=1).float().mean())
    assert np.mean(random) == pytest.approx(epsilon, rel=0.2)


def test_random_parts_are_kept_for_a_zeta_distributed_time():
    explorer, rng, repeats = Explorer(CHOICE_AND_PARAMETER), np.random.default_rng(0), []
    draws, starts = [], []
    for _ in range(4000):
        perturbation, start = explorer.draw(
            Exploration(1, 0, max_repeat=5), rng, np.arange(1), [repeats]
        )
        starts += start
        draws.append(perturbation.uniform[0, 0].item())
    assert starts[1:] == (np.diff(draws) != 0).tolist()
    lengths = np.diff(np.flatnonzero(starts))
    assert lengths.max() == 5
    assert np.mean(lengths == 1) == pytest.approx(1 / zeta(1.6), abs=0.04)


@pytest.mark.parametrize("sharing", [0.0, 0.5, 1.0])
def test_teammates_share_their_random_numbers_as_often_as_asked(sharing):
    groups, explorer = np.repeat(np.arange(2000), 3), Explorer(CHOICE_AND_PARAMETER)
    arguments = np.random.default_rng(0), groups, [[] for _ in groups]
    noise = explorer.draw(Exploration(0.5, 1.0, sharing), *arguments)[0].noise.view(-1, 3)
    assert (noise.std(dim=1) == 0).float().mean() == pytest.approx(sharing, abs=0.04)
    assert noise[:, 0].std() == pytest.approx(1, abs=0.05)
