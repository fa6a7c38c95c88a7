"""Logs on their way to the learners' replay: all at once, or as a stream through Ray Data."""

import functools
import itertools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from rllib_nodeq.algorithms import runtime
from rllib_nodeq.data.logs import Logs, Origin
from rllib_nodeq.data.logs.base import by_episode, decisions_in
from rllib_nodeq.data.logs.packing import packed_rows, unpacked
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.rollouts.adapters import SOLE_AGENT
from rllib_nodeq.rollouts.environments import Description
from rllib_nodeq.spaces import Codec

# However many updates there are, a streamed decision is drawn only a few times in one pass.
_LEAST_DECISIONS_PER_UPDATE = 16


def description_of(origin: Origin) -> Description:
    """Describe a task that is known only from its logs."""
    spaces: Any = {SOLE_AGENT: origin[:2]}
    return Description(spaces, origin.metadata, origin.time_limit, False, False)


class Feed:
    """Hands out logs. If they exceed the replay, it becomes a window that moves over them.

    Args:
        logs: What to read.
        codec: The policy's.
        decisions: How many the logs hold.
        room: How many the learners' replays hold.
        updates: How many will be taken on the logs alone. They see one pass at least.

    Attributes:
        fed: The decisions handed out so far.
    """

    def __init__(self, logs: Logs, codec: Codec, decisions: int, room: int, updates: int) -> None:
        self._logs, self._codec, self._decisions, self._room = logs, codec, decisions, room
        self._rate = max((decisions - room) / max(1, updates), _LEAST_DECISIONS_PER_UPDATE)
        self.seek(0)

    def seek(self, fed: int) -> None:
        """Go on from where an earlier feed had come."""
        self.fed, self._stream = fed, self._passes(fed % self._decisions)

    def due(self, updates: int) -> Iterator[Steps]:
        """Yield what the replay should take in before it has served `updates` updates in all."""
        if self._decisions > self._room:
            while self.fed < self._room + self._rate * updates:
                yield self._counted(next(self._stream))
        elif not self.fed:
            yield self._counted(by_episode(self._logs.chunks(self._codec), self._codec))

    def _counted(self, steps: Steps) -> Steps:
        self.fed += decisions_in(steps)
        return steps

    def _passes(self, skipped: int) -> Iterator[Steps]:
        passes = (stream(self._logs, self._codec) for _ in itertools.count())
        for steps in itertools.chain.from_iterable(passes):
            if skipped <= 0:
                yield steps
            skipped -= decisions_in(steps)


def stream(logs: Logs, codec: Codec) -> Iterator[Steps]:
    """Yield all rows once, read ahead by Ray's workers, with the pieces in a fixed shuffle."""
    import ray.data  # Slow to import.

    runtime.start_ray()
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    order = np.random.default_rng(0).permutation(len(logs.pieces)).tolist()
    pieces = ray.data.from_items(order, override_num_blocks=min(len(order), 1024))
    pieces.context.execution_options.preserve_order = True
    pieces.context.enable_progress_bars = False
    read = functools.partial(packed_rows, logs=logs, task=codec.arguments)
    for row in pieces.map_batches(read, batch_size=1).iter_rows():
        yield unpacked(row)
