"""Scoring a policy on fresh episodes, without Ray."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.policy import Policy
from rllib_nodeq.rollouts.adapters import Adapter, Agent, adapt
from rllib_nodeq.rollouts.environments import EnvSource, rebuild_environment
from rllib_nodeq.rollouts.episode import Discounting, Episode, Player
from rllib_nodeq.rollouts.stepping import MAX_EPISODE_STEPS, play
from rllib_nodeq.rollouts.summary import episode_seeds, summarize
from rllib_nodeq.spaces.tree import leaves

if TYPE_CHECKING:
    from rllib_nodeq.planning.policy import PlanningPolicy

_PARALLEL_EPISODES = 64


def open_environment(
    policy: Policy, env: EnvSource = None, env_config: Mapping[str, Any] | None = None
) -> Adapter:
    """Build `env`, or the policy's own environment with `env_config` over its saved arguments."""
    return adapt(rebuild_environment(policy.task.env, policy.task.env_config, env, env_config))


def episode_starter(policy: Policy, example: Adapter) -> Callable[[Adapter, int], Episode]:
    """Check that `policy` fits environments like `example`; return `start(env, seed)`."""
    names = {}
    for agent in example.agents:
        names[agent] = name = policy.policy_id(agent if len(policy.networks) > 1 else None)
        network, (observation_space, action_space) = policy.networks[name], example.spaces(agent)
        shapes = [
            [(leaf.path, leaf.space.shape) for leaf in leaves(space)]
            for space in (observation_space, network.observation_space)
        ]
        if action_space != network.action_space or shapes[0] != shapes[1]:
            raise NodeQError(f"The environment's spaces for {agent} are not those of the policy.")
    discounting = Discounting(policy.task.gamma, policy.task.discount_by_duration)

    def enlist(agent: Agent) -> Player:
        return Player(names[agent], policy.networks[names[agent]], trail=None)

    return lambda env, seed: Episode(env, seed, discounting, enlist)


def evaluate(
    policy: "Policy | PlanningPolicy",
    episodes: int = 1000,
    seed: int = 0,
    env: EnvSource = None,
    env_config: Mapping[str, Any] | None = None,
    max_steps: int = MAX_EPISODE_STEPS,
) -> dict[str, Any]:
    """Play greedy episodes and summarise them.

    Args:
        policy: What to score.
        episodes: How many to play.
        seed: Fixes all the episodes.
        env: A name or a constructor; by default, the environment of training.
        env_config: Its keyword arguments.
        max_steps: An episode longer than this is an error, so that an endless one cannot hang.

    Returns:
        `episodes`, `return_mean`, `return_stderr` (None for one episode), `length_mean` and
        `discounted_return_mean`; `success_rate` if the task reports success; `optimum` and
        `optimality_gap` if it knows its best return, or its best discounted return. A planning
        policy also gets the measures of `docs/planning.md`.
    """
    if episodes < 1 or seed < 0:
        raise NodeQError("episodes must be at least 1, and seed at least 0.")
    if not isinstance(policy, Policy):
        from rllib_nodeq.planning.scoring import evaluate_planner

        seeded = list(episode_seeds(seed, episodes))
        return evaluate_planner(policy, seeded, env, env_config, max_steps)
    with contextlib.ExitStack() as stack:
        envs = []
        for _ in range(min(episodes, _PARALLEL_EPISODES)):
            envs.append(open_environment(policy, env, env_config))
            stack.callback(envs[-1].close)
        policy = policy.fitted_to(envs[0].env)
        start, seeds = episode_starter(policy, envs[0]), episode_seeds(seed, episodes)
        played = play(envs, episodes, lambda each: start(each, next(seeds)), max_steps)
        report = summarize([episode.outcome() for episode in played], envs[0].env)
        return report | _gap(policy, envs[0], report)


def _gap(policy: Policy, env: Adapter, report: Mapping[str, Any]) -> dict[str, float]:
    task_discounting = Discounting.of(env, None, None)
    as_specified = task_discounting == (policy.task.gamma, policy.task.discount_by_duration)
    for measure in ("return", "discounted_return") if as_specified else ("return",):
        optimum = getattr(env.env.unwrapped, f"optimal_{measure}", None)
        if optimum is not None:
            return {"optimum": optimum, "optimality_gap": optimum - report[f"{measure}_mean"]}
    return {}
