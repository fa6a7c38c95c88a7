"""Episodes on a grid, whatever makes its maps and however the agent sees them."""

import math
import zlib
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.arguments import checked_flag, checked_integer, checked_option
from nodeq_envs.canvas import DrawnEnv, Frame
from nodeq_envs.planning.drawing import draw
from nodeq_envs.planning.grid import Grid, Rules, State, expert_path, moved

Observation = dict[str, NDArray[Any]]

_COST_OF_A_MOVE = 0.01
_MAX_DRAWS = 2000
_TEST_SHARE = 4  # One map in this many belongs to the test split.
_PROMOTION, _DEMOTION = 0.5, 1.0  # The curriculum settles where two episodes in three succeed.


class Scene(NamedTuple):
    """What the agent sees of a map, a goal, and the true costs as `Grid` takes them."""

    picture: NDArray[np.uint8]
    weights: NDArray[np.float64]
    goal: State
    symmetric: bool = False


class GridWalk(DrawnEnv[Observation, int]):
    """The moves, rewards, endings and curriculum that `GridWorld` specifies.

    Attributes:
        rules: How the agent moves.
        scene, grid: The present map, with its true costs.
        distances: [H, W] least costs to the goal.
        optimal_moves: [moves, H, W] the expert: flags of every move on a least-cost path.
        expert_path: One such path from the start, which takes the first optimal move in each cell.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 - Gymnasium declares it so.
        "independent_copies": True,
        "render_modes": ["rgb_array"],
        "render_fps": 4,
        "reinforcement_config": {"curriculum": True},
        "evaluation_config": {"split": "test", "curriculum": False},
    }

    def __init__(
        self,
        picture: spaces.Box,
        shape: tuple[int, int],
        moves: int,
        corner_cutting: bool,
        split: str,
        curriculum: bool,
        render_mode: str | None,
    ) -> None:
        super().__init__(render_mode)
        self._shape = shape
        self.rules = Rules(
            checked_integer("moves", moves, 3, 8), checked_flag("corner_cutting", corner_cutting)
        )
        self._is_test = checked_option("split", split, ("train", "test")) == "test"
        self._first_level = 1.0 if checked_flag("curriculum", curriculum) else math.inf
        self._level = self._first_level
        sides = shape if self.rules.headings == 1 else (*shape, self.rules.headings)
        state = spaces.Box(0, np.array(sides) - 1, dtype=np.int64)
        self.observation_space = spaces.Dict(map=picture, goal=state, position=state)
        self.action_space = spaces.Discrete(self.rules.moves)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draw a map, a goal and a start."""
        super().reset(seed=seed)
        if seed is not None:
            self._level = self._first_level
        fixed = (options or {}).get("start")
        start = self._draw_start() if fixed is None else self._adopt(fixed)
        self.optimal_moves = self.grid.optimal_moves(self.distances)
        self.expert_path = expert_path(self.optimal_moves, start)
        self._path: list[State] = [start]
        self._cost = 0.0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Make one move."""
        if not 0 <= action < self.rules.moves:
            raise ValueError(f"The move must be from 0 to {self.rules.moves - 1}, not {action}.")
        cost = float(self.grid.costs[action, *self._path[-1]])
        collided = math.isinf(cost)
        if not collided:
            self._path.append(moved(self._path[-1], action))
            self._cost += cost
        success = self._path[-1] == self.scene.goal
        terminated = success or collided
        truncated = not terminated and len(self._path) >= 2 * len(self.expert_path)
        if terminated or truncated:
            self._level = max(1.0, self._level + (_PROMOTION if success else -_DEMOTION))
        reward = 1.0 if success else -1.0 if collided else -_COST_OF_A_MOVE * cost
        info = {"is_success": success, "cost": self._cost}
        return self._observe(), reward, terminated, truncated, info

    def _draw_scene(self) -> Scene | None:
        """Return a random scene of our split, or None to be asked again."""
        raise NotImplementedError

    def _is_in_split(self, identity: bytes) -> bool:
        return (zlib.crc32(identity) % _TEST_SHARE == 0) == self._is_test

    def _adopt(self, start: Observation) -> State:
        """Set up the scene of an observation, and return its position."""
        raise ValueError("This task takes no start: an observation does not show its obstacles.")

    def _enter(self, scene: Scene) -> None:
        self.scene, self.grid = scene, Grid(scene.weights, self.rules, scene.symmetric)
        self.distances = self.grid.distances(scene.goal)

    def _draw_start(self) -> State:
        """Draw a scene, and a start in it that suits the curriculum's level."""
        for _ in range(_MAX_DRAWS):
            if (scene := self._draw_scene()) is None:
                continue
            if self.rules.headings > 1:
                heading = int(self.np_random.integers(self.rules.headings))
                scene = scene._replace(goal=(*scene.goal, heading))
            self._enter(scene)
            distances = np.where(self.distances > 0, self.distances, np.inf)
            if math.isfinite(nearest := distances.min()):
                reach = max(self._level, nearest)
                return self._random_cell(np.isfinite(distances) & (distances <= reach))
        raise ValueError(
            f"Too few problems of size {self._shape} exist to split. Use a larger map."
        )

    def _random_cell(self, allowed: NDArray[np.bool_]) -> State:
        index = self.np_random.choice(np.flatnonzero(allowed))
        return tuple(map(int, np.unravel_index(index, allowed.shape)))

    def _observe(self) -> Observation:
        cells = {"goal": np.array(self.scene.goal), "position": np.array(self._path[-1])}
        return {"map": self.scene.picture.copy(), **cells}

    def _frame(self) -> Frame:
        return draw(self.grid.weights, self.scene.goal, self._path).finish(f"cost {self._cost:.2f}")
