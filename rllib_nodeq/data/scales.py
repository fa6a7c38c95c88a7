"""Estimating the units of observations, from all the steps seen so far."""

from typing import Any

import numpy as np

from rllib_nodeq.spaces import Columns, ObservationCodec

# Outliers may widen a reading's scale to this many times the spread of its bulk.
_MAX_STRETCH = 3.0
_DECILES_OF_A_NORMAL = 2.563


class Moments:
    """The running mean and variance of each entry of [N, size] rows.

    They are taken about the first row, so that a large offset costs no precision.
    """

    def __init__(self) -> None:
        self.state: dict[str, Any] = {"count": 0, "mean": 0.0, "variance": 0.0, "origin": 0}

    def offsets(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` less the origin, as float64."""
        origin = self.state["origin"]
        return np.subtract(rows, origin, dtype=np.result_type(rows, origin, np.int64)) * 1.0

    def add(self, rows: np.ndarray) -> None:
        """Take in rows."""
        old = self.state
        if not np.any(old["count"]):  # After a warm start, each entry has its own.
            old["origin"] = rows[0].copy()
        offsets, count = self.offsets(rows), old["count"] + len(rows)
        share, mean = len(rows) / count, offsets.mean(axis=0)
        shift = mean - old["mean"]
        spread = np.square(offsets - mean).mean(axis=0) + (1 - share) * shift**2
        variance = (1 - share) * old["variance"] + share * spread
        self.state = old | {
            "count": count,
            "mean": old["mean"] + share * shift,
            "variance": variance,
        }


class ObservationScales:
    """Gives each reading a mean of 0 and a deviation of 1, unless outliers would squash it."""

    def __init__(self, codec: ObservationCodec) -> None:
        self._blocks = codec.blocks
        self.moments = {name: Moments() for name in codec.blocks}

    def add(self, columns: Columns) -> None:
        """Take in [N, size] blocks."""
        for name, block in self._blocks.items():
            # One scale per picture: scaling each pixel would magnify those that rarely change.
            rows = columns[name][::16].reshape(-1, 1) if block.is_picture else columns[name]
            self.moments[name].add(rows)

    def estimate(self, sample: Columns) -> dict[str, np.ndarray]:
        """Return values for a `Normalizer`, given a fair `sample` of the blocks."""
        scales = {}
        for name, block in self._blocks.items():
            moments = self.moments[name]
            origin, mean = moments.state["origin"], moments.state["mean"]
            deviation = np.sqrt(moments.state["variance"])
            if not block.is_picture:
                low, high = np.quantile(moments.offsets(sample[name]), [0.1, 0.9], axis=0)
                widest = _MAX_STRETCH * (high - low) / _DECILES_OF_A_NORMAL
                # The first steps of a warm start may cover less than its policy is used to.
                least = moments.state.get("inherited", 0) / np.maximum(moments.state["count"], 1)
                widest = np.where(widest > 0, np.maximum(widest, least), 0)
                stretched = (widest > 0) & (widest < deviation)
                mean = np.where(stretched, np.clip(mean, low, high), mean)
                deviation = np.where(stretched, widest, deviation)
            varies = deviation > 1e-30
            gain = np.where(varies, 1 / np.where(varies, deviation, 1), 0)
            if block.dtype == np.int64:
                scales[f"{name}_origin"] = whole = np.asarray(origin).astype(np.int64)
                origin = origin - whole
            mean = mean + origin
            if not block.is_picture:
                flags = block.indicators
                mean, gain = (
                    np.where(flags, -scales.get(f"{name}_origin", 0), mean),
                    np.where(flags, 1, gain),
                )
            scales |= {f"{name}_mean": mean, f"{name}_gain": gain}
        return scales
