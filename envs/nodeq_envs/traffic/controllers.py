"""Rules that map a junction's observation to its action. They do not need SUMO."""

import numpy as np
from numpy.typing import NDArray

from nodeq_envs.parametrized.base import Action
from nodeq_envs.team import Observation
from nodeq_envs.traffic.observations import MAX_HOLD, MIN_GREEN, Feature

_MAX_GREEN_MINUTES = 1.5


def queue_rule(
    rows: Observation, *, bands: int = 2, loyalty: float = 1.0, per_vehicle: float = 0.75
) -> Action:
    """Serves the phase with the most vehicles, for longer if its longest lane is longer.

    After 90 seconds of green a phase gives way to any other with vehicles. Without that, a queue
    that cannot move, as its exit is blocked, would keep the green for ever.

    Args:
        rows: One junction's observation.
        bands: How many of the three bands of moving vehicles count, beside those queued.
        loyalty: The weight of the present phase's vehicles, since a change wastes time.
        per_vehicle: The seconds added to the shortest hold for each vehicle in the longest lane.
    """
    present = np.where(rows[:, Feature.AGE] < _MAX_GREEN_MINUTES, loyalty, 0)
    demand = _vehicles(rows, bands) * np.where(rows[:, Feature.IS_GREEN], present, 1)
    return _serve(rows, demand, MIN_GREEN + per_vehicle * rows[:, Feature.LONGEST_LANE])


def max_pressure(rows: Observation, *, bands: int = 2, hold: float = 10.0) -> Action:
    """Serves the phase whose vehicles most outnumber those queued at its exits (Varaiya, 2013).

    Args:
        rows: One junction's observation.
        bands: As in `queue_rule`.
        hold: The seconds between decisions.
    """
    pressure = _vehicles(rows, bands) - rows[:, Feature.EXIT_QUEUE]
    return _serve(rows, pressure, np.full(len(rows), hold))


def _vehicles(rows: NDArray[np.float32], bands: int) -> NDArray[np.float32]:
    return rows[:, Feature.QUEUED : Feature.NEAR + bands].sum(axis=1)


def _serve(rows: NDArray[np.float32], scores: NDArray, holds: NDArray) -> Action:
    """Takes the phase with the highest score, and the present one in a tie."""
    phase = np.lexsort((rows[:, Feature.IS_GREEN], scores))[-1]
    return int(phase), tuple(np.minimum(holds, MAX_HOLD).astype(np.float32)[:, None])
