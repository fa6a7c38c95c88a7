"""Maps and scenarios from files: the Moving AI formats (Sturtevant, 2012) and images."""

import itertools
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nodeq_envs.planning.grid import MAX_CELLS, Cell, Grid, Rules

#: The rules that a scenario's optimal lengths assume.
SCENARIO_RULES = Rules(moves=8, corner_cutting=False)

_FREE, _BLOCKED = ".GS", "@OTW"
_MAX_BYTES = 64 * 2**20
# ROS occupancy maps paint unknown cells 205, and those are not free.
_LIGHTEST_OBSTACLE = 205 / 255


class MapError(ValueError):
    """A file or a cell that cannot be used. The message names the place and the cause."""


class Problem(NamedTuple):
    """A start and a goal, with the least cost between them if that is known."""

    start: Cell
    goal: Cell
    length: float | None = None


def read_map(path: Path) -> NDArray[np.bool_]:
    """Return the [H, W] blocked cells of a ``.map`` file or of an occupancy image."""
    is_image = path.suffix.lower() in Image.registered_extensions()
    blocked = _read_image(path) if is_image else _read_octile(path)
    if blocked.all():
        raise MapError(f"{path} has no free cell. Those are dots in a .map, and white in an image.")
    return blocked


def free_cell(blocked: NDArray[np.bool_], x: int, y: int, name: str) -> Cell:
    """Return the cell in column ``x`` and row ``y``, which must be on the map and free."""
    height, width = blocked.shape
    if not (0 <= x < width and 0 <= y < height):
        raise MapError(f"{name} ({x}, {y}) is outside the {width} x {height} map.")
    if blocked[y, x]:
        raise MapError(f"{name} ({x}, {y}) is on a wall.")
    return y, x


def read_scenario(path: Path, map_path: Path, blocked: NDArray[np.bool_]) -> list[Problem]:
    """Return the problems of a ``.scen`` file, having checked that they are for this map."""
    problems: list[Problem] = []
    grid = None
    for place, line in _lines(path):
        if not problems and line.lower().startswith("version"):
            continue
        try:
            _, *words, width, height, x, y, goal_x, goal_y, least = line.split()
            size, length = (int(height), int(width)), float(least)
            ends = {"start": (int(x), int(y)), "goal": (int(goal_x), int(goal_y))}
        except ValueError:
            raise MapError(
                f"{place}: expected bucket, map, width, height, start x y, goal x y, length."
            ) from None
        name = " ".join(words)
        other_map = f"{place}: this problem is for another map, {name}"
        if size != blocked.shape:
            raise MapError(f"{other_map} ({width} x {height}), not for {map_path.name}.")
        # A renamed or converted copy of the map is recognised by the problems' lengths.
        renamed = Path(name.replace("\\", "/")).stem != map_path.stem
        prefix = f"{other_map}: its" if renamed else f"{place}: the"
        start, goal = (free_cell(blocked, *xy, f"{prefix} {end}") for end, xy in ends.items())
        if renamed:
            grid = grid or Grid.of(blocked, SCENARIO_RULES)
            if not math.isclose(grid.distances(goal)[start], length, abs_tol=0.01, rel_tol=1e-5):
                raise MapError(f"{other_map}: its length does not fit {map_path.name}.")
        problems.append(Problem(start, goal, length if 0 < length < math.inf else None))
    if not problems:
        raise MapError(f"{path} holds no problem.")
    return problems


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank, after its place in the file."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise MapError(f"{path} is larger than the limit of {_MAX_BYTES // 2**20} MB.")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise MapError(f"Cannot read {path} as UTF-8 text: {error}.") from None
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def _read_octile(path: Path) -> NDArray[np.bool_]:
    lines, header = _lines(path), {}
    for place, line in itertools.takewhile(lambda each: each[1].lower() != "map", lines):
        key, *values = line.lower().split()
        is_side = key in ("height", "width") and "".join(values).isdecimal()
        if len(values) != 1 or not (is_side or key == "type"):
            raise MapError(f"{place}: expected 'type octile', 'height N', 'width N' or 'map'.")
        header[key] = values[0]
    height, width = (int(header.get(key, 0)) for key in ("height", "width"))
    if not height or not width:
        raise MapError(f"{path} needs a header with a height and a width above 0.")
    _check_size(path, width, height)

    rows: list[str] = []
    for place, line in lines:
        if len(rows) == height:
            raise MapError(f"{place}: more rows than the height of {height}.")
        if len(line) != width:
            raise MapError(f"{place}: the row has {len(line)} cells, but the width is {width}.")
        if unknown := set(line) - set(_FREE + _BLOCKED):
            raise MapError(f"{place}: {min(unknown)!r} is not one of {_FREE + _BLOCKED}.")
        rows.append(line)
    if len(rows) < height:
        raise MapError(f"{path} ends after {len(rows)} rows, but its height is {height}.")
    cells = np.frombuffer("".join(rows).encode(), np.uint8).reshape(height, width)
    return np.isin(cells, list(_BLOCKED.encode()))


def _read_image(path: Path) -> NDArray[np.bool_]:
    """Dark pixels are obstacles, and transparent ones are free."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            _check_size(path, *image.size)
            if image.mode.startswith("I"):  # Pillow would clip these instead of scaling them.
                lightness = np.asarray(image) / 65535
            else:
                paper = Image.new("RGBA", image.size, "white")
                paper.alpha_composite(image.convert("RGBA"))
                lightness = np.asarray(paper.convert("L")) / 255
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise MapError(f"Cannot read the image {path}: {error}") from None
    return lightness <= _LIGHTEST_OBSTACLE


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_CELLS:
        raise MapError(f"{path} is {width} x {height}; the limit is {MAX_CELLS:,} cells.")
