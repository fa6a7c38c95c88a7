"""A team's Q, as a function of its agents' that rises with each (VDN and QMIX)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.node.curves import sum_of_terms

#: Among the columns of B teams of A agents: [B, A] flags of those in play, and the [B, S] state.
PRESENT, WORLD = "present", "world"
_HIDDEN, _UNITS, _SUMMARY = 64, 16, 16


class Sum(nn.Module):
    """The agents are terms of one Q, as an action's parts are (Sunehag et al., 2018)."""

    def forward(self, q: Tensor, features: Tensor, seen: Mapping[str, Tensor]) -> Tensor:
        """[B * A] Q and [B * A, F] features -> [B] Q."""
        present = seen[PRESENT]
        return sum_of_terms(q * present.flatten(), present.shape[1])


class Mixer(Sum):
    """Adds to the sum a monotonic network whose weights come from the state (Rashid et al., 2018).

    Where the environment has no state, the agents' features stand for it.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self, agents: int, features: int, state_size: int) -> None:
        super().__init__()
        self.summary = None if state_size else nn.Linear(features, _SUMMARY)
        self.sizes = [agents * _UNITS, _UNITS, _UNITS, 1]
        last = nn.Linear(_HIDDEN, sum(self.sizes))
        with torch.no_grad():  # It starts near the sum.
            last.weight *= 0.1
        self.hypernetwork = nn.Sequential(
            nn.Linear(state_size or agents * _SUMMARY, _HIDDEN), nn.ReLU(), last
        )
        self.register_buffer("mean", torch.zeros(state_size, dtype=torch.float64))
        self.register_buffer("gain", torch.ones(state_size))

    def forward(self, q: Tensor, features: Tensor, seen: Mapping[str, Tensor]) -> Tensor:
        """[B * A] Q and [B * A, F] features -> [B] Q."""
        present = seen[PRESENT]
        if self.summary is None:
            state = ((seen[WORLD] - self.mean).to(q.dtype) * self.gain).clamp(-10, 10)
        else:
            state = (self.summary(features) * present.view(-1, 1)).view(len(present), -1)
        first, bias, second, value = self.hypernetwork(state).split(self.sizes, dim=1)
        terms = (q.view_as(present) * present)[:, :, None]
        hidden = nn.functional.elu((terms * first.abs().view(*present.shape, -1)).sum(dim=1) + bias)
        return super().forward(q, features, seen) + (hidden * second.abs()).sum(dim=1) + value[:, 0]
