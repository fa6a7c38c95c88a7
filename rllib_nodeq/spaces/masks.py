"""Masks of legal choices, from wherever an environment puts them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces.actions import ActionCodec
from rllib_nodeq.spaces.tree import Leaf, assembler, leaves

MASK_KEY = "action_mask"
#: The name of the [P, K] flags of legal choices, among the columns of observations.
LEGAL = "legal"


class MaskCodec:
    """Finds `action_mask`, at any depth of the observation or in `info`.

    A mask may be nested as the action is. Flattened, it has a flag for each value of each discrete
    part in turn, or of the first alone, or for each joint choice of a chain.
    """

    def __init__(self, observation_space: spaces.Space, actions: ActionCodec) -> None:
        self._actions = actions
        self._leaves = [leaf for leaf in leaves(observation_space) if MASK_KEY in leaf.path]
        path = self._leaves[0].path if self._leaves else (MASK_KEY,)
        self._place = Leaf(path[: path.index(MASK_KEY) + 1], observation_space)
        paths = (leaf.path for leaf in actions.layout.leaves)
        self._order = {key: at for at, key in enumerate(dict.fromkeys(itertools.chain(*paths)))}
        self.in_observation = bool(self._leaves)
        self._tables: dict[int, np.ndarray] = {}
        if self._leaves:
            self.from_flags(np.ones(sum(spaces.flatdim(leaf.space) for leaf in self._leaves)))

    def legal(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray | None:
        """Return [P, K] flags of the legal choices, or None if there is no mask."""
        legal = None
        if not (self._leaves or MASK_KEY in info):
            return None
        for mask in (self._place.read(observation) if self._leaves else None, info.get(MASK_KEY)):
            if flags := _arrays(mask, self._order):
                found = self.from_flags(np.concatenate(flags))
                legal = found if legal is None else legal & found
        return legal

    def places(self, parts: Sequence[Leaf]) -> list[int]:
        """Return which of the observation's `parts` hold its mask, in the order of the flags."""
        if not self._leaves:
            return []
        numbered = assembler(self._place.space)(range(len(parts)))
        return [int(each[0]) for each in _arrays(self._place.read(numbered), self._order)]

    def from_flags(self, flags: np.ndarray) -> np.ndarray:
        """[..., M] flat masks -> [..., P, K] flags of the legal choices."""
        if (size := flags.shape[-1]) not in self._tables:
            self._tables[size] = self.table(size)
        always = np.ones((*flags.shape[:-1], 1), bool)
        padded = np.concatenate([flags != 0, always], axis=-1)
        return padded[..., self._tables[size]].all(axis=-1) & self._actions.exists

    def table(self, size: int) -> np.ndarray:
        """Return [P, K, S] indices of the flags that each choice needs. `size` is always set."""
        parts, (count, choices, _) = self._actions.parts, self._actions.shape
        if count == 1 and size == choices:
            return np.arange(size).reshape(1, size, 1)
        selectors = sorted(slot for part in parts for slot in part.selectors)
        ends = list(itertools.accumulate(slot.levels for slot in selectors))
        if size not in ends[:1] + ends[-1:]:
            raise NodeQError(
                f"{MASK_KEY} has {size} entries, but the action's discrete parts have "
                f"{[slot.levels for slot in selectors][:16]} values. Give a flag for each."
            )
        starts = dict(zip(selectors, [0, *ends], strict=False))
        table = np.full((count, choices, max(len(part.selectors) for part in parts)), size)
        for index, (own, parameters) in enumerate(parts):
            digits = np.array(list(np.ndindex(*(slot.levels for slot in own))))
            table[index, : len(parameters), : len(own)] = digits + [starts[slot] for slot in own]
        return np.minimum(table, size)


def _arrays(mask: Any, order: Mapping[Any, int]) -> list[np.ndarray]:
    """Return a nested mask's arrays in the `order` of the action's keys. None stands for none."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask, key=lambda key: order.get(key, 0))]
    if isinstance(mask, tuple | list):
        return [array for each in mask for array in _arrays(each, order)]
    return [] if mask is None else [np.ravel(mask)]
