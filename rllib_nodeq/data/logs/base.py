"""What logs of any form can do."""

import abc
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rllib_nodeq.data.steps import Steps, concatenate, select
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import Codec


class Origin(NamedTuple):
    """What logs say about their task.

    Attributes:
        metadata: As an environment's: `parameter_map`, and how time is discounted.
        env, env_config: What they were recorded in. This is a file's word, so it is not trusted.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    metadata: dict[str, Any]
    time_limit: int | None = None
    env: str | None = None
    env_config: dict[str, Any] | None = None


class Logs(abc.ABC):
    """Logged episodes. Each trajectory is an episode of its own, whose agent is number 0.

    Every action counts as `explored`: it is not the policy's, so no return may run through it.

    Attributes:
        pieces: Parts that can be read apart from each other, in any process.
        unlinked_decisions: How many are lost from an episode that was cut off, for want of the
            observation that they led to.
    """

    unlinked_decisions = 0

    def __init__(self, path: Path, pieces: Sequence[Any]) -> None:
        self.path, self.pieces = path, pieces

    @abc.abstractmethod
    def origin(self) -> Origin:
        """Return the spaces and all else that the logs say of their task."""

    @abc.abstractmethod
    def read(self, piece: int, codec: Codec) -> Iterator[Steps]:
        """Yield a piece's rows, a few thousand at a time."""

    def chunks(self, codec: Codec) -> Iterator[Steps]:
        """Yield all rows."""
        for piece in range(len(self.pieces)):
            yield from self.read(piece, codec)

    def count(self, codec: Codec) -> int:
        """Check every row, and return the number of decisions whose outcome is known."""
        return self.require_some(sum(map(decisions_in, self.chunks(codec))))

    def require_some(self, decisions: int) -> int:
        """Return `decisions`, unless there are none."""
        if not decisions:
            raise NodeQError(
                f"{self.path} has no decision with a known outcome. In a table, that takes a "
                "next row in the same episode, or terminated."
            )
        return decisions


def decisions_in(steps: Steps) -> int:
    """Return how many rows have an action."""
    return int((~steps["last"]).sum())


def by_episode(chunks: Iterable[Steps], codec: Codec) -> Steps:
    """Join rows in an order that does not depend on how their episodes were interleaved."""
    steps = concatenate(list(chunks), codec.actions.exists)
    return select(steps, np.argsort(steps["episode"], kind="stable"))


def episode_key(piece: int, name: object) -> int:
    """Return an episode's number in `Steps`. Numbers are evenly spread, in no meaningful order."""
    return int.from_bytes(hashlib.blake2b(f"{piece}/{name}".encode(), digest_size=8).digest()) >> 2
