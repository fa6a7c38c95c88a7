"""From an environment's agents to policies."""

import re
from typing import Any

import gymnasium as gym
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.policy.policy import PolicySpec

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.rollouts.adapters import Agent


class Assignment:
    """Which policy plays each agent.

    `config.multi_agent(...)` decides if it was called. Otherwise agents with the same spaces
    share a policy or, under `policy_sharing="none"`, each has its own.

    Attributes:
        agents: Each possible agent's policy id.
        spaces: Each policy's observation and action space.
    """

    def __init__(self, config: Any) -> None:
        self._config, spaces = config, config.description.spaces
        if config.is_multi_agent:
            self.agents = {agent: self._ask(agent, MultiAgentEpisode()) for agent in spaces}
        else:
            self.agents = _group(spaces, config.policy_sharing)
        self.spaces: dict[str, tuple[gym.Space, gym.Space]] = {}
        for agent, policy in self.agents.items():
            if config.is_multi_agent and policy not in config.policies:
                raise NodeQError(
                    f"policy_mapping_fn gave {policy!r} for {agent}; that is no policy."
                )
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
        return mapping(agent, episode)

    def _spare_spaces(self, policy: str) -> tuple[gym.Space, gym.Space]:
        """Return the spaces of a policy that plays in some episodes only."""
        modules = getattr(self._config.rl_module_spec, "rl_module_specs", {})
        spec: Any
        for spec in (self._config.policies[policy], modules.get(policy)):
            if isinstance(spec, dict):  # A config that has been copied holds a spec's state.
                spec = PolicySpec.from_state(spec)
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
    # RLlib allows few characters in an id.
    names = [re.sub(r"[^\w-]", "_", str(leader)) for leader in distinct]
    if len(set(names)) < len(names):
        names = [f"{name}_{index}" for index, name in enumerate(names)]
    ids = dict(zip(distinct, names if len(names) > 1 else [DEFAULT_MODULE_ID], strict=True))
    return {agent: ids[leader] for agent, leader in leaders.items()}
