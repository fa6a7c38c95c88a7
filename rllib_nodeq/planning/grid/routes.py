"""Following a policy on a user's own map, and judging the paths that it takes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nodeq_envs.planning.files import Problem
from nodeq_envs.planning.grid import Cell, Grid, moved
from rllib_nodeq.planning.grid.policy import GridPolicy


class Route(NamedTuple):
    """What became of a problem.

    Attributes:
        status: `solved`; `unreachable`, if no path exists; or `failed`, if the policy missed one.
        path: From the start to the goal, if solved.
        length_ratio: Its length over the least possible.
    """

    status: str
    path: list[Cell] | None = None
    length_ratio: float | None = None


def find_routes(
    policy: GridPolicy, blocked: np.ndarray, problems: Sequence[Problem]
) -> list[Route]:
    """Solve `problems` on [H, W] `blocked` cells, under the policy's own rules.

    The policy alone chooses the moves. The true map only checks them.
    """
    policy.require_scale(1)
    assert policy.task.rules is not None
    grid = Grid.of(blocked, policy.task.rules)
    layers = np.zeros((policy.planner.task.channels, *blocked.shape), np.float32)
    layers[0] = blocked
    return [_route(policy, layers, grid, problem) for problem in problems]


def _route(policy: GridPolicy, layers: np.ndarray, grid: Grid, problem: Problem) -> Route:
    start, goal, least = problem
    compass, cell, cost = policy.moves(layers, goal), start, 0.0
    visited: dict[Cell, None] = {}  # A policy without memory that returns to a cell is in a loop.
    while cell != goal and cell not in visited and math.isfinite(cost):
        visited[cell], move = None, compass(cell)
        cell, cost = moved(cell, move), cost + grid.costs.item(move, *cell)
    solved = cell == goal and math.isfinite(cost)
    if least is None or not solved:
        least = float(grid.distances(goal)[start])
    if not solved:
        return Route("failed" if math.isfinite(least) else "unreachable")
    return Route("solved", [*visited, goal], cost / least if cost else 1.0)


def summarize_routes(routes: Sequence[Route]) -> dict[str, Any]:
    """Return what `nodeq plan --json` prints. Points are [x, y]: column, then row."""
    ratios = [route.length_ratio for route in routes if route.length_ratio is not None]
    statuses = [route.status for route in routes]
    return {
        "problems": len(routes),
        "success_rate": len(ratios) / len(routes),
        "length_ratio_mean": float(np.mean(ratios)) if ratios else None,
        "unreachable": statuses.count("unreachable"),
        "statuses": statuses,
        "paths": [route.path and [[x, y] for y, x in route.path] for route in routes],
    }
