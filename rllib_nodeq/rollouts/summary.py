"""The seeds of evaluation episodes, and the summary of their outcomes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rllib_nodeq.rollouts.episode import Outcome


def episode_seeds(seed: int, episodes: int) -> Iterator[int]:
    """Yield one seed per episode. None of them is a training seed, as those lie below 2**31."""
    return iter(np.random.default_rng(seed).integers(2**31, 2**32, episodes).tolist())


def summarize(outcomes: Sequence[Outcome], env: Any) -> dict[str, Any]:
    """Return the measures that `evaluate` gives for every task, and the origin of `env`'s data."""
    returns, episodes = np.array([each.total_return for each in outcomes]), len(outcomes)
    report: dict[str, Any] = {
        "episodes": episodes,
        "return_mean": float(returns.mean()),
        "return_stderr": float(returns.std(ddof=1) / episodes**0.5) if episodes > 1 else None,
        "discounted_return_mean": float(np.mean([each.discounted_return for each in outcomes])),
        "length_mean": float(np.mean([each.length for each in outcomes])),
    }
    if any(each.success is not None for each in outcomes):
        report["success_rate"] = float(np.mean([bool(each.success) for each in outcomes]))
    origin = getattr(env.unwrapped, "data_origin", None)
    return report if origin is None else report | {"data": origin}
