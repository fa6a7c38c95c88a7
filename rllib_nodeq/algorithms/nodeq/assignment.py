"""From a config to its environment, and from that environment's agents to policies."""

import inspect
import pkgutil
import re
from typing import Any

import gymnasium as gym
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from rllib_nodeq.algorithms import private
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import is_plain
from rllib_nodeq.rollouts.adapters import Adapter, Agent, adapt
from rllib_nodeq.rollouts.environments import make_environment


def _rllib_creator(env: str | type) -> Any:
    """Return the constructor of an environment given in one of RLlib's own ways, or None."""
    if not isinstance(env, str):
        return env
    creator = private.registered_env_creator(env)
    is_class_path = "." in env and ":" not in env and env not in gym.registry
    if creator is None and is_class_path:
        try:
            return pkgutil.resolve_name(env)
        except (ImportError, AttributeError, ValueError):
            return None
    return creator


def open_environment(config: Any, worker_index: int = 0, vector_index: int = 0) -> Adapter:
    """Build one copy of `config.env`.

    A class or a creator from `tune.register_env` gets an `EnvContext`, as anywhere in RLlib.
    A name as the command line takes it gets `env_config` as keyword arguments.
    """
    creator = _rllib_creator(config.env)
    if creator is None:
        return adapt(make_environment(config.env, config.env_config))
    if not config.env_config and not inspect.signature(creator).parameters:
        return adapt(creator())
    context = EnvContext(
        config.env_config, worker_index, vector_index, num_workers=config.num_env_runners
    )
    return adapt(creator(context))


def portable_name(config: Any) -> str | None:
    """Return the name that rebuilds the environment without Ray, if there is one."""
    return (
        config.env if _rllib_creator(config.env) is None and is_plain(config.env_config) else None
    )


class Assignment:
    """Which policy plays each agent.

    `config.multi_agent(...)` decides if it was called. Otherwise agents with the same spaces
    share a policy or, under `policy_sharing="none"`, each has its own.

    Attributes:
        agents: Each possible agent's policy id.
        spaces: Each policy's observation and action space.
    """

    def __init__(self, config: Any, env: Adapter) -> None:
        self._config = config
        spaces = {agent: env.spaces(agent) for agent in env.agents}
        if config.is_multi_agent:
            self.agents = {agent: self._ask(agent, MultiAgentEpisode()) for agent in spaces}
        else:
            self.agents = _group(
                spaces, config.policy_sharing if env.is_multi_agent else "by_space"
            )
        self.spaces: dict[str, tuple[gym.Space, gym.Space]] = {}
        for agent, policy in self.agents.items():
            if self.spaces.setdefault(policy, spaces[agent]) != spaces[agent]:
                raise NodeQError(
                    f"{agent} has other spaces than the other agents of policy {policy!r}. "
                    "Give it a policy of its own."
                )
        for policy in sorted(config.policies) if config.is_multi_agent else ():
            if policy not in self.spaces:
                self.spaces[policy] = self._spare_spaces(policy)

    def policy_for(self, agent: Agent, episode: MultiAgentEpisode | None) -> str:
        """Return the agent's policy in `episode`, which only a mapping function needs."""
        if agent not in self.agents:
            raise NodeQError(
                f"{agent} appeared, but is not among the environment's possible_agents."
            )
        return self._ask(agent, episode) if self._config.is_multi_agent else self.agents[agent]

    def _ask(self, agent: Agent, episode: MultiAgentEpisode | None) -> str:
        mapping = self._config.policy_mapping_fn
        if mapping is self._config.DEFAULT_POLICY_MAPPING_FN:
            raise NodeQError("config.multi_agent(policies=...) also needs a policy_mapping_fn.")
        policy = mapping(agent, episode)
        if policy not in self._config.policies:
            raise NodeQError(f"policy_mapping_fn gave {policy!r} for {agent}; that is no policy.")
        return policy

    def _spare_spaces(self, policy: str) -> tuple[gym.Space, gym.Space]:
        """Return the spaces of a policy that plays in some episodes only."""
        policies = self._config.policies
        spec: Any = policies[policy] if isinstance(policies, dict) else None
        if getattr(spec, "observation_space", None) is not None:
            return spec.observation_space, spec.action_space
        first, *others = self.spaces.values()
        if any(other != first for other in others):
            raise NodeQError(
                f"No agent maps to policy {policy!r}; give its spaces in a PolicySpec."
            )
        return first


def _group(spaces: dict[Agent, Any], sharing: str) -> dict[Agent, str]:
    """Name each agent's policy after the first agent that uses it."""
    leaders = {
        agent: agent if sharing == "none" else next(a for a in spaces if spaces[a] == own)
        for agent, own in spaces.items()
    }
    distinct = list(dict.fromkeys(leaders.values()))
    # Policy ids become folder names in checkpoints.
    names = [re.sub(r"[^\w-]", "_", str(leader)) for leader in distinct]
    if len(set(names)) < len(names):
        names = [f"{name}_{index}" for index, name in enumerate(names)]
    ids = dict(zip(distinct, names if len(names) > 1 else [DEFAULT_MODULE_ID], strict=True))
    return {agent: ids[leader] for agent, leader in leaders.items()}
