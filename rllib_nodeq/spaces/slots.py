"""An action space as its numbers, and the choices that decide which of them are used."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces.tree import Builder, Leaf, children, nester


class Slot(NamedTuple):
    """One number of an action. `is_choice` if its values have no order."""

    leaf: int
    position: int
    low: float
    high: float
    integer: bool
    is_choice: bool

    @property
    def levels(self) -> int:
        """How many values it can take; 0 for a continuum."""
        return int(self.high - self.low) + 1 if self.integer or self.low == self.high else 0


class Branch(NamedTuple):
    """A choice, with what each of its values alone uses."""

    selector: Slot
    alternatives: "list[list[Slot | Branch]]"


type Item = Slot | Branch


def flattened(items: Sequence[Item]) -> Iterator[Slot]:
    """Yield every slot of `items`, depth first."""
    for item in items:
        if isinstance(item, Slot):
            yield item
            continue
        yield item.selector
        for alternative in item.alternatives:
            yield from flattened(alternative)


class ActionLayout:
    """Reads an action space.

    A choice owns parameters only beyond doubt: in a `OneOf`, or where a Discrete(K) stands beside K
    parts of which one is empty. Elsewhere K parts may well be K controls that are always used.

    Args:
        space: The environment's action space.
        in_order: Whether a Discrete(K) beside K parts owns them, one for each value.

    Attributes:
        leaves: The spaces that hold no other. A `OneOf` adds one for its choice.
        items: The slots and branches, in the space's order.
        assemble: Makes an action from one value for each leaf.
    """

    def __init__(self, space: spaces.Space, in_order: bool) -> None:
        self.leaves: list[Leaf] = []
        self._in_order = in_order
        self._conditions: list[tuple[tuple[Leaf, int], ...]] = []
        self.items, self.assemble = self._read(space, (), ())

    def value(self, action: Any, slot: Slot) -> float:
        """Return a slot's number in `action`, or its lowest if a `OneOf` has left it out."""
        if any(selector.read(action) != k for selector, k in self._conditions[slot.leaf]):
            return slot.low
        return float(np.ravel(self.leaves[slot.leaf].read(action))[slot.position])

    def lowest_values(self) -> list[Any]:
        """Return each leaf's lowest member."""
        return [_bounds(leaf.space)[0].copy()[()] for leaf in self.leaves]

    def _read(
        self, space: spaces.Space, path: tuple[Any, ...], conditions: tuple[Any, ...]
    ) -> tuple[list[Item], Builder]:
        if isinstance(space, spaces.OneOf):
            return self._read_one_of(space, path, conditions)
        parts, first = children(space), len(self.leaves)
        if parts is None:
            self.leaves.append(Leaf(path, space))
            self._conditions.append(conditions)
            return list(_slots(first, self.leaves[-1])), itemgetter(first)
        read = {key: self._read(part, (*path, key), conditions) for key, part in parts.items()}
        items = [item for own, _ in read.values() for item in own]
        builder = nester(space, {key: build for key, (_, build) in read.items()})
        if isinstance(space, spaces.Tuple) and all(each.shape is not None for each in space):
            # One slice, since a task may have a thousand of these.
            builder = lambda values: tuple(values[first : first + len(parts)])  # noqa: E731
        return self._by_position(space, parts, path, items), builder

    def _read_one_of(
        self, space: spaces.OneOf, path: tuple[Any, ...], conditions: tuple[Any, ...]
    ) -> tuple[list[Item], Builder]:
        items, chosen = self._read(spaces.Discrete(len(space)), (*path, 0), conditions)
        selector, leaf = next(flattened(items)), self.leaves[-1]
        read = [
            self._read(part, (*path, 1), (*conditions, (leaf, index)))
            for index, part in enumerate(space.spaces)
        ]
        branch = Branch(selector, [own for own, _ in read])
        return [branch], lambda values: (chosen(values), read[chosen(values)][1](values))

    def _by_position(
        self, space: spaces.Space, parts: dict[Any, Any], path: tuple[Any, ...], items: list[Item]
    ) -> list[Item]:
        """Return a container's `items` as one branch, if its Discrete owns its other parts."""
        selectors = [key for key, part in parts.items() if isinstance(part, spaces.Discrete)]
        if len(selectors) != 1:
            return items
        rest, depth = {key: part for key, part in parts.items() if key not in selectors}, len(path)
        if len(rest) == 1 and isinstance(inner := next(iter(rest.values())), spaces.Tuple):
            rest, depth = dict(enumerate(inner)), depth + 1
        elif not (isinstance(space, spaces.Tuple) and selectors == [0]) or not all(
            isinstance(part, spaces.Box) for part in rest.values()
        ):
            return items
        is_certain = self._in_order or any(part.shape == (0,) for part in rest.values())
        if len(rest) != parts[selectors[0]].n or not is_certain:
            return items
        owned: dict[Any, list[Item]] = {key: [] for key in rest}
        for item in items:
            slot = next(flattened([item]))
            keys = self.leaves[slot.leaf].path
            if keys[len(path)] == selectors[0]:
                selector = slot
            else:
                owned[keys[depth]].append(item)
        return [Branch(selector, list(owned.values()))]


def _bounds(leaf: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(leaf, spaces.Box):
        return leaf.low, leaf.high
    if isinstance(leaf, spaces.Discrete):
        return np.array(leaf.start), np.array(int(leaf.start) + int(leaf.n) - 1)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start.astype(leaf.dtype), np.add(leaf.start, leaf.nvec, dtype=np.int64) - 1
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape, leaf.dtype), np.ones(leaf.shape, leaf.dtype)
    raise NodeQError(
        f"Actions of type {type(leaf).__name__} are not supported here. Use Box, Discrete, "
        "MultiDiscrete and MultiBinary, within Tuple, Dict and OneOf."
    )


def _slots(index: int, leaf: Leaf) -> Iterator[Slot]:
    is_box = isinstance(leaf.space, spaces.Box)
    if isinstance(leaf.space, spaces.Box) and not leaf.space.is_bounded():
        raise NodeQError(
            f"{leaf.name('action')} is unbounded: {leaf.space}. Q is integrated from a "
            "parameter's lower bound to its upper one, so give the Box finite bounds."
        )
    low, high = _bounds(leaf.space)
    for at, pair in enumerate(zip(low.ravel().tolist(), high.ravel().tolist(), strict=True)):
        yield Slot(index, at, *pair, integer=low.dtype.kind != "f", is_choice=not is_box)
