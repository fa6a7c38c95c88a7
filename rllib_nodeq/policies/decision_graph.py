"""A whole decision as one module, from an environment's observation to its action.

The codecs work on one NumPy observation at a time. These modules apply the same tables to batches
of tensors, around the network's own selection, so that all of a decision can be traced.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.node import memory
from rllib_nodeq.spaces import LEGAL, ActionCodec
from rllib_nodeq.spaces.masks import MASK_KEY
from rllib_nodeq.spaces.sharing import AGENT
from rllib_nodeq.spaces.tree import Leaf


class Decision(nn.Module):
    """Takes a [B, ...] tensor for each of `inputs`, and gives one for each of `outputs`.

    Args:
        network: What decides.
        mask_size: The length of `info["action_mask"]`, which is then an input.
        agents: The numbers of those to decide for, who have the same spaces. If there are several
            and the network tells them apart, the number is an input.

    Attributes:
        inputs: An example of one row of each, by name.
    """

    def __init__(
        self, network: NodeQNetwork, mask_size: int | None = None, agents: Sequence[int] = (0,)
    ) -> None:
        super().__init__()
        self.network, self._agent = network, agents[0]
        codec, wide = network.codec.of(self._agent), network.codec.observations
        leaves = [field.leaf for field in codec.observations.fields]
        self.inputs = {
            name: np.zeros(leaf.space.shape or (), leaf.space.dtype)
            for name, leaf in zip(_names("observation", leaves), leaves, strict=True)
        }
        self._fields = [
            (each.block, math.prod(each.shape), _torch_type(wide.blocks[each.block].dtype))
            for each in wide.fields
        ]
        self.encodings = nn.ModuleList(_encoding(leaf.space) for leaf in leaves)

        masks = [codec.masks.places(leaves)]  # Each is a list of inputs, to be joined.
        if mask_size is None and network.needs_mask and not codec.masks.in_observation:
            selectors = (slot for part in codec.actions.parts for slot in part.selectors)
            mask_size = sum(slot.levels for slot in selectors)
        if mask_size:
            masks.append([len(self.inputs)])
            self.inputs[MASK_KEY] = np.ones(mask_size, bool)
        self._masks = [mask for mask in masks if mask]
        sizes = [each.size for each in self.inputs.values()]
        self.legals = nn.ModuleList(
            _Legal(codec.masks.table(sum(sizes[at] for at in mask)), network.codec.actions.exists)
            for mask in self._masks
        )

        is_one_choice = len(codec.actions.parts) == 1 and len(codec.actions.parts[0].selectors) < 2
        self.decoding = (_ChoiceAndParameters if is_one_choice else _WholeAction)(codec.actions)
        self.outputs, self._own_shape = list(self.decoding.names), codec.actions.shape

        if network.identity is not None and len(agents) > 1:
            self.inputs[AGENT] = np.array(self._agent)
        if network.memory is not None:
            parts, _, legs = network.codec.actions.shape
            self._state_sizes = [network.memory.state_size, parts, parts * legs]
            self.inputs["state"] = np.zeros(sum(self._state_sizes), np.float32)
            self.outputs.append("next_state")
            if network.memory.time_gain:
                self.inputs["duration"] = np.zeros((), np.float32)

        self._input_names = list(self.inputs)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Return the best legal actions and, if there is memory, its next state."""
        named = dict(zip(self._input_names, inputs, strict=True))
        network, seen = self.network, self._observed(inputs)
        if network.identity is not None:
            seen[AGENT] = named.get(AGENT, torch.full((len(inputs[0]),), self._agent))
        if network.memory is not None:
            seen |= self._remembered(named["state"], named.get("duration"))
        features, state = network.recall(seen)
        choice, parameters, _ = network.curves.best(features, network.legal(seen))
        parts, _, legs = self._own_shape
        outputs = self.decoding(choice[:, :parts], parameters[:, :parts, :legs])
        if state is None:
            return outputs
        # Choices count from 1 here, so that a state of zeros begins an episode.
        taken = [choice.float() + 1, parameters.flatten(1)]
        return [*outputs, torch.cat([state, *taken[: 1 + bool(parameters.shape[2])]], dim=1)]

    def _observed(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Return the network's blocks, padded to those of its widest agent, and legal choices."""
        pieces: dict[str, list[Tensor]] = {block: [] for block, _, _ in self._fields}
        for at, (block, size, dtype) in enumerate(self._fields):
            rows = self.encodings[at](_rows(inputs[at])).to(dtype)
            if missing := size - rows.shape[1]:
                rows = torch.cat([rows, rows.new_zeros(len(rows), missing)], dim=1)
            pieces[block].append(rows)
        seen = {name: torch.cat(each, dim=1) for name, each in pieces.items()}
        for mask, read in zip(self._masks, self.legals, strict=True):
            legal = read(torch.cat([_rows(inputs[at]).bool() for at in mask], dim=1))
            seen[LEGAL] = seen[LEGAL] & legal if LEGAL in seen else legal
        return seen

    def _remembered(self, state: Tensor, duration: Tensor | None) -> dict[str, Tensor]:
        recurrent, choice, parameters = state.split(self._state_sizes, dim=1)
        has_begun = (choice[:, 0] > 0).float()
        return {
            memory.STATE: recurrent,
            memory.LAST_CHOICE: choice.long() - 1,
            memory.LAST_PARAMETERS: parameters,
            memory.ELAPSED: has_begun * (0 if duration is None else duration),
        }


class _Tables(nn.Module):
    def __init__(self, **tables: np.ndarray) -> None:
        super().__init__()
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table))


class _OneHot(_Tables):
    entries: Tensor
    values: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        """[B, N] integers -> [B, M] flags, one for each value of each."""
        return rows.long().index_select(1, self.entries) == self.values


def _encoding(space: spaces.Space) -> nn.Module:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return nn.Identity()
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    starts = np.ravel(space.start).tolist()
    values = [start + np.arange(count) for start, count in zip(starts, counts, strict=True)]
    return _OneHot(entries=np.repeat(np.arange(len(counts)), counts), values=np.concatenate(values))


class _Legal(_Tables):
    needed: Tensor
    exists: Tensor

    def __init__(self, table: np.ndarray, exists: np.ndarray) -> None:
        # What a smaller agent lacks needs the last flag, which is always set: the network itself
        # rules it out.
        missing = [(0, wide - own) for wide, own in zip(exists.shape, table.shape, strict=False)]
        needed = np.pad(table, [*missing, (0, 0)], constant_values=-1)
        super().__init__(needed=needed, exists=exists)

    def forward(self, flags: Tensor) -> Tensor:
        """[B, M] flags -> [B, P, K] legal choices."""
        forbidden = nn.functional.pad((~flags).float(), (0, 1))
        return (forbidden[:, self.needed].sum(dim=3) == 0) & self.exists


class _Decoding(_Tables):
    """Its tables have a row for each choice of each part."""

    names: list[str]
    low: Tensor
    high: Tensor
    is_whole: Tensor

    def __init__(self, actions: ActionCodec, **tables: np.ndarray) -> None:
        parts, choices, legs = actions.shape
        low, high, levels = (
            each.reshape(parts * choices, legs)
            for each in (actions.low, actions.high, actions.levels)
        )
        super().__init__(low=low, high=high, is_whole=levels > 1, **tables)
        self._rounds = bool((levels > 1).any())

    def in_units(self, rows: Tensor, parameters: Tensor) -> Tensor:
        """[N] rows and [N, D] parameters in [0, 1] -> [N, D] in the environment's units."""
        low, high = self.low.index_select(0, rows), self.high.index_select(0, rows)
        if not low.shape[1]:  # ONNX cannot reshape an empty tensor, so leave `parameters` unused.
            return low
        unit = parameters.double()
        values = torch.minimum(torch.maximum(low * (1 - unit) + high * unit, low), high)
        return torch.where(self.is_whole[rows], values.round(), values) if self._rounds else values


class _ChoiceAndParameters(_Decoding):
    """For an action of one choice: its value, and its own parameters, padded with zeros."""

    def __init__(self, actions: ActionCodec) -> None:
        super().__init__(actions)
        self.names = ["choice", "parameters"]
        [(selectors, parameters)] = actions.parts
        self._start = int(selectors[0].low) if selectors else 0
        used = {
            actions.layout.leaves[slot.leaf].space.dtype for slot in itertools.chain(*parameters)
        }
        self._dtype = torch.float32 if used <= {np.dtype(np.float32)} else torch.float64

    def forward(self, choice: Tensor, parameters: Tensor) -> list[Tensor]:
        """[B, 1] choices and [B, 1, D] unit parameters -> [B] and [B, D]."""
        choice = choice.squeeze(1)
        values = self.in_units(choice, parameters.squeeze(1)).to(self._dtype)
        return [choice + self._start if self._start else choice, values]


class _WholeAction(_Decoding):
    """For any action: a tensor for each leaf of its space. Unused numbers are at their lowest."""

    first_rows: Tensor
    lowest: Tensor
    places: Tensor
    selections: Tensor

    def __init__(self, actions: ActionCodec) -> None:
        lowest = [np.asarray(each) for each in actions.layout.lowest_values()]
        starts = [0, *itertools.accumulate(each.size for each in lowest)]
        parts, choices, legs = actions.shape
        most = max(len(part.selectors) for part in actions.parts)
        # What a choice does not set goes to a spare place at the end.
        places = np.full((parts * choices, legs + most), starts[-1])
        selections = np.zeros((parts * choices, most))
        for index, (selectors, parameters) in enumerate(actions.parts):
            values = (range(int(slot.low), int(slot.high) + 1) for slot in selectors)
            for choice, selection in enumerate(itertools.product(*values)):
                row = index * choices + choice
                selections[row, : len(selection)] = selection
                for at, slot in [*enumerate(parameters[choice]), *enumerate(selectors, legs)]:
                    places[row, at] = starts[slot.leaf] + slot.position
        super().__init__(
            actions,
            first_rows=np.arange(parts) * choices,
            lowest=np.concatenate([*map(np.ravel, lowest), [0.0]])[None],
            places=places,
            selections=selections,
        )
        filled = [at for at, each in enumerate(lowest) if each.size]
        self.names = [_names("action", actions.layout.leaves)[at] for at in filled]
        self._leaves = [
            (starts[at], starts[at + 1], lowest[at].shape, _torch_type(lowest[at].dtype))
            for at in filled
        ]

    def forward(self, choice: Tensor, parameters: Tensor) -> list[Tensor]:
        """[B, P] choices and [B, P, D] unit parameters -> [B, ...] for each leaf."""
        count, rows = choice.shape[0], (choice + self.first_rows).flatten()
        values = torch.cat(
            [self.in_units(rows, parameters.flatten(0, 1)), self.selections[rows]], 1
        )
        numbers = self.lowest.expand(count, -1).scatter(
            1, self.places[rows].reshape(count, -1), values.reshape(count, -1)
        )
        return [
            numbers[:, start:end].reshape(count, *shape).to(dtype)
            for start, end, shape, dtype in self._leaves
        ]


def _names(root: str, leaves: Sequence[Leaf]) -> list[str]:
    """Name leaves by their keys. The alternatives of a `OneOf` share one, and so are numbered."""
    names = [f"{root}.{leaf.key}" if leaf.path else root for leaf in leaves]
    counts, numbers = Counter(names), {name: itertools.count() for name in names}
    return [f"{name}_{next(numbers[name])}" if counts[name] > 1 else name for name in names]


def _rows(values: Tensor) -> Tensor:
    return values[:, None] if values.ndim == 1 else values.flatten(1)


def _torch_type(dtype: np.dtype) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype
