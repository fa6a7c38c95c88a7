"""A line chart over time with a legend, as both tasks render it."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from nodeq_envs.canvas import AMBER, BLUE, GREEN, GREY, INK, RED, WHITE, Canvas, Frame, Point, faded

AGENT_COLOURS = (BLUE, RED, GREEN, AMBER, "#8456c8", "#1ba3b5")
MUTED = "#66727f"

# The layout, in pixels from the lower left corner.
_WIDTH, _HEIGHT = 720, 368
_LEFT, _BOTTOM, _RIGHT, _TOP = 76, 52, 548, 344
_LEGEND_CENTRE = (_RIGHT + _WIDTH) / 2
_LINE_HEIGHT = 15


class TimeChart:
    """Axes from time 0 to `end_time`, spanning the values of `levels`, which label the y axis."""

    def __init__(self, end_time: int, levels: Mapping[float, str]) -> None:
        self._canvas = Canvas(0j, complex(_WIDTH, _HEIGHT), _WIDTH)
        self._end_time = end_time
        self._range = min(levels), max(levels)
        self._legend_position = complex(_LEGEND_CENTRE, _TOP - 6)

        self._canvas.box(complex(_LEFT, _BOTTOM), complex(_RIGHT - _LEFT, _TOP - _BOTTOM), WHITE)
        self._canvas.text(complex((_LEFT + _RIGHT) / 2, _BOTTOM - 36), "time", MUTED)
        for level, label in levels.items():
            self._grid_line([0, end_time], [level, level], label, label_offset=-38)
        for time in range(end_time + 1):
            self._grid_line([time, time], self._range, str(time), label_offset=-16j)

    def line(self, times: ArrayLike, values: ArrayLike, colour: str, thickness: float = 2) -> None:
        self._canvas.line(self._points(times, values), colour, thickness)

    def dot(self, time: float, value: float, colour: str) -> None:
        self._canvas.disc(self._points([time], [value])[0], 5, colour, WHITE)

    def legend(
        self, name: str, colour: str, notes: Sequence[str] = (), thickness: float = 2
    ) -> None:
        """Adds an entry under the previous one: a sample line, its name and lines of notes."""
        position = self._legend_position
        self._canvas.line([position - 64, position - 44], colour, thickness)
        self._canvas.text(position, name, INK, 13)
        for row, note in enumerate(notes, start=1):
            self._canvas.text(position - row * _LINE_HEIGHT * 1j, note, MUTED)
        self._legend_position -= (len(notes) + 1.8) * _LINE_HEIGHT * 1j

    def finish(self, caption: str) -> Frame:
        return self._canvas.finish(caption)

    def _grid_line(
        self, times: ArrayLike, values: ArrayLike, label: str, label_offset: complex
    ) -> None:
        self.line(times, values, faded(GREY, 0.5), thickness=1)
        self._canvas.text(self._points(times, values)[0] + label_offset, label, MUTED)

    def _points(self, times: ArrayLike, values: ArrayLike) -> list[Point]:
        x = np.interp(np.asarray(times), (0, self._end_time), (_LEFT, _RIGHT))
        y = np.interp(np.asarray(values), self._range, (_BOTTOM, _TOP))
        return (x + 1j * y).tolist()
