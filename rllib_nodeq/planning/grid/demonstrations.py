"""A user's demonstrated moves, gathered so that each map is stored once."""

from pathlib import Path
from typing import Any

import numpy as np

from nodeq_envs.planning.grid import DRIVE_NAMES, MOVE_NAMES, Grid, Rules
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import GridTask
from rllib_nodeq.planning.archives import read_archive, require_shape
from rllib_nodeq.planning.domain import Demonstrations


def from_file(path: Path, env: Any) -> Demonstrations:
    """Read an `.npz` file for `env`, as `docs/planning.md` describes it."""
    task = GridTask.of(env.observation_space, env.action_space)
    arrays = read_archive(path, ("goals", "map_index", "positions", "actions"), task.channels)
    maps, steps = arrays["maps"], arrays["actions"].size
    if not steps:
        raise NodeQError(f"{path} holds no demonstrated move.")
    cells = tuple(side // task.scale for side in maps.shape[2:])
    states = cells if task.headings == 1 else (*cells, task.headings)
    goals, index, positions, actions = (
        _indices(f"{path}: {name}", arrays[name], shape, limit)
        for name, shape, limit in (
            ("goals", (len(maps), len(states)), states),
            ("map_index", (steps,), len(maps)),
            ("positions", (steps, len(states)), states),
            ("actions", (steps,), task.moves),
        )
    )
    flags = np.zeros((len(maps), task.moves, *states), bool)
    flags[index, actions, *positions.T] = True
    used, rules = np.unique(index), getattr(env.unwrapped, "rules", None)
    if rules and task.scale == 1:  # A finer picture does not say where its walls are.
        for each in used:
            _check(f"{path}, map {each}", maps[each, 0] != 0, goals[each], flags[each], rules)
    return {"maps": maps[used], "goals": goals[used], "moves": flags[used]}


def _check(
    place: str, blocked: np.ndarray, goal: np.ndarray, moves: np.ndarray, rules: Rules
) -> None:
    if blocked[*goal[:2]]:
        raise NodeQError(f"{place}: the goal is on a wall, where maps are not 0.")
    names = MOVE_NAMES if rules.headings == 1 else DRIVE_NAMES
    for move, row, column, *_ in np.argwhere(moves & np.isinf(Grid.of(blocked, rules).costs))[:1]:
        raise NodeQError(
            f"{place}: move {names[move]} from row {row}, column {column} is illegal under "
            f"the environment's rules ({rules})."
        )


def _indices(name: str, values: np.ndarray, shape: tuple[int, ...], limit: Any) -> np.ndarray:
    """Return `values` as integers, which must have `shape` and lie from 0 to below `limit`."""
    require_shape(name, values, shape)
    for row, *_ in np.argwhere((values < 0) | (values >= limit) | (values % 1 != 0))[:1]:
        raise NodeQError(f"{name}[{row}] is {values[row]}; use whole numbers from 0 below {limit}.")
    return values.astype(np.int64)
