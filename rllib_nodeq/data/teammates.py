"""For each row of a replay, the rows of the other agents that were in force at that time."""

import numpy as np
import torch
from torch import Tensor

from rllib_nodeq.data.steps import Steps


class Teammates:
    """Groups rows into moments: an episode at one time. A moment lists each agent's latest row.

    An agent that is waiting keeps the row of its last decision. One that has not joined, or that
    left before, has -1. A moment's rows may arrive in different batches.
    """

    def __init__(self, agents: int, room: int, device: torch.device) -> None:
        self._agents, self._device = agents, device
        # By place: the number of the moment's first row; and at that row's place, the list.
        self._first = torch.empty(room, dtype=torch.int64, device=device)
        self._lists = torch.empty(room, agents, dtype=torch.int64, device=device)
        # By episode: the latest moment's time, first row, list, and agents that left in it.
        self._latest: dict[int, tuple[int, int, list[int], list[int]]] = {}

    def add(self, steps: Steps, first: int, size: int) -> None:
        """Take in rows, numbered from `first`, that lie side by side in a ring of `size`."""
        if not first % size:
            self._latest = {k: v for k, v in self._latest.items() if v[1] >= first - size}
        firsts, lists = [], {}
        columns = (steps[name].tolist() for name in ("episode", "time", "agent", "last"))
        for row, (episode, time, agent, last) in enumerate(zip(*columns, strict=True), first):
            when, start, rows, left = self._latest.get(episode) or (-1, 0, [-1] * self._agents, [])
            if when != time or start <= row - size:
                rows = [-1 if each in left else own for each, own in enumerate(rows)]
                self._latest[episode] = _, start, rows, left = time, row, rows, []
            rows[agent] = row
            if last:
                left.append(agent)
            firsts.append(start)
            lists[start % size] = rows
        place = slice(first % size, first % size + len(firsts))
        self._first[place] = self._tensor(firsts)
        self._lists[self._tensor(list(lists))] = self._tensor(list(lists.values()))

    def _tensor(self, values: list) -> Tensor:
        return torch.from_numpy(np.array(values)).to(self._device, non_blocking=True)

    def of(self, places: Tensor, oldest: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """Return [B, A] places of the rows in force at [B] `places`, and flags of those that exist.

        Where there is none, or it has been overwritten, the row's own place stands in.
        """
        first = self._first[places]
        rows = self._lists[first % size]
        exists = (rows >= oldest) & (first >= oldest)[:, None]
        return torch.where(exists, rows % size, places[:, None]), exists
