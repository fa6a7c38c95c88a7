"""Demonstrations from a folder of pictures, and copies of them on which paths are drawn."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from nodeq_envs.planning.files import MapError, images
from nodeq_envs.planning.files.strokes import traced_paths
from nodeq_envs.planning.grid import OFFSETS, Cell, Rules
from nodeq_envs.tables import plain_name
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import GridTask
from rllib_nodeq.planning.domain import MAX_BYTES, Demonstrations

_DRAWING = re.compile(r"(.+)\.path[^.]*")
_EXAMPLE = "Beside a picture such as field.jpg, save a copy with a path on it as field.path.png."


def from_folder(folder: Path, task: GridTask, rules: Rules) -> Demonstrations:
    """Read a folder as `docs/planning-domains.md` describes it, in windows of the task's shape."""
    if task.scale == 1 or task.headings > 1:
        raise NodeQError(f"{folder} is a folder of pictures, which suits nodeq/Terrain-v0.")
    rows: list[Demonstrations] = []
    try:
        for original, drawings in _pairs(folder).items():
            for row in _rows(original, drawings, task, rules):
                rows.append(row)
                if len(rows) * row["maps"].nbytes > MAX_BYTES:
                    raise NodeQError(f"The paths in {folder} pass the limit of 8 GB.")
    except MapError as error:
        raise NodeQError(str(error)) from None
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _pairs(folder: Path) -> dict[Path, list[Path]]:
    """Return each picture that has drawings, with them."""
    pictures, drawings = defaultdict(list), []
    for path in sorted(folder.iterdir()):
        if images.is_image(path) and not path.name.startswith("."):
            name = plain_name(path.stem).casefold()
            if match := _DRAWING.fullmatch(name):
                drawings.append((match[1], path))
            else:
                pictures[name].append(path)
    if not drawings:
        raise NodeQError(f"{folder} holds no drawn path. {_EXAMPLE}")
    pairs = defaultdict(list)
    for name, path in drawings:
        if len(pictures[name]) != 1:
            found = " and ".join(each.name for each in pictures[name]) or "none"
            raise NodeQError(f"{path} needs one clean picture, but has {found}. {_EXAMPLE}")
        pairs[pictures[name][0]].append(path)
    return pairs


def _rows(
    original: Path, drawings: Sequence[Path], task: GridTask, rules: Rules
) -> Iterator[Demonstrations]:
    clean, _ = images.read_pixels(original)
    cells = np.array(clean.shape[:2]) // task.scale
    if (cells < task.shape).any():
        raise NodeQError(
            f"{original} has {cells[1]} x {cells[0]} cells of {task.scale} pixels, fewer than the "
            f"task's {task.shape[1]} x {task.shape[0]}. Lower size or pixels in --env-config."
        )
    picture, (height, width) = images.as_channels(clean, task.channels), cells * task.scale
    for drawing in drawings:
        drawn, opacity = images.read_pixels(drawing)
        if drawn.shape != clean.shape:
            raise NodeQError(f"{drawing} must be the size of {original.name}.")
        changes = np.abs(drawn - clean).max(axis=2) * opacity
        try:
            paths = traced_paths(changes[:height, :width], task.scale, rules)
        except MapError as error:
            raise NodeQError(f"{drawing}: {error}") from None
        for path in paths:
            for piece in _pieces(path, task.shape):
                yield _window(picture, piece, task)


def _pieces(path: Sequence[Cell], shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Cut a path into [n, 2] pieces that fit in `shape`. Any part of a best path is one too."""
    rest = np.array(path)
    while len(rest) > 1:
        spans = np.maximum.accumulate(rest) - np.minimum.accumulate(rest)
        count = (spans < shape).all(axis=1).sum()
        yield rest[:count]
        rest = rest[count - 1 :]


def _window(picture: np.ndarray, path: np.ndarray, task: GridTask) -> Demonstrations:
    """Return the part of a [C, H, W] picture around an [n, 2] path, with its goal and moves."""
    room = np.array(picture.shape[1:]) // task.scale - task.shape
    corner = ((path.min(axis=0) + path.max(axis=0) + 1 - task.shape) // 2).clip(0, room)
    moves = np.zeros((task.moves, *task.shape), bool)
    for cell, following in itertools.pairwise(path - corner):
        moves[OFFSETS.index(tuple(following - cell)), *cell] = True
    (top, left), (bottom, right) = corner * task.scale, (corner + task.shape) * task.scale
    pixels = picture[:, top:bottom, left:right].copy()  # A view would keep the whole picture.
    return {"maps": pixels, "goals": path[-1] - corner, "moves": moves}
