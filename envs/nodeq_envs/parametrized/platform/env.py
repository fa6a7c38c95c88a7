"""The Platform environment."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from nodeq_envs.arguments import checked_flag
from nodeq_envs.canvas import Canvas
from nodeq_envs.parametrized.base import UNIT, Observation, Outcome, ParametrizedEnv, task_metadata
from nodeq_envs.parametrized.platform import physics
from nodeq_envs.parametrized.platform.drawing import draw_platform

_USUAL_START = {
    "player_x": 0.0,
    "player_vx": 0.0,
    "enemy1_x": 230.0,
    "enemy2_x": 730.0,
    "enemy_vx": -30.0,
}


class Platform(ParametrizedEnv):
    """Cross three platforms by running and jumping, past two enemies and over two gaps.

    The task is by Masson, Ranchod and Konidaris (AAAI 2016). It behaves as Craig Bester's
    ``gym-platform`` does, on which the published scores were measured.

    The world is 1035 wide, with platforms at 0-250, 475-750 and 985-1035. An enemy patrols each of
    the first two at speed 30. The second moves only while the player's x is above 475, the first
    only while it is not. A tick lasts 0.05 s.

    Actions:
        0. run, p in [0, 30]: add p to the speed, up to 70, on each of 20 ticks.
        1. hop, p in [0, 720]: a high jump that clears an enemy, up to 144 ticks.
        2. leap, p in [0, 430]: a low jump that clears a gap, up to 104 ticks.

        Parameters are clipped to their range. A jump aims to cover the distance p, but changes the
        speed by at most 30 and takes off at no more than 70, so a gap needs a run-up. The speed
        decays by 1% a tick, and a landing sets it to 0.

    Observation:
        Nine numbers in [0, 1]: the player's (x + 20) / 1055 and speed / 100; the moving enemy's
        x / 1035 and (velocity + 30) / 60; the widths of this platform and the next, / 275; the gap
        between them / 235; this platform's left edge / 1035; and a constant 0.

    Reward:
        The distance gained / 1035, on a fatal decision too. The best return is 1.

    Start:
        Always ``player_x`` 0, ``player_vx`` 0, ``enemy1_x`` 230, ``enemy2_x`` 730 and
        ``enemy_vx`` -30.

    Ending:
        Terminates when the player falls, touches an enemy, or succeeds by reaching x = 1035, even
        in mid-air. Truncated after 200 decisions. ``info["duration"]`` counts a decision's ticks.

    Args:
        noise: Whether to disturb the dynamics. A take-off loses abs(N(0, 1)) on each axis, and on
            every tick the player loses abs(N(0, 0.025)) of speed and the enemy gains N(0, 0.025).
        render_mode: ``"rgb_array"`` or None.
    """

    metadata = task_metadata("run", "hop", "leap", fps=2)
    start_ranges = MappingProxyType({name: (value, value) for name, value in _USUAL_START.items()})

    def __init__(self, *, noise: bool = True, render_mode: str | None = None) -> None:
        super().__init__(
            parameter_bounds=[((0.0, 30.0),), ((0.0, 720.0),), ((0.0, 430.0),)],
            observation_bounds=[UNIT] * 9,
            render_mode=render_mode,
        )
        self._noisy = checked_flag("noise", noise)
        self._bodies = np.zeros(3, dtype=physics.BODY)
        self._path = np.zeros(1 + physics.JUMP_TICK_LIMIT, dtype=np.complex128)

    def _begin(self, start: Mapping[str, float]) -> None:
        physics.place(self._bodies, *[start[name] for name in _USUAL_START])
        self._player_x = start["player_x"]
        self._ticks = 0

    def _decide(self, choice: int, parameters: list[float]) -> Outcome:
        # Drawing here, in bulk, is cheaper than handing the generator to compiled code.
        shape = (1 + (physics.RUN_TICKS if choice == physics.RUN else physics.JUMP_TICK_LIMIT), 2)
        noise = self.np_random.standard_normal(shape) if self._noisy else np.zeros(shape)
        x_before = self._player_x
        self._ticks, ended, self._player_x = physics.play_decision(
            self._bodies, choice, parameters[0], noise, self._path
        )
        progress = (self._player_x - x_before) / physics.WORLD_WIDTH
        return Outcome(progress, ended, self._player_x >= physics.WORLD_WIDTH, self._ticks)

    def _observe(self) -> Observation:
        return physics.observe(self._bodies)

    def _draw(self) -> Canvas:
        return draw_platform(self._bodies, self._path[: self._ticks + 1] if self._ticks else [])
