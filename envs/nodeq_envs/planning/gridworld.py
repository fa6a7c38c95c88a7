"""The gridworld of Value Iteration Networks (Tamar et al., 2016)."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.arguments import checked_integer, checked_option, checked_positive
from nodeq_envs.planning import files, layouts
from nodeq_envs.planning.grid import MAX_CELLS, State
from nodeq_envs.planning.walk import GridWalk, Observation, Scene


class GridWorld(GridWalk):
    """Reach a goal on a new map each episode.

    Observation:
        ``map``: [1 + len(terrain_costs), H, W] flags: blocked, then each kind of costly ground.
        ``goal`` and ``position``: (row, column), from the top left.

    Action:
        0 to 7 for N, S, E, W, NE, NW, SE, SW; the first four if ``moves`` is 4. A move costs its
        length times the cost of the ground that it enters, which is 1 on plain ground.

        With 3 ``moves``, 0 to 2 are forward, a quarter turn left and one right. A turn costs what
        the ground does. ``goal`` and ``position`` then end in a heading, 0 to 3 for N, E, S, W,
        and the agent must arrive with the goal's.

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
        moves: 4 or 8; or 3, for a differential drive.
        layout: ``"obstacles"``, the paper's generator, or ``"maze"``.
        map_file: A Moving AI ``.map`` or an occupancy image, to use instead of a layout. The
            splits then differ in their goals.
        terrain_costs: The cost of each kind of ground other than the plain one.
        split: ``"train"`` or ``"test"``. A hash of its walls puts a map in exactly one of them.
        curriculum: Start next to the goal, and further away as episodes succeed. Each copy of the
            environment keeps its own level, which a seeded reset clears.
        render_mode: ``"rgb_array"`` or None.
    """

    def __init__(
        self,
        size: int | Sequence[int] = 16,
        corner_cutting: bool = True,
        moves: int = 8,
        layout: str = "obstacles",
        map_file: str | None = None,
        terrain_costs: Sequence[float] = (),
        split: str = "train",
        curriculum: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._walls = None if map_file is None else files.read_map(Path(map_file))
        shape = _checked_shape(size) if self._walls is None else self._walls.shape
        self._layout = layouts.LAYOUTS[checked_option("layout", layout, tuple(layouts.LAYOUTS))]
        if not isinstance(terrain_costs, list | tuple):
            raise ValueError(f"terrain_costs must be a list of numbers, not {terrain_costs!r}.")
        self._weights = np.array(
            [1, *(checked_positive("terrain_costs", c) for c in terrain_costs)]
        )
        picture = spaces.Box(0, 1, (len(self._weights), *shape), np.uint8)
        super().__init__(picture, shape, moves, corner_cutting, split, curriculum, render_mode)

    def _draw_scene(self) -> Scene | None:
        goal: State
        if self._walls is None:
            blocked, goal = self._layout(self.np_random, self._shape)
            identity = blocked.tobytes()
        else:
            blocked, goal = self._walls, self._random_cell(~self._walls)
            identity = np.array(goal, np.int64).tobytes()
        if not self._is_in_split(identity):
            return None
        kinds = len(self._weights)
        ground = layouts.terrain(self.np_random, self._shape, kinds) if kinds > 1 else 0
        costly = ((ground == kind) & ~blocked for kind in range(1, kinds))
        return self._scene_of(np.array([blocked, *costly], np.uint8), goal)

    def _scene_of(self, layers: NDArray[np.uint8], goal: State) -> Scene:
        weights = 1 + np.tensordot(self._weights[1:] - 1, layers[1:], axes=1)
        return Scene(layers, np.where(layers[0], np.inf, weights), goal)

    def _adopt(self, start: Observation) -> State:
        if start not in self.observation_space:
            raise ValueError(f"The start must be a member of {self.observation_space}.")
        goal, position = (tuple(map(int, start[k])) for k in ("goal", "position"))
        self._enter(self._scene_of(np.array(start["map"], np.uint8), goal))
        if not 0 < self.distances[position] < math.inf:
            raise ValueError(f"No moves lead from the position {position} to the goal {goal}.")
        return position


def _checked_shape(size: int | Sequence[int]) -> tuple[int, int]:
    sides = size if isinstance(size, list | tuple) and len(size) == 2 else (size, size)
    height, width = (checked_integer("size", side, 5, MAX_CELLS) for side in sides)
    if height * width > MAX_CELLS:
        raise ValueError(f"size {size} has more cells than the limit of {MAX_CELLS:,}.")
    return height, width
