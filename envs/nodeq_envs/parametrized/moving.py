"""The Moving and Sliding environments."""

import cmath
import math
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from nodeq_envs.canvas import Canvas
from nodeq_envs.parametrized.arena import draw_arena
from nodeq_envs.parametrized.base import (
    SYMMETRIC,
    UNIT,
    Observation,
    Outcome,
    ParametrizedEnv,
    task_metadata,
)

_ACCELERATE, _TURN = 0, 1
_DT = 0.005
_MAX_ACCELERATION = 0.5
_MAX_TURN = math.pi / 2
_BRAKING = 0.1
_TARGET_RADIUS = 0.1
_TARGET_RANGE = (-0.9, 0.9)
_STEP_COST = 0.001
_TIME_LIMIT = 200

# There is no speed cap, so the bounds are those of accelerating on every decision.
_TOP_SPEED = _MAX_ACCELERATION * (_TIME_LIMIT + 1)
_REACH = 1 + _DT * _TOP_SPEED
_OBSERVATION_BOUNDS = (
    *[(-_REACH, _REACH)] * 2,
    (0.0, _TOP_SPEED),
    *[SYMMETRIC] * 4,
    (0.0, math.sqrt(2) * (_REACH + 1)),
    UNIT,
    (0.0, (_TIME_LIMIT + 1) / _TIME_LIMIT),
)


class Moving(ParametrizedEnv):
    """Steer to a target and stop on it.

    The task behaves as Thomas Hirtz's ``gym-hybrid`` does, which follows Xiong et al. (2018) and
    Fan et al. (2019). After each action the agent advances by 0.005 times its speed, along its
    heading. There is no noise.

    Actions:
        0. accelerate, p in [0, 1]: add 0.5 p to the speed, which has no cap.
        1. turn, p in [-1, 1]: add p quarter turns to the heading.
        2. brake, no parameter: take 0.1 off the speed, down to 0.

        Parameters are clipped to their range.

    Observation:
        Ten numbers: x, y, speed, the heading's cosine and sine, the target's x and y, the distance
        d to its centre, 1 if d <= 0.1 or else 0, and the number of decisions made / 200.

    Reward:
        The decrease of d, less 0.001, plus 1 on success. A failure earns exactly -1.

    Start:
        At rest, with ``x`` and ``y`` from U(-1, 1), the heading ``theta`` from U(0, 2 pi), and
        ``target_x`` and ``target_y`` from U(-0.9, 0.9).

    Ending:
        Terminates in success when d < 0.1 and the speed is exactly 0. Terminates in failure when
        the agent leaves [-1, 1] x [-1, 1], and on decision 201.

    Args:
        render_mode: ``"rgb_array"`` or None.
    """

    metadata = task_metadata("accelerate", "turn", "brake", fps=15)
    start_ranges = MappingProxyType(
        {
            "x": SYMMETRIC,
            "y": SYMMETRIC,
            "theta": (0.0, math.tau),
            "target_x": _TARGET_RANGE,
            "target_y": _TARGET_RANGE,
        }
    )

    def __init__(self, *, render_mode: str | None = None) -> None:
        super().__init__([(UNIT,), (SYMMETRIC,), ()], _OBSERVATION_BOUNDS, render_mode)

    def _begin(self, start: Mapping[str, float]) -> None:
        self._position = complex(start["x"], start["y"])
        self._target = complex(start["target_x"], start["target_y"])
        self._distance = abs(self._target - self._position)
        self._heading = self._course = start["theta"]
        self._speed = 0.0
        self._decisions = 0
        self._trail = [self._position]

    def _accelerate(self, gain: float) -> None:
        self._speed += gain

    def _turn(self, angle: float) -> None:
        self._heading = self._course = (self._heading + angle) % math.tau

    def _brake(self) -> None:
        self._speed = max(self._speed - _BRAKING, 0.0)
        if self._speed == 0:
            self._course = self._heading

    def _decide(self, choice: int, parameters: list[float]) -> Outcome:
        self._decisions += 1
        if choice == _ACCELERATE:
            self._accelerate(_MAX_ACCELERATION * parameters[0])
        elif choice == _TURN:
            self._turn(_MAX_TURN * parameters[0])
        else:
            self._brake()
        self._position = position = self._position + cmath.rect(_DT * self._speed, self._course)
        if self.render_mode is not None:
            self._trail.append(position)

        distance_before, self._distance = self._distance, abs(self._target - position)
        reward = distance_before - self._distance - _STEP_COST
        if self._distance < _TARGET_RADIUS and self._speed == 0:
            return Outcome(reward + 1, terminated=True, success=True)
        if abs(position.real) > 1 or abs(position.imag) > 1 or self._decisions > _TIME_LIMIT:
            return Outcome(-1.0, terminated=True)
        return Outcome(reward)

    def _observe(self) -> Observation:
        features = (
            self._position.real,
            self._position.imag,
            self._speed,
            math.cos(self._heading),
            math.sin(self._heading),
            self._target.real,
            self._target.imag,
            self._distance,
            float(self._distance <= _TARGET_RADIUS),
            self._decisions / _TIME_LIMIT,
        )
        return np.array(features, dtype=np.float32)

    def _draw(self) -> Canvas:
        return draw_arena(self._trail, cmath.rect(1, self._heading), self._target, _TARGET_RADIUS)


class Sliding(Moving):
    """``Moving`` with inertia, also from Thomas Hirtz's ``gym-hybrid``.

    Turning changes the heading but not the direction of travel, and accelerating adds a vector of
    length 0.5 p, along the heading, to the velocity. All else is as in ``Moving``. The direction
    of travel is not observed, so one observation does not determine the state.
    """

    def _accelerate(self, gain: float) -> None:
        # Stopping needs a speed of exactly 0, so the original's rounding matters: it adds the
        # vectors by the law of cosines. Opposite ones can leave the square just below 0.
        speed, drift = self._speed, self._course - self._heading
        squared_speed = gain**2 + speed**2 + 2 * gain * speed * math.cos(drift)
        self._speed = math.sqrt(max(squared_speed, 0.0))
        self._course = self._heading + math.atan2(
            speed * math.sin(drift), gain + speed * math.cos(drift)
        )

    def _turn(self, angle: float) -> None:
        self._heading = (self._heading + angle) % math.tau
