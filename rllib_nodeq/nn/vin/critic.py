"""From a planner's scores to returns in the environment, for reinforcement learning."""

import torch
from torch import Tensor, nn


def _compress(values: Tensor) -> Tensor:
    """Scores grow with the distance to the goal, and without bound for a wall."""
    return values.asinh()


class Critic(nn.Module):
    """The planner's MDP is its own, so its values are only features of the true ones."""

    def __init__(self, moves: int, width: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(moves + 1, width), nn.Tanh(), nn.Linear(width, 1))
        self.log_gain = nn.Parameter(torch.tensor(-1.0))

    def value(self, scores: Tensor) -> Tensor:
        """[N, A] scores -> [N] values. No gradient reaches the planner."""
        ranked = scores.detach().sort(dim=1, descending=True).values
        features = torch.cat([ranked[:, :1], ranked - ranked[:, :1]], dim=1)
        return self.layers(_compress(features))[:, 0]

    def q(self, scores: Tensor) -> Tensor:
        """[N, A] scores -> [N, A] Q that ranks the moves as they do."""
        advantages = _compress(scores - scores.amax(dim=1, keepdim=True))
        centred = advantages - advantages.mean(dim=1, keepdim=True)
        return self.value(scores)[:, None] + self.log_gain.exp() * centred
