"""The online steps to a given score, from scratch and from logs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.logs.controllers import FOLDER, SEEDS, TASKS, kept, logged
from benchmarks.tables import Rows
from benchmarks.traffic import harness
from nodeq_envs.traffic.controllers import queue_rule
from rllib_nodeq import NodeQConfig, evaluate, record

_GOAL_SUCCESS = 0.7
_MAP, _DELAY, _RULE_STEPS = "cologne1", 27.0, 5000  # One and a half times the rule's delay.


class Race(NamedTuple):
    """A config, its logs, and whether an algorithm is good enough after an iteration's result."""

    goal: str
    config: Any
    logs: Path
    is_reached: Callable[[Any, dict], bool]


def _goal() -> Race:
    def is_reached(algo: Any, _: dict) -> bool:
        return evaluate(algo.greedy_policy(), 300, algo.steps)["success_rate"] >= _GOAL_SUCCESS

    config = NodeQConfig().environment(TASKS["Goal"].env)
    config.set(total_steps=60_000, evaluation_share=0)
    return Race(
        f"{_GOAL_SUCCESS:.0%} success", config, logged("Goal", "middling", 0)[0], is_reached
    )


def _junction() -> Race:
    arguments, path = {"config": str(harness.map_config(_MAP))}, FOLDER / _MAP / "queue-rule"
    if not path.exists():
        settings = harness.SETTINGS[_MAP]["queue rule"]
        rule = lambda rows: queue_rule(rows, **settings)  # noqa: E731
        record(rule, harness.TASK, _RULE_STEPS, path, env_config=arguments)

    def is_reached(_: Any, result: dict) -> bool:
        return result["evaluation"]["env_runners"]["delay_per_vehicle"] <= _DELAY

    # The simulator is busy, so the run's own greedy curve scores it: an hour every 1,000 steps.
    config = NodeQConfig().environment(harness.TASK, env_config=arguments)
    config.set(total_steps=10_000, evaluation_share=0.6)
    return Race(f"A delay of {_DELAY:.0f} s", config, path, is_reached)


def _steps(race: Race, seed: int, data: str | None) -> dict:
    algo, is_reached = race.config.copy().set(seed=seed, data=data).build_algo(), False
    while not is_reached and algo.steps < race.config.total_steps:
        is_reached = race.is_reached(algo, algo.train())
    algo.stop()
    return {"steps": algo.steps if is_reached else None}


def _rows(task: str, race: Race) -> Rows:
    row = {"Task": task, "Goal": race.goal}
    for start, data in {"scratch": None, "logs": str(race.logs.absolute())}.items():
        paths = {seed: FOLDER / task / f"from-{start}-{seed}.json" for seed in SEEDS}
        runs = [kept(path, _steps, race, seed, data) for seed, path in paths.items()]
        counts = (f"{run['steps']:,}" if run["steps"] else "never" for run in runs)
        row[f"From {start}"] = " / ".join(counts)
    return [row]


def goal() -> Rows:
    return _rows("Goal", _goal())


def junction() -> Rows:
    return _rows(_MAP, _junction())
