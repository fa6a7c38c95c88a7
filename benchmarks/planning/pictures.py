"""Planning from pictures, beside a reactive network and a classifier that is given true labels."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from benchmarks.planning import baselines
from benchmarks.planning.domains import imitated, table_row
from benchmarks.planning.quality import SEEDS, reference
from benchmarks.tables import Rows
from benchmarks.training import FINAL_SEED, trained
from nodeq_envs.planning.grid import expert_path
from nodeq_envs.planning.terrain import Terrain
from rllib_nodeq import ImitationConfig, evaluate
from rllib_nodeq.planning.grid.grid_policy import GridPolicy

_PATHS_ON_A_PATCH = 7  # As in the paper.
_DRAWN_PICTURES, _FEW_DRAWN_PICTURES, _WIDE_EPISODES = 2000, 200, 500
_Contender = tuple[str, Any, float]


def _write_mola(path: Path) -> dict[str, Any]:
    """Write MOLA's grid within 60 degrees of the equator, and return the rover's arguments."""
    heights = np.fromfile(reference("mars_mola") / "megt90n000cb.img", ">i2").reshape(720, 1440)
    place = {
        "crs": "+proj=longlat +R=3396000",
        "transform": rasterio.Affine(0.25, 0, 0, 0, -0.25, 60),
    }
    with rasterio.open(path, "w", "GTiff", 1440, 480, 1, dtype="int16", **place) as raster:
        raster.write(heights[120:600].astype(np.int16), 1)
    # At 15 km a pixel hardly any slope reaches 10 degrees.
    return {"elevation": str(path), "quantile": 0.8}


def _write_paths(config: Any, path: Path) -> None:
    """Write the patches of `config` with a few of the expert's paths on each, and nothing else."""
    options, env = config.options, config.make_env()
    rng, maps, goals, steps = np.random.default_rng(options.seed), [], [], []
    for index in range(options.maps):
        observation, _ = env.reset(seed=None if index else options.seed)
        maps.append(observation["map"])
        goals.append(observation["goal"])
        optimal = env.optimal_moves
        for start in rng.choice(np.argwhere(optimal.any(axis=0)), _PATHS_ON_A_PATCH).tolist():
            cells = expert_path(optimal, tuple(start))[:-1]
            steps += [(index, optimal[:, *cell].argmax(), *cell) for cell in cells]
    table = np.array(steps)
    moves = {"map_index": table[:, 0], "actions": table[:, 1], "positions": table[:, 2:]}
    np.savez(path, maps=maps, goals=goals, **moves)  # type: ignore[arg-type]


def _classifiers(config: Any, pictures: int, like: Any, symmetric: bool) -> Iterator[_Contender]:
    started = time.process_time()
    classifier = baselines.train_classifier(config, pictures)
    seconds = time.process_time() - started
    for name, weigh in (("Dijkstra", baselines.likeliest), ("least risk", baselines.least_risk)):
        planner = baselines.Dijkstra(like.planner.task, classifier, weigh, symmetric)
        yield f"True labels, then {name}", GridPolicy(planner, like.options, like.task), seconds


def _on_mars(folder: Path, seed: int) -> Iterator[_Contender]:
    arguments = _write_mola(folder / "mola.tif")

    def config(**settings: Any) -> Any:
        task = ImitationConfig().environment("nodeq/MarsRover-v0", env_config=arguments)
        return task.set(seed=seed, **settings)

    policy, seconds = trained(config())
    yield "`vin-pictures`", policy, seconds
    _write_paths(config(), folder / "paths.npz")
    yield "`vin-pictures`, 7 paths a patch", *trained(config(demonstrations=f"{folder}/paths.npz"))
    yield from _classifiers(config(), config().options.maps, policy, symmetric=False)


def mars() -> Rows:
    runs = defaultdict(list)
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            for name, policy, seconds in _on_mars(Path(folder), seed):
                runs[name].append((evaluate(policy, seed=FINAL_SEED + seed), seconds))
    for name, scored in runs.items():
        yield table_row(name, scored, Success="success_rate", Excess_cost="trajectory_difference")


def grid_models_on_mars(*models: str) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        arguments = _write_mola(Path(folder, "mola.tif"))
        yield from imitated("nodeq/MarsRover-v0", arguments, models, Success="success_rate")


def _on_drawings(folder: Path, seed: int) -> Iterator[_Contender]:
    def config(pictures: int, **settings: Any) -> Any:
        task = ImitationConfig().environment("nodeq/Terrain-v0")
        return task.set(seed=seed, demonstrations=f"{folder}/{pictures}", **settings)

    for count, mirror in ((_FEW_DRAWN_PICTURES, True), (_DRAWN_PICTURES, False)):
        Terrain().save_drawings(folder / str(count), count, seed)
        policy, seconds = trained(config(count, mirror=mirror))
        yield f"`vin-pictures`, {count:,} paths{', `mirror`' * mirror}", policy, seconds
    yield from _classifiers(config(count), count, policy, symmetric=True)
    policy, seconds = trained(config(count, model="cnn"))
    windowed = baselines.Windowed(policy.planner)
    yield f"`cnn`, {count:,} paths", GridPolicy(windowed, policy.options, policy.task), seconds


def drawings() -> Rows:
    runs = defaultdict(list)
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            for name, policy, seconds in _on_drawings(Path(folder), seed):
                wide = evaluate(policy, _WIDE_EPISODES, FINAL_SEED + seed, env_config={"size": 64})
                usual = evaluate(policy, seed=FINAL_SEED + seed)["near_optimal_rate"]
                runs[name].append((wide | {"usual": usual}, seconds))
    measures = {"Within 1% at 16": "usual", "Within 1% at 64": "near_optimal_rate"}
    for name, scored in runs.items():
        yield table_row(name, scored, **measures, Success_at_64="success_rate")
