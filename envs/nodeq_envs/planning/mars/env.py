"""The Mars rover task of Value Iteration Networks (Tamar et al., 2016)."""

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.arguments import checked_integer, checked_positive, is_finite_number
from nodeq_envs.canvas import Frame
from nodeq_envs.planning.drawing import draw
from nodeq_envs.planning.mars.terrain import load_terrain
from nodeq_envs.planning.walk import GridWalk, Scene

_CELL_PIXELS = 8
_TEST_SHARE = 0.25
_LEAST_BLOCKED, _MOST_BLOCKED = 0.05, 0.5


class MarsRover(GridWalk):
    """Reach a goal on a patch of terrain, seeing only a picture of it.

    Moves, rewards, starts and endings are those of `GridWorld`, with no ring of wall. A cell is
    8 x 8 pixels. It is blocked if any of them is steep or has no data. Slopes come from central
    differences of the elevation, and are never observed.

    Observation:
        ``map``: [1, 8 * size, 8 * size] brightness, 0 where there is no data. With no ``image`` it
        is shading rendered from the elevation, which is not the paper's task.
        ``goal`` and ``position``: (row, column) of a cell.

    Start:
        A patch lies anywhere within the split's region, and has from 5% to 50% of its cells
        blocked. The test region is the last quarter of the raster's longer side, or one patch if
        that is more. No pixel is in both regions.

    Args:
        elevation: A raster of metres. By default, the ground is synthetic.
        image: A raster of the same ground's brightness.
        pixel_size: Metres, for an elevation with no coordinate system.
        slope: The degrees from which a pixel is steep.
        quantile: If given, the share of cells with data that are free. It replaces ``slope``.
        size: The cells along a patch's side.
        corner_cutting, moves, split, curriculum, render_mode: As in `GridWorld`.

    Attributes:
        terrain: The whole ground.
        data_origin: Whether the picture is synthetic, a shading or a photograph.
    """

    def __init__(
        self,
        elevation: str | None = None,
        image: str | None = None,
        pixel_size: float | None = None,
        slope: float = 10.0,
        quantile: float | None = None,
        size: int = 16,
        corner_cutting: bool = True,
        moves: int = 8,
        split: str = "train",
        curriculum: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._side = _CELL_PIXELS * checked_integer("size", size, 4, 256)
        picture = spaces.Box(0, 255, (1, self._side, self._side), np.uint8)
        super().__init__(
            picture, (size, size), moves, corner_cutting, split, curriculum, render_mode
        )
        if pixel_size is not None:
            checked_positive("pixel_size", pixel_size)
        self.terrain = load_terrain(elevation, image, pixel_size)
        self.data_origin, name = self.terrain.origin, elevation or "The synthetic ground"
        self._region = self._region_of(self.terrain.slopes.shape, name)

        if quantile is None:
            self._limit = checked_positive("slope", slope)
        elif is_finite_number(quantile) and 0 < quantile < 1:
            steepest = _steepest(self.terrain.slopes)
            self._limit = float(np.quantile(np.append(steepest[steepest < 90], 0), quantile))
        else:
            raise ValueError(f"quantile must lie between 0 and 1, not {quantile!r}.")
        self._corners = _usable_corners(self.terrain.slopes[self._region] >= self._limit, size)
        if not len(self._corners):
            raise ValueError(
                f"{name} has no patch in its {split} region with 5% to 50% of the cells blocked, "
                f"at {self._limit:.3g} degrees. Set slope or quantile, or crop the raster."
            )

    def _region_of(self, shape: tuple[int, ...], name: str) -> tuple[slice, slice]:
        if min(shape) < self._side or max(shape) < 2 * self._side:
            raise ValueError(
                f"{name} has {shape[0]} x {shape[1]} pixels, too few for a training and a test "
                f"patch of {self._side} x {self._side}. Lower size."
            )
        border = max(shape) - max(self._side, int(_TEST_SHARE * max(shape)))
        part = slice(border, None) if self._is_test else slice(border)
        return (part, slice(None)) if shape[0] > shape[1] else (slice(None), part)

    def _draw_scene(self) -> Scene | None:
        slopes, picture = self.terrain.slopes[self._region], self.terrain.picture[self._region]
        # Shifting a patch by a few pixels gives it other cells.
        aligned = self.np_random.choice(self._corners)
        corner = aligned + self.np_random.integers(_CELL_PIXELS, size=2)
        top, left = np.minimum(corner, np.subtract(slopes.shape, self._side))
        patch = np.s_[top : top + self._side, left : left + self._side]
        blocked = _steepest(slopes[patch]) >= self._limit
        if not _LEAST_BLOCKED <= blocked.mean() <= _MOST_BLOCKED:
            return None
        weights = np.where(blocked, np.inf, 1.0)
        return Scene(picture[patch][None], weights, self._random_cell(~blocked))

    def _frame(self) -> Frame:
        canvas = draw(self.grid.weights, self.scene.goal, self._path, self.scene.picture)
        return canvas.finish(f"{self.data_origin}    cost {self._cost:.2f}")


def _steepest(slopes: NDArray) -> NDArray:
    """[H, W] pixels -> the maximum over each whole cell."""
    rows, columns = (side // _CELL_PIXELS for side in slopes.shape)
    whole = slopes[: rows * _CELL_PIXELS, : columns * _CELL_PIXELS]
    return whole.reshape(rows, _CELL_PIXELS, -1).max(axis=1).reshape(rows, columns, -1).max(axis=2)


def _usable_corners(steep: NDArray[np.bool_], size: int) -> NDArray[np.int64]:
    """Return the [N, 2] top left pixels of the patches that have a fitting share of obstacles."""
    shares = _steepest(steep)
    for axis in (0, 1):
        shares = np.lib.stride_tricks.sliding_window_view(shares, size, axis).mean(axis=2)
    return _CELL_PIXELS * np.argwhere((shares >= _LEAST_BLOCKED) & (shares <= _MOST_BLOCKED))
