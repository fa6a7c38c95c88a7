"""Sharing what is learned among parts or choices that are alike, such as ten devices.

One reward says little about each of many. If each has readings of its own, one small network can
serve them all, and what it learns of one holds for the rest.
"""

import numpy as np
from torch import Tensor, nn

from rllib_nodeq.spaces import Codec

_WIDTH, _CONTEXT, _MAX_READINGS = 64, 8, 128


def own_readings(codec: Codec, choice_rank: int) -> np.ndarray:
    """Return [G, R] places of the likely readings of G parts, or of a lone part's G choices.

    They are an array's entries along an axis of length G, counted over the blocks that are not
    pictures. A flat vector may list parts one after another or reading by reading, so it is read
    both ways. A wrong guess hides nothing, as each also has a head on the whole observation.
    """
    observations, levels = codec.observations, codec.actions.levels
    has_parts = len(levels) > 1
    levels = levels if has_parts else levels[0]
    count, none = len(levels), np.zeros((len(levels), 0), np.int64)
    if count == 1 or (levels != levels[0]).any() or (count > choice_rank and not has_parts):
        return none
    sizes = {name: each.size for name, each in observations.blocks.items() if not each.is_picture}
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]), strict=False))
    tables = [none]
    for field in (each for each in observations.fields if each.block in starts):
        places = starts[field.block] + np.arange(field.place.start, field.place.stop)
        if len(field.shape) > 1:
            axes = np.flatnonzero(np.equal(field.shape, count))
            tables += [np.moveaxis(places.reshape(field.shape), axis, 0) for axis in axes]
        elif has_parts and len(places) % count == 0:
            tables += [places.reshape(count, -1), places.reshape(-1, count).T]
    table = np.unique(np.hstack([each.reshape(count, -1) for each in tables]), axis=1)
    return table if table.shape[1] <= _MAX_READINGS else none


class SharedCodes(nn.Module):
    """Gives each one's codes from its own readings and a summary of the state, starting at zero."""

    def __init__(self, features: int, readings: int, outputs: int) -> None:
        super().__init__()
        self.own = nn.Linear(readings, _WIDTH)
        heard, last = nn.Linear(_CONTEXT, _WIDTH, bias=False), nn.Linear(_WIDTH, outputs)
        for parameter in (*heard.parameters(), *last.parameters()):
            nn.init.zeros_(parameter)
        self.context = nn.Sequential(nn.Linear(features, _CONTEXT), heard)
        self.layers = nn.Sequential(
            nn.ReLU(inplace=True), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(inplace=True), last
        )

    def forward(self, features: Tensor, own: Tensor) -> Tensor:
        """[B, F] features and [B, G * R] readings -> [B, G * outputs]."""
        hidden = self.own(own.unflatten(1, (-1, self.own.in_features)))
        return self.layers(hidden + self.context(features)[:, None]).flatten(1)
