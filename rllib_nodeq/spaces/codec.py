"""All that stands between an agent's own spaces and a network's columns."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_nodeq.spaces.actions import ActionCodec
from rllib_nodeq.spaces.masks import LEGAL, MaskCodec
from rllib_nodeq.spaces.observations import ObservationCodec
from rllib_nodeq.spaces.parts import ParameterMap, Structure

#: Arrays by name: of one observation or, with a leading axis, of many.
type Columns = dict[str, np.ndarray]


class Codec:
    """Encodes what an agent sees, mask included, and decodes what it does."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        parameter_map: ParameterMap = None,
        structure: Structure | None = None,
        pictures: Collection[str] | None = None,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.arguments = (observation_space, action_space, parameter_map, structure, pictures)
        self.observations = ObservationCodec(observation_space, pictures)
        self.actions = ActionCodec(action_space, parameter_map, structure)
        self.masks = MaskCodec(observation_space, self.actions)

    def of(self, agent: int) -> "Codec":
        """Return the codec of an agent's own spaces."""
        return self

    def decode(
        self, choices: np.ndarray, parameters: np.ndarray, agents: Sequence[int]
    ) -> list[Any]:
        """Turn B agents' [B, P] choices and [B, P, D] unit parameters into their actions."""
        return self.actions.decode(choices, parameters)

    def observe(self, observation: Any, info: Mapping[str, Any], agent: int = 0) -> Columns:
        """Return the observation's blocks and, if there is a mask, the [P, K] legal choices."""
        row = self.observations.encode(observation)
        if (legal := self.masks.legal(observation, info)) is not None:
            row[LEGAL] = legal
        return row

    def stack(self, rows: Sequence[Columns]) -> Columns:
        """Join N results of `observe` into [N, ...] columns."""
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0] if name != LEGAL}
        if any(LEGAL in row for row in rows):
            columns[LEGAL] = np.array([row.get(LEGAL, self.actions.exists) for row in rows])
        return columns
