"""A trained planning model, with the rules that it was trained under."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from nodeq_envs.planning.grid import MAX_CELLS, Cell, Rules
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import GridTask, Planner, PlannerOptions, SharedPlans, build_planner
from rllib_nodeq.options import refuse_unknown
from rllib_nodeq.policy_file import StoredPolicy, write_policy
from rllib_nodeq.spaces.observations import PLANNING_KEYS


class PlanningTask(NamedTuple):
    """The rules of training, and the environment that evaluation should build."""

    rules: Rules
    env: str | None
    env_config: dict[str, Any]
    gamma: float


def rules_of(env: Any) -> Rules:
    """Return an environment's `rules`. One that states none allows corner cutting."""
    moves = GridTask.of(env.observation_space, env.action_space).moves
    return getattr(env.unwrapped, "rules", Rules(moves))


class PlanningPolicy:
    """The greedy policy of a planning model. A map is planned once, however often it is asked."""

    def __init__(self, planner: Planner, options: PlannerOptions, task: PlanningTask) -> None:
        self.planner, self.options, self.task = planner.eval(), options, task
        self._plans = SharedPlans(planner, planner.plan, keep=True)

    def act(self, observation: Mapping[str, Any], agent: Any = None) -> int:
        """Return the best move, given `map`, `goal` and `position`."""
        return self.act_batch([observation])[0]

    @torch.inference_mode()
    def act_batch(self, observations: Sequence[Mapping[str, Any]], agent: Any = None) -> list[int]:
        """Return the best move for each observation. Their maps must have one size."""
        if not observations:
            return []
        try:
            batch = {key: np.array([each[key] for each in observations]) for key in PLANNING_KEYS}
        except (LookupError, TypeError, ValueError) as error:
            raise NodeQError(
                f"Observations need a map, a goal and a position, and one size: {error!r}"
            ) from None
        self._check(batch["map"], batch["goal"], batch["position"])
        tensors = {key: torch.from_numpy(values) for key, values in batch.items()}
        return self._plans.scores(tensors).argmax(dim=1).tolist()

    @torch.inference_mode()
    def moves(self, layers: np.ndarray, goal: Cell) -> Callable[[Cell], int]:
        """Plan a [C, H, W] map, and return a function from a cell to its best move."""
        maps, goals = np.array([layers], np.float32), np.array([goal])
        self._check(maps, goals)
        survey = self.planner.plan(torch.from_numpy(maps), torch.from_numpy(goals))
        return self.planner.compass(survey)

    def require_rules(self, rules: Rules, source: str) -> None:
        """Raise unless `rules`, which are those of `source`, are the policy's own."""
        if rules != self.task.rules:
            arguments = f'"moves": {rules.moves}, "corner_cutting": {rules.corner_cutting}'
            raise NodeQError(
                f"The policy was trained for {self.task.rules}, but {source} has {rules}. "
                f"Train one with --env-config '{{{arguments.lower()}}}'."
            )

    def _check(self, maps: np.ndarray, *cells: np.ndarray) -> None:
        channels = self.planner.task.channels
        if maps.ndim != 4 or maps.shape[1] != channels:
            raise NodeQError(f"A map must be [{channels}, H, W], not {list(maps.shape[1:])}.")
        if maps[0, 0].size > MAX_CELLS or not np.isfinite(maps).all():
            raise NodeQError(f"A map must be finite, and have at most {MAX_CELLS:,} cells.")
        for each in cells:
            if each.shape[1:] != (2,) or not ((each >= 0) & (each < maps.shape[2:])).all():
                raise NodeQError("A goal or a position must be a (row, column) on the map.")

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `policy.safetensors` into `folder`, atomically, and return its path."""
        contents = {
            "planner": {"sizes": self.planner.task._asdict(), "options": dict(self.options)},
            "task": self.task._asdict() | {"rules": dataclasses.asdict(self.task.rules)},
        }
        return write_policy(folder, contents, {"planner": self.planner})

    @classmethod
    def load(cls, file: StoredPolicy, overrides: Mapping[str, Any]) -> Self:
        """Invert `save`. `load_policy` calls this."""
        refuse_unknown(overrides, ["steps"])
        stored, task = file.contents["planner"], file.contents["task"]
        options = PlannerOptions.parse(stored["options"] | overrides)
        sizes = GridTask(**stored["sizes"] | {"shape": tuple(stored["sizes"]["shape"])})
        planner = build_planner(sizes, options)
        file.load_weights("planner", planner)
        return cls(planner, options, PlanningTask(**task | {"rules": Rules(**task["rules"])}))
