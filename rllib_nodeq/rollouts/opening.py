"""Opening any kind of environment, as many times as is safe."""

import contextlib
from collections.abc import Callable
from typing import Any

from gymnasium.vector import VectorEnv

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.rollouts.copies import Copies, Maker, SeparateCopies
from rllib_nodeq.rollouts.environments import Description
from rllib_nodeq.rollouts.vector import VectorCopies


def open_copies(
    make: Maker,
    count: Callable[[Description], int],
    known: Description | None = None,
    share_process: bool | None = None,
    on_open: Callable[[int, Any], None] = lambda index, env: None,
) -> Copies:
    """Open as many copies as `count` asks for; a vector environment brings its own number.

    `SeparateCopies` explains the other arguments.
    """
    is_vector = known is not None and known.is_vector
    is_unread = known is None and not SeparateCopies.is_process_taken()
    first = make(0) if is_vector or is_unread else None
    if isinstance(first, VectorEnv):
        on_open(0, first)
        return VectorCopies(first, lambda: make(0))
    if first is None and (is_vector or is_unread):
        raise NodeQError("The environment's constructor returned None.")
    copies = SeparateCopies(make, known, share_process, on_open)
    if known is None:
        copies.grow(1, first)
    copies.grow(count(known or copies.description))
    return copies


def describe(make: Maker, known: Description | None = None) -> Description:
    """Open one copy of an environment, read its description, and close it again."""
    with contextlib.closing(open_copies(make, lambda _: 1, known)) as copies:
        return copies.description
