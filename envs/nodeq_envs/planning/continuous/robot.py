"""A task that needs both planning and precise parameters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from nodeq_envs.canvas import RED, Frame
from nodeq_envs.parametrized.base import Action, action_space, read_action
from nodeq_envs.planning.continuous.floor import GOAL_RADIUS, Floor, Observation
from nodeq_envs.planning.drawing import draw, point

_TURN, _ADVANCE, _STOP = range(3)
_BOUNDS = [((-math.pi, math.pi),), ((0.0, 3.0),), ()]
_PAY_PER_CELL, _DECISION_COST, _COLLISION_COST, _WRONG_STOP_COST = 0.1, 0.01, 0.05, 0.25
_CLEARANCE = 0.05
_DECISIONS_PER_CELL = 3


class ParametrizedNavigation(Floor[Action]):
    """Drive a robot, which is a point, to a goal and stop there, on a new map each episode.

    Observation:
        ``map``: [1, H, W] blocked cells. ``goal`` and ``position``: (row, column), in cells.
        ``heading``: [1] radians from the direction of rising rows towards that of rising columns.

    Actions:
        0. turn, by an angle in [-pi, pi].
        1. advance, by a distance in [0, 3]. An obstacle halts the robot 0.05 short of it.
        2. stop, which ends the episode.

    Reward:
        0.1 for each cell by which the shortest route shrinks, less 0.01, less 0.05 for a collision.
        Stopping earns 1 within 0.25 of the goal, and -0.25 elsewhere.

    Ending:
        Truncated after 3 decisions for each cell of the map's longer side, or of the shortest path
        if that has more. ``info`` has ``is_success`` and the ``distance`` to the goal.

    Args:
        size, layout, map_file, split, render_mode: As in `GridWorld`.
    """

    metadata = Floor.metadata | {
        "choice_names": ("turn", "advance", "stop"),
        "gamma": 0.9,
        "parameter_map": "in_order",
    }
    heading: float
    _route: float
    _decisions_left: int

    def __init__(
        self,
        size: int | Sequence[int] = 16,
        layout: str = "obstacles",
        map_file: str | None = None,
        split: str = "train",
        render_mode: str | None = None,
    ) -> None:
        maps = {"size": size, "layout": layout, "map_file": map_file, "split": split}
        super().__init__(maps, render_mode, heading=spaces.Box(-math.pi, math.pi, (1,)))
        self.action_space = action_space(_BOUNDS)

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one decision."""
        choice, parameters = read_action(action, _BOUNDS)
        success = choice == _STOP and self._distance() < GOAL_RADIUS
        if choice == _TURN:
            self.heading = math.remainder(self.heading + parameters[0], math.tau)
            reward = -_DECISION_COST
        elif choice == _ADVANCE:
            reward = self._advance(parameters[0]) - _DECISION_COST
        else:
            reward = 1.0 if success else -_WRONG_STOP_COST
        self._decisions_left -= 1
        truncated = choice != _STOP and self._decisions_left <= 0
        info = {"is_success": success, "distance": self._distance()}
        return self._observe(), reward, choice == _STOP, truncated, info

    def _advance(self, distance: float) -> float:
        """Move ahead, and return the reward for it."""
        direction = (math.cos(self.heading), math.sin(self.heading))
        room = max(0.0, self._free_length(direction, distance + _CLEARANCE) - _CLEARANCE)
        self.position = self.position + np.multiply(direction, min(distance, room))
        self._path.append(self.position)
        before, self._route = self._route, self._route_length()
        return _PAY_PER_CELL * (before - self._route) - _COLLISION_COST * (room < distance)

    def _free_length(self, direction: tuple[float, float], reach: float) -> float:
        """Return how far the first blocked cell is along `direction`; infinite beyond `reach`."""
        position = self.position.tolist()
        cell = [round(each) for each in position]
        while True:
            length, axis = min(
                ((cell[axis] + math.copysign(0.5, rate) - position[axis]) / rate, axis)
                for axis, rate in enumerate(direction)
                if rate
            )
            if length > reach:
                return math.inf
            cell[axis] += 1 if direction[axis] > 0 else -1
            if not self._is_free(*cell):
                return length

    def _route_length(self) -> float:
        return self.routes(self.position[None])[1].item()

    def _begin(self) -> None:
        self.heading = self.np_random.uniform(-math.pi, math.pi)
        self._route = self._route_length()
        self._decisions_left = _DECISIONS_PER_CELL * max(*self._shape, len(self.cells.expert_path))

    def _observe(self) -> Observation:
        return super()._observe() | {"heading": np.array([self.heading], np.float32)}

    def _frame(self) -> Frame:
        canvas = draw(self.cells.grid.weights, self.goal, self._path, radius=0.2)
        nose = self.position + 0.6 * np.array([math.cos(self.heading), math.sin(self.heading)])
        canvas.line([point(each, self._shape[0]) for each in (self.position, nose)], RED)
        return canvas.finish(f"{self.data_origin}    distance {self._distance():.2f}")
