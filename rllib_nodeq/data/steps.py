"""Steps: the one form of experience, whoever produced it.

Steps are columns with a row for each time that an agent of an episode observed something. A row
holds what led to it, what was seen, and what was then done. Nothing is discounted, and an
observation stands once. The rows of one agent in one episode are in order, but may be spread among
those of others, and over many batches.

    episode, agent   [N] numbers. Together they name the trajectory that a row extends.
    time             [N] steps that the environment had taken.
    reward           [N] all that the agent received since its previous row.
    duration         [N] what the environment said that took: NaN for nothing, -1 for nonsense.
    terminated       [N] whether nothing can follow.
    last             [N] whether the trajectory ends here, so that the row has no action.
    explored         [N] whether the action starts a random departure from the policy.
    choice           [N, P].
    parameters       [N, P, D], in [0, 1].
    observation_*    [N, size] blocks, and `legal` [N, P, K] if there is a mask: see `Codec`.
    memory           [N, 2 H] the actor's recurrent state before the row, if it has one.
    world            [N, S] the environment's `state()`, if a team's mixer needs it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_nodeq.nn.node import memory
from rllib_nodeq.spaces import LEGAL, Codec, Columns

type Steps = Columns


class Arrival(NamedTuple):
    """The part of a row that is known before the agent decides."""

    episode: int
    agent: int
    time: int
    reward: float
    duration: float
    terminated: bool
    last: bool


_DTYPES = dict(zip(Arrival._fields, ("i8", "i4", "i4", "f4", "f4", "?", "?"), strict=True))


_IMPLIED = (memory.LAST_CHOICE, memory.LAST_PARAMETERS, memory.ELAPSED)  # By the row before.


class StepWriter:
    """Gathers rows one at a time."""

    def __init__(self, codec: Codec) -> None:
        parts, _, legs = codec.actions.shape
        self._codec = codec
        self._no_action = (np.zeros(parts, np.int64), np.zeros((parts, legs), np.float32), False)
        self._rows: list[tuple] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self,
        arrival: Arrival,
        seen: Columns,
        action: Sequence | None = None,
    ) -> None:
        """Add a row. Its `action` is the choices, the parameters and whether it `explored`."""
        self._rows.append((seen, *(action or self._no_action), *arrival))

    def take(self) -> Steps:
        """Return the rows so far, and forget them."""
        seen, *values = zip(*self._rows, strict=True)
        self._rows = []
        dtypes = {"choice": "i8", "parameters": "f4", "explored": "?", **_DTYPES}
        pairs = zip(dtypes.items(), values, strict=True)
        columns = {k: v for k, v in self._codec.stack(seen).items() if k not in _IMPLIED}
        return columns | {name: np.array(v, dtype) for (name, dtype), v in pairs}


def select(steps: Steps, rows: np.ndarray | slice) -> Steps:
    """Return some of the rows."""
    return {name: values[rows] for name, values in steps.items()}


def concatenate(batches: Sequence[Steps], every_choice: np.ndarray) -> Steps:
    """Join batches. Where only some have masks, the others allow [P, K] `every_choice`."""
    if len(batches) == 1:
        return batches[0]

    def column(batch: Steps, name: str) -> np.ndarray:
        if name == LEGAL and name not in batch:
            return np.broadcast_to(every_choice, (len(batch["last"]), *every_choice.shape))
        return batch[name]

    names = dict.fromkeys(name for batch in batches for name in batch)
    return {name: np.concatenate([column(batch, name) for batch in batches]) for name in names}
