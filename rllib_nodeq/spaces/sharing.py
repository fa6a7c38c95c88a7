"""One network for agents whose spaces differ only in size, and which it can tell apart."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces.actions import ActionCodec
from rllib_nodeq.spaces.codec import Codec, Columns
from rllib_nodeq.spaces.masks import LEGAL
from rllib_nodeq.spaces.observations import ObservationCodec
from rllib_nodeq.spaces.serialization import space_from_json, space_to_json

#: The name of an agent's number, among the columns of observations.
AGENT = "agent"
type Pair = tuple[spaces.Space, spaces.Space]


class Roster(NamedTuple):
    """The agents that a network may play.

    Attributes:
        members: Each possible agent's observation and action space; None if they do not fit.
        state_size: The size of the environment's `state()`, or 0 if it has none.
    """

    members: Sequence[Pair | None]
    state_size: int = 0

    def to_json(self) -> dict[str, Any]:
        """Describe this with JSON types."""
        members = [pair and [space_to_json(each) for each in pair] for pair in self.members]
        return {"members": members, "state_size": self.state_size}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Invert `to_json`."""
        members: Any = [pair and tuple(map(space_from_json, pair)) for pair in stored["members"]]
        return cls(members, stored["state_size"])


def widest(pairs: Sequence[Pair], parameter_map: Any = None) -> Pair | None:
    """Return an observation space and an action space, from among `pairs`, that hold all."""
    distinct = [pair for index, pair in enumerate(pairs) if pair not in pairs[:index]]
    if len(distinct) == 1:
        return distinct[0]
    try:
        codecs = [Codec(*pair, parameter_map) for pair in distinct]
    except NodeQError:
        return None
    seen = (
        pair[0]
        for pair, wide in zip(distinct, codecs, strict=True)
        if all(_holds_observations(wide.observations, each.observations) for each in codecs)
    )
    done = (
        pair[1]
        for pair, wide in zip(distinct, codecs, strict=True)
        if all(_holds_actions(wide.actions, each.actions) for each in codecs)
    )
    observations, actions = next(seen, None), next(done, None)
    return None if observations is None or actions is None else (observations, actions)


def _holds_observations(wide: ObservationCodec, own: ObservationCodec) -> bool:
    """The parts must be the same, except that rows may be missing from the end of any."""
    return len(wide.fields) == len(own.fields) and all(
        (a.leaf.path, a.block, a.shape[1:], type(a.leaf.space))
        == (b.leaf.path, b.block, b.shape[1:], type(b.leaf.space))
        and a.shape >= b.shape
        for a, b in zip(wide.fields, own.fields, strict=True)
    )


def _holds_actions(wide: ActionCodec, own: ActionCodec) -> bool:
    """Each choice must have its like, with the same kinds of parameters. Bounds may differ."""
    if wide.structure != own.structure or (np.array(wide.shape) < own.shape).any():
        return False
    parts, choices, legs = own.shape
    levels = np.pad(own.levels, [(0, 0), (0, 0), (0, wide.shape[2] - legs)], constant_values=1)
    is_alike = (wide.levels[:parts, :choices] == levels).all(axis=2)
    return bool((is_alike & wide.exists[:parts, :choices])[own.exists].all())


class SharedCodec(Codec):
    """Pads each agent's observations with zeros, and adds its number.

    Attributes:
        own_choices: [A, P, K] flags of the choices that each agent has. A part that it lacks
            keeps the first.
    """

    def __init__(
        self, roster: Roster, observation_space: Any, action_space: Any, *settings: Any
    ) -> None:
        super().__init__(observation_space, action_space, *settings)
        settings = (settings[0], self.actions.structure, self.observations.pictures)
        self._members = [pair and Codec(*pair, *settings) for pair in roster.members]
        self.own_choices = np.array(
            [
                self._padded(self.of(n).actions.exists) if each else self.actions.exists
                for n, each in enumerate(self._members)
            ]
        )

    def of(self, agent: int) -> Codec:
        """Return the codec of an agent's own spaces."""
        if not (own := self._members[agent]):
            raise NodeQError(f"The spaces of agent {agent} do not fit its policy's network.")
        return own

    def _padded(self, legal: np.ndarray) -> np.ndarray:
        padded = np.zeros_like(self.actions.exists)
        padded[len(legal) :, 0], padded[: len(legal), : legal.shape[1]] = True, legal
        return padded

    def observe(self, observation: Any, info: Mapping[str, Any], agent: int = 0) -> Columns:
        """Return an agent's observation as the widest agent's would be."""
        own = self.of(agent)
        row = own.observe(observation, info)
        padded = {
            k: np.zeros(block.size, row[k].dtype) for k, block in self.observations.blocks.items()
        }
        for wide, field in zip(self.observations.fields, own.observations.fields, strict=True):
            values = row[field.block][field.place]
            padded[wide.block][wide.place][: len(values)] = values
        if LEGAL in row:
            padded[LEGAL] = self._padded(row[LEGAL])
        return padded | {AGENT: np.array(agent, np.int32)}

    def decode(
        self, choices: np.ndarray, parameters: np.ndarray, agents: Sequence[int]
    ) -> list[Any]:
        """Return a member of each agent's own action space."""
        actions: list[Any] = [None] * len(agents)
        for agent in set(agents):
            rows, own = (
                [i for i, each in enumerate(agents) if each == agent],
                self.of(agent).actions,
            )
            parts, _, legs = own.shape
            decoded = own.decode(choices[rows, :parts], parameters[rows, :parts, :legs])
            for row, action in zip(rows, decoded, strict=True):
                actions[row] = action
        return actions
