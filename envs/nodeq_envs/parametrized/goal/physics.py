"""Tick-level physics of Goal, compiled with Numba. Vectors are complex numbers ``x + y * 1j``."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.jit import compiled

GOAL_LINE = 20.0
TOUCH_LINE = 15.0
POST = 7.01
NET_DEPTH = 2.44
CATCH_RANGE = 2.0

#: The state is three of these, in the order below.
DISC = np.dtype([("position", "c16"), ("velocity", "c16"), ("heading", "f8")])
PLAYER, KEEPER, BALL = range(3)

#: How a call of ``play_ticks`` can finish.
UNFINISHED, UNDER_CONTROL, SCORED, LOST = range(4)
#: A tick has two pushes, each disturbed in direction, in x and in y.
DRAWS_PER_TICK = 6


class Kind(NamedTuple):
    """The physical constants of a disc."""

    radius: float
    power_rate: float
    noise_level: float
    speed_limit: float
    decay: float


PERSON_KIND = Kind(radius=0.9, power_rate=0.006, noise_level=0.1, speed_limit=1.0, decay=0.4)
BALL_KIND = Kind(radius=0.4, power_rate=0.027, noise_level=0.05, speed_limit=2.7, decay=0.94)
_KINDS = (PERSON_KIND, PERSON_KIND, BALL_KIND)

_KICK_RANGE = 1.6
_MAX_KICK_POWER = 100.0
_RUN_POWER = 10.0
_KEEPER_POWER = 8.0
_DIVE_POWER = 20.0
_KEEPER_START_X = 14.5
_CONTROLLED_SPEED = 0.1
#: A ball rolls a distance of its speed divided by this.
_BALL_FRICTION = 1 - BALL_KIND.decay


@compiled()
def _length(vector: complex) -> float:
    # abs() guards against overflow, at several times the cost.
    return math.sqrt(vector.real**2 + vector.imag**2)


@compiled()
def _angle(vector: complex) -> float:
    return math.atan2(vector.imag, vector.real)


@compiled()
def _direction(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@compiled()
def _clip(vector: complex, limit: float) -> complex:
    return complex(min(max(vector.real, -limit), limit), min(max(vector.imag, -limit), limit))


@compiled()
def _push(
    disc: np.void, kind: Kind, power: float, angle: float, noise: tuple[float, float, float]
) -> None:
    """Accelerate a disc. ``noise`` holds three draws from U(-1, 1)."""
    thrust = power * kind.power_rate * _direction(angle * (1 + kind.noise_level * noise[0]))
    jitter = kind.noise_level * _length(disc["velocity"]) * complex(noise[1], noise[2])
    change = _clip(thrust + jitter, kind.speed_limit)
    disc["velocity"] = _clip(disc["velocity"] + change, kind.speed_limit)


@compiled()
def _steer_player(
    player: np.void, ball: np.void, target: complex, noise: tuple[float, float, float]
) -> None:
    """Kick the ball towards the target if it is in reach, or else face it and run."""
    to_ball = ball["position"] - player["position"]
    distance = _length(to_ball)
    bearing = _angle(to_ball) - player["heading"]
    bearing -= math.tau * np.rint(bearing / math.tau)
    if distance <= _KICK_RANGE:
        change = _BALL_FRICTION * (target - player["position"]) - ball["velocity"]
        efficiency = 1 - 0.25 * abs(bearing) / math.pi - 0.25 * distance / _KICK_RANGE
        power = min(_length(change) / BALL_KIND.power_rate, efficiency * _MAX_KICK_POWER)
        _push(ball, BALL_KIND, power, _angle(change), noise)
    elif abs(bearing) >= math.pi / 8:
        player["heading"] += bearing / (1 + 5 * _length(player["velocity"]))
    else:
        _push(player, PERSON_KIND, _RUN_POWER, player["heading"], noise)


@compiled()
def _steer_keeper(keeper: np.void, ball: np.void, noise: tuple[float, float, float]) -> None:
    """Dive into the path of a shot, or else head for where the ball will come to rest."""
    position = ball["position"]
    aim = position + ball["velocity"] / _BALL_FRICTION
    power = _KEEPER_POWER
    roll = aim - position
    slope = roll.imag / roll.real if roll.real != 0 else 0.0
    crossing = position.imag + slope * (GOAL_LINE - position.real)
    if aim.real > GOAL_LINE and slope != 0 and abs(crossing) <= POST + CATCH_RANGE:
        offset = keeper["position"] - position
        along = (offset.real + slope * offset.imag) / (1 + slope**2)
        aim = position + along * complex(1, slope)
        power = _DIVE_POWER
    keeper["heading"] = _angle(aim - keeper["position"])
    _push(keeper, PERSON_KIND, power, keeper["heading"], noise)


@compiled()
def _collide(first: np.void, second: np.void, contact_distance: float) -> None:
    apart = second["position"] - first["position"]
    overlap = contact_distance - _length(apart)
    if overlap > 0:
        shift = overlap / 2 * _direction(_angle(apart))
        first["position"] -= shift
        second["position"] += shift
        first["velocity"] = -first["velocity"]
        second["velocity"] = -second["velocity"]


@compiled()
def _verdict(player: np.void, keeper: np.void, ball: np.void, shooting: bool) -> int:
    position = ball["position"]
    if GOAL_LINE <= position.real <= GOAL_LINE + NET_DEPTH and abs(position.imag) <= POST:
        return SCORED
    in_field = 0 <= position.real <= GOAL_LINE and abs(position.imag) <= TOUCH_LINE
    if not in_field or _length(position - keeper["position"]) < CATCH_RANGE:
        return LOST
    in_reach = _length(position - player["position"]) <= _KICK_RANGE
    if not shooting and in_reach and _length(ball["velocity"]) <= _CONTROLLED_SPEED:
        return UNDER_CONTROL
    return UNFINISHED


@compiled()
def play_ticks(
    discs: NDArray[np.void],
    target: complex,
    shooting: bool,
    draws: NDArray[np.float64],
    paths: NDArray[np.complex128],
) -> tuple[int, int]:
    """Advance ``discs`` in place until the decision is over or ``draws`` runs out.

    Args:
        discs: The state, shaped (3,).
        target: Where the player sends the ball whenever it is in reach.
        shooting: Whether play goes on when the player has the ball under control again.
        draws: Samples of U(0, 1), shaped (most ticks, ``DRAWS_PER_TICK``). 0.5 means no noise.
        paths: Receives the positions at the start of each tick, shaped (most ticks, 3).

    Returns:
        The ticks used, and one of ``UNFINISHED``, ``UNDER_CONTROL``, ``SCORED`` and ``LOST``.
    """
    player, keeper, ball = discs[PLAYER], discs[KEEPER], discs[BALL]
    for tick in range(len(draws)):
        _steer_player(player, ball, target, _push_noise(draws, tick, 0))
        _steer_keeper(keeper, ball, _push_noise(draws, tick, 3))
        for index, kind in enumerate(_KINDS):
            disc = discs[index]
            paths[tick, index] = disc["position"]
            disc["position"] += disc["velocity"]
            disc["velocity"] *= kind.decay
        _collide(player, keeper, 2 * PERSON_KIND.radius)
        _collide(player, ball, PERSON_KIND.radius + BALL_KIND.radius)
        _collide(keeper, ball, PERSON_KIND.radius + BALL_KIND.radius)
        verdict = _verdict(player, keeper, ball, shooting)
        if verdict != UNFINISHED:
            return tick + 1, verdict
    return len(draws), UNFINISHED


@compiled()
def _push_noise(draws: NDArray[np.float64], tick: int, first: int) -> tuple[float, float, float]:
    angle, x, y = draws[tick, first], draws[tick, first + 1], draws[tick, first + 2]
    return 2 * angle - 1, 2 * x - 1, 2 * y - 1


@compiled()
def miss_distance(discs: NDArray[np.void]) -> float:
    """Return the ball's distance from the goal mouth, as the original program measures it."""
    ball = discs[BALL]["position"]
    beyond_post = max(abs(ball.imag) - POST, 0.0)
    if ball.real < GOAL_LINE:
        return _length(complex(GOAL_LINE - ball.real, beyond_post))
    # A ball that passes below the goal is measured from the far post.
    return POST - ball.imag if ball.imag < -POST else beyond_post


@compiled()
def kick_off(discs: NDArray[np.void], player_y: float) -> None:
    """Line up the player, the ball and the keeper, at rest, on the way to the goal's centre."""
    player, keeper, ball = discs[PLAYER], discs[KEEPER], discs[BALL]
    player["position"] = complex(0, player_y)
    player["heading"] = _angle(GOAL_LINE - player["position"])
    # The margin keeps the ball in reach despite rounding.
    spot = player["position"] + (_KICK_RANGE - 1e-12) * _direction(player["heading"])
    ball["position"] = spot
    keeper_y = spot.imag * (GOAL_LINE - _KEEPER_START_X) / (GOAL_LINE - spot.real)
    keeper["position"] = complex(_KEEPER_START_X, keeper_y)
    keeper["heading"] = _angle(spot - keeper["position"])
    player["velocity"] = keeper["velocity"] = ball["velocity"] = 0


@compiled()
def observe(discs: NDArray[np.void]) -> NDArray[np.float32]:
    """Return the 14 state variables, then three features of the line from keeper to ball."""
    observation = np.empty(17, dtype=np.float32)
    for index in range(3):
        disc, first = discs[index], 5 * index
        observation[first] = disc["position"].real
        observation[first + 1] = disc["position"].imag
        observation[first + 2] = disc["velocity"].real
        observation[first + 3] = disc["velocity"].imag
        if index != BALL:
            observation[first + 4] = disc["heading"]

    ball = discs[BALL]["position"]
    sight = ball - discs[KEEPER]["position"]
    if sight.real == 0:
        crossing = -POST if sight.imag > 0 else POST
    else:
        crossing = ball.imag + sight.imag / sight.real * (GOAL_LINE - ball.real)
    unit_sight = _direction(_angle(sight))
    observation[14] = unit_sight.real
    observation[15] = unit_sight.imag
    observation[16] = min(max(crossing, -POST), 2 * POST)
    return observation
