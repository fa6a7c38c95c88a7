"""Planning from a picture that is finer than the grid, as the paper does on Mars."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.vin.base import GridTask, Planner

_FEATURES = 16


def eyes(task: GridTask, outputs: int) -> nn.Module:
    """Return a network from [M, C, H * scale, W * scale] pictures to [M, outputs, H, W].

    Maximum pooling suits obstacles, since a single bad pixel blocks a cell.
    """
    last = 2 - task.scale % 2
    layers = nn.Sequential(
        _Centre(task.brightest),
        nn.Conv2d(task.channels, 16, 5, padding=2),
        nn.MaxPool2d(task.scale // last),
        nn.ReLU(),
        nn.Conv2d(16, 24, 3, padding=1),
        nn.MaxPool2d(last),
        nn.ReLU(),
        nn.Conv2d(24, outputs, 1),
    )
    return layers.to(memory_format=torch.channels_last)


class _Centre(nn.Module):
    def __init__(self, brightest: float) -> None:
        super().__init__()
        self.brightest = brightest

    def forward(self, pictures: Tensor) -> Tensor:
        return pictures * (4 / self.brightest) - 2


class CellReader(nn.Module):
    """[M, C, H * scale, W * scale] pictures -> [M, outputs, H, W], at first 0.

    It sees which small patterns occur in a cell, and neither their places nor other cells. A
    network that sees those learns the training ground by heart.
    """

    def __init__(self, task: GridTask, outputs: int, hidden: int = 32) -> None:
        super().__init__()
        stride = 2 - task.scale % 2
        self.patterns = nn.Sequential(
            _Centre(task.brightest),
            nn.Conv2d(task.channels, 24, stride + 2, stride, padding=1, padding_mode="replicate"),
            nn.ReLU(inplace=True),
            nn.Conv2d(24, 24, 1),
            nn.MaxPool2d(task.scale // stride),
            nn.ReLU(),
            nn.Conv2d(24, hidden, 1),
            nn.ReLU(),
        )
        self.blend, self.output = nn.Conv2d(hidden, hidden, 1), nn.Conv2d(hidden, outputs, 1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Tensor:
        features = self.patterns(pictures.contiguous(memory_format=torch.channels_last))
        return 2 * self.output(features + self.blend(features).relu())


class Perceiving(Planner):
    """Any grid model, on features of each cell's pixels. Both parts are trained together."""

    def __init__(self, task: GridTask, build: Callable[[GridTask], Planner]) -> None:
        super().__init__(task)
        self.eyes = eyes(task, _FEATURES)
        self.planner = build(GridTask(_FEATURES, task.moves, task.shape))
        self.cells_per_map = self.planner.cells_per_map
        self.learns_availability = self.planner.learns_availability
        # Moves that tie for the expert differ in risk for an agent that is unsure what it sees.
        self.planner.splits_ties = False

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        return self.planner.survey(self.eyes(maps), goals)

    def plan(self, maps: Tensor, goals: Tensor) -> Tensor:
        return self.planner.plan(self.eyes(maps), goals)

    def available(self, maps: Tensor) -> Tensor:
        return self.planner.available(self.eyes(maps))

    def complexity(self) -> Tensor:
        return self.planner.complexity()

    def attend(self, surveys: Tensor, queries: Tensor) -> Tensor:
        return self.planner.attend(surveys, queries)

    def imitation_loss(self, maps: Tensor, goals: Tensor, queries: Tensor, shown: Tensor) -> Tensor:
        return self.planner.imitation_loss(self.eyes(maps), goals, queries, shown)

    def explain(self, maps: Tensor, goals: Tensor) -> dict[str, Tensor]:
        return self.planner.explain(self.eyes(maps), goals)
