"""Gymnasium, PettingZoo and RLlib environments behind one interface: agents that take turns."""

import abc
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import gymnasium as gym
from pettingzoo import AECEnv, ParallelEnv

from rllib_nodeq.errors import NodeQError

Agent = Hashable
SOLE_AGENT = "default_agent"


class Turn(NamedTuple):
    """An agent must decide, or has just ended.

    Attributes:
        observation: None only if the agent ended without a final observation.
        reward: All that the agent has received since its previous turn.
    """

    agent: Agent
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Adapter(abc.ABC):
    """An environment as a source of turns.

    Attributes:
        agents: Every agent that can appear.
        done: Whether the episode is over.
    """

    is_multi_agent, takes_turns = True, False

    def __init__(self, env: Any) -> None:
        self.env = env
        self.agents: list[Agent] = list(getattr(env, "possible_agents", ()))
        self.metadata: dict[str, Any] = getattr(env, "metadata", {})
        self.done = True

    def spaces(self, agent: Agent) -> tuple[gym.Space, gym.Space]:
        """Return the agent's observation and action spaces."""
        return self.env.observation_space(agent), self.env.action_space(agent)

    def close(self) -> None:
        """Close the environment."""
        self.env.close()

    @abc.abstractmethod
    def reset(self, seed: int | None) -> list[Turn]:
        """Start an episode."""

    @abc.abstractmethod
    def step(self, actions: dict[Agent, Any]) -> list[Turn]:
        """Apply the action of every agent whose turn it was."""

    def start_step(self, actions: dict[Agent, Any]) -> Callable[[], list[Turn]]:
        """Begin a step, and return a function that finishes it."""
        return lambda: self.step(actions)


class _Gymnasium(Adapter):
    is_multi_agent = False

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.agents = [SOLE_AGENT]
        # The convention of Stable-Baselines3's MaskablePPO.
        has_masks = env.has_wrapper_attr("action_masks")
        self._masks = env.get_wrapper_attr("action_masks") if has_masks else None

    def spaces(self, agent: Agent) -> tuple[gym.Space, gym.Space]:
        return self.env.observation_space, self.env.action_space

    def reset(self, seed: int | None) -> list[Turn]:
        observation, info = self.env.reset(seed=seed)
        self.done = False
        return self._masked(Turn(SOLE_AGENT, observation, 0.0, False, False, info))

    def step(self, actions: dict[Agent, Any]) -> list[Turn]:
        turn = Turn(SOLE_AGENT, *self.env.step(actions[SOLE_AGENT]))
        self.done = turn.terminated or turn.truncated
        return self._masked(turn)

    def _masked(self, turn: Turn) -> list[Turn]:
        if callable(self._masks) and not self.done:
            return [turn._replace(info={"action_mask": self._masks(), **turn.info})]
        return [turn]


class _TurnBased(Adapter):
    """PettingZoo's AEC API."""

    takes_turns = True

    def reset(self, seed: int | None) -> list[Turn]:
        self.env.reset(seed=seed)
        return self._turns()

    def step(self, actions: dict[Agent, Any]) -> list[Turn]:
        self.env.step(actions[self.env.agent_selection])
        return self._turns()

    def _turns(self) -> list[Turn]:
        turns = []
        while self.env.agents:
            observation, reward, terminated, truncated, info = self.env.last()
            agent = self.env.agent_selection
            turns.append(Turn(agent, observation, reward, terminated, truncated, dict(info)))
            if not (terminated or truncated):
                break
            self.env.step(None)
        self.done = not self.env.agents
        return turns


class _Simultaneous(Adapter):
    """PettingZoo's Parallel API. An agent that is given no observation waits."""

    def reset(self, seed: int | None) -> list[Turn]:
        self._owed: defaultdict[Agent, float] = defaultdict(float)
        self._live: dict[Agent, None] = {}  # A set, in a repeatable order.
        observations, infos = self.env.reset(seed=seed)
        return self._turns(observations, {}, {}, {}, infos)

    def step(self, actions: dict[Agent, Any]) -> list[Turn]:
        return self._turns(*self.env.step(actions))

    def _remaining(self, observations: dict, terminations: dict, truncations: dict) -> Any:
        """Return the agents that are still in the episode."""
        return set(self.env.agents)

    def _turns(
        self, observations: dict, rewards: dict, terminations: dict, truncations: dict, infos: dict
    ) -> list[Turn]:
        for agent, reward in rewards.items():
            self._owed[agent] += reward
        remaining = self._remaining(observations, terminations, truncations)
        for agent in observations:
            # Some environments go on reporting agents that have left.
            if agent in remaining and not (terminations.get(agent) or truncations.get(agent)):
                self._live[agent] = None
        turns = []
        for agent in list(self._live):
            truncated = bool(truncations.get(agent) or truncations.get("__all__"))
            terminated = bool(terminations.get(agent)) or not (truncated or agent in remaining)
            if terminated or truncated:
                del self._live[agent]
            elif agent not in observations:
                continue
            outcome = (self._owed.pop(agent, 0.0), terminated, truncated, infos.get(agent, {}))
            turns.append(Turn(agent, observations.get(agent), *outcome))
        self.done = not remaining
        return turns


class _RLlibMultiAgent(_Simultaneous):
    """RLlib's `MultiAgentEnv`."""

    def __init__(self, env: Any) -> None:
        super().__init__(env.unwrapped)
        self.env = env
        inner = env.unwrapped
        self.agents = self.agents or list(inner.observation_spaces or inner.agents)
        self.metadata = getattr(env, "metadata", {})

    def spaces(self, agent: Agent) -> tuple[gym.Space, gym.Space]:
        env = self.env.unwrapped
        return env.get_observation_space(agent), env.get_action_space(agent)

    def _remaining(self, observations: dict, terminations: dict, truncations: dict) -> Any:
        if terminations.get("__all__") or truncations.get("__all__"):
            return ()
        # An environment that never sends "__all__" is over when all that were in it have ended.
        left = self._live.keys() | observations.keys()
        has_ended = all(terminations.get(agent) or truncations.get(agent) for agent in left)
        return () if has_ended and "__all__" not in terminations else set(self.agents)


def adapt(env: Any) -> Adapter:
    """Return the adapter for whichever API `env` speaks."""
    adapter: Adapter
    if isinstance(env, AECEnv):
        adapter = _TurnBased(env)
    elif isinstance(env, ParallelEnv):
        adapter = _Simultaneous(env)
    elif not isinstance(env, gym.Env):
        raise NodeQError(f"Expected a Gymnasium or PettingZoo environment, got {type(env)}.")
    elif type(env).__module__ == "ray.rllib.env.wrappers.pettingzoo_env":
        # RLlib's PettingZoo wrappers miss agents that join late, so look through them. A
        # subclass or any other holder of a game has rules of its own, and stays as it is.
        return adapt(getattr(env, "par_env", None) or getattr(env, "env"))  # noqa: B009
    elif any(cls.__name__ == "MultiAgentEnv" for cls in type(env.unwrapped).__mro__):
        adapter = _RLlibMultiAgent(env)
    else:
        adapter = _Gymnasium(env)
    if not adapter.agents:
        raise NodeQError("A multi-agent environment must list its possible_agents.")
    return adapter
