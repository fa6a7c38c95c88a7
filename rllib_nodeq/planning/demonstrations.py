"""Demonstrated moves, stored with each map once."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nodeq_envs.planning.grid import MAX_CELLS, MOVE_NAMES, Grid, Rules
from rllib_nodeq.errors import NodeQError

_MAX_BYTES = 8 * 2**30
_ARRAYS = ("maps", "goals", "map_index", "positions", "actions")


class Demonstrations(NamedTuple):
    """[M, C, H, W] maps, [M, 2] goals, and [M, A, H, W] flags of the moves shown in each cell."""

    maps: np.ndarray
    goals: np.ndarray
    moves: np.ndarray


def from_expert(env: Any, count: int, seed: int) -> Demonstrations:
    """Draw `count` maps, with the environment's `optimal_moves` in every reachable cell."""
    episodes = []
    for index in range(count):
        observation, _ = env.reset(seed=None if index else seed)
        moves = getattr(env.unwrapped, "optimal_moves", None)
        if moves is None:
            raise NodeQError("The environment has no expert (optimal_moves). Give demonstrations.")
        if count * (moves.nbytes + observation["map"].nbytes) > _MAX_BYTES:
            raise NodeQError(f"{count:,} maps of this size pass the limit of 8 GB. Lower maps.")
        episodes.append(
            [np.array(each) for each in (observation["map"], observation["goal"], moves)]
        )
    return Demonstrations(*map(np.array, zip(*episodes, strict=True)))


def from_file(path: Path, channels: int, rules: Rules | None, moves: int) -> Demonstrations:
    """Read an `.npz` file as `docs/planning.md` describes it.

    Args:
        path: The file.
        channels: How many its maps must have.
        rules: If given, each move must be legal under them, with channel 0 as the blocked cells.
        moves: The number of actions.
    """
    arrays = _read_arrays(path)
    maps = arrays["maps"][:, None] if arrays["maps"].ndim == 3 else arrays["maps"]
    if maps.ndim != 4 or maps.shape[1] != channels or not maps.size:
        raise NodeQError(f"{path}: maps must be [M, {channels}, H, W], not {list(maps.shape)}.")
    if maps[0, 0].size > MAX_CELLS:
        raise NodeQError(f"{path}: a map may have at most {MAX_CELLS:,} cells.")
    steps = arrays["actions"].size
    if not steps:
        raise NodeQError(f"{path} holds no demonstrated move.")
    goals, index, positions, actions = (
        _indices(f"{path}: {name}", arrays[name], shape, limit)
        for name, shape, limit in (
            ("goals", (len(maps), 2), maps.shape[2:]),
            ("map_index", (steps,), len(maps)),
            ("positions", (steps, 2), maps.shape[2:]),
            ("actions", (steps,), moves),
        )
    )
    flags = np.zeros((len(maps), moves, *maps.shape[2:]), bool)
    flags[index, actions, *positions.T] = True
    used = np.unique(index)
    for each in used if rules else ():
        assert rules is not None
        grid = Grid.of(maps[each, 0] != 0, rules)
        if grid.blocked[*goals[each]]:
            raise NodeQError(f"{path}: the goal of map {each} is on a wall, where maps are not 0.")
        for move, row, column in np.argwhere(flags[each] & np.isinf(grid.costs))[:1]:
            raise NodeQError(
                f"{path}: in map {each}, move {MOVE_NAMES[move]} from row {row}, column {column} "
                f"is illegal under the environment's rules ({rules})."
            )
    return Demonstrations(maps[used], goals[used], flags[used])


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > _MAX_BYTES:
            raise ValueError("it passes the limit of 8 GB")
        with np.load(path) as archive:
            arrays = {name: archive[name] for name in _ARRAYS}
    except KeyError as error:
        raise NodeQError(
            f"{path} needs the arrays {', '.join(_ARRAYS)}: {error.args[0]}."
        ) from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise NodeQError(f"Cannot read {path} as an .npz file: {error}") from None
    for name, values in arrays.items():
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise NodeQError(f"{path}: {name} must hold finite numbers.")
    return arrays


def _indices(name: str, values: np.ndarray, shape: tuple[int, ...], limit: Any) -> np.ndarray:
    """Return `values` as integers, which must have `shape` and lie from 0 to below `limit`."""
    if values.shape != shape:
        raise NodeQError(f"{name} must have the shape {list(shape)}, not {list(values.shape)}.")
    for row, *_ in np.argwhere((values < 0) | (values >= limit) | (values % 1 != 0))[:1]:
        raise NodeQError(f"{name}[{row}] is {values[row]}; use whole numbers from 0 below {limit}.")
    return values.astype(np.int64)
