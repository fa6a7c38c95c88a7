"""A network that reads only the 3 x 3 cells around each cell, and so fits a map of any size."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_CELLS_PER_BAND = 2**15  # So that a band's features stay in the processor's cache.


class LocalNetwork(nn.Sequential):
    """Features of each cell, then `outputs` numbers from those of its 3 x 3 cells, at first 0."""

    def __init__(self, channels: int, hidden: int, outputs: int) -> None:
        # A map's edge must not look like a kind of cell that training never showed.
        output = nn.Conv2d(hidden, outputs, 3, padding=1, padding_mode="replicate")
        for parameter in output.parameters():
            nn.init.zeros_(parameter)
        # A bias here would repeat the output's own, and the outputs' scale would run away.
        super().__init__(nn.Conv2d(channels, hidden, 1, bias=False), nn.Tanh(), output)

    def forward(self, maps: Tensor) -> Tensor:
        """[M, C, H, W] -> [M, outputs, H, W], as the layers in turn would give, but faster.

        Channels go last, and tanh(u) is taken as 2 sigmoid(2u) - 1, folded into the weights.
        """
        first, second, bias = map(self.get_parameter, ("0.weight", "2.weight", "2.bias"))
        cells = nn.functional.pad(maps, (1,) * 4, mode="replicate").movedim(1, 3)
        hidden = nn.functional.linear(cells, 2 * first.flatten(1)).sigmoid()
        shift = bias - second.sum(dim=(1, 2, 3))
        return nn.functional.conv2d(hidden.movedim(3, 1), 2 * second, shift)


def in_bands(local: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    """Apply a function of 3 x 3 surroundings to [M, C, H, W] maps, a few rows at a time."""
    height, width = maps.shape[2:]
    rows, bands = max(_CELLS_PER_BAND // width, 8), []
    for top in range(0, height, rows):
        margin = min(top, 1)
        bands.append(local(maps[:, :, top - margin : top + rows + 1])[:, :, margin : margin + rows])
    return torch.cat(bands, dim=2)
