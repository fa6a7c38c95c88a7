"""The team's best policy, by backward induction over the legs that are left.

One agent decides at a time, from an observation that holds all that is known, so the team acts as
a single controller.

Counted from the partner's nominal arrival, what follows a decision depends on the wait and on the
partner's remaining time only through the difference of the two nominal arrivals. One table over
that difference therefore serves every remaining time and every wait.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import convolve1d

from nodeq_envs.delay.rendezvous import rules
from nodeq_envs.delay.rendezvous.rules import GAMMA, ROUTES, View

Array = NDArray[np.float64]

_STEP = 0.01


def _grid(low: float, high: float) -> Array:
    return np.linspace(low, high, round((high - low) / _STEP) + 1)


def _midpoints(low: float, high: float) -> Array:
    return _grid(low, high)[:-1] + _STEP / 2


_HORIZON = rules.MAX_NOMINAL_LEG_TIME + 2 * rules.MAX_SPREAD
_OFFSETS = _grid(-_HORIZON, _HORIZON)
_REMAINING_TIMES = _grid(-rules.MAX_SPREAD, rules.MAX_NOMINAL_LEG_TIME)


class Decision(NamedTuple):
    """An action and its expected reward, discounted to the time of the decision."""

    value: float
    route: int
    wait: float


class Plan:
    """The best policy among those that wait only for one of `waits`, which must include 0."""

    def __init__(self, waits: ArrayLike) -> None:
        self._waits = np.asarray(waits, dtype=np.float64)
        # The induction is a recursion that remembers its tables.
        self._values = cache(self._compute_values)
        self._outcomes = cache(self._compute_outcomes)
        self._lone_values = cache(self._compute_lone_values)

    def start_value(self) -> float:
        """Returns the expected discounted reward of an episode."""
        approaches = _midpoints(*rules.APPROACH_TIMES)
        return float(self._value(rules.LEGS, rules.LEGS, rules.ROAD, approaches).mean())

    def decide(self, view: View) -> Decision:
        """Returns the best decision of an agent that has a leg to start."""
        if view.own_legs < 1:
            raise ValueError("This observation is of an agent that has no leg left to start.")
        options = (self._best_wait(view, route) for route in range(len(ROUTES)))
        return max(options, key=lambda decision: decision.value)

    def _best_wait(self, view: View, route: int) -> Decision:
        if view.partner_finished:
            # Waiting would only widen the gap.
            values = self._lone_values(view.own_legs, route)
            value = np.interp(view.time_since_partner_finished, _OFFSETS, values)
            return Decision(float(value), route, 0.0)

        outcomes = self._outcomes(view.own_legs, view.partner_legs, view.partner_route, route)
        # The partner has not arrived yet, which rules out its earliest arrivals.
        ruled_out = round((ROUTES[view.partner_route].spread - view.partner_remaining) / _STEP)
        outcome = outcomes[min(max(ruled_out, 0), len(outcomes) - 1)]
        offsets = self._waits + (ROUTES[route].nominal_time - view.partner_remaining)
        values = np.interp(offsets, _OFFSETS, outcome)
        best = values.argmax()
        value = GAMMA**view.partner_remaining * values[best]
        return Decision(float(value), route, float(self._waits[best]))

    def _value(self, legs: int, partner_legs: int, partner_route: int, remaining: Array) -> Array:
        """The value of deciding while the partner is nominally `remaining` from arriving."""
        values = self._values(legs, partner_legs, partner_route)
        return np.interp(remaining, _REMAINING_TIMES, values)

    def _compute_values(self, legs: int, partner_legs: int, partner_route: int) -> Array:
        views = (
            View(legs, partner_legs, partner_route, remaining, False, 0.0)
            for remaining in _REMAINING_TIMES.tolist()
        )
        return np.array([self.decide(view).value for view in views])

    def _lone_value(self, legs: int, since: Array) -> Array:
        """The value of arriving with `legs` to go, `since` after the partner has finished."""
        if legs == 0:
            return rules.meeting_reward(since)
        values = np.max([self._lone_values(legs, route) for route in range(len(ROUTES))], axis=0)
        return np.interp(since, _OFFSETS, values)

    def _compute_lone_values(self, legs: int, route: int) -> Array:
        """The value of leaving at once by `route`, for each of `_OFFSETS` as the time since."""
        _, nominal_time, spread = ROUTES[route]
        times = nominal_time + _midpoints(-spread, spread)
        return (GAMMA**times * self._lone_value(legs - 1, _OFFSETS[:, None] + times)).mean(axis=1)

    def _compute_outcomes(
        self, legs: int, partner_legs: int, partner_route: int, route: int
    ) -> Array:
        """The value of taking `route`, with time counted from the partner's nominal arrival.

        Entry `[i, j]` holds for the own nominal arrival `_OFFSETS[j]`, given that the partner's
        arrival is not among its `i` earliest.
        """
        spread = ROUTES[partner_route].spread
        own, partner = _OFFSETS, _midpoints(-spread, spread)[:, None]
        lead = partner - own
        legs_after = legs - 1

        if legs_after:
            if_first = GAMMA**own * self._value(legs_after, partner_legs, partner_route, -own)
        else:
            if_first = GAMMA**partner * self._lone_value(partner_legs, lead)
        outcomes = _average_over_noise((lead > 0) * if_first, route)

        if partner_legs:
            # The partner decides next and sees only the nominal arrival, so the noise settles no
            # more than who is first.
            if_second = GAMMA**partner * self._value(partner_legs, legs_after, route, -lead)
            outcomes += _average_over_noise((lead < 0).astype(float), route) * if_second
        else:
            if_second = GAMMA**own * self._lone_value(legs_after, -lead)
            outcomes += _average_over_noise((lead < 0) * if_second, route)

        counts = np.arange(1, len(outcomes) + 1)[:, None]
        return (outcomes[::-1].cumsum(axis=0) / counts)[::-1]


def _average_over_noise(by_arrival: Array, route: int) -> Array:
    """Turns a function of the true arrival into its mean by nominal arrival (trapezoid rule)."""
    weights = np.ones_like(_grid(-ROUTES[route].spread, ROUTES[route].spread))
    weights[[0, -1]] = 0.5
    return convolve1d(by_arrival, weights / weights.sum(), mode="nearest")


@cache
def optimal_plan() -> Plan:
    """Returns the plan whose waits are as fine as the induction's time grid."""
    return Plan(_grid(0.0, rules.MAX_WAIT))
