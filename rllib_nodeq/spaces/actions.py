"""Any supported action space <-> a choice, and its parameters in [0, 1]."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces.tree import Leaf, assembler, children, leaves

MAX_CHOICES = 65_536
MAX_PARAMETERS = 64
# Beyond this many leaves, the unused ones are shared between actions instead of copied.
_MAX_COPIED_LEAVES = 32
_DISCRETE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class _Slot(NamedTuple):
    """One number of an action."""

    leaf: int
    position: int
    low: float
    high: float
    integer: bool

    @property
    def levels(self) -> int:
        """How many values it can take; 0 for a continuum."""
        return int(self.high - self.low) + 1 if self.integer or self.low == self.high else 0


class ActionCodec:
    """Reads an action space as K choices with up to D parameters each.

    Args:
        space: The environment's action space.
        parameter_map: For each choice, the slots that it uses, counted over all the numbers of
            the action that are not the choice. By default, ownership follows position where
            the space has one part per choice; otherwise every choice gets every slot.

    Attributes:
        counts: [K] number of parameters of each choice.
        low, high: [K, D] bounds in the environment's units.
        levels: [K, D] number of values of a discretised parameter, 0 for a continuous one, and
            1 where the choice has no such parameter.
        shares_slots: Whether several choices got every slot for want of a `parameter_map`.
    """

    def __init__(
        self, space: spaces.Space, parameter_map: Sequence[Sequence[int]] | None = None
    ) -> None:
        self._is_one_of = isinstance(space, spaces.OneOf)
        if isinstance(space, spaces.OneOf):
            space = spaces.Tuple([spaces.Discrete(len(space)), spaces.Tuple(space.spaces)])
        self._leaves = list(leaves(space))
        self._assemble = assembler(space)
        slots = [slot for index, leaf in enumerate(self._leaves) for slot in _slots(index, leaf)]
        self._blank = [_lowest(leaf.space) for leaf in self._leaves]
        self._scalars = [isinstance(leaf.space, spaces.Discrete) for leaf in self._leaves]

        owners = _owners(space, self._leaves)
        selecting = [
            owners[slot.leaf] is None and isinstance(self._leaves[slot.leaf].space, _DISCRETE)
            for slot in slots
        ]
        self._selectors = [slot for slot, flag in zip(slots, selecting, strict=True) if flag]
        free = [slot for slot, flag in zip(slots, selecting, strict=True) if not flag]
        self.choice_shape = tuple(slot.levels for slot in self._selectors)
        self.num_choices = math.prod(self.choice_shape)
        if self.num_choices > MAX_CHOICES:
            raise NodeQError(
                f"The action's discrete parts make {self.num_choices:,} choices; the limit is "
                f"{MAX_CHOICES:,}. Make ordered parts parameters, by using an integer Box."
            )

        by_position = any(owner is not None for owner in owners)
        self.shares_slots = (
            parameter_map is None and not by_position and self.num_choices > 1 and len(free) > 1
        )
        if parameter_map is not None:
            self._parameters = _mapped(free, parameter_map, self.num_choices)
        elif by_position:
            self._parameters = [[] for _ in range(self.num_choices)]
            for slot in free:
                self._parameters[owners[slot.leaf] or 0].append(slot)
        else:
            self._parameters = [free] * self.num_choices
        self._tabulate()

    def _tabulate(self) -> None:
        self.counts = np.array([len(slots) for slots in self._parameters])
        self.max_parameters = int(self.counts.max())
        if self.max_parameters > MAX_PARAMETERS:
            raise NodeQError(
                f"A choice has {self.max_parameters} parameters; the limit is {MAX_PARAMETERS}. "
                "If choices share a Box, give each its own slots with parameter_map."
            )
        shape = (self.num_choices, self.max_parameters)
        self.low, self.high = np.zeros(shape), np.zeros(shape)
        self.levels = np.ones(shape, dtype=np.int64)
        self._writes = []
        for choice, digits in enumerate(np.ndindex(self.choice_shape)):
            for index, slot in enumerate(self._parameters[choice]):
                self.low[choice, index], self.high[choice, index] = slot.low, slot.high
                self.levels[choice, index] = slot.levels
            selection = [slot.low + d for slot, d in zip(self._selectors, digits, strict=True)]
            self._writes.append((self._selectors + self._parameters[choice], selection))

    def decode(self, choices: np.ndarray, parameters: np.ndarray) -> list[Any]:
        """Turn [B] choices and [B, D] unit parameters into members of the action space."""
        values = self.from_unit(choices, parameters).tolist()
        return [self._action(*pair) for pair in zip(choices.tolist(), values, strict=True)]

    def _action(self, choice: int, values: list[float]) -> Any:
        parts = self._blank.copy()
        if len(parts) <= _MAX_COPIED_LEAVES:
            parts = [part if isinstance(part, int) else part.copy() for part in parts]
        slots, selection = self._writes[choice]
        for slot, value in zip(slots, selection + values, strict=False):
            leaf = slot.leaf
            if self._scalars[leaf]:
                parts[leaf] = round(value)
                continue
            if parts[leaf] is self._blank[leaf]:
                parts[leaf] = parts[leaf].copy()
            parts[leaf].flat[slot.position] = round(value) if slot.integer else value
        action = self._assemble(parts)
        return (np.int64(choice), action[1][choice]) if self._is_one_of else action

    def encode(self, action: Any) -> tuple[int, np.ndarray]:
        """Return an action's choice, and its [D] unit parameters, zero-padded."""
        if self._is_one_of:
            action = (action[0], {int(action[0]): action[1]})

        def read(slot: _Slot) -> float:
            return float(np.ravel(self._leaves[slot.leaf].read(action))[slot.position])

        choice = 0
        for slot in self._selectors:
            choice = choice * slot.levels + round(read(slot) - slot.low)
        values = np.zeros(self.max_parameters)
        values[: self.counts[choice]] = [read(slot) for slot in self._parameters[choice]]
        return choice, self.to_unit(choice, values)

    def from_unit(self, choices: np.ndarray | int, parameters: np.ndarray) -> np.ndarray:
        """Map [..., D] parameters from [0, 1] to the environment's units."""
        low, high, unit = self.low[choices], self.high[choices], parameters.astype(np.float64)
        return np.minimum(np.maximum(low * (1 - unit) + high * unit, low), high)

    def to_unit(self, choices: np.ndarray | int, values: np.ndarray) -> np.ndarray:
        """Map [..., D] parameters from the environment's units to [0, 1]."""
        # Halving first keeps the span of the widest float64 bounds finite.
        low, high = self.low[choices] / 2, self.high[choices] / 2
        return (values / 2 - low) / np.where(high > low, high - low, 1)


def _bounds(leaf: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(leaf, spaces.Box):
        return leaf.low, leaf.high
    if isinstance(leaf, spaces.Discrete):
        return np.array(leaf.start), np.array(int(leaf.start) + int(leaf.n) - 1)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start, np.add(leaf.start, leaf.nvec) - 1
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape, leaf.dtype), np.ones(leaf.shape, leaf.dtype)
    raise NodeQError(
        f"Actions of type {type(leaf).__name__} are not supported here. Use Box, Discrete, "
        "MultiDiscrete and MultiBinary, within Tuple, Dict or an outermost OneOf."
    )


def _lowest(leaf: spaces.Space) -> Any:
    low = _bounds(leaf)[0]
    return int(low) if isinstance(leaf, spaces.Discrete) else low.copy()


def _slots(index: int, leaf: Leaf) -> list[_Slot]:
    if isinstance(leaf.space, spaces.Box) and not leaf.space.is_bounded():
        raise NodeQError(
            f"{leaf.name('action')} is unbounded: {leaf.space}. Q is integrated from a "
            "parameter's lower bound to its upper one, so give the Box finite bounds."
        )
    low, high = _bounds(leaf.space)
    pairs = zip(low.ravel().tolist(), high.ravel().tolist(), strict=True)
    return [_Slot(index, at, *pair, low.dtype.kind != "f") for at, pair in enumerate(pairs)]


def _owners(space: spaces.Space, all_leaves: list[Leaf]) -> list[int | None]:
    """For each leaf, the choice that its position gives it to, if the layout says."""
    parts = children(space) or {}
    selectors = [key for key, part in parts.items() if isinstance(part, spaces.Discrete)]
    if len(selectors) == 1:
        selector: Any = parts.pop(selectors[0])
        rest = list(parts.values())
        if len(rest) == 1 and isinstance(rest[0], spaces.Tuple) and len(rest[0]) == selector.n:
            return [leaf.path[1] if leaf.path[0] in parts else None for leaf in all_leaves]
        boxes = all(isinstance(part, spaces.Box) for part in rest)
        if (
            isinstance(space, spaces.Tuple)
            and selectors == [0]
            and boxes
            and len(rest) == selector.n
        ):
            return [None, *range(len(rest))]
    return [None] * len(all_leaves)


def _mapped(
    free: list[_Slot], parameter_map: Sequence[Sequence[int]], num_choices: int
) -> list[list[_Slot]]:
    if len(parameter_map) != num_choices:
        raise NodeQError(
            f"parameter_map has {len(parameter_map)} entries, but the action has {num_choices} "
            "choices. Give one list of slots per choice, empty where it has no parameter."
        )
    for indices in parameter_map:
        if len(set(indices)) < len(indices) or not all(0 <= i < len(free) for i in indices):
            raise NodeQError(
                f"parameter_map entry {list(indices)} must hold distinct slots below {len(free)}."
            )
    return [[free[index] for index in indices] for indices in parameter_map]
