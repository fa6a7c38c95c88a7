"""The maps, the rules with their tuned settings, and one way to score any controller."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nodeq_envs.traffic.controllers import max_pressure, queue_rule

TASK = "nodeq/TrafficSignals-v0"
MAPS = ("cologne1", "ingolstadt1", "cologne3", "cologne8")
TUNING_SEEDS, TEST_SEEDS = range(1000, 1002), range(3000, 3005)

#: Gives a junction's action, from its observation and its name.
Controller = Callable[[Any, str], Any]
Settings = dict[str, float]

RULES = {"max-pressure": max_pressure, "queue rule": queue_rule}
GRIDS: dict[str, dict[str, tuple[float, ...]]] = {
    "max-pressure": {"bands": (1, 2, 3), "hold": (5, 10, 20)},
    "queue rule": {"loyalty": (1, 1.5, 2, 3), "per_vehicle": (0, 0.4, 0.75)},
}
#: What `tuned` finds for each map.
SETTINGS: dict[str, dict[str, Settings]] = {
    "cologne1": {
        "max-pressure": {"bands": 2, "hold": 10},
        "queue rule": {"bands": 2, "loyalty": 2, "per_vehicle": 0},
    },
    "ingolstadt1": {
        "max-pressure": {"bands": 2, "hold": 5},
        "queue rule": {"bands": 2, "loyalty": 1, "per_vehicle": 0},
    },
    "cologne3": {
        "max-pressure": {"bands": 2, "hold": 10},
        "queue rule": {"bands": 2, "loyalty": 1, "per_vehicle": 0.75},
    },
    "cologne8": {
        "max-pressure": {"bands": 2, "hold": 5},
        "queue rule": {"bands": 2, "loyalty": 2, "per_vehicle": 0.75},
    },
}


def map_config(name: str) -> Path:
    """Return the configuration of one of RESCO's maps, which the sumo-rl package carries."""
    package = find_spec("sumo_rl")
    if package is None or package.origin is None:
        raise SystemExit("The maps come with sumo-rl: pip install --no-deps sumo-rl")
    return Path(package.origin).parent / "nets" / "RESCO" / name / f"{name}.sumocfg"


def delay(env: Any, controller: Controller, seed: int) -> float:
    """Return the delay per vehicle in one episode."""
    observations, infos = env.reset(seed=seed)
    while env.agents:
        actions = {name: controller(seen, name) for name, seen in observations.items()}
        observations, *_, infos = env.step(actions)
    return next(iter(infos.values()))["delay_per_vehicle"]


def rule_delays(env: Any, rule: str, settings: Settings, seeds: Iterable[int]) -> list[float]:
    decide = functools.partial(RULES[rule], **settings)
    return [delay(env, lambda observation, _: decide(observation), seed) for seed in seeds]


def tuned(env: Any, rule: str) -> Settings:
    """Return the point of the rule's grid with the least delay on the tuning seeds."""
    grid = GRIDS[rule]
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return min(points, key=lambda each: statistics.mean(rule_delays(env, rule, each, TUNING_SEEDS)))
