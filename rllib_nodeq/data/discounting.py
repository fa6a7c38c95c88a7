"""How much later rewards count."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rllib_nodeq.errors import NodeQError

type RewardTiming = Literal["spread", "end"]


class Discounting(NamedTuple):
    """A discount per decision or, if `by_duration`, per unit of `info["duration"]`.

    Attributes:
        reward_timing: Whether a decision's reward accrues evenly while it lasts, or at its end.
    """

    gamma: float
    by_duration: bool = False
    reward_timing: RewardTiming = "spread"

    def weights(self, durations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights, from a decision's start, of its reward and of what follows."""
        if not self.by_duration or self.gamma in (0, 1):
            return torch.ones_like(durations), torch.full_like(durations, self.gamma)
        exponents = durations * math.log(self.gamma)
        discounts = exponents.exp()
        if self.reward_timing == "end":
            return discounts, discounts
        # The mean of gamma ** t over the duration.
        return torch.where(exponents < 0, exponents.expm1() / exponents, 1.0), discounts

    def total(self, rewards: Tensor, durations: Tensor) -> float:
        """Return the discounted sum of one trajectory's [T] rewards."""
        self.require_valid(durations)
        weights, discounts = self.weights(durations)
        before = torch.cat([discounts.new_ones(1), discounts.cumprod(0)])[:-1]
        return float((before * weights * rewards).sum())

    def require_valid(self, durations: Tensor) -> None:
        """Raise if decisions must be discounted by `durations`, but cannot be."""
        if self.by_duration and not (durations >= 0).all():
            raise NodeQError(
                'Discounting by duration needs a finite info["duration"] >= 0 after every '
                "decision. If that is not the time that an action took, set "
                "discount_by_duration=false."
            )
