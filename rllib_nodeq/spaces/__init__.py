"""Conversion between an environment's own spaces and the one form that the networks use."""

from rllib_nodeq.spaces.actions import ActionCodec
from rllib_nodeq.spaces.codec import Codec, Columns
from rllib_nodeq.spaces.masks import LEGAL, MaskCodec
from rllib_nodeq.spaces.observations import ObservationCodec
from rllib_nodeq.spaces.serialization import space_from_json, space_to_json

__all__ = [
    "LEGAL",
    "ActionCodec",
    "Codec",
    "Columns",
    "MaskCodec",
    "ObservationCodec",
    "space_from_json",
    "space_to_json",
]
