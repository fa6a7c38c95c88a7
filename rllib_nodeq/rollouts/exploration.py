"""Random departures from the greedy action."""

from typing import NamedTuple

import numpy as np
import torch

from rllib_nodeq.nn.node.network import Detour

# The random parts that an agent will take in its coming decisions: rows of a `Detour`.
Repeats = list[tuple[np.ndarray, np.ndarray]]

# Of the zeta distribution of repeats: about half are single, and one in ten passes 20.
_REPEAT_EXPONENT = 1.6


class Exploration(NamedTuple):
    """How much to explore.

    Attributes:
        epsilon: The chance that the choice is random, and likewise each parameter.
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

    def draw(self, rng: np.random.Generator, groups: np.ndarray, legs: int) -> Detour:
        """Return a detour for each of B decisions; [B] sorted `groups` name their environments."""
        count = len(groups)
        uniform = rng.random((count, 2, 1 + legs), dtype=np.float32)
        noise = rng.standard_normal((count, legs), dtype=np.float32) * np.float32(self.noise)
        leaders = groups.searchsorted(groups)
        source = np.where(rng.random(count)[leaders] < self.sharing, leaders, np.arange(count))
        uniform = uniform[source]
        parts = (noise[source], uniform[:, 0] < self.epsilon, uniform[:, 1])
        return Detour(*map(torch.from_numpy, parts))

    def persist(
        self, rng: np.random.Generator, detour: Detour, agents: list[Repeats]
    ) -> list[bool]:
        """Overwrite `detour` where agents are repeating; return which ones start exploring."""
        assert detour.replace is not None
        assert detour.uniform is not None
        replace, uniform = detour.replace.numpy(), detour.uniform.numpy()
        starts: list[bool] = np.asarray(replace.any(axis=1)).tolist()
        for index, repeats in enumerate(agents):
            if repeats:
                replace[index], uniform[index] = repeats.pop()
                starts[index] = False
            elif starts[index]:
                length = min(rng.zipf(_REPEAT_EXPONENT), self.max_repeat)
                repeats += [(replace[index], uniform[index])] * (length - 1)
        return starts
