"""A map whose cells are unit squares, and the routes across it."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.canvas import DrawnEnv
from nodeq_envs.planning.grid import OFFSETS
from nodeq_envs.planning.gridworld import GridWorld

Observation = dict[str, NDArray[Any]]
Points = NDArray[np.float64]

#: How near to the goal counts as on it, in cells.
GOAL_RADIUS = 0.25
_OFFSETS = np.array(OFFSETS)


class Floor[Action](DrawnEnv[Observation, Action]):
    """`GridWorld`'s maps without corner cutting. Points are (row, column), whole at cells' centres.

    The goal and the start lie anywhere within 0.4 of the centre of their cell, along each axis.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 - Gymnasium declares it so.
        "independent_copies": True,
        "render_modes": ["rgb_array"],
        "render_fps": 5,
        "evaluation_config": {"split": "test"},
    }

    def __init__(self, maps: dict[str, Any], render_mode: str | None, **parts: spaces.Box) -> None:
        super().__init__(render_mode)
        self.cells = GridWorld(corner_cutting=False, **maps)
        self.data_origin = "synthetic" if maps["map_file"] is None else "map file"
        assert isinstance(self.cells.observation_space, spaces.Dict)
        picture = self.cells.observation_space["map"]
        self._shape = (picture.shape or ())[1:]
        anywhere = spaces.Box(-0.5, np.array(self._shape, np.float32) - 0.5)
        self.observation_space = spaces.Dict(
            {"map": picture, "goal": anywhere, "position": anywhere, **parts}
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draw a map, a goal and a start."""
        super().reset(seed=seed)
        self.cells.np_random = self.np_random
        start, _ = self.cells.reset()
        self.goal, self.position = (
            start[key] + self.np_random.uniform(-0.4, 0.4, 2) for key in ("goal", "position")
        )
        self._path = [self.position]
        self._begin()
        return self._observe(), {}

    def routes(self, points: Points) -> tuple[Points, Points]:
        """[N, 2] points -> the [N, 2] next waypoints, and the [N] lengths of the whole routes.

        A waypoint is in plain sight: the centre of a next cell on a shortest path, or the goal.
        """
        cells = np.rint(points).astype(int)
        following = cells[:, None] + _OFFSETS
        beyond = self.cells.distances[*np.minimum(following, np.subtract(self._shape, 1)).T].T
        beyond[~self.cells.optimal_moves[:, *cells.T].T] = np.inf
        beyond[self.cells.distances[*cells.T] == 0] = 0
        waypoints = np.where(beyond[..., None] == 0, self.goal, following)
        lengths = np.hypot(*(waypoints - points[:, None]).T).T + beyond
        best = np.arange(len(points)), lengths.argmin(axis=1)
        return waypoints[best], lengths[best]

    def _is_free(self, row: int, column: int) -> bool:
        on_map = 0 <= row < self._shape[0] and 0 <= column < self._shape[1]
        return on_map and not self.cells.grid.blocked[row, column]

    def _distance(self) -> float:
        return math.dist(self.position, self.goal)

    def _begin(self) -> None:
        """Set the rest of the state."""
        raise NotImplementedError

    def _observe(self) -> Observation:
        points = {
            "goal": self.goal.astype(np.float32),
            "position": self.position.astype(np.float32),
        }
        return {"map": self.cells.scene.picture.copy(), **points}
