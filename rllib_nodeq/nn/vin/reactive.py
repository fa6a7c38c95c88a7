"""The paper's two baselines, which have no planning module."""

import math

import torch
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin.base import GridTask, Planner, marks, with_goal


class _Reactive(Planner):
    """All the work depends on the agent's cell, so the survey is just the input."""

    cells_per_map = 8

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        if tuple(maps.shape[2:]) != self.task.shape:
            raise NodeQError(
                f"A reactive model reads only maps of its training size, {self.task.shape}, "
                f"not {tuple(maps.shape[2:])}. The model vin reads any."
            )
        return with_goal(maps, goals)


class CNN(_Reactive):
    """Five 3 x 3 layers over the map, the goal and the agent, pooled after the first and third."""

    def __init__(self, task: GridTask) -> None:
        super().__init__(task)
        self.layers, channels = nn.Sequential(), task.channels + 2
        for layer, outputs in enumerate((50, 50, 100, 100, 100)):
            self.layers.append(nn.Conv2d(channels, outputs, 3, padding=1))
            if layer in (0, 2):
                self.layers.append(nn.MaxPool2d(2, ceil_mode=True))
            self.layers.append(nn.ReLU())
            channels = outputs
        cells = math.prod(math.ceil(side / 4) for side in task.shape)
        self.layers.extend([nn.Flatten(), nn.Linear(channels * cells, task.moves)])

    def attend(self, surveys: Tensor, queries: Tensor) -> Tensor:
        """Return the [N, A] policy logits."""
        inputs = torch.cat([surveys[queries[:, 0]], 10 * marks(queries[:, 1:], surveys)], dim=1)
        return self.layers(inputs.contiguous(memory_format=torch.channels_last))


class FCN(_Reactive):
    """Filters that span the whole map from any cell, then two 1 x 1 layers.

    Only the agent's cell is read out, so they are dense layers on the window around it.
    """

    def __init__(self, task: GridTask) -> None:
        super().__init__(task)
        inputs = (task.channels + 1) * math.prod(2 * side - 1 for side in task.shape)
        self.layers = nn.Sequential()
        for outputs in (150, 150, 10):
            self.layers.extend([nn.Linear(inputs, outputs), nn.ReLU()])
            inputs = outputs
        self.layers.append(nn.Linear(inputs, task.moves))

    def attend(self, surveys: Tensor, queries: Tensor) -> Tensor:
        """Return the [N, A] policy logits."""
        height, width = self.task.shape
        padded = nn.functional.pad(surveys, (width - 1, width - 1, height - 1, height - 1))
        windows = padded.unfold(2, 2 * height - 1, 1).unfold(3, 2 * width - 1, 1)
        return self.layers(super().attend(windows, queries).flatten(1))
