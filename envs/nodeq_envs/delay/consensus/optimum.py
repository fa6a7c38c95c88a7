"""The best action for agents on the complete graph that all act alike, found by scanning."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from nodeq_envs.delay.consensus import rules
from nodeq_envs.delay.consensus.dynamics import play_round
from nodeq_envs.delay.consensus.graphs import build_graph

_COARSE_STEP = 0.01
_FINE_STEP = 0.0005
_STIFFNESSES_PER_SCALE = 80

# With equal actions all disagreements obey one scalar equation, whatever the kick and the number
# of agents, so the cheapest case stands for all.
_PAIR = build_graph("complete", 2)
_KICK = np.array([1.0, -1.0])


class Candidate(NamedTuple):
    """An action and the reward it earns. Candidates compare by reward."""

    reward: float
    choice: int
    delay: float


def evaluate(stiffness: float, choice: int, delay: float) -> Candidate:
    """Plays a round in which every agent takes the same action."""
    gain = rules.GAINS[choice]
    played = play_round(_PAIR, stiffness, np.array([gain, gain]), np.array([delay, delay]), _KICK)
    return Candidate(played.decay_rate, choice, delay)


@lru_cache(maxsize=1024)
def best_action(stiffness: float) -> Candidate:
    """Scans each gain's delays coarsely, and then finely around the best of them."""
    peaks = []
    for choice in np.flatnonzero(rules.GAINS).tolist():
        rough = _scan(stiffness, choice, 0.0, rules.MAX_DELAY, _COARSE_STEP).delay
        low, high = max(rough - _COARSE_STEP, 0.0), min(rough + _COARSE_STEP, rules.MAX_DELAY)
        peaks.append(_scan(stiffness, choice, low, high, _FINE_STEP))
    return max(peaks)


def stiffness_quadrature() -> list[float]:
    """Returns equally likely stiffnesses: the midpoint rule for a round's distribution."""
    edges = np.linspace(*rules.STIFFNESS_FACTORS, _STIFFNESSES_PER_SCALE + 1)
    return np.outer(rules.STIFFNESS_SCALES, (edges[:-1] + edges[1:]) / 2).ravel().tolist()


@cache
def optimal_return() -> float:
    """Returns the expected sum of an episode's rewards under `best_action`."""
    return rules.ROUNDS * float(np.mean([best_action(k).reward for k in stiffness_quadrature()]))


def _scan(stiffness: float, choice: int, low: float, high: float, step: float) -> Candidate:
    delays = np.linspace(low, high, round((high - low) / step) + 1)
    return max(evaluate(stiffness, choice, delay) for delay in delays.tolist())
