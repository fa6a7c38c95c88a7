"""The continuous-control task of Value Iteration Networks (Tamar et al., 2016)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from nodeq_envs.canvas import Frame
from nodeq_envs.planning.continuous.floor import GOAL_RADIUS, Floor, Observation, Points
from nodeq_envs.planning.drawing import draw

_DT, _MAX_FORCE, _DRAG, _RESTITUTION = 0.2, 2.0, 1.0, 0.5
_TOP_SPEED = _MAX_FORCE / _DRAG
_STEPS_PER_CELL = 6
_CRUISE, _APPROACH_RATE, _RESPONSE_RATE = 1.5, 1.5, 3.0


class Navigation(Floor[ArrayLike]):
    """Push a particle of unit mass to a goal and keep it there, on a new map each episode.

    The paper gives no constants for its task, so these are ours. Lengths are in cells.

    Observation:
        ``map``: [1, H, W] blocked cells. ``goal``, ``position`` and ``velocity``: (row, column).

    Action:
        A force in [-1, 1] along each axis, to which it is clipped. For 0.2 seconds the acceleration
        is twice the force, less the velocity. The particle bounces off obstacles at half speed.

    Reward:
        Minus the distance to the goal, over the number of steps in an episode.

    Ending:
        Truncated after 6 steps for each cell of the map's longer side, or of the shortest path if
        that has more. ``info`` has the ``distance``, and ``is_success`` if it is below 0.25.

    Args:
        size, layout, map_file, split, render_mode: As in `GridWorld`.
    """

    def __init__(
        self,
        size: int | Sequence[int] = 16,
        layout: str = "obstacles",
        map_file: str | None = None,
        split: str = "train",
        render_mode: str | None = None,
    ) -> None:
        maps = {"size": size, "layout": layout, "map_file": map_file, "split": split}
        super().__init__(maps, render_mode, velocity=spaces.Box(-_TOP_SPEED, _TOP_SPEED, (2,)))
        self.action_space = spaces.Box(-1, 1, (2,))

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply a force for one time step."""
        force = np.asarray(action, np.float64)
        if force.shape != (2,) or not np.isfinite(force).all():
            raise ValueError(f"A force is two finite numbers, not {action!r}.")
        self.velocity += _DT * (_MAX_FORCE * force.clip(-1, 1) - _DRAG * self.velocity)
        # One axis at a time, so that the particle cannot slip between two touching corners.
        for axis in (0, 1):
            ahead = self.position.copy()
            ahead[axis] += _DT * self.velocity[axis]
            if self._is_free(*map(round, ahead.tolist())):
                self.position = ahead
            else:
                self.velocity[axis] *= -_RESTITUTION
        self._path.append(self.position)
        distance = self._distance()
        info = {"distance": distance, "is_success": distance < GOAL_RADIUS}
        truncated = len(self._path) > self._horizon
        return self._observe(), -distance / self._horizon, False, truncated, info

    def expert_forces(self, positions: Points, velocities: Points) -> Points:
        """[N, 2] states -> [N, 2] forces that follow a shortest route, and brake at its end."""
        waypoints, lengths = self.routes(positions)
        offsets = waypoints - positions
        speeds = np.minimum(_CRUISE, _APPROACH_RATE * lengths)
        wanted = offsets * (speeds / np.maximum(np.hypot(*offsets.T), 1e-9))[:, None]
        forces = (_RESPONSE_RATE * (wanted - velocities) + _DRAG * velocities) / _MAX_FORCE
        return forces / np.maximum(1, np.abs(forces).max(axis=1, keepdims=True))

    def demonstrate(self, count: int) -> dict[str, Points]:
        """Return [count, 2] positions, velocities and expert forces from all over this map.

        An eighth lie in the goal's cell, where an episode spends much of its time.
        """
        cells = self.np_random.choice(np.argwhere(np.isfinite(self.cells.distances)), count)
        cells[: count // 8] = self.cells.scene.goal
        positions = cells + self.np_random.uniform(-0.49, 0.49, (count, 2))
        speeds = _CRUISE * self.np_random.random((count, 1))
        velocities = speeds * self.np_random.uniform(-1, 1, (count, 2))
        forces = self.expert_forces(positions, velocities)
        return {"positions": positions, "velocities": velocities, "forces": forces}

    def _begin(self) -> None:
        self.velocity = np.zeros(2)
        self._horizon = _STEPS_PER_CELL * max(*self._shape, len(self.cells.expert_path))

    def _observe(self) -> Observation:
        return super()._observe() | {"velocity": self.velocity.astype(np.float32)}

    def _frame(self) -> Frame:
        canvas = draw(self.cells.grid.weights, self.goal, self._path, radius=0.2)
        return canvas.finish(f"{self.data_origin}    distance {self._distance():.2f}")
