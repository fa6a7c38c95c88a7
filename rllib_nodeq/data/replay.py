"""A ring of raw steps on the learner's device, folded into transitions as it is sampled."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.data.teammates import Teammates
from rllib_nodeq.nn.node.td import Transitions
from rllib_nodeq.spaces import LEGAL, Codec
from rllib_nodeq.spaces.sharing import AGENT, SharedCodec

#: In rows migrated from format 1, whose rewards are folded already: the weight of what follows.
FOLDED = "folded_discount"
# A trajectory has a row more than it has decisions, so a decision takes two rows at most.
_ROWS_PER_DECISION = 2
_SLACK_ROWS = 4096


class Returns(NamedTuple):
    """How rewards are folded into a transition: `n_step` of them at most."""

    discounting: Discounting
    n_step: int


class Replay:
    """About the latest `capacity` decisions. Memory is touched as it fills.

    Rows are numbered in order of arrival, and each knows the next and the previous one of its
    trajectory. Sampling only gathers, so it never waits for the host.

    Attributes:
        columns: Those of `Steps`. A row's place is its number modulo the ring's size.
        teammates: Kept if there is a `team_size`: the number of possible agents.
        version: Changes when a column is added or replaced.
    """

    def __init__(
        self, codec: Codec, capacity: int, device: torch.device | str = "cpu", team_size: int = 0
    ) -> None:
        self._codec, self.capacity, self.device = codec, capacity, torch.device(device)
        self.version, self._team_size = 0, team_size
        self.clear()

    def clear(self) -> None:
        """Forget every row."""
        self.columns: dict[str, Tensor] = {}
        capacity, device = self.capacity, self.device
        # The ring is as long as the first `capacity` decisions turn out to need.
        self._size = self._room = _ROWS_PER_DECISION * capacity + _SLACK_ROWS
        self._rows = self._decisions = 0
        self._latest: dict[tuple[int, int], int] = {}  # Of each unfinished trajectory.
        self._decisions_before = np.empty(self._room, np.int64)
        # By place: the next row's place, or its own. By decision: the number of its row.
        self._next, self._decided = torch.empty(2, self._room, dtype=torch.int64, device=device)
        self._previous = torch.empty_like(self._next)
        self.teammates = Teammates(self._team_size, self._room, device) if self._team_size else None
        self._bounds = torch.zeros(4, dtype=torch.int64, device=device)

    def __len__(self) -> int:
        """Return the number of decisions whose outcome is known."""
        return (
            self._decisions - int(self._decisions_before[self._oldest % self._size])
            if self._rows
            else 0
        )

    @property
    def _oldest(self) -> int:
        return max(0, self._rows - self._size)

    def add(self, steps: Steps) -> np.ndarray:
        """Append rows, overwriting the oldest. Return [N] flags of those that follow a decision."""
        follows, start = np.zeros(len(steps["last"]), bool), 0
        while start < len(follows):
            if self._size == self._room > self._rows and self._decisions >= self.capacity:
                self._size = self._rows
            # A piece neither wraps round nor fills the ring past its capacity.
            room = self._size - self._rows % self._size
            if self._rows < self._size == self._room:
                room = min(room, self.capacity - self._decisions)
            piece = slice(start, start + room)
            follows[piece] = self._append({name: each[piece] for name, each in steps.items()})
            start += room
        length = len(self)
        bounds = [self._decisions - length, length, self._oldest, self._size]
        self._bounds.copy_(torch.tensor(bounds), non_blocking=True)
        return follows

    def _append(self, steps: Steps) -> np.ndarray:
        first, count = self._rows, len(steps["last"])
        place = slice(first % self._size, first % self._size + count)
        self._rows += count
        if not place.start:
            self._latest = {key: row for key, row in self._latest.items() if row >= self._oldest}
        previous = []
        keys = zip(steps["episode"].tolist(), steps["agent"].tolist(), strict=True)
        for row, (key, last) in enumerate(zip(keys, steps["last"].tolist(), strict=True), first):
            previous.append(self._latest.pop(key, -1))
            if not last:
                self._latest[key] = row
        follows = np.array(previous) >= self._oldest
        decided, places = np.array(previous)[follows], np.arange(place.start, place.stop)
        self._decisions_before[place] = self._decisions + follows.cumsum() - follows
        entries = (self._decisions + np.arange(len(decided))) % self._room
        self._decisions += len(decided)

        self._next[place] = self._tensor(places)
        self._next[self._tensor(decided % self._size)] = self._tensor(places[follows])
        self._previous[place] = self._tensor(
            np.where(follows, np.array(previous) % self._size, places)
        )
        if self.teammates is not None:
            self.teammates.add(steps, first, self._size)
        self._decided[self._tensor(entries)] = self._tensor(decided)
        for name in self.columns.keys() - steps.keys():
            self.columns[name][place] = self._absent(name)
        for name, values in steps.items():
            tensor = self._tensor(values)
            self._column(name, tensor, first)[place] = tensor
        return follows

    def _tensor(self, values: np.ndarray) -> Tensor:
        # Arrays from Ray's object store are read-only, which torch does not support.
        tensor = torch.from_numpy(values if values.flags.writeable else values.copy())
        return tensor.to(self.device, non_blocking=True)

    def _absent(self, name: str) -> Tensor | float:
        return self._tensor(self._codec.actions.exists) if name == LEGAL else torch.nan

    def _column(self, name: str, values: Tensor, filled: int) -> Tensor:
        """Return the column for `values`, made or widened so that it holds them exactly."""
        old = self.columns.get(name)
        if old is not None and old.dtype == values.dtype:
            return old
        pair = [
            each.new_empty(0, device="cpu").numpy() for each in (values, old) if each is not None
        ]
        dtype = torch.from_numpy(np.concatenate(pair)).dtype
        if old is None or dtype != old.dtype:
            self.columns[name] = values.new_empty((self._room, *values.shape[1:]), dtype=dtype)
            if filled := min(filled, self._size):
                self.columns[name][:filled] = self._absent(name) if old is None else old[:filled]
            self.version += 1
        return self.columns[name]

    def draw(
        self, count: int, generator: torch.Generator | None = None, recency: float = 1
    ) -> Tensor:
        """Return the places of [count] random decisions.

        A decision's age, as a share of the oldest one's, is a uniform number to the power
        `recency`. So at 1 all are equally likely, and at 3 half are among the latest eighth.
        """
        first, length, oldest, size = self._bounds
        picks = torch.randint(2**62, (count,), generator=generator, device=self.device)
        if recency != 1:
            picks = length - 1 - ((picks.double() / 2**62) ** recency * length).long()
        rows = self._decided[(picks % length + first) % self._room]
        # The few whose row has just been overwritten give way to the newest of the draw.
        return torch.where(rows < oldest, rows.max().clamp(min=oldest), rows) % size

    def following(self, places: Tensor, count: int) -> Tensor:
        """Return [count + 1, B] `places` and their successors. A trajectory's end repeats."""
        chain = [places]
        for _ in range(count):
            chain.append(self._next[chain[-1]])
        return torch.stack(chain)

    def preceding(self, places: Tensor, count: int) -> Tensor:
        """Return [count + 1, B] `places` and their predecessors. A trajectory's start repeats."""
        chain = [places]
        for _ in range(count):
            before = self._previous[chain[-1]]
            # One that has been overwritten no longer leads here.
            chain.append(before.where(self._next[before] == chain[-1], chain[-1]))
        return torch.stack(chain)

    def team_at(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Return [B, A] places of the rows in force at `places`, and flags of those that exist."""
        assert self.teammates is not None
        return self.teammates.of(places, *self._bounds[2:])

    def taken(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Return the [B, P] choices and [B, P, D] parameters at `places`."""
        choice, parameters = self.columns["choice"], self.columns["parameters"]
        return choice.index_select(0, places), parameters.index_select(0, places)

    def seen(self, places: Tensor, pictures: bool = True) -> dict[str, Tensor]:
        """Return the observations at [B] `places`."""
        blocks = self._codec.observations.blocks
        names = [name for name, block in blocks.items() if pictures or not block.is_picture]
        names += [LEGAL] if LEGAL in self.columns else []
        names += [AGENT] if isinstance(self._codec, SharedCodec) else []
        return {name: self.columns[name].index_select(0, places) for name in names}

    def fold(self, places: Tensor, returns: Returns) -> tuple[Tensor, Tensor, Tensor]:
        """Return the [B] rewards, discounts and last places of the returns from `places`.

        A return stops at its trajectory's end, and before an action that starts exploring. The
        discount takes no account of termination.
        """
        chain, columns = self.following(places, returns.n_step), self.columns
        later = chain[1:]
        goes_on = later != chain[:-1]
        goes_on[1:] &= ~columns["explored"][later[:-1]]
        counted = goes_on.cumprod(dim=0)
        weights, discounts = returns.discounting.weights(columns["duration"][later])
        if FOLDED in columns:
            folded = columns[FOLDED][later]
            weights, discounts = (
                weights.where(folded.isnan(), 1),
                discounts.where(folded.isnan(), folded),
            )
        is_counted = counted.bool()
        rewards = (columns["reward"][later] * weights).where(is_counted, 0)
        discounts = discounts.where(is_counted, 1).cumprod(dim=0)
        ends = chain.gather(0, counted.sum(dim=0, keepdim=True))[0]
        reward = rewards[0] + (rewards[1:] * discounts[:-1]).sum(dim=0)
        return reward, discounts[-1], ends

    def transitions(self, places: Tensor, returns: Returns) -> Transitions:
        """Return the transitions that start at [B] `places`."""
        reward, discount, ends = self.fold(places, returns)
        discount = discount * ~self.columns["terminated"][ends]
        return Transitions(
            self.seen(places), *self.taken(places), reward, discount, self.seen(ends)
        )

    def steps(self, most: int | None = None) -> Steps:
        """Return a copy of the rows, or of the latest `most`, oldest first. `add` takes them."""
        first = max(self._oldest, self._rows - (most or self._rows))
        places = torch.arange(first, self._rows, device=self.device) % self._size
        return {name: each[places].cpu().numpy() for name, each in self.columns.items()}


def bytes_per_decision(codec: Codec, extra: int = 0) -> int:
    """Return the most memory that one decision takes in a `Replay`, with `extra` bytes a row."""
    parts, choices, legs = codec.actions.shape
    blocks = sum(each.size * each.dtype.itemsize for each in codec.observations.blocks.values())
    return _ROWS_PER_DECISION * (blocks + parts * (8 + 4 * legs + choices) + 60 + extra)
