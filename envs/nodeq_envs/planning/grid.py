"""How an agent moves on a map, and the exact shortest paths that follow from it."""

import functools
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

#: (row, column), from the top left.
Cell = tuple[int, int]

#: The moves N, S, E, W, NE, NW, SE and SW, as changes of row and column.
OFFSETS = ((-1, 0), (1, 0), (0, 1), (0, -1), (-1, 1), (-1, -1), (1, 1), (1, -1))
MOVE_NAMES = ("N", "S", "E", "W", "NE", "NW", "SE", "SW")
#: A cell or, for a differential drive, (row, column, heading).
State = tuple[int, ...]
#: The headings N, E, S and W, as the changes of row and column of a move forward.
HEADINGS = ((-1, 0), (0, 1), (1, 0), (0, -1))
DRIVE_NAMES = ("forward", "left", "right")
MAX_CELLS = 2048 * 2048


@dataclass(frozen=True)
class Rules:
    """The first ``moves`` of ``OFFSETS``, and whether a diagonal may pass a blocked cell.

    Three moves are those of a differential drive: forward, a quarter turn left, and one right.
    """

    moves: int = 8
    corner_cutting: bool = True

    def __post_init__(self) -> None:
        if self.moves not in (3, 4, 8):
            raise ValueError(f"moves must be 3, 4 or 8, not {self.moves!r}.")
        if self.moves < 8:  # Without diagonals, the two corner rules are one.
            object.__setattr__(self, "corner_cutting", False)

    @property
    def headings(self) -> int:
        """How many states a cell has."""
        return len(HEADINGS) if self.moves == len(DRIVE_NAMES) else 1

    def __str__(self) -> str:
        if self.headings > 1:
            return "a differential drive"
        corners = f" {'with' if self.corner_cutting else 'without'} corner cutting"
        return f"{self.moves} moves{corners if self.moves == 8 else ''}"


class Grid:
    """A map under some rules. A move costs its length times the weight of the cell it enters.

    A turn costs as much as a straight move into the same cell. With headings, the arrays of
    states below have them as one more axis, after W.

    Args:
        weights: [H, W] positive numbers, infinite where a cell is blocked.
        rules: How the agent moves.
        symmetric: Take the mean weight of the two cells that a move joins instead.

    Attributes:
        costs: [moves, H, W] the cost of each move from each cell, infinite if it is illegal.
    """

    def __init__(self, weights: NDArray[np.float64], rules: Rules, symmetric: bool = False) -> None:
        self.weights, self.rules, self.blocked = weights, rules, np.isinf(weights)
        if rules.headings > 1:
            self.costs = self._neighbours(np.dstack([weights] * rules.headings))
        else:
            lengths = np.hypot(*np.transpose(OFFSETS[: rules.moves]))
            entered = self._neighbours(weights)
            crossed = (entered + weights) / 2 if symmetric else entered
            self.costs = crossed * lengths[:, None, None]
        self.costs[:, self.blocked] = np.inf
        if rules.moves == 8 and not rules.corner_cutting:
            illegal = np.isinf(self.costs)
            for move, (down, right) in enumerate(OFFSETS[4:], start=4):
                sides = [OFFSETS.index((down, 0)), OFFSETS.index((0, right))]
                self.costs[move, illegal[sides].any(axis=0)] = np.inf

    @classmethod
    def of(cls, blocked: NDArray[np.bool_], rules: Rules) -> "Grid":
        """Return the grid whose free cells all have weight 1."""
        return cls(np.where(blocked, np.inf, 1.0), rules)

    def distances(self, goal: State) -> NDArray[np.float64]:
        """Return the [H, W] least costs to ``goal``, by SciPy's Dijkstra."""
        shape = self.costs.shape[1:]
        index = np.ravel_multi_index(goal, shape)
        return csgraph.dijkstra(self._reversed_graph, indices=index).reshape(shape)

    def optimal_moves(self, distances: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return [moves, H, W] flags of every move that lies on a least-cost path."""
        through = self.costs + self._neighbours(distances)
        return np.isfinite(through) & (through <= distances * (1 + 1e-11))

    @functools.cached_property
    def _reversed_graph(self) -> csr_array:
        legal, shape = np.isfinite(self.costs), self.costs.shape
        states = np.arange(legal[0].size, dtype=np.int32).reshape(shape[1:])
        edges = (self._neighbours(states, 0)[legal], np.broadcast_to(states, shape)[legal])
        return csr_array((self.costs[legal], edges), shape=(states.size,) * 2)

    def _neighbours(self, values: NDArray[Any], outside: float = np.inf) -> NDArray[Any]:
        """[H, W] -> [moves, H, W] values where each move ends; ``outside`` off the map."""
        height, width, *headings = values.shape
        padded = np.full((height + 2, width + 2, *headings), outside, values.dtype)
        padded[1:-1, 1:-1] = values
        result = np.empty((self.rules.moves, *values.shape), values.dtype)
        for move, *heading in np.ndindex(self.rules.moves, *headings):
            row, column, *turned = moved((1, 1, *heading), move)
            reached = padded[row : row + height, column : column + width, *turned]
            result[move, :, :, *heading] = reached
        return result


def moved[S: State](state: S, move: int) -> S:
    """Return where ``move`` leads from a cell, or from a differential drive's state."""
    row, column, *heading = state
    if not heading:
        down, right = OFFSETS[move]
    elif move == 0:
        down, right = HEADINGS[heading[0]]
    else:
        down, right, heading = 0, 0, [(heading[0] + (-1 if move == 1 else 1)) % len(HEADINGS)]
    return cast(S, (row + down, column + right, *heading))


def expert_path[S: State](optimal: NDArray[np.bool_], start: S) -> list[S]:
    """Follow the first of each cell's [moves, H, W] optimal moves, from ``start`` to the goal."""
    path = [start]
    while any(flags := optimal[:, *path[-1]].tolist()):
        path.append(moved(path[-1], flags.index(True)))
    return path
