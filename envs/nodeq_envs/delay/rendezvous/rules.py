"""The constants, the observation and the reward of the rendezvous task."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.delay.actions import DelayActions


class Route(NamedTuple):
    """A way to travel, whose time is uniform on `nominal_time ± spread`."""

    name: str
    nominal_time: float
    spread: float


ROUTES = (Route("road", 1.7, 0.1), Route("shortcut", 1.0, 0.5))
ROAD, SHORTCUT = range(len(ROUTES))
LEGS = 2
MAX_WAIT = 3.0
ACTIONS = DelayActions(len(ROUTES), MAX_WAIT)

# The range of the nominal time that agent 1 spends on a road before its first leg.
APPROACH_TIMES = (0.1, 3.0)
TOLERANCE = 0.15
GAMMA = 0.9

MAX_SPREAD = max(route.spread for route in ROUTES)
MAX_NOMINAL_LEG_TIME = MAX_WAIT + max(route.nominal_time for route in ROUTES)


class View(NamedTuple):
    """The entries of an observation, in order. `TimedRendezvous` describes them."""

    own_legs: int
    partner_legs: int
    partner_route: int
    partner_remaining: float
    partner_finished: bool
    time_since_partner_finished: float

    @classmethod
    def from_observation(cls, observation: NDArray[np.float32]) -> "View":
        own_legs, partner_legs, route, remaining, finished, since = map(float, observation)
        return cls(
            round(own_legs), round(partner_legs), round(route), remaining, bool(finished), since
        )


def observation_space() -> spaces.Box:
    low = View(0, 0, ROAD, -MAX_SPREAD, False, 0.0)
    high = View(LEGS, LEGS, SHORTCUT, MAX_NOMINAL_LEG_TIME, True, MAX_NOMINAL_LEG_TIME)
    return spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


def meeting_reward(gap: float | NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the reward for finishing `gap` time units apart."""
    return np.exp(-0.5 * (gap / TOLERANCE) ** 2)
