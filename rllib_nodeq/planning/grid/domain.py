"""Imitating and scoring on grids, by the VIN paper's measures."""

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from nodeq_envs.planning.grid import moved
from rllib_nodeq.nn.vin import GridTask, build_planner
from rllib_nodeq.planning.domain import Domain, Played
from rllib_nodeq.planning.grid.demonstrations import from_file
from rllib_nodeq.planning.grid.policy import GridPolicy
from rllib_nodeq.spaces.observations import has_planning_keys

_DEFAULTS = {
    "vin": {"total_steps": 12_000, "lr": 0.02, "maps_per_batch": 8, "maps": 2000},
    "cnn": {"total_steps": 30_000, "lr": 0.002, "maps_per_batch": 16},
    "fcn": {"total_steps": 120_000, "lr": 0.002, "maps_per_batch": 16},
}
_PAPER_DEFAULTS = {"total_steps": 30_000, "lr": 0.004, "maps_per_batch": 12}
_PICTURE_DEFAULTS = {"total_steps": 30_000, "lr": 0.003, "maps_per_batch": 8, "maps": 10_000}
_PICTURE_VIN = {"lr": 0.005, "hidden": 32, "caution": 5.0}


def _sizes(env: Any) -> GridTask:
    return GridTask.of(env.observation_space, env.action_space)


def _fits(env: Any) -> bool:
    is_map = has_planning_keys(getattr(env, "observation_space", None))
    return is_map and isinstance(env.action_space, spaces.Discrete)


def _defaults(env: Any, model: str) -> dict[str, Any]:
    if _sizes(env).scale > 1:
        return _PICTURE_DEFAULTS | (_PICTURE_VIN if model == "vin" else {})
    return _DEFAULTS.get(model, _PAPER_DEFAULTS)


def _demonstrate(task: Any, observation: Any) -> dict[str, np.ndarray]:
    row = {"maps": observation["map"], "goals": observation["goal"], "moves": task.optimal_moves}
    return {name: np.asarray(values) for name, values in row.items()}


def _measure(policy: GridPolicy, played: Played) -> dict[str, list[float]]:
    task, path = played.task, getattr(played.task, "expert_path", None)
    if not path:
        return {}
    compass = policy.moves(played.first["map"], played.first["goal"])
    steps = [(cell, compass(cell), following) for cell, following in itertools.pairwise(path)]
    samples: dict[str, list[float]] = {
        "prediction_loss": [moved(cell, move) != following for cell, move, following in steps],
        "suboptimal_move_rate": [not task.optimal_moves[move, *cell] for cell, move, _ in steps],
    }
    if played.info.get("is_success"):
        # Sums of the same costs in another order differ by rounding.
        excess = max(0.0, round(played.info["cost"] - task.distances[path[0]], 9))
        samples["trajectory_difference"] = [excess]
        samples["trajectory_difference_moves"] = [played.length - len(steps)]
    return samples


GRID = Domain(
    policy=GridPolicy,
    fits=_fits,
    build=lambda env, options: build_planner(_sizes(env), options),
    defaults=_defaults,
    expert="optimal_moves",
    demonstrate=_demonstrate,
    read=from_file,
    measure=_measure,
)
