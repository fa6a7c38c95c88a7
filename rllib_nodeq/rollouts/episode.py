"""One running episode: whose turn it is, and what each agent has earned."""

import math
import numbers
from array import array
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.data.steps import Arrival
from rllib_nodeq.errors import NodeQError, NonFiniteError
from rllib_nodeq.rollouts.actors import Actor
from rllib_nodeq.rollouts.adapters import Agent, Turn
from rllib_nodeq.rollouts.exploration import Repeats


class Outcome(NamedTuple):
    """The summary of an episode.

    Attributes:
        total_return: The agents' mean return: in a team task, the team's, counted once.
        numbers: Those in `info` at the agents' ends, such as `is_success`.
        agent_returns: Each agent's policy id and return.
        earnings: The reward and duration of each decision, in turn, of each agent that opened the
            episode. Only their clocks start with it.
    """

    total_return: float
    length: int
    numbers: dict[str, float]
    agent_returns: dict[Agent, tuple[str, float]]
    earnings: list[array]

    def discounted_return(self, discounting: Discounting) -> float:
        """Return the mean over the agents that opened the episode."""
        tables = (torch.from_numpy(np.array(each).reshape(-1, 2)) for each in self.earnings)
        return sum(discounting.total(*each.T) for each in tables) / len(self.earnings)


class Seat:
    """One agent within one episode.

    Attributes:
        copy: The index of the episode's environment.
        arrival: What led to the agent's latest observation.
        number: The agent's place among the environment's possible ones.
        world: Reads the environment's state, if the actor is to record it.
        seen, repeats, memory: The actor's own notes.
    """

    __slots__ = (
        *("actor", "arrival", "copy", "earnings", "memory"),
        *("number", "policy", "repeats", "seen", "total", "world"),
    )

    def __init__(self, policy: str, actor: Actor, number: int = 0, copy: int = 0) -> None:
        self.policy, self.actor, self.number, self.copy = policy, actor, number, copy
        self.arrival = Arrival(0, number, 0, 0.0, math.nan, False, False)
        self.seen: Any = None
        self.memory: Any = None
        self.world: Callable[[], np.ndarray] | None = None
        self.repeats: Repeats = []
        self.total, self.earnings = 0.0, array("d")


class Episode:
    """Follows an episode from its first turns to its end.

    Args:
        key: A number that no other episode has.
        copy: The index of its environment.
        seat_for: Says who plays an agent that appears.

    Attributes:
        turns: What the latest reset or step returned.
        waiting: The agents that must decide now.
        observer: Called with the actions after each step, and with None after the reset.
    """

    def __init__(self, key: int, copy: int, seat_for: Callable[[Agent], Seat]) -> None:
        self.key, self.copy, self._seat_for = key, copy, seat_for
        self.observer: Callable[[Episode, dict[Agent, Any] | None], None] | None = None
        self.seats: dict[Agent, Seat] = {}
        self.length, self.done = 0, False
        self._numbers: dict[str, list[float]] = {}

    def start(self, turns: list[Turn]) -> None:
        """Take in the result of the reset."""
        self._absorb(turns)
        self._openers = list(self.seats.values())
        if not self._openers:
            raise NodeQError("The environment has no agent after reset.")

    def advance(self, turns: list[Turn], done: bool) -> None:
        """Take in the result of a step."""
        self.length, self.done = self.length + 1, done
        self._absorb(turns)

    def outcome(self) -> Outcome:
        """Return the summary so far."""
        returns = {agent: (seat.policy, seat.total) for agent, seat in self.seats.items()}
        total = sum(seat.total for seat in self.seats.values()) / len(self.seats)
        means = {name: sum(values) / len(values) for name, values in self._numbers.items()}
        return Outcome(total, self.length, means, returns, [s.earnings for s in self._openers])

    def _absorb(self, turns: list[Turn]) -> None:
        self.turns = turns
        self.waiting: list[Agent] = []
        for agent, observation, reward, terminated, truncated, info in turns:
            reward, last = _number(reward), bool(terminated or truncated)
            duration = _duration(info) if "duration" in info else math.nan
            seat = self.seats.get(agent)
            if seat is None:
                seat = self.seats[agent] = self._seat_for(agent)
            elif not seat.arrival.last:
                seat.earnings.extend((reward, duration))
            seat.total += reward
            when = (self.key, seat.number, self.length)
            seat.arrival = Arrival(*when, reward, duration, bool(terminated), last)
            seat.actor.observe(seat, observation, info)
            if last:
                self._note(info)
            else:
                self.waiting.append(agent)

    def _note(self, info: Mapping[str, Any]) -> None:
        for name, value in info.items():
            if isinstance(value, numbers.Real | np.bool_) and name != "duration":
                self._numbers.setdefault(str(name), []).append(float(value))


def _number(reward: Any) -> float:
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise NodeQError(f"The environment's reward must be one number, not {reward!r}.") from None
    if not abs(value) < 1e38:
        raise NonFiniteError(f"The environment's reward is {value} (NaN or infinite).")
    return value


def _duration(info: Mapping[str, Any]) -> float:
    try:
        duration = float(np.asarray(info["duration"]).item())
    except (TypeError, ValueError):
        return -1.0
    return duration if 0 <= duration < math.inf else -1.0
