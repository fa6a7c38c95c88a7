"""The settings of a NODE Q-network: RLlib's `model_config`."""

import math
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.node.alike import own_readings
from rllib_nodeq.options import Options
from rllib_nodeq.spaces import Codec

#: How stored weights are run, which may change after training. All else shapes the weights.
RUNTIME_SETTINGS = (
    "solver",
    "solver_steps",
    "acting_refinement",
    "rtol",
    "atol",
    "adjoint",
    "resolution",
    "ascent_steps",
)
# Each term of a sum sees the others as noise, so its curve must be a simple one.
_SLOW_WAVES = {"rotations": 4, "spacing": 0.8 * math.pi}


class NetworkOptions(Options):
    """Settings of `NodeQNetwork`. `docs/reference.md` explains each."""

    field: str | type = "linear"
    field_config: dict[str, Any] = Field(default_factory=dict)
    encoder: str | type | None = None
    encoder_config: dict[str, Any] = Field(default_factory=dict)
    width: int | None = Field(None, ge=2, le=8192)
    depth: int = Field(2, ge=1, le=64)
    choice_rank: PositiveInt = 16
    parameter_map: Literal["in_order"] | list[list[int | str]] | None = None
    action_structure: Literal["chain", "sum"] | None = None
    share_alike: bool | None = None
    pictures: list[str] | None = None
    normalize_observations: bool = True
    clip_observations: bool = False
    memory: bool = False
    memory_length: int = Field(16, ge=1, le=1024)
    reward_head: bool = False
    team: Literal["independent", "sum", "mixer"] | None = None
    agent_ids: bool | None = None
    training_resolution: int | None = Field(None, ge=2, le=8193)

    solver: Literal["fused", "euler", "rk4", "dopri5"] = "fused"
    solver_steps: int = Field(8, ge=1, le=4096)
    acting_refinement: int = Field(2, ge=1, le=64)
    rtol: PositiveFloat = 1e-6
    atol: PositiveFloat = 1e-6
    adjoint: bool = False
    resolution: int = Field(1025, ge=2, le=65_537)
    ascent_steps: int = Field(0, ge=0, le=1000)

    def resolved(self, codec: Codec) -> Self:
        """Return these settings with whatever the spaces decide filled in."""
        is_sum = codec.actions.shape[0] > 1
        decided: dict[str, Any] = {
            "action_structure": codec.actions.structure,
            "share_alike": self.share_alike is not False and self._can_share(codec),
            "team": self.team or "independent",
            "agent_ids": bool(self.agent_ids),
            "pictures": codec.observations.pictures,
            "width": self.width or (256 if is_sum else 128),
            "training_resolution": self.training_resolution or (33 if is_sum else 65),
        }
        if self.share_alike and not decided["share_alike"]:
            raise NodeQError(
                "share_alike needs parts or choices that are alike, with a row of the observation "
                "each, and no encoder, memory or agent_ids. Leave it at its default."
            )
        if self.reward_head and (not self.memory or decided["team"] != "independent"):
            raise NodeQError("reward_head needs memory, and no team. Leave it at its default.")
        if is_sum and self.field == "linear":
            decided["field_config"] = _SLOW_WAVES | self.field_config
        return self.model_copy(update=decided)

    def _can_share(self, codec: Codec) -> bool:
        is_plain = not (self.encoder or self.memory or self.agent_ids)
        return is_plain and own_readings(codec, self.choice_rank).size > 0
