"""What every grid model offers: work done once for a map, and a look-up for each cell."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from nodeq_envs.planning.grid import Rules, State
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces.observations import PLANNING_KEYS, has_planning_keys

_STATES_AND_MOVES = (((2,), 4), ((2,), 8), ((3,), 3))


class GridTask(NamedTuple):
    """The sizes that a model is built for. Only the reactive ones are tied to `shape`.

    A cell is `scale` pixels a side. If that is more than 1, pixels range up to `brightest`.
    Only a model whose moves are built in reads `corner_cutting`, which spaces do not show.
    """

    channels: int
    moves: int
    shape: tuple[int, int]
    scale: int = 1
    brightest: float = 1.0
    corner_cutting: bool = True

    @property
    def headings(self) -> int:
        """D, the states that a cell has. Planes of moves are then [A * D, H, W], move by move."""
        return Rules(self.moves).headings

    @classmethod
    def of(cls, observation_space: spaces.Space, action_space: spaces.Space) -> "GridTask":
        """Read the sizes off an environment's spaces."""
        if has_planning_keys(observation_space):
            parts: Any = observation_space
            picture, goal, position = (tuple(parts[key].shape or ()) for key in PLANNING_KEYS)
            fits = any(
                (goal, action_space) == (s, spaces.Discrete(n)) for s, n in _STATES_AND_MOVES
            )
            if len(picture) == 3 and goal == position and fits:
                scale = _pixels_per_cell(picture[1:], parts["position"])
                highest = np.max(getattr(parts["map"], "high", 1)) if scale > 1 else 1
                shape = (picture[1] // scale, picture[2] // scale)
                brightest = float(highest) if 0 < highest < np.inf else 1.0
                return cls(picture[0], spaces.flatdim(action_space), shape, scale, brightest)
        raise NodeQError(
            "A planning model needs a Dict observation of map [C, H, W], goal [2] and position "
            "[2], and Discrete(4) or Discrete(8) moves, as nodeq/GridWorld-v0 has. With a "
            "heading, goal and position are [3], and the moves Discrete(3)."
        )


def _pixels_per_cell(pixels: tuple[int, ...], position: Any) -> int:
    """Compare a picture's sides with the number of values that a position can take."""
    cells = position.nvec if isinstance(position, spaces.MultiDiscrete) else position.high + 1
    down, across = np.divide(pixels, cells[:2])
    return int(down) if down == across >= 1 and down % 1 == 0 else 1


class Imitator(nn.Module):
    """A model that learns from demonstrations, built for the sizes in `task`."""

    def __init__(self, task: Any) -> None:
        super().__init__()
        self.task = task

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the loss on a batch that has one row for each problem, such as a map."""
        raise NotImplementedError

    def explain(self, maps: Tensor, goals: Tensor) -> dict[str, Tensor]:
        """[M, C, H, W] maps and [M, 2] cells -> the [M, H, W] reward and value, if it has them."""
        return {}


class Planner(Imitator):
    """Scores the A moves in any cell of a map. Their softmax is the policy.

    If states have a heading, it is one more column of goals and queries.
    """

    #: How many cells of a map to supervise at a time; None for all, where they cost nothing more.
    cells_per_map: int | None = None
    #: Whether to score equally good moves equally, or to settle for any of them.
    splits_ties = True
    #: Whether the model has `available` and `complexity`.
    learns_availability = False
    #: Whether gradients pass through `survey`, as reinforcement needs.
    learns_from_rewards = True

    task: GridTask

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        """[M, C, H, W] maps and [M, 2] goals -> [M, F, H, W], whatever the agent's cell."""
        raise NotImplementedError

    def plan(self, maps: Tensor, goals: Tensor) -> Tensor:
        """Like `survey`, for greedy acting."""
        return self.survey(maps, goals)

    def available(self, maps: Tensor) -> Tensor:
        """[M, C, H, W] maps -> [M, A, H, W] scores, from 0 up where a move is possible."""
        raise NotImplementedError

    def complexity(self) -> Tensor:
        """Return how much `available` depends on the surroundings, for a penalty."""
        raise NotImplementedError

    def attend(self, surveys: Tensor, queries: Tensor) -> Tensor:
        """[M, F, H, W] surveys and [N, 3] (map, row, column) -> [N, A] scores."""
        index, row, column, *heading = queries.unbind(dim=1)
        if heading:
            return surveys.unflatten(1, (-1, self.task.headings))[index, :, *heading, row, column]
        return surveys[index, :, row, column]

    def forward(self, maps: Tensor, goals: Tensor, queries: Tensor) -> Tensor:
        """Return the [N, A] scores of `queries`, surveying each map once."""
        return self.attend(self.survey(maps, goals), queries)

    def compass(self, survey: Tensor) -> Callable[[State], int]:
        """Return a function from a (row, column) of one map's survey to its best move."""
        return torch.inference_mode()(
            lambda cell: int(self.attend(survey, torch.tensor([[0, *cell]])).argmax())
        )

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Learn from [M, C, H, W] `maps`, [M, 2] `goals` and [M, A, H, W] flags of `moves`."""
        supervised = batch["moves"].any(dim=1)
        if self.cells_per_map is not None:
            keys = (torch.rand(supervised.shape, device=supervised.device) * supervised).flatten(1)
            least = keys.topk(min(self.cells_per_map, keys.shape[1])).values[:, -1:]
            supervised &= (keys >= least).view_as(supervised)
        problems = (batch["maps"].float(), batch["goals"].long())
        shown = batch["moves"].movedim(1, -1)[supervised]
        return self.imitation_loss(*problems, supervised.nonzero(), shown)

    def imitation_loss(self, maps: Tensor, goals: Tensor, queries: Tensor, shown: Tensor) -> Tensor:
        """Return the divergence from a choice among each query's [N, A] `shown` moves.

        Asking for equal scores where moves tie makes the learned costs add up exactly.
        """
        scores = self(maps, goals, queries)
        if not self.splits_ties:
            return any_move_loss(scores, shown)
        even = shown / shown.sum(dim=1, keepdim=True)
        return nn.functional.kl_div(scores.log_softmax(dim=1), even, reduction="batchmean")


def any_move_loss(scores: Tensor, good: Tensor) -> Tensor:
    """Return the mean of -log P(a `good` move), under the softmax of [..., A] scores."""
    return (scores.logsumexp(-1) - scores.masked_fill(~good, -torch.inf).logsumexp(-1)).mean()


def marks(cells: Tensor, like: Tensor) -> Tensor:
    """Return [M, 1, H, W] zeros, shaped after `like`, with a one at each of [M, 2] cells."""
    planes = like.new_zeros(len(cells), 1, *like.shape[2:])
    planes[torch.arange(len(cells)), 0, cells[:, 0], cells[:, 1]] = 1
    return planes


def with_goal(maps: Tensor, goals: Tensor) -> Tensor:
    """Return [M, C + 1, H, W] inputs. The goal's mark is 10, as in the authors' data."""
    return torch.cat([maps, 10 * marks(goals, maps)], dim=1)
