"""The value-iteration block: Q = R + P * V, then V = max Q."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def iterate(
    rewards: Tensor, kernels: Tensor, iterations: int, values: Tensor | None = None
) -> Tensor:
    """Return [M, A, H, W] Q after `iterations` rounds of convolution and maximum.

    Where a cell has D states, A counts each action D times, and a kernel spans all D planes.

    Args:
        rewards: [M, A, H, W] for each of A actions in each cell of M maps.
        kernels: [A, 3 D, 3] each action's weights on the neighbours' values, 0 off the map.
        iterations: How many times Q is computed, at least 1.
        values: [M, D, H, W] to start from; zeros by default.
    """
    # With the maps end to end and a gap after each row, a neighbour is a fixed shift and the
    # convolution is one matrix product: far cheaper than conv2d on a single channel.
    maps, actions, height, width = rewards.shape
    stride, planes = width + 1, kernels.shape[1] // 3

    def flat(grids: Tensor) -> Tensor:
        return nn.functional.pad(grids, (0, 1, 0, 1)).flatten(-3)

    on_map = flat(rewards.new_ones(maps, height, width))
    shifts = [row * stride + column for row in range(3) for column in range(3)]
    flat_rewards, weights = flat(rewards.transpose(0, 1)), kernels.flatten(1)

    def backup(v: Tensor) -> Tensor:
        padded = nn.functional.pad(v * on_map, (stride + 1, stride + 1))
        neighbours = torch.stack([padded[:, shift : shift + len(on_map)] for shift in shifts], 1)
        return torch.addmm(flat_rewards, weights, neighbours.flatten(0, 1))

    q = flat_rewards if values is None else backup(flat(values.transpose(0, 1)))
    for _ in range(iterations - 1):
        q = backup(q.unflatten(0, (-1, planes)).amax(dim=0))
    return q.view(actions, maps, height + 1, stride)[..., :-1, :-1].transpose(0, 1)


def point_kernels(outcomes: Sequence[tuple[int, ...]], planes: int = 1) -> Tensor:
    """Return [A, 3 D, 3] kernels that are 1 at each action's (down, right[, plane])."""
    kernels = torch.zeros(len(outcomes), planes, 3, 3)
    for kernel, (down, right, *plane) in zip(kernels, outcomes, strict=True):
        kernel[..., *plane, down + 1, right + 1] = 1
    return kernels.flatten(1, 2)
