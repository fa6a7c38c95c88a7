"""What a planner that learns from pictures is measured against."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nodeq_envs.planning.grid import Grid, Rules
from rllib_nodeq.nn.vin import GridTask
from rllib_nodeq.nn.vin.base import Planner, marks
from rllib_nodeq.nn.vin.perception import CellReader

_PEAK_LR = 0.006


def train_classifier(config: Any, pictures: int) -> tuple[CellReader, Tensor]:
    """Train the VIN's own picture network on true labels, with the budget of `config`.

    Returns:
        The network, and the [K] true costs of its classes. The last class is blocked ground.
    """
    options, env = config.options, config.make_env()
    torch.manual_seed(options.seed)
    seen, weights = [], []
    for index in range(pictures):
        seen.append(env.reset(seed=None if index else options.seed)[0]["map"])
        weights.append(env.grid.weights)
    inputs = torch.from_numpy(np.array(seen))
    costs, labels = torch.from_numpy(np.array(weights)).unique(return_inverse=True)
    network = CellReader(GridTask.of(env.observation_space, env.action_space), len(costs))
    optimizer = torch.optim.Adam(network.parameters())
    updates = options.total_steps // options.maps_per_batch
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _PEAK_LR, updates, pct_start=0.05)
    for picks in torch.randint(len(inputs), (updates, options.maps_per_batch)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(inputs[picks].float()), labels[picks]).backward()
        optimizer.step()
        schedule.step()
    return network, costs


def likeliest(chances: Tensor, costs: Tensor) -> Tensor:
    """Take each cell for its likeliest class. An obstacle is a last resort, so a plan exists."""
    return costs.clamp(max=1e4)[chances.argmax(dim=0)]


def least_risk(chances: Tensor, costs: Tensor) -> Tensor:
    """Add a price for the chance of being blocked to the cost of the likeliest open class."""
    return costs[chances[:-1].argmax(dim=0)] - 100 * chances[:-1].sum(dim=0).clamp(min=1e-30).log()


class Dijkstra(Planner):
    """An exact planner, on the weights that `weigh` gives a classifier's [K, H, W] chances."""

    def __init__(
        self,
        task: GridTask,
        classifier: tuple[CellReader, Tensor],
        weigh: Callable[[Tensor, Tensor], Tensor],
        symmetric: bool,
    ) -> None:
        super().__init__(task)
        (self.network, self.costs), self.weigh, self.symmetric = classifier, weigh, symmetric

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        flags = []
        for chances, goal in zip(self.network(maps).double().softmax(dim=1), goals, strict=True):
            grid = Grid(self.weigh(chances, self.costs).numpy(), Rules(), self.symmetric)
            flags.append(grid.optimal_moves(grid.distances(tuple(goal.tolist()))))
        return torch.tensor(np.array(flags)).float()


class Windowed(Planner):
    """Shows a reactive model a window of its training size, with the goal moved into it."""

    def __init__(self, perceiving: Any) -> None:
        super().__init__(perceiving.task)
        self.eyes, self.reactive = perceiving.eyes, perceiving.planner

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        features = self.eyes(maps)
        return torch.cat([features, marks(goals, features)], dim=1)

    def attend(self, surveys: Tensor, queries: Tensor) -> Tensor:
        shape, windows, goals, positions = torch.tensor(self.task.shape), [], [], []
        for index, cell in zip(queries[:, 0], queries[:, 1:], strict=True):
            features, goal = surveys[index, :-1], surveys[index, -1].nonzero()[0]
            room = torch.tensor(features.shape[1:]) - shape
            corner = (cell - shape // 2).clamp(min=0).minimum(room)
            (top, left), (bottom, right) = corner, corner + shape
            windows.append(features[:, top:bottom, left:right])
            goals.append((goal - corner).clamp(min=0).minimum(shape - 1))
            positions.append(cell - corner)
        asked = torch.column_stack([torch.arange(len(queries)), torch.stack(positions)])
        return self.reactive(torch.stack(windows), torch.stack(goals), asked)
