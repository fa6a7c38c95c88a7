"""Bringing observations and values to about unit size, whatever the environment's units."""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rllib_nodeq.spaces import ObservationCodec, is_image

_CLIP = 10.0


class Scales(NamedTuple):
    """A row is seen as `(row - mean) * gain`, and one unit of Q is worth `value` in reward."""

    mean: np.ndarray
    gain: np.ndarray
    value: float


class Normalizer(nn.Module):
    """Applies `Scales`. They are buffers, so they are saved and sent along with the weights."""

    mean: Tensor
    gain: Tensor
    limit: Tensor
    value_scale: Tensor

    def __init__(self, size: int, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("gain", torch.ones(size))
        # No clipping until scales arrive. Finite, since RLlib's DQN averages buffers.
        self.register_buffer("limit", torch.tensor(1e30))
        self.register_buffer("value_scale", torch.ones(()))

    def forward(self, rows: Tensor) -> Tensor:
        """[B, size] rows of any dtype -> [B, size] floats."""
        if not self.enabled:
            return rows.to(self.mean.dtype)
        return (rows - self.mean).mul_(self.gain).clamp_(-self.limit, self.limit)

    def load(self, scales: Scales) -> None:
        """Adopt `scales`."""
        self.mean.copy_(torch.tensor(scales.mean))
        self.gain.copy_(torch.tensor(scales.gain))
        self.limit.fill_(_CLIP)
        self.value_scale.fill_(scales.value)


class RunningScales:
    """Estimates `Scales` from all the data seen so far."""

    def __init__(self, codec: ObservationCodec) -> None:
        self._images = [place for leaf, place in codec.columns if is_image(leaf.space)]
        self._indicators = [
            place
            for leaf, place in codec.columns
            if not isinstance(leaf.space, spaces.Box) or place == codec.mask
        ]
        self.state = {
            "count": np.zeros(()),
            "mean": np.zeros(codec.size),
            "variance": np.zeros(codec.size),
            "trace_square": np.zeros(()),
            "trace_peak": np.zeros(()),
        }

    def add(self, rows: np.ndarray, traces: np.ndarray) -> None:
        """Take in [N, size] observations and [N] discounted sums of the rewards so far."""
        old = self.state
        count = old["count"] + len(rows)
        share = len(rows) / count
        shift = rows.mean(axis=0, dtype=np.float64) - old["mean"]
        spread = rows.var(axis=0, dtype=np.float64) + (1 - share) * shift**2
        square = np.square(traces, dtype=np.float64).mean()
        self.state = {
            "count": count,
            "mean": old["mean"] + share * shift,
            "variance": (1 - share) * old["variance"] + share * spread,
            "trace_square": (1 - share) * old["trace_square"] + share * square,
            "trace_peak": np.maximum(old["trace_peak"], np.abs(traces).max()),
        }

    def scales(self) -> Scales:
        """Return the present estimate."""
        mean, variance = self.state["mean"].copy(), self.state["variance"].copy()
        for place in self._images:
            # One scale per image: scaling each pixel would magnify the ones that rarely change.
            variance[place] = variance[place].mean() + mean[place].var()
            mean[place] = mean[place].mean()
        # The threshold is relative, so that only float32's rounding counts as constant.
        varies = variance > np.square(1e-7 * mean) + 1e-60
        gain = np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0)
        for place in self._indicators:
            mean[place], gain[place] = 0, 1
        # The peak keeps a rare reward from looking enormous beside a mean square near zero.
        value = max(np.sqrt(self.state["trace_square"]), self.state["trace_peak"] / _CLIP)
        return Scales(mean, gain, float(value) or 1.0)
