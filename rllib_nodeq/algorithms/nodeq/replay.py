"""Uniform replay, stored as one array per column."""

from typing import Any

import numpy as np

from rllib_nodeq.rollouts.transitions import Columns


class Replay:
    """A ring of the latest `capacity` transitions. Memory is touched only as it fills."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: Columns = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, columns: Columns) -> None:
        """Append N transitions, overwriting the oldest."""
        count = min(len(columns["reward"]), self.capacity)
        places = (self._added + np.arange(count)) % self.capacity
        for name, values in columns.items():
            if name not in self._columns:
                self._columns[name] = np.empty((self.capacity, *values.shape[1:]), values.dtype)
            self._columns[name][places] = values[len(values) - count :]
        self._added += count

    def sample(self, count: int, rng: np.random.Generator) -> Columns:
        """Draw `count` transitions with replacement."""
        ages = rng.integers(len(self), size=count)
        # Counting back from the newest makes the draw independent of the ring's rotation.
        places = (self._added - 1 - ages) % self.capacity
        return {name: values.take(places, axis=0) for name, values in self._columns.items()}

    def get_state(self) -> Columns:
        """Return a copy of the contents, oldest first."""
        places = np.arange(self._added - len(self), self._added) % self.capacity
        return {name: values.take(places, axis=0) for name, values in self._columns.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Replace the contents by the result of `get_state`."""
        self._columns, self._added = {}, 0
        if state:
            self.add(state)
