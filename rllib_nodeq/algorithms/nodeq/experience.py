"""What the driver keeps for each policy: its replay and the scales of its data."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rllib_nodeq.algorithms import private
from rllib_nodeq.algorithms.nodeq.options import AlgorithmOptions
from rllib_nodeq.algorithms.nodeq.replay import Replay
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.normalization import RunningScales
from rllib_nodeq.rollouts.transitions import Columns

# Saving a checkpoint copies the replay, so a full one may take at most half of the memory.
_DEFAULT_MEMORY_SHARE, _MAX_MEMORY_SHARE = 0.15, 0.5


def replay_capacity(networks: Iterable[NodeQNetwork], options: AlgorithmOptions) -> int:
    """Return the transitions to keep per policy: as asked if that fits, or a default that does."""
    row_bytes = sum(
        2 * each.observations.size * each.observations.dtype.itemsize
        + 4 * each.actions.max_parameters
        + 16
        for each in networks
    )
    memory, requested = private.memory_limit(), options.replay_capacity
    if requested is None:
        # Old transitions carry the n-step returns, and the partners, of an old policy.
        recent = min(max(options.total_steps // 4, 30_000), 1_000_000)
        return min(recent, int(memory * _DEFAULT_MEMORY_SHARE / row_bytes))
    most = int(memory * _MAX_MEMORY_SHARE / row_bytes)
    if requested > most:
        raise NodeQError(
            f"replay_capacity={requested:,} needs {requested * row_bytes / 1e9:,.1f} GB, and as "
            f"much again to checkpoint, but this machine has {memory / 1e9:.1f} GB. "
            f"At most {most:,} fits."
        )
    return requested


class Experience:
    """One policy's data, and how many gradient steps it has had."""

    def __init__(self, network: NodeQNetwork, capacity: int) -> None:
        self.replay = Replay(capacity)
        self.running_scales = RunningScales(network.observations)
        self.updates = 0

    def add(self, columns: Columns) -> None:
        """Take in new transitions."""
        self.running_scales.add(columns["rows"], columns["trace"])
        self.replay.add({name: values for name, values in columns.items() if name != "trace"})

    def sample(self, count: int, rng: np.random.Generator) -> Columns:
        """Draw `count` transitions, with the noise for their targets."""
        columns = self.replay.sample(count, rng)
        return columns | {"noise": rng.standard_normal(columns["parameters"].shape, np.float32)}

    def get_state(self) -> dict[str, Any]:
        """Return a snapshot."""
        return {
            "replay": self.replay.get_state(),
            "scales": self.running_scales.state,
            "updates": self.updates,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore the result of `get_state`."""
        self.replay.set_state(state["replay"])
        self.running_scales.state, self.updates = state["scales"], state["updates"]
