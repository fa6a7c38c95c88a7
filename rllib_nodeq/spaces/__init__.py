"""Conversion between an environment's own spaces and the one form that the networks use."""

from rllib_nodeq.spaces.actions import ActionCodec
from rllib_nodeq.spaces.observations import ObservationCodec, is_image
from rllib_nodeq.spaces.serialization import space_from_json, space_to_json

__all__ = ["ActionCodec", "ObservationCodec", "is_image", "space_from_json", "space_to_json"]
