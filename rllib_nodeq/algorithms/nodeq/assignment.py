"""From an environment's agents to policies."""

import re
from collections.abc import Mapping
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.policy.policy import PolicySpec

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.rollouts.adapters import Agent
from rllib_nodeq.spaces.sharing import Pair, Roster, widest


class Assignment:
    """Which policy plays each agent.

    `config.multi_agent(...)` decides if it was called. Otherwise `policy_sharing` does.

    Attributes:
        agents: Each possible agent's policy id.
        spaces: Each policy's observation and action space.
    """

    def __init__(self, config: Any) -> None:
        self._config, spaces = config, config.description.spaces
        task, settings = config.description, config.model_config
        self._parameter_map = settings.get("parameter_map") or task.metadata.get("parameter_map")
        if config.is_multi_agent:
            self.agents = {agent: self._ask(agent, MultiAgentEpisode()) for agent in spaces}
        else:
            self.agents = _group(spaces, self.sharing, self._parameter_map)
        self.spaces: dict[str, Pair] = {}
        for policy in dict.fromkeys(self.agents.values()):
            players = [agent for agent, own in self.agents.items() if own == policy]
            if config.is_multi_agent and policy not in config.policies:
                raise NodeQError(
                    f"policy_mapping_fn gave {policy!r} for {players[0]}; that is no policy."
                )
            if (pair := widest([spaces[each] for each in players], self._parameter_map)) is None:
                odd = next(each for each in players if spaces[each] != spaces[players[0]])
                raise NodeQError(
                    f"{odd} has other spaces than the other agents of policy {policy!r}, and not "
                    "only in size. Give it a policy of its own."
                )
            self.spaces[policy] = pair
        for policy in sorted(config.policies) if config.is_multi_agent else ():
            if policy not in self.spaces:
                self.spaces[policy] = self._spare_spaces(policy)

    @property
    def sharing(self) -> str:
        """`policy_sharing`. By default a team is padded into one network, to learn together."""
        config = self._config
        team = config.model_config.get("team")
        shares_reward = team is None and config.description.metadata.get("shared_reward")
        return config.policy_sharing or (
            "padded" if shares_reward or team in ("sum", "mixer") else "by_space"
        )

    def _sums_alike(self, policy: str) -> bool:
        """Whether alike agents are a team by default, which pays where they decide together."""
        config = self._config
        gap = config.get_config_for_module(policy).action_gap
        rules_it_out = config.is_multi_agent or config.data or gap
        return not (config.description.takes_turns or rules_it_out)

    def teamwork(self, policy: str, own: Pair, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return a policy's roster, with the `team` and `agent_ids` that `settings` leave open."""
        task = self._config.description
        players = [task.spaces[agent] for agent, each in self.agents.items() if each == policy]
        are_unlike, has_all = any(pair != own for pair in players), len(players) == len(task.spaces)
        if are_unlike and settings.get("agent_ids") is False:
            raise NodeQError("Agents whose spaces differ need agent_ids to share a network.")
        shares_reward = task.metadata.get("shared_reward") and has_all
        is_team = shares_reward and (are_unlike or self._sums_alike(policy))
        team = settings.get("team") or ("sum" if is_team else "independent")
        agent_ids = bool(settings.get("agent_ids")) or are_unlike
        if not task.is_multi_agent or (team == "independent" and not agent_ids):
            return {}
        if team != "independent" and len(players) == 1 < len(task.spaces):
            raise NodeQError(
                f"A team is the agents of one policy, and {policy!r} has one. Let them share it."
            )
        members = [
            pair if widest([own, pair], self._parameter_map) == own else None
            for pair in task.spaces.values()
        ]
        return {
            "team": team,
            "agent_ids": agent_ids,
            "roster": Roster(members, task.state_size).to_json(),
        }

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

    def _spare_spaces(self, policy: str) -> Pair:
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


def _group(spaces: dict[Agent, Pair], sharing: str, parameter_map: Any) -> dict[Agent, str]:
    """Name each agent's policy after the first agent that uses it."""
    groups: list[list[Agent]] = []
    for agent, own in spaces.items():
        for group in groups if sharing != "none" else ():
            pairs = [own, *(spaces[each] for each in group)]
            if own in pairs[1:] or (sharing == "padded" and widest(pairs, parameter_map)):
                group.append(agent)
                break
        else:
            groups.append([agent])
    leaders = {agent: next(each[0] for each in groups if agent in each) for agent in spaces}
    distinct = list(dict.fromkeys(leaders.values()))
    # RLlib allows few characters in an id.
    names = [re.sub(r"[^\w-]", "_", str(leader)) for leader in distinct]
    if len(set(names)) < len(names):
        names = [f"{name}_{index}" for index, name in enumerate(names)]
    ids = dict(zip(distinct, names if len(names) > 1 else [DEFAULT_MODULE_ID], strict=True))
    return {agent: ids[leader] for agent, leader in leaders.items()}
