"""What every trained policy can do, whichever network it holds."""

import abc
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.rollouts.adapters import Agent
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.episode import Seat
from rllib_nodeq.storage.locations import Location

type Info = Mapping[str, Any] | None


class Policy(abc.ABC):
    """A greedy policy, in the environment's own spaces and units.

    Attributes:
        task: What it was trained on: at least `env`, `env_config` and `gamma`. `env` is None if
            the environment has no importable name.
        trust: For a policy from a file, the names that the user has said it may run.
    """

    task: Any
    trust: Collection[str] | None = None

    @property
    def discounting(self) -> Discounting:
        """How the task counts later rewards."""
        return Discounting(self.task.gamma)

    def act(self, observation: Any, agent: Any = None, info: Info = None) -> Any:
        """Return the best action, a member of the action space. `info` may hold the mask."""
        return self.act_batch([observation], agent, [info])[0]

    @abc.abstractmethod
    def act_batch(
        self, observations: Sequence[Any], agent: Any = None, infos: Sequence[Info] | None = None
    ) -> list[Any]:
        """Return the best action for each observation, from one forward pass."""

    def start(self) -> "Player":
        """Return a player for one episode."""
        return Player(self)

    @abc.abstractmethod
    def save(self, folder: Location) -> Path:
        """Write `policy.safetensors` into `folder`, atomically, and return its path."""

    @abc.abstractmethod
    def fitted_to(self, copies: Copies) -> Self:
        """Return this policy ready to be scored in `copies`, or raise if it cannot be."""

    @abc.abstractmethod
    def seat(self, agent: Agent, copy: int = 0) -> Seat:
        """Return a seat in which this policy plays `agent`."""


class Player:
    """Plays one episode, for any of its agents, and holds what the policy remembers of it."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._seats = policy, dict[Any, Seat]()

    def act(self, observation: Any, agent: Any = None, info: Info = None) -> Any:
        """Return the agent's next action, given what the last reset or step returned for it."""
        if agent not in self._seats:
            self._seats[agent] = self._policy.seat(agent)
        seat = self._seats[agent]
        seat.actor.observe(seat, observation, info)
        return seat.actor.decide([seat])[0]
