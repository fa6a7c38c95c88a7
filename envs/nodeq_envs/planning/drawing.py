"""A picture of a map and a path."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from nodeq_envs.canvas import AMBER, BLUE, GREEN, INK, PAPER, Canvas, Frame
from nodeq_envs.planning.grid import Cell

_PIXELS = 384


def draw(weights: NDArray[np.float64], goal: Cell, path: Sequence[Cell], caption: str) -> Frame:
    """Draw walls dark, and ground the more amber the more it costs."""
    height, width = weights.shape
    blocked = np.isinf(weights)
    ground = np.where(blocked, 1, weights)
    tint = ((ground - ground.min()) / max(np.ptp(ground), 1e-9))[..., None]
    paper, amber, ink = (np.array(ImageColor.getrgb(name)) for name in (PAPER, AMBER, INK))
    colours = np.where(blocked[..., None], ink, paper + tint * (amber - paper))

    side = max(height, width)
    canvas = Canvas(0j, complex(side, height), _PIXELS)
    canvas.raster(0j, complex(width, height), colours.astype(np.uint8))
    target, *points = (complex(column + 0.5, height - row - 0.5) for row, column in (goal, *path))
    radius = max(0.35, side / 100)
    canvas.disc(target, radius * 1.2, GREEN)
    canvas.line(points, BLUE)
    canvas.disc(points[-1], radius, BLUE)
    return canvas.finish(caption)
