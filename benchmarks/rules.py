"""Returns of teams that do not learn, on offloading and dispatch: `python -m benchmarks.rules`."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import nodeq_envs
from benchmarks.tables import Rows, print_sections
from nodeq_envs.parametrized.offloading import heuristic

SEEDS = range(50)


def summary(returns: list[float]) -> str:
    return f"{statistics.mean(returns):.3f} ± {statistics.stdev(returns):.3f}"


def offloading_return(devices: int, is_random: bool, seed: int) -> float:
    env = nodeq_envs.make("nodeq/EdgeOffloading-v0", devices=devices)
    env.action_space.seed(seed)
    (jobs, _), total, is_over = env.reset(seed=seed), 0.0, False
    while not is_over:
        action = env.action_space.sample() if is_random else heuristic(jobs)
        jobs, reward, _, is_over, _ = env.step(action)
        total += reward
    return total


def offloading() -> Rows:
    for devices in (10, 50):
        yield {"devices": devices} | {
            name: summary([offloading_return(devices, name == "random", seed) for seed in SEEDS])
            for name in ("random", "heuristic")
        }


def dispatch() -> Rows:
    env = nodeq_envs.make("nodeq/PowerDispatch-v0")
    for seed, plant in enumerate(env.possible_agents):
        env.action_space(plant).seed(seed)

    def team_return(rule: Callable[[str, Any], Any], seed: int) -> float:
        (observations, _), total = env.reset(seed=seed), 0.0
        while env.agents:
            actions = {plant: rule(plant, seen) for plant, seen in observations.items()}
            observations, rewards, *_ = env.step(actions)
            total += rewards["plant_0"]
        return total

    def cheapest_fuel(_: str, seen: Any) -> Any:
        capacity, _, _, *fuel_costs = seen
        return 1 + np.argmin(fuel_costs), [[], *[[0.4 * capacity]] * len(fuel_costs)]

    rules = {
        "random": lambda plant, _: env.action_space(plant).sample(),
        "cheapest fuel at 40% of capacity": cheapest_fuel,
    }
    for name, rule in rules.items():
        yield {"team": name, "return": summary([team_return(rule, seed) for seed in SEEDS])}


if __name__ == "__main__":
    print_sections({"offloading": offloading, "dispatch": dispatch})
