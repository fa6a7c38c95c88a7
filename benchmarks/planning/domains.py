"""The paper's other domains and the robot, each beside its reactive baseline."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.planning.quality import SEEDS, reference
from benchmarks.tables import Rows
from benchmarks.training import FINAL_SEED, trained
from rllib_nodeq import ImitationConfig, evaluate
from tuned_examples import parametrized_navigation_nodeq as robot_example

_EPISODES = 1000


def table_row(
    model: str, runs: list[tuple[dict[str, Any], float]], **measures: str
) -> dict[str, str]:
    reports, seconds = zip(*runs, strict=True)
    scores = {
        title.replace("_", " "): " / ".join(f"{report[key]:.3f}" for report in reports)
        for title, key in measures.items()
    }
    return {"Model": model, **scores, "Training, s": f"{np.mean(seconds):.0f}"}


def imitated(
    env: str, arguments: Mapping[str, Any], models: Sequence[str], **measures: str
) -> Rows:
    for model in models:
        config, runs = ImitationConfig().environment(env, env_config=arguments).set(model=model), []
        for seed in SEEDS:
            policy, seconds = trained(config.set(seed=seed))
            runs.append((evaluate(policy, _EPISODES, FINAL_SEED + seed), seconds))
        yield table_row(f"`{model}`", runs, **measures)


def control(*models: str) -> Rows:
    measures = {"Final_distance": "final_distance", "Success": "success_rate"}
    return imitated("nodeq/Navigation-v0", {}, models, **measures)


def web(*models: str) -> Rows:
    measures = {"Rollouts": "success_rate", "Top_4": "top4_success_rate"}
    measures["Top_4,_any_shortest_path"] = "top4_any_path_rate"
    arguments = {"data_dir": str(reference("wikispeedia"))}
    return imitated("nodeq/WebNav-v0", arguments, models, **measures)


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
            str(size): evaluate(policy, _EPISODES, FINAL_SEED + seed, env_config={"size": size})
            for size in (16, 32)
        }
        runs.append(({k: v["success_rate"] for k, v in reports.items()}, teaching + seconds))
    yield table_row(f"`{encoder}`", runs, Success_at_16="16", Success_at_32="32")
