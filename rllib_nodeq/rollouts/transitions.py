"""From one agent's decisions to n-step transitions, each with its own discount."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Columns = dict[str, np.ndarray]


class Transition(NamedTuple):
    """Q(rows, choice, parameters) should be `reward + discount * max Q(next_rows)`.

    `trace` is the agent's discounted sum of past rewards, from which Q's scale is estimated.
    """

    rows: np.ndarray
    choice: int
    parameters: np.ndarray
    trace: float
    reward: float
    discount: float
    next_rows: np.ndarray


def to_columns(transitions: Sequence[Transition]) -> Columns:
    """Stack transitions into one array per field."""
    fields = zip(Transition._fields, zip(*transitions, strict=True), strict=True)
    columns = {name: np.array(values) for name, values in fields}
    return {name: c.astype(np.float32) if c.dtype.kind == "f" else c for name, c in columns.items()}


class Trail:
    """One agent's latest decisions, held until `n_step` outcomes or its end are known.

    Every decision yields exactly one transition, appended to `sink`.
    """

    def __init__(self, n_step: int, sink: list[Transition]) -> None:
        self._n_step, self._sink = n_step, sink
        self._open: deque[list] = deque()  # [row, choice, parameters, trace, reward, discount]
        self._trace = self._decay = 0.0

    def decide(self, row: np.ndarray, choice: int, parameters: np.ndarray, explored: bool) -> None:
        """Record a decision. One that starts exploring cuts the earlier ones' returns short."""
        if explored:
            self.close(row)
        self._open.append([row, choice, parameters, 0.0, 0.0, 1.0])

    def observe(self, reward: float, discount: float, row: np.ndarray) -> None:
        """Record the latest decision's reward, and the next row with its weight."""
        self._trace = self._trace * self._decay + reward
        self._decay = discount
        self._open[-1][3] = self._trace
        for decision in self._open:
            decision[4] += decision[5] * reward
            decision[5] *= discount
        if len(self._open) == self._n_step:
            self._sink.append(Transition._make([*self._open.popleft(), row]))

    def close(self, row: np.ndarray) -> None:
        """Finish every open transition at `row`."""
        for decision in self._open:
            self._sink.append(Transition._make([*decision, row]))
        self._open.clear()
