"""The paper's other domains and the robot, each beside its reactive baseline."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from benchmarks.planning import classifier
from benchmarks.planning.quality import SEEDS, reference, trained
from benchmarks.tables import Rows
from rllib_nodeq import ImitationConfig, evaluate
from tuned_examples import parametrized_navigation_nodeq as robot_example

_EPISODES, _FINAL_SEED = 1000, 2000


def _row(model: str, runs: list[tuple[dict[str, Any], float]], **measures: str) -> dict[str, str]:
    reports, seconds = zip(*runs, strict=True)
    scores = {
        title.replace("_", " "): " / ".join(f"{report[key]:.3f}" for report in reports)
        for title, key in measures.items()
    }
    return {"Model": model, **scores, "Training, s": f"{np.mean(seconds):.0f}"}


def _imitated(env: str, arguments: Mapping[str, Any], models: list[str], **measures: str) -> Rows:
    for model in models:
        config, runs = ImitationConfig().environment(env, arguments).set(model=model), []
        for seed in SEEDS:
            policy, seconds = trained(config.set(seed=seed))
            runs.append((evaluate(policy, _EPISODES, _FINAL_SEED + seed), seconds))
        yield _row(f"`{model}`", runs, **measures)


def write_mola(path: Path) -> None:
    """Write MOLA's global grid between 60 degrees north and south as a GeoTIFF."""
    heights = np.fromfile(reference("mars_mola") / "megt90n000cb.img", ">i2").reshape(720, 1440)
    place = {
        "crs": "+proj=longlat +R=3396000",
        "transform": rasterio.Affine(0.25, 0, 0, 0, -0.25, 60),
    }
    with rasterio.open(path, "w", "GTiff", 1440, 480, 1, dtype="int16", **place) as raster:
        raster.write(heights[120:600].astype(np.int16), 1)


def mars() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        write_mola(Path(folder, "mola.tif"))
        # At 15 km a pixel hardly any slope reaches 10 degrees.
        arguments = {"elevation": f"{folder}/mola.tif", "quantile": 0.8}
        yield from _imitated(
            "nodeq/MarsRover-v0", arguments, ["vin", "cnn"], Success="success_rate"
        )
        config, runs = ImitationConfig().environment("nodeq/MarsRover-v0", arguments), []
        for seed in SEEDS:
            started = time.process_time()
            network = classifier.train_classifier(config.set(seed=seed))
            seconds = time.process_time() - started
            rates = classifier.success_rates(network, arguments, _EPISODES, _FINAL_SEED + seed)
            runs.append((rates, seconds))
    yield _row("Classifier, then shortest path", runs, Success="threshold")
    yield _row("Classifier, then path of least risk", runs, Success="risk")


def control() -> Rows:
    measures = {"Final_distance": "final_distance", "Success": "success_rate"}
    return _imitated("nodeq/Navigation-v0", {}, ["vin", "cnn"], **measures)


def web() -> Rows:
    measures = {"Rollouts": "success_rate", "Top_4": "top4_success_rate"}
    measures["Top_4,_any_shortest_path"] = "top4_any_path_rate"
    arguments = {"data_dir": str(reference("wikispeedia"))}
    return _imitated("nodeq/WebNav-v0", arguments, ["vin", "vin-paper", "reactive"], **measures)


def robot(encoder: str) -> Rows:
    runs = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            arguments, teaching = {}, 0.0
            if encoder == "VINEncoder":
                planner, teaching = trained(robot_example.planner.set(seed=seed))
                arguments = {"planner": str(planner.save(folder))}
            config = robot_example.config.copy().set(seed=seed, encoder=f"rllib_nodeq:{encoder}")
            policy, seconds = trained(config.set(encoder_config=arguments))
        reports = {
            str(size): evaluate(policy, _EPISODES, _FINAL_SEED + seed, env_config={"size": size})
            for size in (16, 32)
        }
        runs.append(({k: v["success_rate"] for k, v in reports.items()}, teaching + seconds))
    yield _row(f"`{encoder}`", runs, Success_at_16="16", Success_at_32="32")
