"""Ground of several costs, which the agent sees only in an overhead picture."""

import os
from pathlib import Path

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from nodeq_envs.arguments import checked_integer
from nodeq_envs.canvas import Frame
from nodeq_envs.planning import layouts
from nodeq_envs.planning.drawing import draw
from nodeq_envs.planning.walk import GridWalk, Scene

# Track, grass, scrub, mud and water. Grass and scrub differ only in grain, as do track and mud,
# once the light is allowed for.
_COSTS = np.array([1, 2, 4, 8, np.inf])
_COLOURS = np.array(
    [(160, 135, 100), (85, 135, 70), (75, 120, 62), (130, 108, 80), (60, 95, 135)], np.float32
)
_GRAINS = np.array([0.04, 0.06, 0.25, 0.18, 0.05], np.float32)
_LIGHT, _SENSOR_NOISE = (0.7, 1.3), 8
_MAX_SIDE = 2048


class Terrain(GridWalk):
    """Cross patches of track, grass, scrub and mud at least cost, and keep out of the water.

    Moves, rewards, starts and endings are those of `GridWorld`, with eight moves, corner cutting
    and no ring of wall. The four kinds of ground cost 1, 2, 4 and 8. A move costs its length times
    the mean of the two cells that it joins, so a path costs the same both ways.

    Observation:
        ``map``: [3, pixels * size, pixels * size] a synthetic RGB picture, with noise and uneven
        light. ``goal`` and ``position``: (row, column) of a cell.

    Args:
        size: The cells along a side.
        pixels: The pixels along a cell's side.
        split, curriculum, render_mode: As in `GridWorld`.
    """

    data_origin = "synthetic"

    def __init__(
        self,
        size: int = 16,
        pixels: int = 8,
        split: str = "train",
        curriculum: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._pixels = checked_integer("pixels", pixels, 2, 64)
        side = pixels * checked_integer("size", size, 4, _MAX_SIDE // pixels)
        picture = spaces.Box(0, 255, (3, side, side), np.uint8)
        super().__init__(picture, (size, size), 8, True, split, curriculum, render_mode)

    def save_drawings(self, folder: str | os.PathLike[str], count: int, seed: int = 0) -> None:
        """Write ``count`` pictures, and a copy of each with the expert's path drawn on it."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            observation, _ = self.reset(seed=None if index else seed)
            image = Image.fromarray(np.moveaxis(observation["map"], 0, 2))
            image.save(Path(folder, f"{index}.png"), compress_level=1)
            centres = (np.array(self.expert_path)[:, ::-1] + 0.5) * self._pixels - 0.5
            width = max(1, self._pixels // 4)
            ImageDraw.Draw(image).line(centres.ravel().tolist(), "red", width, "curve")
            image.save(Path(folder, f"{index}.path.png"), compress_level=1)

    def _draw_scene(self) -> Scene | None:
        kinds = layouts.terrain(self.np_random, self._shape, len(_COSTS))
        weights = _COSTS[kinds]
        if not self._is_in_split(kinds.tobytes()) or np.isinf(weights).all():
            return None
        goal = self._random_cell(np.isfinite(weights))
        return Scene(self._photograph(kinds), weights, goal, symmetric=True)

    def _photograph(self, kinds: NDArray[np.int64]) -> NDArray[np.uint8]:
        rng, ground = self.np_random, kinds.repeat(self._pixels, 0).repeat(self._pixels, 1)
        noise = rng.standard_normal((4, *ground.shape), np.float32)
        # The light varies linearly between the four corners.
        ramp = np.linspace((1, 0), (0, 1), len(ground), dtype=np.float32)
        light = ramp @ rng.uniform(*_LIGHT, (2, 2)).astype(np.float32) @ ramp.T
        colours = _COLOURS.T[:, ground] * (light * (1 + _GRAINS[ground] * noise[3]))
        return (colours + _SENSOR_NOISE * noise[:3]).clip(0, 255).astype(np.uint8)

    def _frame(self) -> Frame:
        canvas = draw(self.grid.weights, self.scene.goal, self._path, self.scene.picture)
        return canvas.finish(f"{self.data_origin}    cost {self._cost:.2f}")
