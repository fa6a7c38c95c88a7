"""Any supported action space <-> for each part, a choice and its parameters in [0, 1]."""

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_nodeq.spaces.parts import ParameterMap, Structure, divide, structure_for
from rllib_nodeq.spaces.slots import ActionLayout

# Beyond this many leaves, the unused ones are shared between actions instead of copied.
_MAX_COPIED_LEAVES = 32


class ActionCodec:
    """Reads an action space as P parts, each with up to K choices of up to D parameters.

    Args:
        space: The environment's action space.
        parameter_map: Which parameters each choice uses, where the space does not say.
        structure: One part for the whole action, or one for each decision in it. By default, the
            space decides.

    Attributes:
        shape: (P, K, D).
        are_joints: Whether there are several parts, and none has a choice.
        exists: [P, K] flags of the choices that each part has.
        counts: [P, K] number of parameters of each choice.
        low, high: [P, K, D] bounds in the environment's units.
        levels: [P, K, D] number of values of a discretised parameter, 0 for a continuous one, and
            1 where the choice has no such parameter.
    """

    def __init__(
        self,
        space: spaces.Space,
        parameter_map: ParameterMap = None,
        structure: Structure | None = None,
    ) -> None:
        self.layout = ActionLayout(space, in_order=parameter_map == "in_order")
        self.structure = structure or structure_for(self.layout, parameter_map)
        self.parts = parts = divide(self.layout, self.structure, parameter_map)
        choices = max(len(part.parameters) for part in parts)
        legs = max(len(slots) for part in parts for slots in part.parameters)
        self.shape = shape = (len(parts), choices, legs)
        self.are_joints = len(parts) > 1 == choices
        self.exists, self.counts = np.zeros(shape[:2], bool), np.zeros(shape[:2], np.int64)
        self.low, self.high = np.zeros(shape), np.zeros(shape)
        self.levels = np.ones(shape, np.int64)
        self._blank = self.layout.lowest_values()
        self._every_part = np.arange(len(parts))
        # For each part and choice: the slots to set, and the values of those that select it.
        self._writes: list[list[tuple[list[Any], tuple[float, ...]]]] = [[] for _ in parts]
        for index, (selectors, parameters) in enumerate(parts):
            values = (range(int(slot.low), int(slot.high) + 1) for slot in selectors)
            for choice, selection in enumerate(itertools.product(*values)):
                slots, at = parameters[choice], (index, choice)
                self.exists[at], self.counts[at] = True, len(slots)
                for leg, slot in enumerate(slots):
                    self.low[*at, leg], self.high[*at, leg] = slot.low, slot.high
                    self.levels[*at, leg] = slot.levels
                self._writes[index].append((selectors + slots, selection))
        self._scalars = [isinstance(leaf.space, spaces.Discrete) for leaf in self.layout.leaves]
        self._blank = [
            value if scalar else np.asarray(value)
            for value, scalar in zip(self._blank, self._scalars, strict=True)
        ]

    @property
    def free(self) -> np.ndarray:
        """[P, 1 + D] flags of each part's choice and parameters that can take several values."""
        return np.column_stack([self.exists.sum(axis=1) > 1, (self.levels != 1).any(axis=1)])

    def decode(self, choices: np.ndarray, parameters: np.ndarray) -> list[Any]:
        """Turn [B, P] choices and [B, P, D] unit parameters into members of the action space."""
        values = self.from_unit(choices, parameters).tolist()
        return [self._action(*pair) for pair in zip(choices.tolist(), values, strict=True)]

    def _action(self, choices: list[int], parameters: list[list[float]]) -> Any:
        blank, scalars = self._blank, self._scalars
        if len(blank) <= _MAX_COPIED_LEAVES:
            leaves = [v if scalar else v.copy() for v, scalar in zip(blank, scalars, strict=True)]
        else:
            leaves = blank.copy()
        for writes, choice, values in zip(self._writes, choices, parameters, strict=True):
            slots, selection = writes[choice]
            for slot, value in zip(slots, (*selection, *values), strict=False):
                leaf = slot.leaf
                if scalars[leaf]:
                    leaves[leaf] = type(blank[leaf])(round(value))
                    continue
                if leaves[leaf] is blank[leaf]:
                    leaves[leaf] = blank[leaf].copy()
                leaves[leaf].flat[slot.position] = round(value) if slot.integer else value
        return self.layout.assemble(leaves)

    def encode(self, action: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return an action's [P] choices, and its [P, D] unit parameters, zero-padded."""
        choices, values = np.zeros(len(self.parts), np.int64), np.zeros(self.shape[::2])
        for index, (selectors, parameters) in enumerate(self.parts):
            for slot in selectors:
                digit = round(self.layout.value(action, slot) - slot.low)
                choices[index] = choices[index] * slot.levels + digit
            slots = parameters[choices[index]]
            values[index, : len(slots)] = [self.layout.value(action, slot) for slot in slots]
        return choices, self.to_unit(choices, values)

    def from_unit(self, choices: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Map [..., P, D] parameters of [..., P] choices from [0, 1] to the environment's units."""
        at, unit = (self._every_part, choices), parameters.astype(np.float64)
        low, high = self.low[at], self.high[at]
        return np.minimum(np.maximum(low * (1 - unit) + high * unit, low), high)

    def to_unit(self, choices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Map [..., P, D] parameters of [..., P] choices from the environment's units to [0, 1]."""
        # Halving first keeps the span of the widest float64 bounds finite.
        low, high = (bound[self._every_part, choices] / 2 for bound in (self.low, self.high))
        return (values / 2 - low) / np.where(high > low, high - low, 1)
