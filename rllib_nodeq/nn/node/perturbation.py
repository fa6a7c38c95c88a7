"""Departures from the greedy action, for exploring and for smoothing targets."""

from typing import NamedTuple

import torch
from torch import Tensor


class Perturbation(NamedTuple):
    """Changes to each of N parts of actions. Whatever follows a changed number adapts to it.

    Attributes:
        noise: [N, D] added to the best parameters.
        replace: [N, 1 + D] flags: take the choice, or a parameter, from `uniform` instead.
        uniform: [N, 1 + D] numbers in [0, 1).
    """

    noise: Tensor
    replace: Tensor | None = None
    uniform: Tensor | None = None

    def choice(self, best: Tensor, legal: Tensor | None, count: int) -> Tensor:
        """Return the [N] `best` choices, some replaced by any of `count` that is [N, K] `legal`."""
        if self.replace is None or self.uniform is None:
            return best
        if legal is None:
            random = (self.uniform[:, 0] * count).long()
        else:
            ranks = legal.cumsum(dim=1)
            random = (ranks <= (self.uniform[:, :1] * ranks[:, -1:]).long()).sum(dim=1)
        return torch.where(self.replace[:, 0], random, best)

    def parameter(self, best: Tensor, leg: int, levels: Tensor | None) -> Tensor:
        """Return the [N] `best` values of one parameter, which may have [N] `levels`, changed."""
        x = (best + self.noise[:, leg]).clamp_(0, 1)
        if self.replace is None or self.uniform is None:
            return x
        random = self.uniform[:, leg + 1]
        if levels is not None:
            # Rounding alone would pick the two end levels half as often as the rest.
            random = torch.where(levels > 1, (random * levels).floor() / (levels - 1), random)
        return torch.where(self.replace[:, leg + 1], random, x)
