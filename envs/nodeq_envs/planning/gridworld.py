"""The gridworld of Value Iteration Networks (Tamar et al., 2016)."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.arguments import checked_flag, checked_integer, checked_option, checked_positive
from nodeq_envs.canvas import Frame
from nodeq_envs.planning import layouts
from nodeq_envs.planning.drawing import draw
from nodeq_envs.planning.grid import MAX_CELLS, Cell, Grid, Rules, expert_path, moved

Observation = dict[str, NDArray[Any]]

_COST_OF_A_MOVE = 0.01
_MAX_DRAWS = 1000
_TEST_SHARE = 4  # One map in this many belongs to the test split.
_PROMOTION, _DEMOTION = 0.5, 1.0  # The curriculum settles where two episodes in three succeed.


class GridWorld(gymnasium.Env[Observation, int]):
    """Reach a goal on a new map each episode.

    Observation:
        ``map``: [1 + len(terrain_costs), H, W] flags: blocked, then each kind of costly ground.
        ``goal`` and ``position``: (row, column), from the top left.

    Action:
        0 to 7 for N, S, E, W, NE, NW, SE, SW; the first four if ``moves`` is 4. A move costs its
        length times the cost of the ground that it enters, which is 1 on plain ground.

    Reward:
        +1 at the goal, -1 for an illegal move, and otherwise -0.01 times the move's cost.

    Start:
        Uniform over the cells that can reach the goal. ``reset(options={"start": observation})``
        sets up the map, goal and position of an observation instead.

    Ending:
        The goal and an illegal move terminate. With m moves in the expert's path, the episode is
        truncated after 2m + 1. ``info`` has ``is_success`` and the ``cost`` so far.

    Args:
        size: A side, or (rows, columns), from 5 up, counting the ring of wall.
        corner_cutting: Whether a diagonal move may pass a blocked cell.
        moves: 4 or 8.
        layout: ``"obstacles"``, the paper's generator, or ``"maze"``.
        terrain_costs: The cost of each kind of ground other than the plain one.
        split: ``"train"`` or ``"test"``. A hash of its walls puts a map in exactly one of them.
        curriculum: Start next to the goal, and further away as episodes succeed. Each copy of the
            environment keeps its own level, which a seeded reset clears.
        render_mode: ``"rgb_array"`` or None.

    Attributes:
        rules: How the agent moves.
        grid: The present map, with its true costs.
        distances: [H, W] least costs to the goal.
        optimal_moves: [moves, H, W] the expert: flags of every move on a least-cost path.
        expert_path: One such path from the start, which takes the first optimal move in each cell.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 - Gymnasium declares it so.
        "render_modes": ["rgb_array"],
        "render_fps": 4,
        "reinforcement_config": {"curriculum": True},
        "evaluation_config": {"split": "test", "curriculum": False},
    }

    def __init__(
        self,
        size: int | Sequence[int] = 16,
        corner_cutting: bool = True,
        moves: int = 8,
        layout: str = "obstacles",
        terrain_costs: Sequence[float] = (),
        split: str = "train",
        curriculum: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._shape = _checked_shape(size)
        self.rules = Rules(
            checked_integer("moves", moves, 4, 8), checked_flag("corner_cutting", corner_cutting)
        )
        self._layout = layouts.LAYOUTS[checked_option("layout", layout, tuple(layouts.LAYOUTS))]
        if not isinstance(terrain_costs, list | tuple):
            raise ValueError(f"terrain_costs must be a list of numbers, not {terrain_costs!r}.")
        self._weights = np.array(
            [1, *(checked_positive("terrain_costs", c) for c in terrain_costs)]
        )
        self._is_test = checked_option("split", split, ("train", "test")) == "test"
        self._first_level = 1.0 if checked_flag("curriculum", curriculum) else math.inf
        self._level = self._first_level
        self.render_mode = checked_option("render_mode", render_mode, ("rgb_array", None))

        cell = spaces.Box(0, np.array(self._shape) - 1, dtype=np.int64)
        picture = spaces.Box(0, 1, (len(self._weights), *self._shape), np.uint8)
        self.observation_space = spaces.Dict(map=picture, goal=cell, position=cell)
        self.action_space = spaces.Discrete(self.rules.moves)  # type: ignore[assignment]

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
        self._path: list[Cell] = [start]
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
        success = self._path[-1] == self._goal
        terminated = success or collided
        truncated = not terminated and len(self._path) >= 2 * len(self.expert_path)
        if terminated or truncated:
            self._level = max(1.0, self._level + (_PROMOTION if success else -_DEMOTION))
        reward = 1.0 if success else -1.0 if collided else -_COST_OF_A_MOVE * cost
        info = {"is_success": success, "cost": self._cost}
        return self._observe(), reward, terminated, truncated, info

    def render(self) -> Frame | None:  # type: ignore[override]
        """Return a picture of the map and of the path so far."""
        if self.render_mode is None:
            gymnasium.logger.warn("Nothing to render: make the task with render_mode='rgb_array'.")
            return None
        return draw(self.grid.weights, self._goal, self._path, f"cost {self._cost:.2f}")

    def _set_map(self, layers: NDArray[np.uint8], goal: Cell) -> None:
        self._map, self._goal = layers, goal
        weights = 1 + np.tensordot(self._weights[1:] - 1, layers[1:], axes=1)
        self.grid = Grid(np.where(layers[0], np.inf, weights), self.rules)
        self.distances = self.grid.distances(goal)

    def _adopt(self, start: Observation) -> Cell:
        if start not in self.observation_space:
            raise ValueError(f"The start must be a member of {self.observation_space}.")
        goal, position = (tuple(map(int, start[key])) for key in ("goal", "position"))
        self._set_map(np.array(start["map"], np.uint8), (goal[0], goal[1]))
        if not 0 < self.distances[position] < math.inf:
            raise ValueError(f"No moves lead from the position {position} to the goal {goal}.")
        return position[0], position[1]

    def _draw_start(self) -> Cell:
        """Draw a map of our split, and a start on it that suits the curriculum's level."""
        for _ in range(_MAX_DRAWS):
            blocked, goal = self._layout(self.np_random, self._shape)
            if (zlib.crc32(blocked.tobytes()) % _TEST_SHARE == 0) != self._is_test:
                continue
            kinds = len(self._weights)
            ground = layouts.terrain(self.np_random, self._shape, kinds) if kinds > 1 else 0
            costly = ((ground == kind) & ~blocked for kind in range(1, kinds))
            self._set_map(np.array([blocked, *costly], np.uint8), goal)
            distances = np.where(self.distances > 0, self.distances, np.inf)
            if math.isfinite(nearest := distances.min()):
                is_start = np.isfinite(distances) & (distances <= max(self._level, nearest))
                return divmod(int(self.np_random.choice(np.flatnonzero(is_start))), self._shape[1])
        raise ValueError(f"Too few maps of size {self._shape} exist to split. Use a larger size.")

    def _observe(self) -> Observation:
        cells = {"goal": np.array(self._goal), "position": np.array(self._path[-1])}
        return {"map": self._map.copy(), **cells}


def _checked_shape(size: int | Sequence[int]) -> tuple[int, int]:
    sides = size if isinstance(size, list | tuple) and len(size) == 2 else (size, size)
    height, width = (checked_integer("size", side, 5, MAX_CELLS) for side in sides)
    if height * width > MAX_CELLS:
        raise ValueError(f"size {size} has more cells than the limit of {MAX_CELLS:,}.")
    return height, width
