"""A planning policy's measures in an environment, those of the VIN paper among them."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import special

from nodeq_envs.planning.grid import moved
from rllib_nodeq.errors import EndlessEpisodeError
from rllib_nodeq.planning.policy import PlanningPolicy, rules_of
from rllib_nodeq.rollouts.environments import EnvSource, rebuild_environment
from rllib_nodeq.rollouts.episode import Outcome
from rllib_nodeq.rollouts.summary import summarize


def open_environment(
    policy: PlanningPolicy, env: EnvSource, env_config: Mapping[str, Any] | None
) -> Any:
    """Build an environment for `policy`, which must have the policy's rules."""
    built = rebuild_environment(policy.task.env, policy.task.env_config, env, env_config)
    policy.require_rules(rules_of(built), "this environment")
    return built


def evaluate_planner(
    policy: PlanningPolicy,
    seeds: Iterable[int],
    env: EnvSource,
    env_config: Mapping[str, Any] | None,
    max_steps: int,
) -> dict[str, Any]:
    """Play one greedy episode for each seed, and compare it with the expert's if there is one."""
    outcomes = []
    samples: defaultdict[str, list[float]] = defaultdict(list)
    with contextlib.closing(open_environment(policy, env, env_config)) as built:
        task = built.unwrapped
        for seed in seeds:
            observation, _ = built.reset(seed=seed)
            path = getattr(task, "expert_path", None)
            if path:
                compass = policy.moves(observation["map"], observation["goal"])
                for cell, following in itertools.pairwise(path):
                    move = compass(cell)
                    samples["prediction_loss"].append(moved(cell, move) != following)
                    samples["suboptimal_move_rate"].append(not task.optimal_moves[move, *cell])
            outcome, info = _play(policy, built, observation, max_steps)
            outcomes.append(outcome)
            if path and outcome.success:
                # Sums of the same costs in another order differ by rounding.
                excess = max(0.0, round(info["cost"] - task.distances[path[0]], 9))
                samples["trajectory_difference"].append(excess)
                samples["trajectory_difference_moves"].append(outcome.length - (len(path) - 1))
    report = summarize(outcomes)
    if "success_rate" in report:
        successes = sum(bool(each.success) for each in outcomes)
        report["success_low"], report["success_high"] = _interval(successes, len(outcomes))
    return report | {name: float(np.mean(values)) for name, values in samples.items()}


def _play(
    policy: PlanningPolicy, env: Any, observation: Any, max_steps: int
) -> tuple[Outcome, dict[str, Any]]:
    total = discounted = 0.0
    for step in range(max_steps):
        observation, reward, terminated, truncated, info = env.step(policy.act(observation))
        total, discounted = total + reward, discounted + reward * policy.task.gamma**step
        if terminated or truncated:
            return Outcome(total, discounted, step + 1, info.get("is_success"), {}), info
    raise EndlessEpisodeError(max_steps)


def _interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval of a success rate."""
    failures = trials - successes
    low = special.betaincinv(successes, failures + 1, 0.025) if successes else 0
    high = special.betaincinv(successes + 1, failures, 0.975) if failures else 1
    return float(low), float(high)
