"""Attention for an agent that moves freely: a window around it, turned with its heading."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.encoders import mlp
from rllib_nodeq.nn.vin.base import GridTask, marks
from rllib_nodeq.nn.vin.constrained import ConstrainedVIN
from rllib_nodeq.spaces.observations import PLANNING_KEYS

_NEAR_SIDE, _NEAR_SPACING = 9, 0.6
_FAR_SIDE = 25
_GOAL_FEATURES = 7
_LOWEST_VALUE = -1e6


class Pose(NamedTuple):
    """N agents: [N, 2] (row, column) points, [N, 1] radians, and [N, E] other measurements."""

    position: Tensor
    goal: Tensor
    heading: Tensor
    extras: Tensor

    @classmethod
    def of(cls, observations: Mapping[str, Tensor]) -> "Pose":
        """Read a batch of observations. Without a `heading`, the window is never turned."""
        position, goal = observations["position"].float(), observations["goal"].float()
        others = sorted(observations.keys() - {*PLANNING_KEYS, "heading"})
        extras = [observations[key].reshape(len(goal), -1).float() for key in others]
        heading = observations.get("heading", goal.new_zeros(len(goal))).reshape(-1, 1).float()
        return cls(position, goal, heading, torch.cat([goal[:, :0], *extras], dim=1))

    def axes(self) -> Tensor:
        """Return [N, 2, 2] unit vectors ahead and to the side, as (row, column)."""
        cos, sin = self.heading.cos(), self.heading.sin()
        return torch.cat([cos, sin, -sin, cos], dim=1).view(-1, 2, 2)


def nearest_cells(points: Tensor, maps: Tensor) -> Tensor:
    """Return the [N, 2] cells of [..., H, W] maps that hold [N, 2] points."""
    return points.round().long().clamp(min=0).minimum(points.new_tensor(maps.shape[-2:]).long() - 1)


def window(planes: Tensor, pose: Pose, side: int, spacing: float) -> Tensor:
    """Interpolate each agent's [N, F, H, W] planes at [N, F, side, side] points around it."""
    steps = (torch.arange(side, device=planes.device) - side // 2) * spacing
    points = pose.position[:, None] + torch.cartesian_prod(steps, steps).to(planes) @ pose.axes()
    grid = ((2 * points + 1) / points.new_tensor(planes.shape[2:]) - 1).flip(2)
    return nn.functional.grid_sample(
        planes, grid.view(-1, side, side, 2), padding_mode="border", align_corners=False
    )


class View(nn.Module):
    """Dense layers over the nearby map, the goal's bearing, and what a subclass sees further off.

    Args:
        channels: The map's.
        extras: E, the size of `Pose.extras`.
        further: How many numbers `look` gives.
        hidden: The width of the layers, and of the result.
    """

    def __init__(self, channels: int, extras: int, further: int, hidden: int) -> None:
        super().__init__()
        inputs = channels * _NEAR_SIDE**2 + _GOAL_FEATURES + extras + further
        self.layers, self.hidden = mlp(inputs, hidden, depth=2), hidden

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        """[M, C, H, W] maps and [M, 2] cells -> the maps with one more plane, for any pose."""
        raise NotImplementedError

    def look(self, planes: Tensor, pose: Pose) -> Tensor:
        """[N, C + 1, H, W] surveys -> [N, further] features."""
        raise NotImplementedError

    def forward(self, planes: Tensor, pose: Pose) -> Tensor:
        """[N, C + 1, H, W] each agent's survey -> [N, hidden] features."""
        near = window(planes[:, :-1].detach(), pose, _NEAR_SIDE, _NEAR_SPACING).flatten(1)
        offset = (pose.axes() @ (pose.goal - pose.position)[..., None])[..., 0]
        distance = offset.norm(dim=1, keepdim=True)
        angle = offset[:, 1:].atan2(offset[:, :1]) / math.pi
        # Bounded, so that a larger map shows nothing new; amplified, to be heard beside windows.
        goal = [offset / (distance + 0.1), (offset / 2).tanh(), angle]
        goal += [(distance / 3).tanh(), (3 * distance).tanh()]
        parts = [near, 3 * torch.cat([*goal, pose.extras], dim=1), self.look(planes, pose)]
        return self.layers(torch.cat(parts, dim=1))


class ValueView(View):
    """Plans the whole map with a VIN, and attends to the values around the agent.

    Args:
        channels, extras, hidden: As in `View`.
        trained: If False, the planner keeps its weights, and plans in its most likely MDP.
    """

    def __init__(self, channels: int, extras: int, hidden: int = 128, trained: bool = True) -> None:
        super().__init__(channels, extras, _NEAR_SIDE**2 + 1, hidden)
        self.planner = ConstrainedVIN(GridTask(channels, 8, (0, 0))).requires_grad_(trained)
        self.trained = trained

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        outlook = self.planner.outlook(maps, goals, exact=not self.trained)
        return torch.cat([maps, outlook[:, None].clamp(min=_LOWEST_VALUE)], dim=1)

    def look(self, planes: Tensor, pose: Pose) -> Tensor:
        values, agents = planes[:, -1:], torch.arange(len(planes), device=planes.device)
        rows, columns = nearest_cells(pose.position, planes).T
        own = values[agents, :, rows, columns]
        # Squashed before interpolating, or a wall's value would swamp its neighbours'.
        relative = ((values - own[..., None, None]) / 3).tanh()
        nearby = window(relative, pose, _NEAR_SIDE, _NEAR_SPACING).flatten(1)
        return 2 * torch.cat([nearby, (own / 4).tanh()], dim=1)


class PictureView(View):
    """The reactive baseline: two convolutions over the map and the goal, 12 cells each way."""

    def __init__(self, channels: int, extras: int, hidden: int = 128) -> None:
        super().__init__(channels, extras, 32 * 5 * 5, hidden)
        self.convolutions = nn.Sequential(
            nn.Conv2d(channels + 1, 16, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2),
            nn.ReLU(),
        )

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        return torch.cat([maps, 3 * marks(goals, maps)], dim=1)

    def look(self, planes: Tensor, pose: Pose) -> Tensor:
        seen = window(planes, pose, _FAR_SIDE, 1.0)
        return self.convolutions(seen.contiguous(memory_format=torch.channels_last)).flatten(1)
