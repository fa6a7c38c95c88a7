"""How an agent moves on a map, and the exact shortest paths that follow from it."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

#: (row, column), from the top left.
Cell = tuple[int, int]

#: The moves N, S, E, W, NE, NW, SE and SW, as changes of row and column.
OFFSETS = ((-1, 0), (1, 0), (0, 1), (0, -1), (-1, 1), (-1, -1), (1, 1), (1, -1))
MOVE_NAMES = ("N", "S", "E", "W", "NE", "NW", "SE", "SW")
MAX_CELLS = 2048 * 2048


@dataclass(frozen=True)
class Rules:
    """The first ``moves`` of ``OFFSETS``, and whether a diagonal may pass a blocked cell."""

    moves: int = 8
    corner_cutting: bool = True

    def __post_init__(self) -> None:
        if self.moves not in (4, 8):
            raise ValueError(f"moves must be 4 or 8, not {self.moves!r}.")
        if self.moves == 4:  # Without diagonals, the two corner rules are one.
            object.__setattr__(self, "corner_cutting", False)

    def __str__(self) -> str:
        corners = f" {'with' if self.corner_cutting else 'without'} corner cutting"
        return f"{self.moves} moves{corners if self.moves == 8 else ''}"


class Grid:
    """A map under some rules. A move costs its length times the weight of the cell it enters.

    Args:
        weights: [H, W] positive numbers, infinite where a cell is blocked.
        rules: How the agent moves.

    Attributes:
        costs: [moves, H, W] the cost of each move from each cell, infinite if it is illegal.
    """

    def __init__(self, weights: NDArray[np.float64], rules: Rules) -> None:
        self.weights, self.rules, self.blocked = weights, rules, np.isinf(weights)
        lengths = np.hypot(*np.transpose(OFFSETS[: rules.moves]))
        self.costs = self._neighbours(weights) * lengths[:, None, None]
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

    def distances(self, goal: Cell) -> NDArray[np.float64]:
        """Return the [H, W] least costs to ``goal``, by SciPy's Dijkstra."""
        index = np.ravel_multi_index(goal, self.blocked.shape)
        return csgraph.dijkstra(self._reversed_graph, indices=index).reshape(self.blocked.shape)

    def optimal_moves(self, distances: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return [moves, H, W] flags of every move that lies on a least-cost path."""
        through = self.costs + self._neighbours(distances)
        return np.isfinite(through) & (through <= distances * (1 + 1e-11))

    @functools.cached_property
    def _reversed_graph(self) -> csr_array:
        moves, cells = np.nonzero(np.isfinite(self.costs).reshape(self.rules.moves, -1))
        strides = np.array(OFFSETS) @ (self.blocked.shape[1], 1)
        edges = ((cells + strides[moves]).astype(np.int32), cells.astype(np.int32))
        costs = self.costs.reshape(self.rules.moves, -1)[moves, cells]
        return csr_array((costs, edges), shape=(self.blocked.size,) * 2)

    def _neighbours(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """[H, W] -> [moves, H, W] values where each move ends; infinite off the map."""
        height, width = values.shape
        padded = np.full((height + 2, width + 2), np.inf)
        padded[1:-1, 1:-1] = values
        return np.array(
            [
                padded[1 + down : 1 + down + height, 1 + right : 1 + right + width]
                for down, right in OFFSETS[: self.rules.moves]
            ]
        )


def moved(cell: Cell, move: int) -> Cell:
    """Return where ``move`` leads from ``cell``."""
    return cell[0] + OFFSETS[move][0], cell[1] + OFFSETS[move][1]


def expert_path(optimal: NDArray[np.bool_], start: Cell) -> list[Cell]:
    """Follow the first of each cell's [moves, H, W] optimal moves, from ``start`` to the goal."""
    path = [start]
    while any(flags := optimal[:, path[-1][0], path[-1][1]].tolist()):
        path.append(moved(path[-1], flags.index(True)))
    return path
