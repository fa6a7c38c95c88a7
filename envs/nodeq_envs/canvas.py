"""Anti-aliased drawing in world coordinates, and the palette that the environments share."""

import functools
from collections.abc import Iterable

import gymnasium
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from nodeq_envs.arguments import checked_option

#: A position as ``x + y * 1j``, with y pointing up.
Point = complex
Frame = NDArray[np.uint8]

PAPER = "#f7f6f2"
WHITE = "#ffffff"
INK = "#27313d"
GREY = "#c4c9cf"
BLUE = "#2a6fdb"
RED = "#dc4b3e"
GREEN = "#2f9e63"
AMBER = "#f2a61d"

# Pillow does not smooth edges, so shapes are drawn this many times too large and then reduced.
_OVERSAMPLING = 3
_CAPTION_HEIGHT = 32


def faded(colour: str, opacity: float) -> str:
    """Return a translucent version of a ``#rrggbb`` colour."""
    return f"{colour}{round(255 * opacity):02x}"


@functools.cache
def _font(size: int) -> ImageFont.ImageFont | ImageFont.FreeTypeFont:
    return ImageFont.load_default(size * _OVERSAMPLING)


class Canvas:
    """A picture of the rectangle between two corners, with a caption above it.

    Positions and radii are in world units. ``width``, line thicknesses and text sizes are in
    pixels of the finished frame.
    """

    def __init__(self, lower_left: Point, upper_right: Point, width: int) -> None:
        extent = upper_right - lower_left
        # Video encoders want even dimensions.
        height = 2 * round(width * extent.imag / extent.real / 2) + _CAPTION_HEIGHT
        self._origin = lower_left
        self._scale = width * _OVERSAMPLING / extent.real
        self._image = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), PAPER)
        self._draw = ImageDraw.Draw(self._image, "RGBA")

    def line(self, points: Iterable[Point], colour: str, thickness: float = 2) -> None:
        """Join the points in order."""
        pixels = [self._pixel(point) for point in points]
        if len(pixels) > 1:
            self._draw.line(pixels, colour, round(thickness * _OVERSAMPLING), joint="curve")

    def polygon(self, points: Iterable[Point], fill: str) -> None:
        """Fill the shape that the points enclose."""
        self._draw.polygon([self._pixel(point) for point in points], fill)

    def box(self, corner: Point, size: complex, fill: str, outline: str | None = None) -> None:
        """Draw the upright rectangle whose lower-left corner is given."""
        self._draw.rectangle(self._bounds(corner, size), fill, outline, 2 * _OVERSAMPLING)

    def disc(self, centre: Point, radius: float, fill: str, outline: str | None = None) -> None:
        """Draw a filled circle."""
        reach = complex(radius, radius)
        self._draw.ellipse(self._bounds(centre - reach, 2 * reach), fill, outline, _OVERSAMPLING)

    def raster(self, corner: Point, size: complex, colours: Frame) -> None:
        """Stretch (rows, columns, 3) colours over an upright rectangle."""
        left, top, right, bottom = map(round, self._bounds(corner, size))
        pixels = (max(1, right - left), max(1, bottom - top))
        picture = Image.fromarray(colours).resize(pixels, Image.Resampling.NEAREST)
        self._image.paste(picture, (left, top))

    def text(self, position: Point, words: str, colour: str = INK, size: int = 12) -> None:
        """Write words centred on a position."""
        self._draw.text(self._pixel(position), words, colour, _font(size), anchor="mm")

    def finish(self, caption: str) -> Frame:
        """Add the caption and return the picture, shaped (height, width, 3)."""
        bar_height = _CAPTION_HEIGHT * _OVERSAMPLING
        self._draw.rectangle((0, 0, self._image.width, bar_height), INK)
        self._draw.text((bar_height / 3, bar_height / 2), caption, WHITE, _font(14), anchor="lm")
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _pixel(self, point: Point) -> tuple[float, float]:
        offset = (point - self._origin) * self._scale
        return offset.real, self._image.height - offset.imag

    def _bounds(self, corner: Point, size: complex) -> tuple[float, float, float, float]:
        left, bottom = self._pixel(corner)
        right, top = self._pixel(corner + size)
        return left, top, right, bottom


class DrawnEnv[Observation, Action](gymnasium.Env[Observation, Action]):
    """A task whose ``render_mode`` is ``"rgb_array"`` or None."""

    def __init__(self, render_mode: str | None) -> None:
        self.render_mode = checked_option("render_mode", render_mode, ("rgb_array", None))

    def render(self) -> Frame | None:  # type: ignore[override]
        """Return a captioned picture of the present state."""
        if self.render_mode is None:
            gymnasium.logger.warn("Nothing to render: make the task with render_mode='rgb_array'.")
            return None
        return self._frame()

    def _frame(self) -> Frame:
        raise NotImplementedError
