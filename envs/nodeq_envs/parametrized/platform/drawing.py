"""The picture of Platform."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.canvas import BLUE, GREEN, INK, RED, WHITE, Canvas, Point, faded
from nodeq_envs.parametrized.platform import physics

_BODY_SIZE = complex(physics.BODY_WIDTH, physics.BODY_HEIGHT)
_TICKS_BETWEEN_GHOSTS = 24


def draw_platform(bodies: NDArray[np.void], path: Iterable[Point]) -> Canvas:
    """Draw the world, and the ``path`` that the player took during the last decision."""
    canvas = Canvas(-20 + 0j, complex(physics.WORLD_WIDTH + 45, 165), width=880)
    for left, right in physics.PLATFORMS:
        canvas.box(left, complex(right - left, physics.FLOOR), faded(INK, 0.7))
        canvas.box(complex(left, physics.FLOOR - 5), complex(right - left, 5), GREEN)
    flag_foot = complex(physics.WORLD_WIDTH - 1, physics.FLOOR)
    canvas.line([flag_foot, flag_foot + 62j], INK)
    canvas.polygon([flag_foot + 62j, flag_foot + 28 + 52j, flag_foot + 42j], GREEN)

    corners = list(path)
    for corner in corners[::_TICKS_BETWEEN_GHOSTS]:
        canvas.box(corner, _BODY_SIZE, faded(BLUE, 0.16))
    canvas.line([corner + _BODY_SIZE / 2 for corner in corners], faded(BLUE, 0.7))

    player, *enemies = bodies
    for enemy in enemies:
        _draw_body(canvas, enemy, RED)
    _draw_body(canvas, player, BLUE)
    return canvas


def _draw_body(canvas: Canvas, body: np.void, colour: str) -> None:
    corner = complex(body["x"], body["y"])
    facing = -1 if body["vx"] < 0 else 1
    eye = corner + _BODY_SIZE / 2 + complex(3.5 * facing, 7)
    canvas.box(corner, _BODY_SIZE, colour)
    canvas.disc(eye, 4, WHITE)
    canvas.disc(eye + 1.5 * facing, 2, INK)
