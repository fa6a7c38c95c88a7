"""The paper's VIN, plain and hierarchical."""

import math

import torch
from torch import Tensor, nn

from nodeq_envs.planning.grid import OFFSETS
from rllib_nodeq.nn.vin.base import GridTask, Planner, with_goal
from rllib_nodeq.nn.vin.iteration import iterate, point_kernels

_Q_CHANNELS = 10
_STEPS_PER_CELL = 1.3  # The paper's K is 10, 20 and 36 for sides of 8, 16 and 28.
_INITIAL_DISCOUNT = 0.97


class Level(nn.Module):
    """f_R and one VI module.

    Each kernel starts as a discount at its action's offset, as in the paper's section on
    continuous control. From small random numbers, training is much slower and often stalls.
    """

    def __init__(self, channels: int, hidden: int, has_coarser: bool) -> None:
        super().__init__()
        self.hidden = nn.Conv2d(channels, hidden, 3)
        self.output = nn.Parameter(torch.randn(hidden) * 0.01)
        start = point_kernels([*OFFSETS, *[(0, 0)] * (_Q_CHANNELS - len(OFFSETS))])
        noise = 0.001 * torch.randn(2 + has_coarser, *start.shape)
        self.value_kernels = nn.Parameter(_INITIAL_DISCOUNT * start + noise[0])
        self.reward_kernels = nn.Parameter((start + noise[1:]).transpose(0, 1).contiguous())

    def reward(self, inputs: Tensor) -> Tensor:
        """[M, C, H, W] -> [M, 1, H, W]. Both layers are linear, so they are multiplied out."""
        weight = torch.tensordot(self.output, self.hidden.weight, dims=1)[None]
        assert self.hidden.bias is not None
        return nn.functional.conv2d(
            inputs, weight, (self.output @ self.hidden.bias)[None], padding=1
        )

    def forward(self, inputs: Tensor, iterations: int, coarse_values: Tensor | None) -> Tensor:
        """Return [M, 10, H, W] Q, with V fed back `iterations` times."""
        reward = self.reward(inputs)
        if coarse_values is not None:
            height, width = inputs.shape[2:]
            enlarged = nn.functional.interpolate(coarse_values, scale_factor=2, mode="bilinear")
            reward = torch.cat([reward, enlarged[..., :height, :width] / iterations], dim=1)
        rewards = nn.functional.conv2d(reward, self.reward_kernels, padding=1)
        return iterate(rewards, self.value_kernels, iterations + 1)


class PaperVIN(Planner):
    """K shared rounds of convolution and maximum, attention at the agent's cell, a linear policy.

    With several levels, each coarser one sees a strided convolution of the input, and its value
    map joins the reward of the level below as one more channel.

    Args:
        task: The sizes.
        hidden: The channels of f_R.
        iterations: K for each level. By default, 1.3 times the side of the coarsest level's map.
        levels: The number of resolutions.
    """

    def __init__(
        self, task: GridTask, hidden: int = 150, iterations: int | None = None, levels: int = 1
    ) -> None:
        super().__init__(task)
        self.iterations, channels = iterations, task.channels + 1
        self.levels = nn.ModuleList(
            Level(channels, hidden, has_coarser=level < levels - 1) for level in range(levels)
        )
        self.reductions = nn.ModuleList(_reduction(channels) for _ in range(levels - 1))
        self.policy = nn.Parameter(torch.eye(task.moves, _Q_CHANNELS))

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        """Return the finest level's [M, 10, H, W] Q."""
        pyramid = [with_goal(maps, goals)]
        for reduction in self.reductions:
            pyramid.append(reduction(pyramid[-1]))
        iterations = self.iterations or math.floor(_STEPS_PER_CELL * max(pyramid[-1].shape[2:]))
        values = None
        for level, inputs in zip(reversed(self.levels), reversed(pyramid), strict=True):
            q = level(inputs, iterations, values)
            values = q.amax(dim=1, keepdim=True)
        return q

    def attend(self, surveys: Tensor, queries: Tensor) -> Tensor:
        """Return the [N, A] policy logits."""
        q = super().attend(surveys, queries)
        # Without their common part, which is large, the weights learn from the differences.
        return (q - q.mean(dim=1, keepdim=True)) @ self.policy.T

    def explain(self, maps: Tensor, goals: Tensor) -> dict[str, Tensor]:
        """Return the finest level's reward and value."""
        finest = self.levels[0]
        assert isinstance(finest, Level)
        reward = finest.reward(with_goal(maps, goals))[:, 0]
        return {"reward": reward, "value": self.survey(maps, goals).amax(dim=1)}


def _reduction(channels: int) -> nn.Module:
    """A convolution that starts as the identity, then the mean of each 2 x 2 block."""
    convolution = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
    nn.init.dirac_(convolution.weight)
    return nn.Sequential(convolution, nn.AvgPool2d(2, ceil_mode=True))
