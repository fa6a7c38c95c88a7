"""Observation encoders.

An encoder is any `nn.Module` built as `cls(observation_space, **encoder_config)`. Its `forward`
takes a batch of observations, nested as the space is, and returns [B, F] features. Observations
are scaled unless it sets `takes_raw_observations`. If it has a method `initialize`, NodeQ calls
that once before training a new run, so that pretrained weights are never needed again.
"""

from collections.abc import Collection
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rllib_nodeq.spaces import ObservationCodec
from rllib_nodeq.spaces.tree import leaves


def mlp(inputs: int, width: int, depth: int) -> nn.Sequential:
    """Return `depth` layers of Linear, LayerNorm and ReLU."""
    layers: list[nn.Module] = []
    for size in [inputs] + [width] * (depth - 1):
        layers += [nn.Linear(size, width), nn.LayerNorm(width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class ImageEncoder(nn.Module):
    """Strided convolutions that halve an HW, HWC or CHW image until it is at most 6 x 6."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape if len(shape) == 3 else (1, *shape)
        self.channel_axis = min((2, 0, 1), key=self.shape.__getitem__)
        height, width = (side for axis, side in enumerate(self.shape) if axis != self.channel_axis)
        channels = self.shape[self.channel_axis]
        self.layers = nn.Sequential()
        while max(height, width) > 6:
            outputs = 32 if self.layers else 16
            self.layers.extend([nn.Conv2d(channels, outputs, 3, stride=2, padding=1), nn.ReLU()])
            channels, height, width = outputs, (height + 1) // 2, (width + 1) // 2
        self.output_size = channels * height * width

    def forward(self, images: Tensor) -> Tensor:
        """[B, *shape] -> [B, output_size]."""
        images = images.reshape(-1, *self.shape).movedim(self.channel_axis + 1, 1)
        return self.layers(images).flatten(1)


class DefaultEncoder(nn.Module):
    """An MLP over all parts of the observation, with convolutions first for `pictures`."""

    def __init__(
        self,
        observation_space: spaces.Space,
        width: int = 128,
        depth: int = 2,
        pictures: Collection[str] | None = None,
    ) -> None:
        super().__init__()
        parts = list(leaves(observation_space))
        pictures = ObservationCodec(observation_space, pictures).pictures
        self._images = [leaf for leaf in parts if leaf.key in pictures]
        self._vectors = [leaf for leaf in parts if leaf.key not in pictures]
        convolutions = [ImageEncoder(leaf.space.shape or ()) for leaf in self._images]
        inputs = sum(spaces.flatdim(leaf.space) for leaf in self._vectors)
        self.convolutions = nn.ModuleList(convolutions)
        self.layers = mlp(inputs + sum(each.output_size for each in convolutions), width, depth)

    def forward(self, observation: Any) -> Tensor:
        """Nested [B, ...] observations -> [B, width]."""
        parts = [leaf.read(observation) for leaf in self._vectors]
        parts = [part if part.ndim == 2 else part.reshape(len(part), -1) for part in parts]
        for leaf, convolution in zip(self._images, self.convolutions, strict=True):
            parts.append(convolution(leaf.read(observation)))
        return self.layers(parts[0] if len(parts) == 1 else torch.cat(parts, dim=1))
