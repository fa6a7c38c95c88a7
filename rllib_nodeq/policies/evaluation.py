"""Scoring a policy on fresh episodes, without Ray."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.errors import EndlessEpisodeError, NodeQError
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.rollouts import rollout
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.environments import Description, EnvSource, make_environment
from rllib_nodeq.rollouts.episode import Episode, Outcome
from rllib_nodeq.rollouts.opening import open_copies
from rllib_nodeq.storage.trust import require_environment

type Observer = Callable[[Episode, dict[Any, Any] | None], None]

_PARALLEL_EPISODES, _PARALLEL_NUMBERS = 64, 2**20


def open_for(
    policy: Policy, env: EnvSource, env_config: Mapping[str, Any] | None, most: int
) -> contextlib.closing[Copies]:
    """Open up to `most` copies of `env`, or of the policy's own with `env_config` over its own."""
    arguments = dict(env_config or {})
    if env is None:
        env, saved = policy.task.env, policy.task.env_config
        if env is None:
            raise NodeQError(
                "The policy's environment cannot be rebuilt from a name and JSON arguments. "
                "Name it with --env, or pass env= in Python."
            )
        if policy.trust is not None:
            require_environment(env, saved, policy.trust)
        arguments = saved | arguments

    def count(task: Description) -> int:
        numbers = sum(spaces.flatdim(observations) for observations, _ in task.spaces.values())
        room = max(1, _PARALLEL_NUMBERS // max(1, numbers))
        return min(most, room, _PARALLEL_EPISODES) if task.is_independent else 1

    return contextlib.closing(open_copies(functools.partial(_make, env, arguments), count))


def _make(env: str | Callable[..., Any], arguments: Mapping[str, Any], index: int) -> Any:
    return make_environment(env, arguments) if isinstance(env, str) else env(**arguments)


def play(
    policy: Policy,
    copies: Copies,
    episodes: int,
    seed: int,
    max_steps: int,
    observer: Observer | None = None,
) -> Iterator[Episode]:
    """Yield greedy episodes of a fitted policy, as they end or reach `max_steps`."""
    seeds, keys = rollout.evaluation_seeds(seed), itertools.count()

    def begin(copy: int) -> tuple[Episode, int]:
        episode = Episode(next(keys), copy, functools.partial(policy.seat, copy=copy))
        episode.observer = observer
        return episode, next(seeds)

    return rollout.Rollout(copies, begin).play(episodes, max_steps)


def evaluate(
    policy: Policy,
    episodes: int = 1000,
    seed: int = 0,
    env: EnvSource = None,
    env_config: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    on_step: Observer | None = None,
) -> dict[str, Any]:
    """Play greedy episodes and summarise them.

    Args:
        policy: What to score.
        episodes: How many to play.
        seed: Fixes all the episodes.
        env: A name or a constructor; by default, the environment of training.
        env_config: Its keyword arguments.
        max_steps: Cuts episodes off. Without it, one that passes 100,000 steps is an error.
        on_step: Called with an episode and its actions after every step.

    Returns:
        The measures that `docs/reference.md` lists.
    """
    if episodes < 1 or seed < 0 or (max_steps is not None and max_steps < 1):
        raise NodeQError("episodes and max_steps must be at least 1, and seed at least 0.")
    outcomes, cut_off = [], 0
    samples: defaultdict[str, list[float]] = defaultdict(list)
    with open_for(policy, env, env_config, episodes) as copies:
        policy, limit = policy.fitted_to(copies), max_steps or rollout.MAX_EPISODE_STEPS
        for episode in play(policy, copies, episodes, seed, limit, on_step):
            if not episode.done and max_steps is None:
                raise EndlessEpisodeError(limit)
            cut_off += not episode.done
            outcomes.append(episode.outcome())
            for name, values in _measures(policy, episode, copies.env(episode.copy)).items():
                samples[name] += values
        report = _summarize(outcomes, policy.discounting)
        report |= {"episodes_cut_off": cut_off} if cut_off else {}
        report |= _about_the_task(policy, copies, report)
    if not isinstance(policy, QPolicy) and "success_rate" in report:
        report["success_low"], report["success_high"] = _interval(report["success_rate"], episodes)
    return report | {name: float(np.mean(values)) for name, values in samples.items()}


def _measures(policy: Any, episode: Episode, env: Any) -> Mapping[str, Sequence[float]]:
    """Return samples of a planning domain's own measures."""
    if isinstance(policy, QPolicy):
        return {}
    from rllib_nodeq.planning.domain import Played
    from rllib_nodeq.planning.domains import DOMAINS

    [seat] = episode.seats.values()
    played = Played(env.unwrapped, seat.memory, episode.length, episode.turns[0].info)
    return DOMAINS[policy.domain].measure(policy, played)


def _summarize(outcomes: Sequence[Outcome], discounting: Discounting) -> dict[str, Any]:
    returns, episodes = np.array([each.total_return for each in outcomes]), len(outcomes)
    discounted = [each.discounted_return(discounting) for each in outcomes]
    report: dict[str, Any] = {
        "episodes": episodes,
        "return_mean": float(returns.mean()),
        "return_stderr": float(returns.std(ddof=1) / episodes**0.5) if episodes > 1 else None,
        "discounted_return_mean": float(np.mean(discounted)),
        "length_mean": float(np.mean([each.length for each in outcomes])),
    }
    return report | info_means([each.numbers for each in outcomes]) | report


def info_means(endings: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return `success_rate`, and the mean of each other number that episodes ended with."""
    means = {}
    for name in dict.fromkeys(name for numbers in endings for name in numbers):
        if name == "is_success":
            means["success_rate"] = float(np.mean([each.get(name, 0) for each in endings]))
        else:
            means[name] = float(np.mean([each[name] for each in endings if name in each]))
    return means


def _about_the_task(policy: Policy, copies: Copies, report: Mapping[str, Any]) -> dict[str, Any]:
    """Return the origin of the task's data, and its optimum, if it knows them."""
    task, said = copies.env(0).unwrapped, copies.description.metadata
    origin = getattr(task, "data_origin", None)
    facts = {} if origin is None else {"data": origin}
    specified = (said.get("gamma"), said.get("discount_by_duration", False))
    for measure in ("return", "discounted_return")[: 1 + (specified == policy.discounting[:2])]:
        if (optimum := getattr(task, f"optimal_{measure}", None)) is not None:
            gap = optimum - report[f"{measure}_mean"]
            return facts | {"optimum": optimum, "optimality_gap": gap}
    return facts


def _interval(rate: float, trials: int) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval of a success rate."""
    from scipy import special  # Slow to import.

    successes = round(rate * trials)
    failures = trials - successes
    low = special.betaincinv(successes, failures + 1, 0.025) if successes else 0
    high = special.betaincinv(successes + 1, failures, 0.975) if failures else 1
    return float(low), float(high)
