"""The Goal and Hard Goal environments."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.arguments import checked_flag
from nodeq_envs.canvas import Canvas
from nodeq_envs.parametrized.base import (
    SYMMETRIC,
    UNBOUNDED,
    Interval,
    Observation,
    Outcome,
    ParametrizedEnv,
    task_metadata,
)
from nodeq_envs.parametrized.goal import physics
from nodeq_envs.parametrized.goal.drawing import draw_goal
from nodeq_envs.parametrized.goal.physics import GOAL_LINE, POST, TOUCH_LINE

_KICK_TO = 0
_PITCH_LENGTH = 2 * GOAL_LINE
_SHOT_X = GOAL_LINE + physics.BALL_KIND.radius
_GOAL_REWARD = 50.0
_LAST_DECISION = 100

# A decision has no fixed length, and handing the generator to compiled code is slow, so noise is
# drawn for a batch of ticks at a time.
_BATCH_TICKS = 48
_NO_NOISE = np.full((_BATCH_TICKS, physics.DRAWS_PER_TICK), 0.5)

# The ball's last tick can carry it out by its top speed, and collisions can push it further.
_OVERSHOOT = 4.0
_BALL_VELOCITY = (-physics.BALL_KIND.speed_limit, physics.BALL_KIND.speed_limit)
_PERSON_BOUNDS = (UNBOUNDED, UNBOUNDED, SYMMETRIC, SYMMETRIC)
_OBSERVATION_BOUNDS = (
    *_PERSON_BOUNDS,
    UNBOUNDED,
    *_PERSON_BOUNDS,
    (-math.pi, math.pi),
    (-_OVERSHOOT, GOAL_LINE + _OVERSHOOT),
    (-TOUCH_LINE - _OVERSHOOT, TOUCH_LINE + _OVERSHOOT),
    _BALL_VELOCITY,
    _BALL_VELOCITY,
    SYMMETRIC,
    SYMMETRIC,
    (-POST, 2 * POST),
)


class Goal(ParametrizedEnv):
    """Dribble a ball up a soccer field and shoot it past a keeper.

    The task is by Masson, Ranchod and Konidaris (AAAI 2016). It behaves as Craig Bester's
    ``gym-goal`` does, with the observation of Bester, James and Konidaris (arXiv:1905.04388).

    The field is x in [0, 20], y in [-15, 15], with the goal mouth at x = 20, y in [-7.01, 7.01].
    During a decision the player chases the ball and kicks it towards a target whenever it is
    within 1.6. The keeper heads for where the ball will stop, dives at shots, and catches any ball
    that comes closer than 2.

    Actions:
        0. kick to, (a, b) in [0, 40] x [-15, 15]: dribble towards (a, a), until the ball is in
           reach at a speed of at most 0.1. As in the original, b is ignored.
        1. shoot left, h in [-7.01, 7.01]: shoot at (20.4, h), until the episode ends.
        2. shoot right: the same as shoot left.

        Parameters are clipped to their range.

    Observation:
        17 numbers in the field's units. 0-4: the player's x, y, vx, vy and heading, which is never
        wrapped. 5-9: the same for the keeper. 10-13: the ball's x, y, vx, vy. 14-15: the unit
        vector from keeper to ball. 16: the y at which their line meets x = 20, clipped to
        [-7.01, 14.02].

    Reward:
        50 for a goal, minus the ball's distance from the goal mouth on any other ending, and 0
        until then. As in the original, a ball that crosses x = 20 below the goal is measured from
        the far post.

    Start:
        The player stands at (0, ``player_y``), drawn from U(-15, 15). The ball is at its feet, and
        the keeper at x = 14.5 on the line from the ball to the goal's centre.

    Ending:
        Terminates on a goal, which is the success; on a catch; when the ball leaves the field; and
        on the 100th decision, which is not played. ``info["duration"]`` counts a decision's ticks.

    Args:
        noise: Whether kicks and strides are disturbed, in proportion to their angle and to the
            speed of what is pushed: by up to 5% for the ball and 10% for a person.
        render_mode: ``"rgb_array"`` or None.
    """

    metadata = task_metadata("kick to", "shoot left", "shoot right", fps=1)
    start_ranges = MappingProxyType({"player_y": (-TOUCH_LINE, TOUCH_LINE)})
    _bounds_by_choice: ClassVar[Sequence[tuple[Interval, ...]]] = (
        ((0.0, _PITCH_LENGTH), (-TOUCH_LINE, TOUCH_LINE)),
        ((-POST, POST),),
        ((-POST, POST),),
    )

    def __init__(self, *, noise: bool = True, render_mode: str | None = None) -> None:
        super().__init__(self._bounds_by_choice, _OBSERVATION_BOUNDS, render_mode)
        self._noisy = checked_flag("noise", noise)
        self._discs = np.zeros(3, dtype=physics.DISC)
        self._batch_paths = np.zeros((_BATCH_TICKS, 3), dtype=np.complex128)

    def _aim(self, choice: int, parameter: float) -> float:
        """Return the y of the target that a choice's first parameter stands for."""
        return parameter

    def _begin(self, start: Mapping[str, float]) -> None:
        physics.kick_off(self._discs, start["player_y"])
        self._decisions = 0
        self._target: complex | None = None
        self._paths: list[NDArray[np.complex128]] = []

    def _decide(self, choice: int, parameters: list[float]) -> Outcome:
        self._decisions += 1
        self._paths = []
        if self._decisions >= _LAST_DECISION:
            ticks, verdict = 0, physics.LOST
        else:
            shooting = choice != _KICK_TO
            aim = self._aim(choice, parameters[0])
            self._target = complex(_SHOT_X if shooting else aim, aim)
            ticks, verdict = self._play(self._target, shooting)
        if verdict == physics.SCORED:
            return Outcome(_GOAL_REWARD, terminated=True, success=True, duration=ticks)
        if verdict == physics.LOST:
            return Outcome(-physics.miss_distance(self._discs), terminated=True, duration=ticks)
        return Outcome(0.0, duration=ticks)

    def _play(self, target: complex, shooting: bool) -> tuple[int, int]:
        total_ticks, verdict = 0, physics.UNFINISHED
        while verdict == physics.UNFINISHED:
            draws = self.np_random.random(_NO_NOISE.shape) if self._noisy else _NO_NOISE
            ticks, verdict = physics.play_ticks(
                self._discs, target, shooting, draws, self._batch_paths
            )
            total_ticks += ticks
            if self.render_mode is not None:
                self._paths.append(self._batch_paths[:ticks].copy())
        return total_ticks, verdict

    def _observe(self) -> Observation:
        return physics.observe(self._discs)

    def _draw(self) -> Canvas:
        paths = np.vstack([*self._paths, self._discs["position"]])
        return draw_goal(self._discs, paths, self._target)


#: The centre and half-width of each shot's part of the goal mouth, as shares of ``POST``.
_SEGMENTS = 2 * ((-0.8, 0.2), (-0.4, 0.2), (0.2, 0.0), (0.4, 0.2), (0.8, 0.2))


class HardGoal(Goal):
    """``Goal`` with the shot split into ten choices, each confined to a part of the goal mouth.

    The task is by Li, Tang, Zheng et al. (HyAR, ICLR 2022), and follows their released scripts.
    All but the actions is as in ``Goal``, the unscaled observation included.

    Actions:
        0. kick to, (p, q) in [-1, 1] x [-1, 1]: ``Goal``'s kick to, with a = 20 (p + 1).
        1-5, and again 6-10. shoot, p in [-1, 1]: ``Goal``'s shot, with h = 7.01 (c - w p).

        The centres c are -0.8, -0.4, 0.2, 0.4 and 0.8. The half-width w is 0.2, except that the
        third segment is a single point. No shot can therefore aim at abs(h) < 1.402.
    """

    metadata = task_metadata("kick to", *(f"shoot {number}" for number in range(1, 11)), fps=1)
    _bounds_by_choice = ((SYMMETRIC, SYMMETRIC), *[(SYMMETRIC,)] * len(_SEGMENTS))

    def _aim(self, choice: int, parameter: float) -> float:
        if choice == _KICK_TO:
            return _PITCH_LENGTH * (parameter + 1) / 2
        centre, half_width = _SEGMENTS[choice - 1]
        return POST * (centre - half_width * parameter)
