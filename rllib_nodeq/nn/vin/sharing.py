"""Planning a map once, however many rows or steps share it."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from rllib_nodeq.nn.vin.base import Planner

_MAX_KEPT_BYTES = 256 * 2**20
_MAX_KEPT_PLANS = 4096
_Key = tuple[bytes, bytes, tuple[int, ...]]


class SharedPlans:
    """Surveys each distinct map and goal of a batch once.

    Args:
        survey: A model's `survey` or its `plan`.
        keep: Also keep recent surveys between calls, until `clear`. No gradient passes then.
    """

    def __init__(self, survey: Callable[[Tensor, Tensor], Tensor], keep: bool) -> None:
        self._survey, self._keep = survey, keep
        self._kept: dict[_Key, Tensor] = {}

    def clear(self) -> None:
        """Forget the surveys, as the weights have changed."""
        self._kept.clear()

    def scores(self, planner: Planner, observations: Mapping[str, Tensor]) -> Tensor:
        """Return [N, A] scores, given [N, C, H, W] `map`, [N, 2] `goal` and [N, 2] `position`."""
        surveys, index = self.surveys(observations["map"], observations["goal"].long())
        queries = torch.cat([index[:, None], observations["position"].long()], dim=1)
        return planner.attend(surveys, queries)

    def surveys(self, maps: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
        """[N, C, H, W] maps and [N, 2] goals -> [M, ...] distinct surveys, and each row's [N]."""
        keys = [
            (picture.tobytes(), goal.tobytes(), picture.shape)
            for picture, goal in zip(maps.cpu().numpy(), goals.cpu().numpy(), strict=True)
        ]
        rows = {key: row for row, key in enumerate(keys)}
        if not self._keep:
            distinct = list(rows.values())
            surveys = self._survey(maps[distinct].float(), goals[distinct])
        else:
            if missing := [row for key, row in rows.items() if key not in self._kept]:
                with torch.no_grad():
                    fresh = self._survey(maps[missing].float(), goals[missing])
                # A view would keep its whole batch alive.
                self._kept |= {keys[row]: s.clone() for row, s in zip(missing, fresh, strict=True)}
            surveys = self._recall(list(rows))
        places = {key: place for place, key in enumerate(rows)}
        return surveys, goals.new_tensor([places[key] for key in keys])

    def _recall(self, keys: list[_Key]) -> Tensor:
        """Return the surveys of `keys`, and drop those that have gone longest without use."""
        surveys = [self._kept.pop(key) for key in keys]
        room = min(_MAX_KEPT_PLANS, _MAX_KEPT_BYTES // surveys[0].nbytes) - len(keys)
        while len(self._kept) > max(room, 0):
            del self._kept[next(iter(self._kept))]
        self._kept |= zip(keys, surveys, strict=True)
        return surveys[0][None] if len(surveys) == 1 else torch.stack(surveys)
