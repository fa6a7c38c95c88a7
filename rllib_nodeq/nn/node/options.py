"""The settings of a NODE Q-network: RLlib's `model_config`."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from rllib_nodeq.options import Options


class NetworkOptions(Options):
    """Settings of `NodeQNetwork`. `docs/reference.md` explains each."""

    field: str | type = "linear"
    field_config: dict[str, Any] = Field(default_factory=dict)
    encoder: str | type | None = None
    encoder_config: dict[str, Any] = Field(default_factory=dict)
    width: int = Field(128, ge=2, le=8192)
    depth: int = Field(2, ge=1, le=64)
    choice_rank: PositiveInt = 16
    parameter_map: list[list[int]] | None = None
    normalize_observations: bool = True
    training_resolution: int = Field(65, ge=2, le=8193)

    solver: Literal["fused", "euler", "rk4", "dopri5"] = "fused"
    solver_steps: int = Field(8, ge=1, le=4096)
    rtol: PositiveFloat = 1e-6
    atol: PositiveFloat = 1e-6
    adjoint: bool = False
    resolution: int = Field(1025, ge=2, le=65_537)
    ascent_steps: int = Field(0, ge=0, le=1000)
