"""Draws a round's disagreement curves."""

import numpy as np

from nodeq_envs.canvas import GREY, Frame
from nodeq_envs.delay.chart import AGENT_COLOURS, TimeChart
from nodeq_envs.delay.consensus.dynamics import Round
from nodeq_envs.delay.consensus.rules import ROUND_TIME, ROUNDS


def draw_round(played: Round | None, number: int) -> Frame:
    """Returns the chart of round `number`, or empty axes if none has been played."""
    if played is None:
        return _axes(peak=1.0).finish("Disagreement: no round played yet")

    chart = _axes(peak=np.abs(played.disagreements).max())
    times = np.linspace(0, ROUND_TIME, len(played.disagreements))
    curves = played.disagreements.T
    for curve in curves[len(AGENT_COLOURS) :]:
        chart.line(times, curve, GREY)
    for index, colour in enumerate(AGENT_COLOURS[: len(curves)]):
        chart.line(times, curves[index], colour)
        action = f"gain {played.gains[index]:.2f}, delay {played.delays[index]:.3f}"
        chart.legend(f"agent_{index}", colour, [action])
    if (unlisted := len(curves) - len(AGENT_COLOURS)) > 0:
        chart.legend(f"and {unlisted} more", GREY)
    return chart.finish(
        f"Disagreement in round {number} of {ROUNDS}:  k = {played.stiffness:.2f},  "
        f"decay rate {played.decay_rate:.3f}"
    )


def _axes(peak: float) -> TimeChart:
    # A power of two keeps the scale steady from one round to the next.
    limit = 2 ** np.ceil(np.log2(peak))
    levels = {level: f"{level:g}" for level in np.linspace(-limit, limit, 5).tolist()}
    return TimeChart(round(ROUND_TIME), levels)
