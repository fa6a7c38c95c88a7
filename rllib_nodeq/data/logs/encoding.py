"""Whole columns of observations and actions in a `Codec`'s form, with faults found by row."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tree
from gymnasium import spaces

from rllib_nodeq.spaces import LEGAL, ActionCodec, Codec, Columns
from rllib_nodeq.spaces.masks import MASK_KEY
from rllib_nodeq.spaces.slots import Slot

#: Takes a row, the name of a column and what is wrong there, and returns the error to raise.
type Blame = Callable[[int, str, str], Exception]
#: [N] values, and the name of their column: one name, or one for each row.
type Named = tuple[np.ndarray, Any]

# A bound that was written with few digits may lie this share of its range outside.
_ROUNDING = 1e-4


def refuse(faulty: np.ndarray, column: str, problem: str, blame: Blame) -> None:
    """Raise for the first row that has any of the [N, ...] `faulty` flags."""
    if faulty.any():
        raise blame(int(np.argwhere(faulty)[0, 0]), column, problem)


def finite(values: np.ndarray, column: str, blame: Blame, dtype: Any = np.float32) -> np.ndarray:
    """Return [N, ...] `values` as `dtype`, in which all must be finite."""
    with np.errstate(over="ignore"):
        values = values.astype(dtype, copy=False)
    refuse(~np.isfinite(values), column, "the value is missing, or not finite.", blame)
    return values


def encode_observations(codec: Codec, batch: Any, masks: Any, blame: Blame) -> Columns:
    """Return the blocks of observations, and of `info`'s masks, whose arrays are [N, ...]."""
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in codec.observations.blocks}
    for leaf, shape, block, _ in codec.observations.fields:
        name, values = leaf.name("observation"), np.asarray(leaf.read(batch))
        count, values = len(values), values.reshape(len(values), -1)
        if values.shape[1] != (size := math.prod(leaf.space.shape or ())):
            raise blame(0, name, f"it has {values.shape[1]} numbers, and the task's has {size}.")
        if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(getattr(leaf.space, "nvec", shape))
            digits = values - np.ravel(leaf.space.start)
            outside = (digits != digits.round()) | (digits < 0) | (digits >= sizes)
            refuse(outside, name, f"the value is not in {leaf.space}.", blame)
            values = np.zeros((count, *shape), np.uint8)
            np.put_along_axis(values, digits.astype(int) + sizes.cumsum() - sizes, 1, axis=1)
        pieces[block].append(finite(values, name, blame, codec.observations.blocks[block].dtype))
    columns = {name: np.concatenate(each, axis=1) for name, each in pieces.items()}
    if codec.masks.in_observation or masks is not None:
        whole = (batch, {} if masks is None else {MASK_KEY: masks})
        rows = (tree.unflatten_as(whole, row) for row in zip(*tree.flatten(whole), strict=True))
        legal = np.array([codec.masks.legal(*row) for row in rows])
        # A trajectory's last row may allow nothing, and its value must still be a number.
        columns[LEGAL] = np.where(legal.any(axis=2, keepdims=True), legal, codec.actions.exists)
    return columns


def encode_actions(
    actions: ActionCodec,
    selection: Mapping[Slot, Named],
    parameter: Callable[[np.ndarray, int, int], Named],
    count: int,
    blame: Blame,
) -> Columns:
    """Return `count` rows of `choice` and `parameters`, having checked that all are in bounds.

    Args:
        actions: The task's.
        selection: The values of each slot that is a choice.
        parameter: Takes the [N, P] choices, a part and a leg, and returns that parameter's values.
        count: N.
        blame: Names the place of a fault.
    """
    parts, _, legs = actions.shape
    choices, values = np.zeros((count, parts), np.int64), np.zeros((count, parts, legs))
    for index, part in enumerate(actions.parts):
        for slot in part.selectors:
            given, name = selection[slot]
            allowed = (given == given.round()) & (given >= slot.low) & (given <= slot.high)
            for row in np.flatnonzero(~allowed)[:1]:
                span = f"a whole number from {slot.low:g} to {slot.high:g}"
                raise blame(row, name, f"{given[row]:g} is not {span}.")
            choices[:, index] = choices[:, index] * slot.levels + (given - slot.low)
    for index, leg in np.ndindex(parts, legs):
        at = (index, choices[:, index], leg)
        low, high, is_used = actions.low[at], actions.high[at], leg < actions.counts[at[:2]]
        given, names = parameter(choices, index, leg)
        slack = _ROUNDING * (high - low) + 1e-6 * np.abs(high)
        for row in np.flatnonzero(is_used & ~((given >= low - slack) & (given <= high + slack)))[
            :1
        ]:
            problem = f"{given[row]:g} is outside its bounds, {low[row]:g} to {high[row]:g}."
            name = str(np.broadcast_to(names, count)[row])
            raise blame(row, name, "the value is missing." if np.isnan(given[row]) else problem)
        values[:, index, leg] = np.where(is_used, given, low)
    return {
        "choice": choices,
        "parameters": actions.to_unit(choices, values).clip(0, 1).astype("f4"),
    }
