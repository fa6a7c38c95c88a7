"""The picture shared by the tasks in which an agent makes for a round target."""

from collections.abc import Sequence

from nodeq_envs.canvas import BLUE, GREEN, GREY, WHITE, Canvas, Point, faded

_AGENT_RADIUS = 0.04


def draw_arena(
    trail: Sequence[Point], pointing: complex, target: Point, target_radius: float
) -> Canvas:
    """Draw the square [-1, 1] x [-1, 1], a target, and an agent at the end of its trail.

    The agent carries an arrowhead in the direction of ``pointing``, unless that is 0.
    """
    # Not every task has walls, so the view widens to keep the whole trail in sight.
    reach = 0.22 + max(1.0, *(max(abs(p.real), abs(p.imag)) for p in (*trail, target)))
    canvas = Canvas(-complex(reach, reach), complex(reach, reach), width=440)
    canvas.box(-1 - 1j, 2 + 2j, WHITE, GREY)
    for offset in (-0.5, 0.0, 0.5):
        canvas.line([offset - 1j, offset + 1j], faded(GREY, 0.5), thickness=1)
        canvas.line([offset * 1j - 1, offset * 1j + 1], faded(GREY, 0.5), thickness=1)
    canvas.disc(target, target_radius, faded(GREEN, 0.25), GREEN)
    canvas.disc(target, 0.015, GREEN)

    canvas.line(trail, faded(BLUE, 0.45))
    for point in trail:
        canvas.disc(point, 0.008, BLUE)
    agent = trail[-1]
    if pointing:
        ahead = _AGENT_RADIUS * pointing / abs(pointing)
        canvas.polygon([agent + ahead * 1j, agent + 2.5 * ahead, agent - ahead * 1j], BLUE)
    canvas.disc(agent, _AGENT_RADIUS, BLUE, WHITE)
    return canvas
