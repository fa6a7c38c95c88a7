"""Continuous control: pushing a particle across a map."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import SharedPlans, build_planner
from rllib_nodeq.nn.vin.control import ControlTask
from rllib_nodeq.nn.vin.views import Pose, nearest_cells
from rllib_nodeq.planning.archives import read_archive, require_shape
from rllib_nodeq.planning.domain import Demonstrations, Domain, Played
from rllib_nodeq.planning.planning_policy import PlanningPolicy, check_maps, stack
from rllib_nodeq.spaces.observations import PLANNING_KEYS

_KEYS = (*PLANNING_KEYS, "velocity")
_STATES = ("positions", "velocities", "forces")
_STATES_PER_MAP = 48
_DEFAULTS = {"total_steps": 24_000, "lr": 0.005, "maps_per_batch": 8, "maps": 8000}


class ControlPolicy(PlanningPolicy):
    """Gives a force, from `map`, `goal`, `position` and `velocity`."""

    domain, sizes_class = "control", ControlTask

    @functools.cached_property
    def _plans(self) -> SharedPlans:
        return SharedPlans(self.planner.view.survey, keep=True)

    def _act(self, observations: Sequence[Mapping[str, Any]]) -> list[np.ndarray]:
        batch = stack(observations, _KEYS)
        maps, pose = batch["map"], Pose.of(batch)
        check_maps(maps, self.planner.task.channels, pose.goal, pose.position)
        if pose.extras.shape[1] != 2:
            raise NodeQError("A velocity must be two numbers.")
        planes, index = self._plans.surveys(maps, nearest_cells(pose.goal, maps))
        return list(self.planner(planes[index], pose).clamp(-1, 1).numpy())

    def require_fit(self, env: Any) -> None:
        """Raise unless `env` has the spaces of a particle's task."""
        if not _fits(env):
            raise NodeQError("The environment's spaces are not those of nodeq/Navigation-v0.")


def _fits(env: Any) -> bool:
    space = getattr(env, "observation_space", None)
    has_keys = isinstance(space, spaces.Dict) and space.keys() == set(_KEYS)
    return has_keys and env.action_space == spaces.Box(-1, 1, (2,))


def _sizes(env: Any) -> ControlTask:
    return ControlTask(env.observation_space["map"].shape[0])


def _demonstrate(task: Any, observation: Any) -> dict[str, np.ndarray]:
    states = {k: v.astype(np.float32) for k, v in task.demonstrate(_STATES_PER_MAP).items()}
    return {"maps": observation["map"], "goals": observation["goal"], **states}


def _read(path: Path, env: Any) -> Demonstrations:
    arrays = read_archive(path, ("goals", *_STATES), _sizes(env).channels)
    count, _, *cells = arrays["maps"].shape
    require_shape(f"{path}: goals", arrays["goals"], (count, 2))
    states = max(1, arrays["forces"].size // (2 * count))
    for name in _STATES:
        require_shape(f"{path}: {name}", arrays[name], (count, states, 2))
    for name in ("goals", "positions"):
        if ((arrays[name] < -0.5) | (arrays[name] > np.subtract(cells, 0.5))).any():
            raise NodeQError(f"{path}: {name} must lie on the map, as (row, column).")
    return {k: v if k == "maps" else v.astype(np.float32) for k, v in arrays.items()}


def _measure(policy: ControlPolicy, played: Played) -> dict[str, list[float]]:
    return {"final_distance": [played.info["distance"]]} if "distance" in played.info else {}


CONTROL = Domain(
    policy=ControlPolicy,
    fits=_fits,
    build=lambda env, options: build_planner(_sizes(env), options),
    defaults=lambda env, model: _DEFAULTS,
    expert="demonstrate",
    demonstrate=_demonstrate,
    read=_read,
    measure=_measure,
)
