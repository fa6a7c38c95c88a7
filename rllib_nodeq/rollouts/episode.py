"""One running episode: whose turn it is, and what each agent has earned."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rllib_nodeq.errors import NodeQError, NonFiniteError
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.rollouts.adapters import Adapter, Agent, Turn
from rllib_nodeq.rollouts.exploration import Repeats
from rllib_nodeq.rollouts.transitions import Trail


class Discounting(NamedTuple):
    """A discount per decision or, if `by_duration`, per unit of `info["duration"]`."""

    gamma: float
    by_duration: bool

    @classmethod
    def of(cls, env: Adapter, gamma: float | None, by_duration: bool | None) -> "Discounting":
        """Return the given settings, with those left as None taken from the task.

        Unless its metadata names a gamma, the horizon 1 / (1 - gamma) is half its time limit,
        from 20 to 100 decisions. A longer one would shrink the gaps between actions' values.
        """
        if gamma is None:
            limit = getattr(getattr(env.env, "spec", None), "max_episode_steps", None) or math.inf
            gamma = env.metadata.get("gamma", 1 - 1 / min(max(limit / 2, 20), 100))
        if by_duration is None:
            by_duration = env.metadata.get("discount_by_duration", False)
        return cls(gamma, by_duration)

    @property
    def default_n_step(self) -> int:
        """A twentieth of the horizon, from 1 to 5: longer returns spread news faster, with bias."""
        return max(1, round(0.05 / max(1 - self.gamma, 0.01)))

    def apply(self, reward: float, info: Mapping[str, Any]) -> tuple[float, float]:
        """Return a decision's reward as seen from its start, and the weight of what follows."""
        if not self.by_duration:
            return reward, self.gamma
        duration = info.get("duration")
        if duration is None or not 0 <= duration < math.inf:
            raise NodeQError(
                'Discounting by duration needs a finite info["duration"] >= 0 after every '
                f"decision, but the environment gave {duration!r}."
            )
        discount = self.gamma ** float(duration)
        return discount * reward, discount


class Outcome(NamedTuple):
    """The summary of an episode.

    Attributes:
        total_return: The agents' mean return: in a team task, the team's, counted once.
        discounted_return: The mean over the agents that opened the episode, since only their
            clocks start with it.
        success: The last `info["is_success"]` at an agent's end, if the task reports one.
        agent_returns: Each agent's policy id and return.
    """

    total_return: float
    discounted_return: float
    length: int
    success: bool | None
    agent_returns: dict[Agent, tuple[str, float]]


class Player:
    """One agent within one episode."""

    __slots__ = (
        "acted",
        "discounted",
        "network",
        "policy",
        "repeats",
        "row",
        "total",
        "trail",
        "weight",
    )

    def __init__(self, policy: str, network: NodeQNetwork, trail: Trail | None) -> None:
        self.policy, self.network, self.trail = policy, network, trail
        self.row = np.zeros(network.observations.size, network.observations.dtype)
        self.acted = False
        self.repeats: Repeats = []
        self.total, self.discounted, self.weight = 0.0, 0.0, 1.0


class Episode:
    """Resets `env` and follows it to the end.

    Attributes:
        turns: What the latest reset or step returned.
        waiting: The agents that must decide now.
        observer: Called with the episode after its reset, and with the actions after each step.
    """

    def __init__(
        self,
        env: Adapter,
        seed: int | None,
        discounting: Discounting,
        enlist: Callable[[Agent], Player],
        observer: "Callable[[Episode, dict[Agent, Any] | None], None] | None" = None,
    ) -> None:
        self.observer = observer
        self.env, self._discounting, self._enlist = env, discounting, enlist
        self.players: dict[Agent, Player] = {}
        self.length = 0
        self._success: bool | None = None
        self._absorb(env.reset(seed))
        self._openers = list(self.players.values())
        if not self._openers:
            raise NodeQError("The environment has no agent after reset.")
        if observer:
            observer(self, None)

    def outcome(self) -> Outcome:
        """Return the summary so far."""
        returns = {agent: (player.policy, player.total) for agent, player in self.players.items()}
        total = sum(player.total for player in self.players.values()) / len(self.players)
        discounted = sum(player.discounted for player in self._openers) / len(self._openers)
        return Outcome(total, discounted, self.length, self._success, returns)

    def step(self, actions: dict[Agent, Any]) -> None:
        """Apply an action for each waiting agent."""
        for agent in actions:
            self.players[agent].acted = True
        self.length += 1
        self._absorb(self.env.step(actions))
        if self.observer:
            self.observer(self, actions)

    def _absorb(self, turns: list[Turn]) -> None:
        self.turns = turns
        self.waiting: list[Agent] = []
        for agent, observation, reward, terminated, truncated, info in turns:
            player = self.players.get(agent)
            if player is None:
                player = self.players[agent] = self._enlist(agent)
            reward = float(reward)
            if not math.isfinite(reward):
                raise NonFiniteError(f"The environment's reward is {reward} (NaN or infinite).")
            if observation is not None or not (terminated or truncated):
                player.row = player.network.observations.encode(observation)
            player.total += reward
            if player.acted:
                player.acted = False
                reward, discount = self._discounting.apply(reward, info)
                player.discounted += player.weight * reward
                player.weight *= discount
                if player.trail:
                    player.trail.observe(reward, 0.0 if terminated else discount, player.row)
            if not (terminated or truncated):
                self.waiting.append(agent)
                continue
            if player.trail:
                player.trail.close(player.row)
            if "is_success" in info:
                self._success = bool(info["is_success"])
