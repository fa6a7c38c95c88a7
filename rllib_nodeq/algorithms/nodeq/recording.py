"""RLlib's own episode objects, built only for those who read them: callbacks and `sample`."""

import copy
from collections.abc import Callable
from typing import Any

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rllib_nodeq.rollouts.adapters import SOLE_AGENT, Agent
from rllib_nodeq.rollouts.episode import Episode

EPISODE_EVENTS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")
RUNNER_EVENTS = (*EPISODE_EVENTS, "on_sample_end", "on_environment_created")


class Recording:
    """Mirrors an `Episode` in an RLlib episode, and announces its events through `notify`."""

    def __init__(
        self, multi_agent: bool, mapping: Callable[..., str], notify: Callable[..., None]
    ) -> None:
        self.episode: Any = (
            MultiAgentEpisode(agent_to_module_mapping_fn=mapping)
            if multi_agent
            else SingleAgentEpisode()
        )
        self._multi_agent, self._notify = multi_agent, notify
        self._last_observations: dict[Agent, Any] = {}
        notify("on_episode_created", episode=self.episode)

    def __call__(self, source: Episode, actions: dict[Agent, Any] | None) -> None:
        """Record a step with `actions`, or the reset if they are None."""
        if self._multi_agent:
            self._record_agents(source, actions)
        else:
            _, observation, reward, terminated, truncated, info = source.turns[0]
            observation = copy.deepcopy(observation)
            if actions is None:
                self.episode.add_env_reset(observation, info)
            else:
                ends = {"terminated": terminated, "truncated": truncated}
                self.episode.add_env_step(observation, actions[SOLE_AGENT], reward, info, **ends)
        self._notify(
            "on_episode_start" if actions is None else "on_episode_step", episode=self.episode
        )
        if source.done:
            self._notify("on_episode_end", episode=self.episode, prev_episode_chunks=[])

    def _record_agents(self, source: Episode, actions: dict[Agent, Any] | None) -> None:
        # RLlib wants a final observation for every agent, even if the environment gave none.
        given = {
            turn.agent: turn.observation for turn in source.turns if turn.observation is not None
        }
        self._last_observations |= copy.deepcopy(given)
        observations = {
            turn.agent: self._last_observations.get(turn.agent) for turn in source.turns
        }
        infos = {turn.agent: turn.info for turn in source.turns}
        if actions is None:
            self.episode.add_env_reset(observations=observations, infos=infos)
            return
        terminateds = {turn.agent: turn.terminated for turn in source.turns}
        truncateds = {turn.agent: turn.truncated for turn in source.turns}
        cut_short = any(truncateds.values())
        self.episode.add_env_step(
            observations,
            actions,
            {turn.agent: turn.reward for turn in source.turns},
            infos,
            terminateds=terminateds | {"__all__": source.done and not cut_short},
            truncateds=truncateds | {"__all__": source.done and cut_short},
        )
