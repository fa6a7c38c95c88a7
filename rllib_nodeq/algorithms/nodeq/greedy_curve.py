"""Scoring the greedy policy now and then during training, within a share of its steps."""

import math
from collections.abc import Callable
from typing import Any

from ray.rllib.utils import metrics as names

from rllib_nodeq.algorithms.nodeq.metrics import episode_statistics, summarize
from rllib_nodeq.rollouts.rollout import MAX_EPISODE_STEPS

_POINTS, _MOST_EPISODES, _FINAL_WEIGHT = 20, 100, 4
# Every point plays the same episodes, and no seed that `evaluate` is likely to be given.
_SEED = 2**40


class GreedyCurve:
    """Decides when to score, and on how many episodes.

    Attributes:
        state: The `latest` results, and the step at which the next are `due`.
    """

    def __init__(self, share: float, total_steps: int, has_time_limit: bool) -> None:
        self._share, self._total_steps, self._has_time_limit = share, total_steps, has_time_limit
        self.state: dict[str, Any] = {"latest": {}, "due": 0}

    def is_due(self, step: int) -> bool:
        """Whether to score now. The final policy always is."""
        return self._share > 0 and (step >= self.state["due"] or step == self._total_steps)

    def measure(self, step: int, length: float | None, score: Callable[..., Any]) -> None:
        """Call an env runner's `score`, given the mean `length` of episodes if any has ended."""
        budget = math.ceil(self._share * self._total_steps / _POINTS)
        steps = budget * (_FINAL_WEIGHT if step == self._total_steps else 1)
        episodes = min(max(1, round(steps / (length or budget))), _MOST_EPISODES)
        limit = MAX_EPISODE_STEPS if self._has_time_limit else max(budget, 20 * (length or 0))
        outcomes, cut_off, cost = score(episodes, math.ceil(limit), _SEED) or ([], 0, 0)
        if not outcomes:
            return
        statistics = episode_statistics([summarize(each) for each in outcomes])
        results = {key[0]: value for key, value in statistics.items() if len(key) == 1}
        results |= {names.NUM_EPISODES: len(outcomes), "episodes_cut_off": cut_off}
        latest = {names.ENV_RUNNER_RESULTS: results, "at_step": step}
        self.state = {"latest": latest, "due": step + max(cost, budget) / self._share}
