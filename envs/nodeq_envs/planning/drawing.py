"""A picture of a map and a path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from nodeq_envs.canvas import AMBER, BLUE, GREEN, INK, PAPER, RED, Canvas, Point, faded
from nodeq_envs.planning.grid import HEADINGS

_PIXELS = 384


def point(position: Any, height: int) -> Point:
    """Return the place on the canvas of a (row, column), whose whole numbers are cells' centres."""
    return complex(position[1] + 0.5, height - position[0] - 0.5)


def draw(
    weights: NDArray[np.float64],
    goal: Any,
    path: Sequence[Any],
    photograph: NDArray[np.uint8] | None = None,
    radius: float = 0.35,
) -> Canvas:
    """Draw walls dark and costly ground amber, or else walls in red over a [C, H, W] photograph."""
    height, width = weights.shape
    blocked, side = np.isinf(weights), max(height, width)
    canvas = Canvas(0j, complex(side, height), _PIXELS)
    if photograph is None:
        ground = np.where(blocked, 1, weights)
        tint = ((ground - ground.min()) / max(np.ptp(ground), 1e-9))[..., None]
        paper, amber, ink = (np.array(ImageColor.getrgb(name)) for name in (PAPER, AMBER, INK))
        colours = np.where(blocked[..., None], ink, paper + tint * (amber - paper))
        canvas.raster(0j, complex(width, height), colours.astype(np.uint8))
    else:
        canvas.raster(0j, complex(width, height), np.dstack([*photograph] * 3)[..., :3])
        for cell in np.argwhere(blocked):
            canvas.box(point(cell, height) - (0.5 + 0.5j), 1 + 1j, faded(RED, 0.25))
    points, radius = [point(each, height) for each in path], max(radius, side / 100)
    canvas.disc(point(goal, height), radius * 1.2, GREEN)
    canvas.line(points, BLUE)
    canvas.disc(points[-1], radius, BLUE)
    for state in (goal, path[-1]) if len(goal) > 2 else ():
        nose = np.add(state[:2], np.multiply(radius, HEADINGS[state[2]]))
        canvas.line([point(state, height), point(nose, height)], INK)
    return canvas
