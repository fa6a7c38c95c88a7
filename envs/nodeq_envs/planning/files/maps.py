"""A map, whatever its file's format, and where its cells lie in the world."""

import cmath
import dataclasses
import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nodeq_envs.planning.grid import MAX_CELLS, Cell

_MAX_TEXT_BYTES = 64 * 2**20
_ROUNDING = 1e-9  # In cells. Without it, 0.15 m at 0.05 m a cell falls short of 3 cells.


class MapError(ValueError):
    """A file or a cell that cannot be used. The message names the place and the cause."""


class Frame(NamedTuple):
    """Metres to a cell, and the pose of a map's bottom left corner, with y upward as in ROS."""

    resolution: float
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0


@dataclasses.dataclass(frozen=True)
class Map:
    """A file's map.

    Attributes:
        path: The file.
        weights: [H, W] the cost of each cell's ground, infinite where it is blocked.
        frame: Where it lies, if that is known.
        notes: What its user should be told.
        picture: [C, H * scale, W * scale] pixels, if the map is a photograph. Its true costs are
            then unknown, and the weights all 1.
    """

    path: Path
    weights: NDArray[np.float64]
    frame: Frame | None = None
    notes: tuple[str, ...] = ()
    picture: NDArray[np.uint8] | None = None

    @property
    def scale(self) -> int:
        """The pixels along a cell's side."""
        return 1 if self.picture is None else self.picture.shape[1] // len(self.weights)

    @functools.cached_property
    def blocked(self) -> NDArray[np.bool_]:
        """[H, W] flags of the walls."""
        return np.isinf(self.weights)

    @property
    def terrain_costs(self) -> list[float]:
        """The costs of its ground other than 1, in rising order."""
        return [cost for cost in np.unique(self.weights).tolist() if cost not in (1, math.inf)]

    def __contains__(self, cell: Cell) -> bool:
        return all(0 <= at < side for at, side in zip(cell, self.weights.shape, strict=True))

    def cell_at(self, x: float, y: float) -> Cell:
        """Return the cell that holds a point in metres. It may be outside the map."""
        corner, step = self._axes
        place = (complex(x, y) - corner) / step
        right, up = (math.floor(part + _ROUNDING) for part in (place.real, place.imag))
        return len(self.weights) - 1 - up, right

    def centre(self, cell: Cell) -> tuple[float, float]:
        """Return the (x, y) of a cell's centre, in metres."""
        corner, step = self._axes
        point = corner + step * complex(cell[1] + 0.5, len(self.weights) - cell[0] - 0.5)
        return round(point.real, 9) + 0.0, round(point.imag, 9) + 0.0  # No negative zero.

    def for_radius(self, radius: float) -> "Map":
        """Block each cell where a disc of `radius` metres would overlap a wall or leave the map.

        The disc is then also clear all along any move that cuts no corner.
        """
        if not 0 <= radius < math.inf:
            raise MapError(f"The radius must be 0 metres or more, not {radius}.")
        reach = radius / self.require_frame().resolution
        # A wall's nearest point to a centre is a corner or a side's middle, so on this lattice.
        solid = np.zeros(2 * np.array(self.weights.shape) + 1, bool)
        solid[1::2, 1::2] = self.blocked
        solid = ndimage.maximum_filter(solid, size=3)
        solid[[0, -1]] = solid[:, [0, -1]] = True
        clearance = ndimage.distance_transform_edt(~solid)[1::2, 1::2] / 2
        weights = np.where(clearance < reach - _ROUNDING, np.inf, self.weights)
        return dataclasses.replace(self, weights=weights)

    def require_frame(self) -> Frame:
        """Return the frame, or raise if the map has none."""
        if self.frame is None:
            raise MapError(f"{self.path} states no size in metres. Give its --resolution.")
        return self.frame

    @property
    def _axes(self) -> tuple[complex, complex]:
        """The bottom left corner, and one cell's step to the right, as x + iy."""
        resolution, x, y, yaw = self.require_frame()
        return complex(x, y), cmath.rect(resolution, yaw)


def read_text(path: Path) -> str:
    """Return a text file's contents."""
    try:
        if path.stat().st_size > _MAX_TEXT_BYTES:
            raise MapError(f"{path} is larger than the limit of {_MAX_TEXT_BYTES // 2**20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise MapError(f"Cannot read {path} as UTF-8 text: {error}.") from None


def check_size(path: Path, width: int, height: int) -> None:
    """Raise if a map has too many cells."""
    if width * height > MAX_CELLS:
        raise MapError(f"{path} is {width} x {height}; the limit is {MAX_CELLS:,} cells.")
