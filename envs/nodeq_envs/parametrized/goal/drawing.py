"""The picture of Goal."""

import cmath

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.canvas import AMBER, BLUE, GREEN, INK, RED, WHITE, Canvas, Point, faded
from nodeq_envs.parametrized.goal import physics
from nodeq_envs.parametrized.goal.physics import GOAL_LINE, NET_DEPTH, POST, TOUCH_LINE

_STRIPE_WIDTH = 2.5


def draw_goal(
    discs: NDArray[np.void], paths: NDArray[np.complex128], target: Point | None
) -> Canvas:
    """Draw the field, with the last decision's ``target`` and its ``paths``, shaped (ticks, 3)."""
    canvas = Canvas(-3 - 17j, 25 + 17j, width=420)
    _draw_field(canvas)
    canvas.disc(discs[physics.KEEPER]["position"], physics.CATCH_RANGE, faded(RED, 0.2))
    if target is not None:
        for arm in (0.5 + 0.5j, 0.5 - 0.5j):
            canvas.line([target - arm, target + arm], AMBER, thickness=3)
    for path, colour in zip(paths.T, (BLUE, RED, WHITE), strict=True):
        canvas.line(path, colour)

    for index, colour in ((physics.PLAYER, BLUE), (physics.KEEPER, RED)):
        position, radius = discs[index]["position"], physics.PERSON_KIND.radius
        canvas.disc(position, radius, colour, WHITE)
        canvas.line([position, position + cmath.rect(radius, discs[index]["heading"])], WHITE)
    canvas.disc(discs[physics.BALL]["position"], physics.BALL_KIND.radius, WHITE, INK)
    return canvas


def _draw_field(canvas: Canvas) -> None:
    corner, chalk = complex(0, -TOUCH_LINE), faded(WHITE, 0.7)
    canvas.box(-5 - 20j, 35 + 40j, faded(GREEN, 0.75))
    for x in np.arange(0, GOAL_LINE, 2 * _STRIPE_WIDTH):
        canvas.box(corner + x, complex(_STRIPE_WIDTH, 2 * TOUCH_LINE), faded(GREEN, 0.4))
    canvas.box(corner, complex(GOAL_LINE, 2 * TOUCH_LINE), faded(WHITE, 0), chalk)
    canvas.box(complex(GOAL_LINE, -POST), complex(NET_DEPTH, 2 * POST), faded(WHITE, 0.3), WHITE)
    for y in np.linspace(-POST, POST, 15):
        canvas.line([complex(GOAL_LINE, y), complex(GOAL_LINE + NET_DEPTH, y)], chalk, thickness=1)
