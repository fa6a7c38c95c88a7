"""One round of the delay differential equation, by velocity Verlet."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.delay.consensus.graphs import Graph
from nodeq_envs.delay.consensus.rules import ROUND_TIME, TIME_STEP
from nodeq_envs.jit import compiled

Vector = NDArray[np.float64]

# Keeps the reward finite should the energy vanish to within rounding error.
_MIN_ENERGY_RATIO = 1e-30


class Round(NamedTuple):
    """A round that has been played.

    Attributes:
        stiffness: The round's `k`.
        gains: Shape `(agents,)`.
        delays: Shape `(agents,)`.
        disagreements: `d` at every time step from the kick on. Shape `(steps + 1, agents)`.
        decay_rate: `-ln(E(T) / E(0)) / (2 T)`.
    """

    stiffness: float
    gains: Vector
    delays: Vector
    disagreements: Vector
    decay_rate: float


def play_round(
    graph: Graph,
    stiffness: float,
    gains: Vector,
    delays: Vector,
    kick: Vector,
    duration: float = ROUND_TIME,
) -> Round:
    """Moves agents that rest in consensus until they are given the velocities `kick`."""
    disagreements = np.zeros((round(duration / TIME_STEP) + 1, len(kick)))
    energy_ratio = _integrate(*graph, stiffness, gains, delays, kick, TIME_STEP, disagreements)
    decay_rate = -math.log(max(energy_ratio, _MIN_ENERGY_RATIO)) / (2 * duration)
    return Round(stiffness, gains, delays, disagreements, decay_rate)


@compiled(error_model="numpy")
def _integrate(
    row_starts: NDArray[np.int64],
    neighbours: NDArray[np.int64],
    weights: Vector,
    masses: Vector,
    stiffness: float,
    gains: Vector,
    delays: Vector,
    kick: Vector,
    dt: float,
    history: Vector,
) -> float:
    """Fills `history`, all zeros on entry, with the disagreements and returns `E(T) / E(0)`."""
    size = len(kick)
    is_complete = len(neighbours) == 0
    position, acceleration, velocity = np.zeros(size), np.zeros(size), kick.copy()
    whole_lags, partial_lags = np.empty(size, np.int64), np.empty(size)
    for i in range(size):
        whole_lags[i] = int(delays[i] / dt)
        partial_lags[i] = delays[i] / dt - whole_lags[i]

    for step in range(1, len(history)):
        total = 0.0
        for i in range(size):
            velocity[i] += 0.5 * dt * acceleration[i]
            position[i] += dt * velocity[i]
            total += position[i]
        mean = total * (1.0 / size)

        for i in range(size):
            if is_complete:
                disagreement = position[i] - mean
            else:
                disagreement = 0.0
                for edge in range(row_starts[i], row_starts[i + 1]):
                    disagreement += weights[edge] * (position[i] - position[neighbours[edge]])
                disagreement /= masses[i]
            # Stored before the look-up, which keeps delays shorter than a step explicit.
            history[step, i] = disagreement

            delayed = 0.0
            row = step - whole_lags[i]
            if row > 0:
                newer, older = history[row, i], history[row - 1, i]
                delayed = newer + partial_lags[i] * (older - newer)
            acceleration[i] = gains[i] * delayed - stiffness * disagreement
            velocity[i] += 0.5 * dt * acceleration[i]

    potential = stiffness * _covariance(position, history[-1], masses)
    return (potential + _covariance(velocity, velocity, masses)) / _covariance(kick, kick, masses)


@compiled(error_model="numpy")
def _covariance(left: Vector, right: Vector, masses: Vector) -> float:
    """Mass-weighted. Centring first keeps a drift of the whole team from costing precision."""
    mass = left_sum = right_sum = product = 0.0
    for i in range(len(masses)):
        mass += masses[i]
        left_sum += masses[i] * left[i]
        right_sum += masses[i] * right[i]
    for i in range(len(masses)):
        product += masses[i] * (left[i] - left_sum / mass) * (right[i] - right_sum / mass)
    return product / mass
