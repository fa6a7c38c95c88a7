"""Random maps. A layout gives [H, W] flags of blocked cells, in a ring of wall, and a goal."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import csgraph, csr_array

from nodeq_envs.planning.grid import Cell

Shape = tuple[int, int]
Layout = Callable[[np.random.Generator, Shape], tuple[NDArray[np.bool_], Cell]]

# The VIN paper's sides, each with its most attempts and its largest stamp.
_RECIPES = {8: (30, 0), 16: (40, 1), 28: (50, 2)}


def obstacles(rng: np.random.Generator, shape: Shape) -> tuple[NDArray[np.bool_], Cell]:
    """Stamp discs and rectangles, as Tamar et al. (2016) did.

    Another size takes the nearest of their three recipes, at the same density of stamps.
    """
    side = min(_RECIPES, key=lambda each: abs(each - math.sqrt(math.prod(shape))))
    attempts, largest = _RECIPES[side]
    attempts = max(1, round(attempts * math.prod(shape) / side**2))
    goal = (int(rng.integers(1, shape[0] - 1)), int(rng.integers(1, shape[1] - 1)))
    blocked = np.zeros(shape, bool)
    while not blocked.any():
        rows, columns, covered = _stamps(rng, shape, int(rng.integers(attempts)) + 1, largest)
        covered &= ~(covered & (rows == goal[0]) & (columns == goal[1])).any(axis=1, keepdims=True)
        blocked[rows[covered], columns[covered]] = True
    blocked[[0, -1]] = blocked[:, [0, -1]] = True
    return blocked, goal


def _stamps(
    rng: np.random.Generator, shape: Shape, count: int, largest: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """Return [count, n] rows and columns around random anchors, and which ones a stamp covers."""
    down, right = np.indices((2 * largest + 1,) * 2).reshape(2, -1) - largest
    is_disc, row, column, *sizes = rng.random((5, count, 1))
    height, width = (np.array(sizes) * largest).astype(int) + 1
    disc = (down**2 + right**2 < height * (height + 1)) & (largest > 0)
    rectangle = (down >= 0) & (down < height) & (right >= 0) & (right < width)
    rows, columns = (row * shape[0]).astype(int) + down, (column * shape[1]).astype(int) + right
    on_map = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    return rows, columns, np.where(is_disc < 0.5, disc, rectangle) & on_map


def maze(rng: np.random.Generator, shape: Shape) -> tuple[NDArray[np.bool_], Cell]:
    """Join the cells with odd coordinates by a random spanning tree of corridors."""
    rooms = np.arange(math.prod(shape)).reshape(shape)[1:-1:2, 1:-1:2]
    first = np.concatenate([rooms[:-1].ravel(), rooms[:, :-1].ravel()])
    second = np.concatenate([rooms[1:].ravel(), rooms[:, 1:].ravel()])
    doors = csr_array((1 + rng.random(len(first)), (first, second)), (math.prod(shape),) * 2)
    blocked = np.ones(shape, bool)
    blocked.flat[rooms.ravel()] = False
    blocked.flat[sum(csgraph.minimum_spanning_tree(doors).nonzero()) // 2] = False
    return blocked, divmod(int(rng.choice(np.flatnonzero(~blocked))), shape[1])


def terrain(rng: np.random.Generator, shape: Shape, types: int) -> NDArray[np.int64]:
    """Return [H, W] patches of ``types`` kinds of ground, numbered from 0."""
    return ndimage.gaussian_filter(rng.random((types, *shape)), (0, 1, 1)).argmax(axis=0)


LAYOUTS: dict[str, Layout] = {"obstacles": obstacles, "maze": maze}
