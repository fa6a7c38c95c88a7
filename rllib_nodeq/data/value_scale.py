"""Estimating the unit of Q, from all the rewards seen so far."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rllib_nodeq.nn.normalization import LINEAR_RANGE
from rllib_nodeq.spaces import Columns

# A loss this many times an ordinary reward would drown the rest under a squared error.
_RARE_LOSS_RATIO, _ENOUGH_FOR_A_MEDIAN = 30.0, 16
# The upper edges of a histogram of the rewards' sizes. Its first bin stands for zero.
_SIZES = np.geomspace(2.0**-64, 2.0**64, 257)
# A regulator's median cost tends to zero, and the unit must not follow it all the way.
_MAX_SHRINKAGE = 100.0


class ValueScale:
    """Estimates the size of Q from discounted sums of rewards, and notices rare, huge losses.

    Args:
        state: That of an earlier one. The sums of its running episodes end with them.
    """

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        state = dict(state or {})
        # `square` and `peak` are [2, 2]: of sums or of single rewards; as they are, or capped.
        self.state: dict[str, Any] = {
            "count": 0,
            "square": np.zeros((2, 2)),
            "peak": np.zeros((2, 2)),
            "worst": 0.0,
            "best": state.pop("ordinary", 0.0),  # What checkpoints without `sizes` have.
            "sizes": np.zeros(len(_SIZES)),
        } | state
        self._sums: dict[tuple[int, int], tuple[float, float, float]] = {}

    @staticmethod
    def inherited(scale: float, is_bent: bool, weight: int) -> dict[str, Any]:
        """Return a state that gives a trained network's unit, until `weight` new steps move it."""
        state = {"count": weight, "square": np.full((2, 2), scale**2)}
        return state | {"worst": -1e30, "sizes": weight * _histogram([scale])} if is_bent else state

    @property
    def has_rare_losses(self) -> bool:
        """Whether some loss dwarfs both the largest gain and the median reward."""
        return bool(0 < _RARE_LOSS_RATIO * self._ordinary() < -self.state["worst"])

    def _ordinary(self) -> float:
        """Return the largest gain, or the median size of a reward if that is more."""
        counts = self.state["sizes"].cumsum()
        if counts[-1] < _ENOUGH_FOR_A_MEDIAN or counts[0] >= counts[-1] / 2:
            return self.state["best"]
        return max(self.state["best"], float(np.interp(counts[-1] / 2, counts, _SIZES)))

    def add(self, steps: Columns, weights: np.ndarray, discounts: np.ndarray) -> None:
        """Take in N rows that follow a decision, with the [N] results of `Discounting.weights`."""
        old, rewards = self.state, steps["reward"] * weights.astype(np.float64)
        self.state = old | {
            "worst": float(min(old["worst"], rewards.min())),
            "best": float(max(old["best"], rewards.max())),
            "sizes": old["sizes"] + _histogram(rewards),
        }
        singles, sums = np.stack([rewards, np.maximum(rewards, -self._ordinary())], axis=1), []
        keys = zip(steps["episode"].tolist(), steps["agent"].tolist(), strict=True)
        rows = zip(keys, singles.tolist(), discounts.tolist(), steps["last"].tolist(), strict=True)
        for key, (whole, capped), discount, last in rows:
            earlier, earlier_capped, decay = self._sums.pop(key, (0, 0, 0))
            sums.append((earlier * decay + whole, earlier_capped * decay + capped))
            if not last:
                self._sums[key] = (*sums[-1], discount)
        values, count = np.stack([sums, singles], axis=1), old["count"] + len(rewards)
        self.state |= {
            "count": count,
            "square": (old["square"] * old["count"] + np.square(values).sum(axis=0)) / count,
            "peak": np.maximum(old["peak"], np.abs(values).max(axis=0)),
        }

    def estimate(self, bootstraps: bool, foresight: float) -> dict[str, Any]:
        """Return values for a `Normalizer`, where returns look `foresight` decisions ahead."""
        is_bent = self.has_rare_losses
        at = (int(not bootstraps), int(is_bent))
        # The peak keeps a rare reward from looking enormous beside a mean square near zero.
        scale = max(np.sqrt(self.state["square"][at]), self.state["peak"][at] / LINEAR_RANGE)
        if is_bent:  # What was ordinary under the first, random actions may since have become huge.
            scale = np.clip(self._ordinary() * foresight, scale / _MAX_SHRINKAGE, scale)
        return {"value_scale": float(scale) or 1.0, "is_bent": float(is_bent)}


def _histogram(rewards: Any) -> np.ndarray:
    """Return how many of `rewards` fall in each bin of `_SIZES`."""
    return np.bincount(_SIZES[:-1].searchsorted(np.abs(rewards)), minlength=len(_SIZES))
