"""What the policies of all planning domains share, and what training and scoring ask of each."""

import abc
import copy
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nodeq_envs.planning.grid import MAX_CELLS, Rules
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.migration.settings import upgrade_planner_options
from rllib_nodeq.nn.vin import PlannerOptions, build_planner
from rllib_nodeq.options import refuse_unknown
from rllib_nodeq.policies.interface import Info, Policy
from rllib_nodeq.policies.policy_file import StoredPolicy, write_policy
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.episode import Seat
from rllib_nodeq.storage.locations import Location


class PlanningTask(NamedTuple):
    """The environment that evaluation should build and, on a grid, the rules of training."""

    env: str | None
    env_config: dict[str, Any]
    gamma: float
    rules: Rules | None = None


class PlanningPolicy(Policy):
    """The greedy policy of a planning model. A map is planned once, however often it is asked."""

    #: The name of the domain in a policy file, and the class of the model's sizes.
    domain: ClassVar[str]
    sizes_class: ClassVar[type]

    def __init__(self, planner: Any, options: PlannerOptions, task: PlanningTask) -> None:
        self.planner, self.options, self.task = planner.eval(), options, task

    @torch.inference_mode()
    def act_batch(
        self, observations: Sequence[Any], agent: Any = None, infos: Sequence[Info] | None = None
    ) -> list[Any]:
        """Return the best action for each observation. Their parts must have equal sizes."""
        return self._act(observations) if len(observations) else []

    @abc.abstractmethod
    def _act(self, observations: Sequence[Mapping[str, Any]]) -> list[Any]: ...

    @abc.abstractmethod
    def require_fit(self, env: Any) -> None:
        """Raise unless the policy can be scored fairly in `env`."""

    def fitted_to(self, copies: Copies) -> Self:
        """Return this policy, which reads maps of any size, if it fits."""
        self.require_fit(copies.env(0))
        return self

    def seat(self, agent: Any, copy: int = 0) -> Seat:
        """Return a seat whose actor is this policy itself."""
        return Seat("planner", self, copy=copy)

    def observe(self, seat: Seat, observation: Any, info: Info) -> None:
        """Note the observation. The first is kept, since it states the problem."""
        if seat.seen is None:
            seat.memory = copy.deepcopy(observation)
        seat.seen = observation

    def decide(self, seats: Sequence[Seat]) -> list[Any]:
        """Return an action for each seat."""
        return self.act_batch([seat.seen for seat in seats])

    def save(self, folder: Location) -> Path:
        """Write `policy.safetensors` into `folder`, atomically, and return its path."""
        planner = {"sizes": self.planner.task._asdict(), "options": dict(self.options)}
        rules = self.task.rules and dataclasses.asdict(self.task.rules)
        task = self.task._asdict() | {"rules": rules}
        contents = {"domain": self.domain, "planner": planner, "task": task}
        return write_policy(folder, contents, {"planner": self.planner})

    @classmethod
    def load(cls, file: StoredPolicy, overrides: Mapping[str, Any]) -> Self:
        """Invert `save`. `load_policy` calls this."""
        refuse_unknown(overrides, ["iterations", "caution"])
        stored, task = file.contents["planner"], file.contents["task"]
        options = PlannerOptions.parse(upgrade_planner_options(stored["options"]) | dict(overrides))
        sizes = {k: tuple(v) if isinstance(v, list) else v for k, v in stored["sizes"].items()}
        planner = build_planner(cls.sizes_class(**sizes), options)
        file.load_weights("planner", planner)
        rules = task["rules"] and Rules(**task["rules"])
        return cls(planner, options, PlanningTask(**task | {"rules": rules}))


def stack(observations: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, Tensor]:
    """Return a [B, ...] tensor of finite numbers for each of `keys`."""
    try:
        batch = {key: torch.from_numpy(np.array([o[key] for o in observations])) for key in keys}
    except (LookupError, TypeError, ValueError) as error:
        raise NodeQError(
            f"Observations need {', '.join(keys)}, as numbers of one size: {error!r}"
        ) from None
    for key, values in batch.items():
        if values.is_floating_point() and not values.isfinite().all():
            raise NodeQError(f"The observation's {key} is NaN or infinite.")
    return batch


def check_maps(maps: Tensor, channels: int, *points: Tensor, scale: int = 1) -> None:
    """Raise unless [B, C, H, W] `maps` have `channels`, and hold each of [B, 2] `points`."""
    if maps.ndim != 4 or maps.shape[1] != channels:
        raise NodeQError(f"A map must be [{channels}, H, W], not {list(maps.shape[1:])}.")
    if maps.shape[2] * maps.shape[3] > MAX_CELLS:
        raise NodeQError(f"A map may have at most {MAX_CELLS:,} cells.")
    ends = np.array(maps.shape[2:]) // scale - 0.5
    for each in (tensor.numpy() for tensor in points):
        if each.shape[1:] != (2,) or not ((each >= -0.5) & (each <= ends)).all():
            raise NodeQError("A goal or a position must be a (row, column) on the map.")
