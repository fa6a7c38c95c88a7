"""A trained grid model, with the rules that it was trained under."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from nodeq_envs.planning.grid import Rules, State
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import GridTask, SharedPlans
from rllib_nodeq.planning.planning_policy import PlanningPolicy, check_maps, stack
from rllib_nodeq.spaces.observations import PLANNING_KEYS


def rules_of(env: Any) -> Rules:
    """Return an environment's `rules`. One that states none allows corner cutting."""
    moves = GridTask.of(env.observation_space, env.action_space).moves
    return getattr(env.unwrapped, "rules", Rules(moves))


def _without_heading(states: torch.Tensor, headings: int) -> torch.Tensor:
    if states.shape[1:] != (3,) or not set(states[:, 2].tolist()) <= set(range(headings)):
        raise NodeQError(
            "The policy was trained for a differential drive. A goal or a position must be a "
            "(row, column, heading), with headings 0 to 3 for N, E, S, W."
        )
    return states[:, :2]


class GridPolicy(PlanningPolicy):
    """Gives a move, from `map`, `goal` and `position`."""

    domain, sizes_class = "grid", GridTask

    @functools.cached_property
    def _plans(self) -> SharedPlans:
        return SharedPlans(self.planner.plan, keep=True)

    def _checked(self, observations: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        batch, sizes = stack(observations, PLANNING_KEYS), self.planner.task
        cells = [batch["goal"], batch["position"]]
        if sizes.headings > 1:
            cells = [_without_heading(states, sizes.headings) for states in cells]
        check_maps(batch["map"], sizes.channels, *cells, scale=sizes.scale)
        return batch

    def _act(self, observations: Sequence[Mapping[str, Any]]) -> list[int]:
        return self._plans.scores(self.planner, self._checked(observations)).argmax(dim=1).tolist()

    @torch.inference_mode()
    def moves(self, layers: np.ndarray, goal: State) -> Callable[[State], int]:
        """Plan a [C, H, W] map, and return a function from a cell to its best move."""
        batch = self._checked([{"map": layers, "goal": goal, "position": goal}])
        return self.planner.compass(self._plans.surveys(batch["map"], batch["goal"].long())[0])

    def require_fit(self, env: Any) -> None:
        """Raise unless `env` has the policy's rules, and as many pixels to a cell."""
        self.require_rules(rules_of(env), "this environment")
        self.require_scale(GridTask.of(env.observation_space, env.action_space).scale)

    def require_scale(self, scale: int) -> None:
        """Raise unless the policy reads maps with `scale` pixels along the side of a cell."""
        if scale != (own := self.planner.task.scale):
            raise NodeQError(f"The policy reads {own} pixels a cell, but this map has {scale}.")

    def require_rules(self, rules: Rules, source: str) -> None:
        """Raise unless `rules`, which are those of `source`, are the policy's own."""
        if rules != self.task.rules:
            arguments = f'"moves": {rules.moves}, "corner_cutting": {rules.corner_cutting}'
            raise NodeQError(
                f"The policy was trained for {self.task.rules}, but {source} has {rules}. "
                f"Train one with --env-config '{{{arguments.lower()}}}'."
            )
