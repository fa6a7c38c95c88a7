"""Estimating the units of observations and of values, from all the steps seen so far."""

from typing import Any

import numpy as np

from rllib_nodeq.nn.normalization import LINEAR_RANGE
from rllib_nodeq.spaces import Columns, ObservationCodec

# A loss this many times an ordinary reward would drown the rest under a squared error.
_RARE_LOSS_RATIO, _ENOUGH_FOR_A_MEDIAN = 30.0, 16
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


class ValueScale:
    """Estimates the size of Q from discounted sums of rewards, and notices rare, huge losses."""

    def __init__(self) -> None:
        # Arrays are [2, 2]: of sums or of single rewards; with losses as they are, or capped.
        self.state: dict[str, Any] = {
            "count": 0,
            "square": np.zeros((2, 2)),
            "peak": np.zeros((2, 2)),
            "worst": 0.0,
            "ordinary": 0.0,
        }
        self._sums: dict[tuple[int, int], tuple[float, float, float]] = {}

    @property
    def has_rare_losses(self) -> bool:
        """Whether some loss dwarfs both the largest gain and the median reward."""
        return bool(0 < _RARE_LOSS_RATIO * self.state["ordinary"] < -self.state["worst"])

    def add(self, steps: Columns, weights: np.ndarray, discounts: np.ndarray) -> None:
        """Take in N rows that follow a decision, with the [N] results of `Discounting.weights`."""
        old, rewards = self.state, steps["reward"] * weights.astype(np.float64)
        ordinary = max(old["ordinary"], rewards.max())
        if len(rewards) >= _ENOUGH_FOR_A_MEDIAN:
            ordinary = max(ordinary, np.median(np.abs(rewards)))
        singles, sums = np.stack([rewards, np.maximum(rewards, -ordinary)], axis=1), []
        keys = zip(steps["episode"].tolist(), steps["agent"].tolist(), strict=True)
        rows = zip(keys, singles.tolist(), discounts.tolist(), steps["last"].tolist(), strict=True)
        for key, (whole, capped), discount, last in rows:
            earlier, earlier_capped, decay = self._sums.pop(key, (0, 0, 0))
            sums.append((earlier * decay + whole, earlier_capped * decay + capped))
            if not last:
                self._sums[key] = (*sums[-1], discount)
        values, count = np.stack([sums, singles], axis=1), old["count"] + len(rewards)
        self.state = {
            "count": count,
            "square": (old["square"] * old["count"] + np.square(values).sum(axis=0)) / count,
            "peak": np.maximum(old["peak"], np.abs(values).max(axis=0)),
            "worst": float(min(old["worst"], rewards.min())),
            "ordinary": float(ordinary),
        }

    def estimate(self, bootstraps: bool) -> dict[str, Any]:
        """Return values for a `Normalizer`."""
        at = (int(not bootstraps), int(self.has_rare_losses))
        # The peak keeps a rare reward from looking enormous beside a mean square near zero.
        scale = max(np.sqrt(self.state["square"][at]), self.state["peak"][at] / LINEAR_RANGE)
        return {"value_scale": float(scale) or 1.0, "is_bent": float(self.has_rare_losses)}
