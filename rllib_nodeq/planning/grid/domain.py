"""Imitating and scoring on grids, by the VIN paper's measures."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from nodeq_envs.planning.grid import moved
from rllib_nodeq.nn.vin import GridTask, build_planner
from rllib_nodeq.planning.domain import Demonstrations, Domain, Played
from rllib_nodeq.planning.grid.demonstrations import from_file
from rllib_nodeq.planning.grid.drawings import from_folder
from rllib_nodeq.planning.grid.grid_policy import GridPolicy, rules_of
from rllib_nodeq.spaces.observations import has_planning_keys

_DEFAULTS = {
    "vin": {"total_steps": 12_000, "lr": 0.02, "maps_per_batch": 8, "maps": 2000},
    "cnn": {"total_steps": 30_000, "lr": 0.002, "maps_per_batch": 16},
    "fcn": {"total_steps": 120_000, "lr": 0.002, "maps_per_batch": 16},
}
_PAPER_DEFAULTS = {"total_steps": 30_000, "lr": 0.004, "maps_per_batch": 12}
_PICTURE_DEFAULTS = {"total_steps": 30_000, "lr": 0.003, "maps_per_batch": 8, "maps": 10_000}
_ON_PICTURES: dict[str, dict[str, Any]] = {
    "vin-pictures": {"model": "vin-pictures", "total_steps": 20_000, "lr": 0.004},
    "vin": {"lr": 0.005, "hidden": 32, "caution": 5.0},
}
_NEARLY_LEAST = 1.01


def _sizes(env: Any) -> GridTask:
    task = GridTask.of(env.observation_space, env.action_space)
    return task._replace(corner_cutting=rules_of(env).corner_cutting)


def _fits(env: Any) -> bool:
    is_map = has_planning_keys(getattr(env, "observation_space", None))
    return is_map and isinstance(env.action_space, spaces.Discrete)


def _defaults(env: Any, model: str | None) -> dict[str, Any]:
    if (task := _sizes(env)).scale == 1:
        return _DEFAULTS.get(model or "vin", _PAPER_DEFAULTS)
    usual = "vin-pictures" if task.headings == 1 else "vin"
    return _PICTURE_DEFAULTS | _ON_PICTURES.get(model or usual, {})


def _read(path: Path, env: Any) -> Demonstrations:
    return from_folder(path, _sizes(env), rules_of(env)) if path.is_dir() else from_file(path, env)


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
    arrived, least = played.info.get("is_success"), task.distances[path[0]]
    samples["near_optimal_rate"] = [bool(arrived and played.info["cost"] <= _NEARLY_LEAST * least)]
    if arrived:
        # Sums of the same costs in another order differ by rounding.
        excess = max(0.0, round(played.info["cost"] - least, 9))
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
    read=_read,
    measure=_measure,
)
