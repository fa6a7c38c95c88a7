"""Paths that someone drew on a copy of a picture, as cells of a grid."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nodeq_envs.planning.files.maps import MapError
from nodeq_envs.planning.grid import OFFSETS, Cell, Grid, Rules, expert_path

_FAINTEST_INK = 40  # Of 255, in the colour that changed most.
_MOST_INK = 0.4  # The share of a picture that strokes may cover.
_SHORTEST_STROKE = 0.7  # In cells. Less is a speck, such as compression leaves.
_FIDELITY = 200  # The price of lying a whole cell off the stroke's middle, in moves.


def traced_paths(changes: NDArray[np.float32], scale: int, rules: Rules) -> list[list[Cell]]:
    """Return a path of cells for each stroke, in either direction.

    Args:
        changes: [H * scale, W * scale] how much drawing changed each pixel, up to 255.
        scale: The pixels along a cell's side.
        rules: The moves that a path may make.
    """
    ink = changes > max(_FAINTEST_INK, 0.4 * float(changes.max()))
    if ink.mean() > _MOST_INK:
        raise MapError("it differs from its picture nearly everywhere. Draw on an exact copy.")
    # A stroke fades where the ground is nearer its own colour, which must not cut it in two.
    faint = changes > max(_FAINTEST_INK, 2 * float(np.quantile(changes, 1 - _MOST_INK / 2)))
    labels, _ = ndimage.label(ink | faint, np.ones((3, 3)))
    paths = []
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        # Whole cells, with one to spare on each side.
        top, left = (max(side.start // scale - 1, 0) for side in box)
        bottom, right = (side.stop // scale + 2 for side in box)
        around = np.s_[top * scale : bottom * scale, left * scale : right * scale]
        stroke = labels[around] == label
        is_inked = ink[around][stroke].sum() >= _SHORTEST_STROKE * scale
        if is_inked and len(path := _trace(stroke, scale, rules)) > 1:
            paths.append([(row + top, column + left) for row, column in path])
    if not paths:
        raise MapError("no path is drawn on it. Draw in a colour that stands out.")
    return paths


def _trace(stroke: NDArray[np.bool_], scale: int, rules: Rules) -> list[Cell]:
    """Return the cells from end to end of one stroke, keeping as near its middle as moves can."""
    depth = ndimage.distance_transform_edt(stroke)
    pixels, tip, ends = Grid.of(~stroke, Rules()), tuple(np.argwhere(stroke)[0]), []
    for _ in range(3):  # Furthest along from any pixel is an end, and from an end the other.
        along = np.where(stroke, pixels.distances(tip), -np.inf)
        tip = np.unravel_index(along.argmax(), along.shape)
        cap = np.argwhere(along >= along.max() - depth.max())
        row, column = ((cap.mean(axis=0) + 0.5) // scale).astype(int).tolist()
        ends.append((row, column))
    if along.max() < _SHORTEST_STROKE * scale:
        return []

    away = (ndimage.distance_transform_edt(~stroke) - depth + depth.max()) / scale
    grid = Grid(np.ones(np.array(stroke.shape) // scale), rules)
    cells = np.indices(grid.weights.shape)
    for (move, offset), share in itertools.product(enumerate(OFFSETS[: rules.moves]), (0.5, 1)):
        points = (cells + share * np.reshape(offset, (2, 1, 1)) + 0.5) * scale - 0.5
        off = ndimage.map_coordinates(away, points, order=1, mode="nearest")
        grid.costs[move] += _FIDELITY / 2 * off**2
    path = expert_path(grid.optimal_moves(grid.distances(ends[2])), ends[1])

    is_elsewhere = np.ones(grid.weights.shape, bool)
    is_elsewhere[*np.transpose(path)] = False
    gaps = ndimage.distance_transform_edt(is_elsewhere)[*np.argwhere(stroke).T // scale]
    if gaps.max() > 1.5 + depth.max() / scale:
        raise MapError("a stroke forks, crosses another or closes a loop. Give each its own copy.")
    return path
