"""Random departures from the greedy action."""

from typing import NamedTuple

import numpy as np
import torch

from rllib_nodeq.nn.node.perturbation import Perturbation

#: The random numbers that an agent will use in its coming decisions: `replace` and `uniform`.
type Repeats = list[tuple[np.ndarray, np.ndarray]]

# Of the zeta distribution of repeats: about half are single, and one in ten passes 20.
_REPEAT_EXPONENT = 1.6
# The chance that each number of a departure is random. The rest stay greedy, and adapt to it.
_RANDOM_SHARE, _RANDOM_SHARE_OF_MANY = 0.5, 0.25
_FORGETTING = 0.998


class Exploration(NamedTuple):
    """How much to explore.

    Attributes:
        epsilon: The share of decisions in which the choice or some parameter is random. At 1,
            all of them are.
        noise: The standard deviation added to parameters, as a fraction of their range.
        sharing: The chance that a policy's agents that decide together in one environment use
            the same random numbers. They then try out joint changes, which independent
            exploration almost never finds, and which a shared reward often needs.
        max_repeat: A random part is kept for a heavy-tailed number of decisions up to this
            (Dabney et al., 2021), to reach states that take a sustained effort.
    """

    epsilon: float
    noise: float
    sharing: float = 0.0
    max_repeat: int = 1


class Explorer:
    """Draws one policy's perturbations.

    Args:
        free: [P, 1 + D] flags of each part's choice and parameters that can take several values.
    """

    def __init__(self, free: np.ndarray) -> None:
        self._free = free
        self._share = _RANDOM_SHARE if len(free) == 1 else _RANDOM_SHARE_OF_MANY
        # Episodes' ends cut repeats short, so their mean length is measured as they are played.
        self._departures = self._random_decisions = 1.0

    def draw(
        self,
        exploration: Exploration,
        rng: np.random.Generator,
        groups: np.ndarray,
        agents: list[Repeats],
    ) -> tuple[Perturbation, list[bool]]:
        """Perturb B decisions, and say which ones start a departure.

        Args:
            exploration: How much.
            rng: The source of randomness.
            groups: [B] sorted numbers of the decisions' environments.
            agents: Each decider's repeats, which this updates.
        """
        count, (parts, width), epsilon = len(groups), self._free.shape, exploration.epsilon
        uniform = rng.random((count, 2, parts, width), dtype=np.float32)
        noise = rng.standard_normal((count, parts, width - 1), dtype=np.float32)
        dice = rng.random((count, 2))
        if count > 1 and exploration.sharing:
            leaders = groups.searchsorted(groups)
            source = np.where(dice[leaders, 1] < exploration.sharing, leaders, np.arange(count))
            uniform, noise, dice = uniform[source], noise[source], dice[source]
        length = self._random_decisions / self._departures if exploration.max_repeat > 1 else 1
        starts = (dice[:, 0] < epsilon / (epsilon + length * (1 - epsilon))).tolist()
        replace, values = np.zeros((count, parts, width), bool), uniform[:, 1]
        for index, repeats in enumerate(agents):
            if repeats:
                replace[index], values[index] = repeats.pop()
                starts[index] = False
                self._random_decisions += 1
            elif starts[index]:
                draws = np.where(self._free, uniform[index, 0], 2)
                replace[index] = draws <= max(draws.min(), 1 if epsilon == 1 else self._share)
                times = min(rng.zipf(_REPEAT_EXPONENT), exploration.max_repeat)
                repeats += [(replace[index], values[index])] * (times - 1)
                self._departures = self._departures * _FORGETTING + 1
                self._random_decisions = self._random_decisions * _FORGETTING + 1
        fields = (noise * np.float32(exploration.noise), replace, values)
        rows = (each.reshape(count * parts, each.shape[2]) for each in fields)
        return Perturbation(*map(torch.from_numpy, rows)), starts
