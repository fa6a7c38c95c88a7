"""The Catch Point and Hard Move environments, which push the same point mass."""

import functools
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from nodeq_envs.arguments import checked_integer
from nodeq_envs.canvas import Canvas
from nodeq_envs.parametrized.arena import draw_arena
from nodeq_envs.parametrized.base import (
    SYMMETRIC,
    UNBOUNDED,
    Interval,
    Observation,
    Outcome,
    ParametrizedEnv,
    task_metadata,
)

_DT = 0.1
_VELOCITY_KEPT = 0.75
_FULL_FORCE = 2.0
_TARGET_RADIUS = 0.2
_SUCCESS_BONUS = 20.0
_MOVE = 0
_MISSES_ALLOWED = 11
_MOST_ACTUATORS = 16


class _PointMass(ParametrizedEnv):
    """A damped mass and a target on a plane without walls."""

    start_ranges: Mapping[str, Interval] = MappingProxyType(
        dict.fromkeys(("x", "y", "target_x", "target_y"), SYMMETRIC)
    )
    clips_parameters = False

    def __init__(
        self, parameter_bounds: Sequence[tuple[Interval, ...]], render_mode: str | None
    ) -> None:
        super().__init__(parameter_bounds, [UNBOUNDED] * 4, render_mode)

    def _begin(self, start: Mapping[str, float]) -> None:
        self._position = complex(start["x"], start["y"])
        self._target = complex(start["target_x"], start["target_y"])
        self._velocity = 0j
        self._trail = [self._position]

    def _push(self, force: complex, *, may_succeed: bool) -> Outcome:
        self._velocity = _VELOCITY_KEPT * self._velocity + _DT * force
        self._position += _DT * self._velocity
        if self.render_mode is not None:
            self._trail.append(self._position)
        distance = abs(self._target - self._position)
        if may_succeed and distance <= _TARGET_RADIUS:
            return Outcome(_SUCCESS_BONUS - distance**2, terminated=True, success=True)
        return Outcome(-(distance**2))

    def _observe(self) -> Observation:
        velocity, offset = self._velocity, self._target - self._position
        return np.array((velocity.real, velocity.imag, offset.real, offset.imag), dtype=np.float32)

    def _draw(self) -> Canvas:
        return draw_arena(self._trail, self._velocity, self._target, _TARGET_RADIUS)


class CatchPoint(_PointMass):
    """Push a mass up to a target and catch it, with a limited number of tries.

    The task is by Li, Tang, Zheng et al. (HyAR, ICLR 2022), after Fan et al. (2019), and follows
    their released scripts. Under a force f, a decision sets the velocity v to 0.75 v + 0.1 f and
    then moves the mass by 0.1 v. There are no walls and no noise.

    Actions:
        0. move, p in [-1, 1], not clipped: the force 2 (sin(pi p), cos(pi p)).
        1. catch, no parameter: no force. It is a miss unless the mass ends within 0.2 of the
           target.

    Observation:
        Four numbers: the velocity, and the target's position relative to the mass. The count of
        misses is hidden.

    Reward:
        Minus the squared distance to the target after the move, plus 20 for a catch.

    Start:
        At rest, with ``x``, ``y``, ``target_x`` and ``target_y`` from U(-1, 1).

    Ending:
        Terminates on a catch, which is the success, and with reward 0 on whatever decision follows
        the eleventh miss. Truncated after 25 decisions, too few for the farthest targets.

    Args:
        render_mode: ``"rgb_array"`` or None.
    """

    metadata = task_metadata("move", "catch", fps=8)

    def __init__(self, *, render_mode: str | None = None) -> None:
        super().__init__([(SYMMETRIC,), ()], render_mode)

    def _begin(self, start: Mapping[str, float]) -> None:
        super()._begin(start)
        self._misses = 0

    def _decide(self, choice: int, parameters: list[float]) -> Outcome:
        if choice == _MOVE:
            bearing = math.pi * parameters[0]
            force = _FULL_FORCE * complex(math.sin(bearing), math.cos(bearing))
        else:
            force = 0j
        outcome = self._push(force, may_succeed=choice != _MOVE)
        if self._misses >= _MISSES_ALLOWED:
            return Outcome(0.0, terminated=True)
        if choice != _MOVE and not outcome.success:
            self._misses += 1
        return outcome


class HardMove(_PointMass):
    """Push a mass to a target by switching on any subset of ``n`` actuators.

    The task is by Li, Tang, Zheng et al. (HyAR, ICLR 2022), and follows their released scripts.
    The physics, observation and start are those of ``CatchPoint``. A start may also state ``n``,
    which must then be the environment's own.

    Actions:
        2**n choices, each with one parameter p in [-1, 1], not clipped. Actuator j is the unit
        vector at j / n of a full turn, rounded to 3 decimals. The binary digits of the choice, the
        most significant first, switch on actuators 0 to n - 1. With S their sum and M the length
        of the longest such sum, the force is 2 p S / M. Many choices are alike or give no force.

    Reward:
        Minus the squared distance to the target after the move, plus 20 on success.

    Ending:
        Terminates in success within 0.2 of the target. Truncated after 30 decisions.

    Args:
        n: The number of actuators, from 1 to 16. Published results use 4, 6, 8 and 10.
        render_mode: ``"rgb_array"`` or None.
    """

    metadata = task_metadata(fps=8)

    def __init__(self, *, n: int = 4, render_mode: str | None = None) -> None:
        self.n = checked_integer("n", n, 1, _MOST_ACTUATORS)
        self.start_ranges = {**self.start_ranges, "n": (self.n, self.n)}
        self._forces = _full_forces(self.n)
        super().__init__([(SYMMETRIC,)] * len(self._forces), render_mode)

    def _begin(self, start: Mapping[str, float]) -> None:
        if start["n"] != self.n:
            raise ValueError(f"The start is for n={start['n']:g}, but this task has n={self.n}.")
        super()._begin(start)

    def _decide(self, choice: int, parameters: list[float]) -> Outcome:
        return self._push(parameters[0] * self._forces[choice], may_succeed=True)


@functools.cache
def _full_forces(actuators: int) -> tuple[complex, ...]:
    """Return each choice's force at p = 1."""
    sums = [0j]
    for index in range(actuators):
        angle = math.tau * index / actuators
        actuator = complex(round(math.cos(angle), 3), round(math.sin(angle), 3))
        # Each actuator appends one binary digit to the choice.
        sums = [total for off in sums for total in (off, off + actuator)]
    longest = max(map(abs, sums))
    return tuple(_FULL_FORCE * total / longest for total in sums)
