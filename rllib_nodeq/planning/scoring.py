"""Scoring a planning policy in an environment."""

import contextlib
import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import special

from rllib_nodeq.errors import EndlessEpisodeError
from rllib_nodeq.planning.domain import Played
from rllib_nodeq.planning.domains import DOMAINS
from rllib_nodeq.planning.policy import PlanningPolicy
from rllib_nodeq.rollouts.environments import EnvSource, rebuild_environment
from rllib_nodeq.rollouts.episode import Outcome
from rllib_nodeq.rollouts.summary import summarize

_PARALLEL_EPISODES, _PARALLEL_NUMBERS = 32, 2**20


def open_environment(
    policy: PlanningPolicy, env: EnvSource, env_config: Mapping[str, Any] | None
) -> Any:
    """Build an environment for `policy`, which must fit it."""
    built = rebuild_environment(policy.task.env, policy.task.env_config, env, env_config)
    policy.require_fit(built)
    return built


def evaluate_planner(
    policy: PlanningPolicy,
    seeds: Sequence[int],
    env: EnvSource,
    env_config: Mapping[str, Any] | None,
    max_steps: int,
) -> dict[str, Any]:
    """Play one greedy episode for each seed, and add the measures of the policy's domain."""
    outcomes = []
    samples: defaultdict[str, list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        envs = [stack.enter_context(open_environment(policy, env, env_config))]
        room = _PARALLEL_NUMBERS // spaces.flatdim(envs[0].observation_space)
        for _ in range(min(room, _PARALLEL_EPISODES, len(seeds)) - 1):
            envs.append(stack.enter_context(open_environment(policy, env, env_config)))
        for start in range(0, len(seeds), len(envs)):
            for outcome, played in _play(policy, envs, seeds[start:], max_steps):
                outcomes.append(outcome)
                for name, values in DOMAINS[policy.domain].measure(policy, played).items():
                    samples[name] += values
    report = summarize(outcomes, envs[0])
    if "success_rate" in report:
        successes = sum(bool(each.success) for each in outcomes)
        report["success_low"], report["success_high"] = _interval(successes, len(outcomes))
    return report | {name: float(np.mean(values)) for name, values in samples.items()}


def _play(
    policy: PlanningPolicy, envs: Sequence[Any], seeds: Sequence[int], max_steps: int
) -> Iterator[tuple[Outcome, Played]]:
    """Play an episode in each environment side by side, and yield them as they end."""
    running = dict(enumerate(env.reset(seed=s)[0] for env, s in zip(envs, seeds, strict=False)))
    firsts, returns = copy.deepcopy(running), np.zeros((len(envs), 2))
    for step in itertools.count():
        if not running:
            return
        if step == max_steps:
            raise EndlessEpisodeError(max_steps)
        actions = policy.act_batch(list(running.values()))
        for index, action in zip(list(running), actions, strict=True):
            running[index], reward, terminated, truncated, info = envs[index].step(action)
            returns[index] += reward, reward * policy.task.gamma**step
            if terminated or truncated:
                del running[index]
                total, discounted = returns[index]
                outcome = Outcome(total, discounted, step + 1, info.get("is_success"), {})
                yield outcome, Played(envs[index].unwrapped, firsts[index], step + 1, info)


def _interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval of a success rate."""
    failures = trials - successes
    low = special.betaincinv(successes, failures + 1, 0.025) if successes else 0
    high = special.betaincinv(successes + 1, failures, 0.975) if failures else 1
    return float(low), float(high)
