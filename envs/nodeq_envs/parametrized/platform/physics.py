"""Tick-level physics of Platform, compiled with Numba. Boxes sit at their lower-left corner."""

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.jit import compiled

WORLD_WIDTH = 1035.0
BODY_WIDTH = 20.0
BODY_HEIGHT = 30.0
FLOOR = 40.0
#: The left and right edge of each platform. Enemy i patrols platform i.
PLATFORMS = ((0.0, 250.0), (475.0, 750.0), (985.0, 1035.0))

#: The state is three of these: the player, then the two enemies.
BODY = np.dtype([("x", "f8"), ("y", "f8"), ("vx", "f8"), ("vy", "f8")])
RUN, HOP, LEAP = range(3)
RUN_TICKS = 20
#: The longest jump, a hop without noise, comes down on tick 144.
JUMP_TICK_LIMIT = 150

_DT = 0.05
_GRAVITY = 9.8
_HOP_LIFT = 35.0
_LEAP_LIFT = 25.0
_DRAG = 0.99
_MAX_SPEED = 100.0
_MAX_GROUND_SPEED = 70.0
_MAX_VERTICAL_SPEED = 200.0
_MAX_SPEED_CHANGE = 30.0
_ENEMY_SPEED = 30.0
_SPEED_NOISE = 0.025
_WIDEST_PLATFORM = 275.0
_WIDEST_GAP = 235.0


@compiled()
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@compiled()
def _is_grounded(player: np.void) -> bool:
    if player["y"] == FLOOR:
        for left, right in PLATFORMS:
            if -BODY_WIDTH <= player["x"] - left <= right - left:
                return True
    return False


@compiled()
def _overlaps(player: np.void, x: float, y: float, width: float, height: float) -> bool:
    return x - BODY_WIDTH < player["x"] < x + width and y - BODY_HEIGHT < player["y"] < y + height


@compiled()
def _touches(player: np.void, enemy: np.void) -> bool:
    return _overlaps(player, enemy["x"], enemy["y"], BODY_WIDTH, BODY_HEIGHT)


@compiled()
def _active_enemy(player: np.void) -> int:
    return 1 if player["x"] > PLATFORMS[1][0] else 0


@compiled()
def _jump_impulse(
    player: np.void, lift: float, distance: float, noise_x: float, noise_y: float
) -> tuple[float, float]:
    flight_time = 2 * lift / _GRAVITY + 1
    forward = _clip(distance / flight_time - player["vx"], -600.0, _MAX_VERTICAL_SPEED - lift)
    return forward - abs(noise_x), lift - abs(noise_y)


@compiled()
def _apply_impulse(player: np.void, forward: float, upward: float, noise: float) -> None:
    forward = _clip(forward, -_MAX_SPEED_CHANGE, _MAX_SPEED_CHANGE)
    player["vx"] = _clip(player["vx"] + forward - abs(_SPEED_NOISE * noise), 0.0, _MAX_SPEED)
    player["vy"] = _clip(player["vy"] + upward, -_MAX_VERTICAL_SPEED, _MAX_VERTICAL_SPEED)


@compiled()
def _move_player(player: np.void) -> None:
    player["x"] = _clip(player["x"] + player["vx"] * _DT, 0.0, WORLD_WIDTH)
    player["y"] += player["vy"] * _DT
    player["vx"] *= _DRAG


@compiled()
def _move_enemy(enemy: np.void, platform: tuple[float, float], noise: float) -> None:
    low, high = platform[0], platform[1] - BODY_WIDTH
    if not low < enemy["x"] < high:
        enemy["vx"] = -enemy["vx"]
    enemy["vx"] = _clip(enemy["vx"] + _SPEED_NOISE * noise, -_ENEMY_SPEED, _ENEMY_SPEED)
    enemy["x"] = _clip(enemy["x"] + enemy["vx"] * _DT, low, high)


@compiled()
def _push_out(player: np.void, left: float, right: float) -> None:
    """Move the player out of a platform that it overlaps, by the shorter way."""
    x, y = player["x"], player["y"]
    free_x = left - BODY_WIDTH if x < left else right if x > right - BODY_WIDTH else x
    free_y = -BODY_HEIGHT if y < 0 else FLOOR if y > FLOOR - BODY_HEIGHT else y
    if free_x != x and (free_y == y or abs(x - free_x) < abs(y - free_y)):
        player["x"] = free_x
    else:
        player["y"] = free_y
        player["vy"] = 0.0
    player["vx"] = 0.0


@compiled()
def play_decision(
    bodies: NDArray[np.void],
    choice: int,
    parameter: float,
    noise: NDArray[np.float64],
    path: NDArray[np.complex128],
) -> tuple[int, bool, float]:
    """Advance ``bodies`` in place until a jump lands, the episode ends or ``noise`` runs out.

    Args:
        bodies: The state, shaped (3,).
        choice: ``RUN``, ``HOP`` or ``LEAP``.
        parameter: The choice's parameter, within its range.
        noise: Standard normal draws, shaped (1 + most ticks, 2). Row 0 disturbs a take-off, and
            row t the player and the enemy on tick t.
        path: Receives the player's position after t ticks at index t.

    Returns:
        The ticks used, whether the episode has ended, and the player's x.
    """
    player = bodies[0]
    path[0] = complex(player["x"], player["y"])
    ticks, ended = 0, False
    while not ended and ticks + 1 < len(noise):
        ticks += 1
        grounded = _is_grounded(player)
        if not grounded:
            forward, upward = 0.0, -_GRAVITY * _DT
        elif choice == RUN:
            forward, upward = parameter, 0.0
        else:
            lift = _HOP_LIFT if choice == HOP else _LEAP_LIFT
            forward, upward = _jump_impulse(player, lift, parameter, noise[0, 0], noise[0, 1])
        _apply_impulse(player, forward, upward, noise[ticks, 0])
        if grounded:
            player["vx"] = min(player["vx"], _MAX_GROUND_SPEED)

        active = _active_enemy(player)
        _move_player(player)
        _move_enemy(bodies[1 + active], PLATFORMS[active], noise[ticks, 1])
        for left, right in PLATFORMS:
            if _overlaps(player, left, 0.0, right - left, FLOOR):
                _push_out(player, left, right)

        path[ticks] = complex(player["x"], player["y"])
        caught = _touches(player, bodies[1]) or _touches(player, bodies[2])
        ended = caught or player["y"] < FLOOR or player["x"] >= WORLD_WIDTH
        if choice != RUN and _is_grounded(player):
            break
    return ticks, ended, player["x"]


@compiled()
def place(
    bodies: NDArray[np.void], x: float, vx: float, enemy1_x: float, enemy2_x: float, enemy_vx: float
) -> None:
    """Stand the player and both enemies on the floor."""
    for index, motion in enumerate(((x, vx), (enemy1_x, enemy_vx), (enemy2_x, enemy_vx))):
        body = bodies[index]
        body["x"], body["vx"] = motion
        body["y"], body["vy"] = FLOOR, 0.0


@compiled()
def observe(bodies: NDArray[np.void]) -> NDArray[np.float32]:
    """Return the nine features of the state, each scaled to [0, 1]."""
    player = bodies[0]
    enemy = bodies[1 + _active_enemy(player)]
    current = int(player["x"] >= PLATFORMS[1][0]) + int(player["x"] >= PLATFORMS[2][0])
    left, right = PLATFORMS[current]
    next_left, next_right = PLATFORMS[current + 1] if current < 2 else (right, right)
    features = (
        (player["x"] + BODY_WIDTH) / (WORLD_WIDTH + BODY_WIDTH),
        player["vx"] / _MAX_SPEED,
        enemy["x"] / WORLD_WIDTH,
        (enemy["vx"] + _ENEMY_SPEED) / (2 * _ENEMY_SPEED),
        (right - left) / _WIDEST_PLATFORM,
        (next_right - next_left) / _WIDEST_PLATFORM,
        (next_left - right) / _WIDEST_GAP,
        left / WORLD_WIDTH,
        0.0,  # The height of the next platform above this one: all are level.
    )
    return np.array(features, dtype=np.float32)
