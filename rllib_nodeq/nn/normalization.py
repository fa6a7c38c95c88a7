"""Bringing observations and values to about unit size, whatever the environment's units."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from rllib_nodeq.spaces import ObservationCodec

#: Scaled observations are kept as they are up to this size.
LINEAR_RANGE = 10.0
_LARGEST_OUTPUT = 30.0  # Its sinh, squared, still fits a float32.


class Normalizer(nn.Module):
    """Applies scales. They are buffers, so they are saved and sent along with the weights.

    A block is seen as `(block - origin - mean) * gain`. Beyond `LINEAR_RANGE` it grows only as a
    logarithm, so that outliers neither swamp the network nor become alike. An output u of the
    network is worth `value_scale * u` in reward or, if `is_bent`, `value_scale * sinh(u)`.

    Args:
        codec: Gives the blocks.
        enabled: Whether to scale observations at all.
        clips: Cut observations off at `LINEAR_RANGE` instead.
    """

    limit: Tensor
    value_scale: Tensor
    is_bent: Tensor

    def __init__(self, codec: ObservationCodec, enabled: bool, clips: bool = False) -> None:
        super().__init__()
        self._blocks, self._enabled, self._clips = codec.blocks, enabled, clips
        for name, block in codec.blocks.items() if enabled else ():
            size = 1 if block.is_picture else block.size
            self.register_buffer(f"{name}_mean", torch.zeros(size, dtype=torch.float64))
            self.register_buffer(f"{name}_gain", torch.ones(size))
            if block.dtype == np.int64:  # Not even a float64 holds every such number.
                self.register_buffer(f"{name}_origin", torch.zeros(size, dtype=torch.int64))
        # No limit until scales arrive. Finite, since RLlib's DQN averages buffers.
        self.register_buffer("limit", torch.tensor(1e30))
        self.register_buffer("value_scale", torch.ones(()))
        self.register_buffer("is_bent", torch.zeros(()))

    def forward(self, columns: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """[..., size] blocks of any dtype -> blocks of floats."""
        dtype, scaled = self.value_scale.dtype, {}
        for name, block in self._blocks.items():
            values = columns[name]
            if not self._enabled:
                scaled[name] = values.to(dtype)
                continue
            if block.dtype == np.int64:
                values = values - getattr(self, f"{name}_origin")
            mean = getattr(self, f"{name}_mean")
            values = (values - (mean.to(dtype) if block.is_picture else mean)).to(dtype)
            values.mul_(getattr(self, f"{name}_gain"))
            if self._clips or not block.is_picture:
                inside = values.clamp(-self.limit, self.limit)
                values = inside if self._clips else values.sub_(inside).asinh_().add_(inside)
            scaled[name] = values
        return scaled

    def load(self, scales: Mapping[str, np.ndarray | float]) -> None:
        """Adopt the buffers' values in `scales`."""
        self.limit.fill_(LINEAR_RANGE)
        for name, buffer in self.named_buffers():
            if name in scales:
                buffer.copy_(torch.as_tensor(np.array(scales[name])))


def worth(output: Tensor, bent: bool) -> Tensor:
    """Return what the network's outputs stand for, in units of `value_scale`."""
    return output.clamp(-_LARGEST_OUTPUT, _LARGEST_OUTPUT).sinh() if bent else output
