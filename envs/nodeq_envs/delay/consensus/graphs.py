"""Communication graphs: the named ones, and the checks on a user's own."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

DEFAULT_NUM_AGENTS = 3
GRAPH_NAMES = ("complete", "ring", "line", "star")


class Graph(NamedTuple):
    """An undirected graph in compressed sparse rows.

    The complete graph lists no edges: one mean serves all its agents, which keeps the cost of a
    time step linear in their number.

    Attributes:
        row_starts: Agent `i`'s edges are `row_starts[i]:row_starts[i + 1]`. Shape `(n + 1,)`.
        neighbours: The agent at the far end of each edge.
        weights: The weight of each edge.
        masses: One plus the weight of each agent's edges. Shape `(n,)`.
    """

    row_starts: NDArray[np.int64]
    neighbours: NDArray[np.int64]
    weights: NDArray[np.float64]
    masses: NDArray[np.float64]

    @property
    def num_agents(self) -> int:
        return len(self.masses)

    @property
    def is_complete(self) -> bool:
        return len(self.neighbours) == 0


def build_graph(graph: str | ArrayLike, num_agents: int | None = None) -> Graph:
    """Returns the graph for a name or an adjacency matrix, or raises `ValueError` with a cause."""
    if num_agents is not None and not (isinstance(num_agents, Integral) and num_agents >= 2):
        raise ValueError(f"num_agents must be an integer of at least 2, not {num_agents!r}.")
    if not isinstance(graph, str):
        return _compress(_checked_adjacency(graph, num_agents))
    if graph not in GRAPH_NAMES:
        raise ValueError(f"Unknown graph {graph!r}: give one of {GRAPH_NAMES} or a matrix.")
    size = num_agents or DEFAULT_NUM_AGENTS
    return _complete(size) if graph == "complete" else _compress(_sparse_adjacency(graph, size))


def _complete(size: int) -> Graph:
    return Graph(
        row_starts=np.zeros(size + 1, np.int64),
        neighbours=np.zeros(0, np.int64),
        weights=np.zeros(0),
        masses=np.full(size, float(size)),
    )


def _compress(adjacency: sparse.csr_array) -> Graph:
    size = adjacency.shape[0]
    if adjacency.nnz == size * (size - 1) and np.all(adjacency.data == 1):
        return _complete(size)
    return Graph(
        row_starts=adjacency.indptr.astype(np.int64),
        neighbours=adjacency.indices.astype(np.int64),
        weights=adjacency.data,
        masses=1.0 + adjacency.sum(axis=1),
    )


def _sparse_adjacency(name: str, size: int) -> sparse.csr_array:
    heads = np.arange(0 if name == "ring" else 1, size)
    tails = np.zeros_like(heads) if name == "star" else (heads - 1) % size
    one_way = sparse.csr_array((np.ones(len(heads)), (heads, tails)), shape=(size, size))
    return one_way.maximum(one_way.T)


def _checked_adjacency(graph: ArrayLike, num_agents: int | None) -> sparse.csr_array:
    try:
        matrix = np.asarray(graph, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"graph must be a name or a matrix of numbers: {error}") from error
    if matrix.ndim != 2 or not 2 <= matrix.shape[0] == matrix.shape[1]:
        raise ValueError(f"The graph must be square and at least 2 by 2, not {matrix.shape}.")
    if num_agents not in (None, len(matrix)):
        raise ValueError(f"The graph has {len(matrix)} agents, but num_agents is {num_agents}.")
    if not np.all(np.isfinite(matrix) & (matrix >= 0)):
        raise ValueError("The graph's weights must be finite and not negative.")
    if matrix.diagonal().any():
        raise ValueError("The graph's diagonal must be zero: no agent is its own neighbour.")
    if not np.array_equal(matrix, matrix.T):
        row, column = np.argwhere(matrix != matrix.T)[0]
        raise ValueError(
            f"The graph must be symmetric, but entries ({row}, {column}) and ({column}, {row}) "
            "differ."
        )
    adjacency = sparse.csr_array(matrix)
    _, components = connected_components(adjacency, directed=False)
    if unreachable := np.flatnonzero(components != components[0]).tolist():
        raise ValueError(
            f"The graph is disconnected: no path leads from agent 0 to agents {unreachable}, "
            "so they cannot reach consensus."
        )
    return adjacency
