"""Draws both agents' progress over time."""

import math
from collections.abc import Mapping

import numpy as np

from nodeq_envs.canvas import Frame
from nodeq_envs.delay.chart import AGENT_COLOURS, MUTED, TimeChart
from nodeq_envs.delay.rendezvous.journey import Journey, Leg
from nodeq_envs.delay.rendezvous.rules import LEGS, ROUTES, meeting_reward

_APPROACH_LEVEL = -0.5
_LEVELS = {_APPROACH_LEVEL: "approach", 0: "start", LEGS / 2: "halfway", LEGS: "finish"}
_MIN_END_TIME = 7
_WAIT_THICKNESS, _TRAVEL_THICKNESS, _PLAN_THICKNESS = 7, 2.5, 0.7


def draw_journeys(journeys: Mapping[str, Journey], now: float) -> Frame:
    """Returns the chart of what has happened by `now` and of what is nominally to come."""
    ends = [max(now, journey.latest.nominal_arrival) for journey in journeys.values()]
    chart = TimeChart(math.ceil(max([_MIN_END_TIME, *ends])), _LEVELS)
    chart.line([now, now], [_APPROACH_LEVEL, LEGS], MUTED, thickness=1)
    for (agent, journey), colour in zip(journeys.items(), AGENT_COLOURS, strict=False):
        if journey.approach.nominal_arrival > 0:
            _draw_leg(chart, journey.approach, (_APPROACH_LEVEL, 0), now, colour)
        for index, leg in enumerate(journey.legs):
            _draw_leg(chart, leg, (index, index + 1), now, colour)
        decisions = [
            f"wait {leg.departure - leg.decided:.2f}, {ROUTES[leg.route].name}"
            for leg in journey.legs
        ]
        chart.legend(agent, colour, decisions + [""] * journey.legs_left, _TRAVEL_THICKNESS)
    chart.legend("waiting", MUTED, thickness=_WAIT_THICKNESS)
    chart.legend("travelling", MUTED, thickness=_TRAVEL_THICKNESS)
    chart.legend("still to come", MUTED, thickness=_PLAN_THICKNESS)
    return chart.finish(_caption(journeys, now))


def _caption(journeys: Mapping[str, Journey], now: float) -> str:
    if not journeys or not all(journey.is_finished(now) for journey in journeys.values()):
        return f"Rendezvous at time {now:.2f}"
    gap = now - min(journey.latest.arrival for journey in journeys.values())
    return f"Finished at time {now:.2f},  {gap:.2f} apart:  reward {meeting_reward(gap):.3f}"


def _draw_leg(
    chart: TimeChart, leg: Leg, levels: tuple[float, float], now: float, colour: str
) -> None:
    origin, destination = levels
    # The picture of an unfinished leg must not give its hidden arrival away.
    end = leg.arrival if leg.arrival <= now else max(leg.nominal_arrival, now)
    chart.line(
        [leg.decided, leg.departure, end], [origin, origin, destination], colour, _PLAN_THICKNESS
    )
    time = min(now, end)
    level = float(np.interp(time, (leg.departure, end), levels))
    if (waited_until := min(time, leg.departure)) > leg.decided:
        chart.line([leg.decided, waited_until], [origin, origin], colour, _WAIT_THICKNESS)
    chart.line([waited_until, time], [origin, level], colour, _TRAVEL_THICKNESS)
    chart.dot(time, level, colour)
