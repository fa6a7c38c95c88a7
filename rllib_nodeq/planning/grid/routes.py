"""Following a policy on a user's own map, and judging the paths that it takes."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch

from nodeq_envs.planning.files import Map
from nodeq_envs.planning.files.scenarios import Problem
from nodeq_envs.planning.grid import Cell, Grid, Rules, moved
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.planning.grid.grid_policy import GridPolicy

Status = Literal["solved", "failed", "unreachable", "blocked", "outside"]


class Route(NamedTuple):
    """What became of a problem.

    Attributes:
        status: `solved`; `failed`, if the policy missed a path; `unreachable`, if none exists;
            or, if the start or the goal is on a wall or off the map, `blocked` or `outside`.
        path: From the start to the goal, if solved.
        length_ratio: Its cost over the least possible, where true costs are known.
        risk: On a photograph, the model's own estimate of the chance that the path is blocked.
    """

    status: Status
    path: list[Cell] | None = None
    length_ratio: float | None = None
    risk: float | None = None


def require_training(policy: GridPolicy, world: Map, rules: Sequence[Rules], source: str) -> None:
    """Raise unless the policy knows the costs of `world`, and one of the `rules` of `source`."""
    policy.require_scale(world.scale)
    own, known, costs = policy.task.rules, _known_costs(policy), world.terrain_costs
    if own not in rules:
        fault = f"The policy was trained for {own}, but {source} needs {rules[0]}."
    elif unknown := [f"{cost:g}" for cost in costs if cost not in known]:
        fault = f"The policy was not trained on ground that costs {', '.join(unknown)}."
    else:
        return
    wanted = own if own is not None and own in rules else rules[0]
    config = {"moves": wanted.moves, "corner_cutting": wanted.corner_cutting}
    arguments = json.dumps(config | ({"terrain_costs": costs} if costs else {}))
    raise NodeQError(
        f"{fault} Train one with: nodeq imitate nodeq/GridWorld-v0 --env-config '{arguments}'"
    )


def find_routes(policy: GridPolicy, world: Map, problems: Sequence[Problem]) -> list[Route]:
    """Solve `problems` under the policy's own rules.

    The policy alone chooses the moves, and sees kinds of ground but not their costs. The true map
    only checks the moves.
    """
    assert policy.task.rules is not None
    require_training(policy, world, [policy.task.rules], "the map")
    grid = Grid(world.weights, policy.task.rules)
    layers = _layers(policy, world) if world.picture is None else world.picture

    def route(problem: Problem) -> Route:
        if problem.start not in world or problem.goal not in world:
            return Route("outside")
        if world.blocked[problem.start] or world.blocked[problem.goal]:
            return Route("blocked")
        found = _followed(policy, layers, grid, problem)
        if world.picture is None or not found.path:
            return found
        return Route(found.status, found.path, risk=_risk(policy, layers, found.path))

    return [route(problem) for problem in problems]


def _layers(policy: GridPolicy, world: Map) -> np.ndarray:
    layers = np.zeros((policy.planner.task.channels, *world.weights.shape), np.float32)
    layers[0], known = world.blocked, _known_costs(policy)
    for cost in world.terrain_costs:
        layers[1 + known.index(cost)] = world.weights == cost
    return layers


@torch.inference_mode()
def _risk(policy: GridPolicy, picture: np.ndarray, path: Sequence[Cell]) -> float | None:
    learned = policy.planner.explain(torch.tensor(picture[None]).float(), torch.tensor(path[-1:]))
    if "risk" not in learned:
        return None
    return 1 - math.prod(1 - learned["risk"][0, *cell].item() for cell in path[1:])


def _known_costs(policy: GridPolicy) -> list[float]:
    """Return the cost of the ground in each channel after the walls', as `GridWorld` has them."""
    return list(policy.task.env_config.get("terrain_costs", ()))


def _followed(policy: GridPolicy, layers: np.ndarray, grid: Grid, problem: Problem) -> Route:
    start, goal = problem.start, problem.goal
    compass, cell, cost = policy.moves(layers, goal), start, 0.0
    visited: dict[Cell, None] = {}  # A policy without memory that returns to a cell is in a loop.
    while cell != goal and cell not in visited and math.isfinite(cost):
        visited[cell], move = None, compass(cell)
        cell, cost = moved(cell, move), cost + grid.costs.item(move, *cell)
    solved = cell == goal and math.isfinite(cost)
    # A stated length that the path meets saves the search. Any other may be rounded, or wrong.
    if solved and math.isclose(cost, problem.length or 0, rel_tol=1e-6):
        return Route("solved", [*visited, goal], 1.0)
    least = float(grid.distances(goal)[start])
    if not solved:
        return Route("failed" if math.isfinite(least) else "unreachable")
    return Route("solved", [*visited, goal], cost / least)


def summarize_routes(routes: Sequence[Route], world: Map, metres: bool = False) -> dict[str, Any]:
    """Return what `nodeq plan --json` prints. Points are [x, y]: in metres, or column and row."""
    ratios = [route.length_ratio for route in routes if route.length_ratio is not None]
    statuses = [route.status for route in routes]
    counts = {status: statuses.count(status) for status in get_args(Status)}
    solvable = counts["solved"] + counts["failed"]
    scale = world.scale
    point = world.centre if metres else lambda cell: [at * scale + scale // 2 for at in cell[::-1]]
    risks = [route.risk for route in routes if route.risk is not None]
    paths = [[list(point(cell)) for cell in route.path or ()] or None for route in routes]
    return {
        "problems": len(routes),
        "success_rate": counts["solved"] / solvable if solvable else None,
        "length_ratio_mean": float(np.mean(ratios)) if ratios else None,
        **({"risk": max(risks)} if risks else {}),
        **counts,
        "units": "metres" if metres else "cells" if scale == 1 else "pixels",
        "statuses": statuses,
        "lengths": [
            path and math.fsum(itertools.starmap(math.dist, itertools.pairwise(path)))
            for path in paths
        ],
        "paths": paths,
    }
