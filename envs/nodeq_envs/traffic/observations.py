"""A junction's observation, which is a row for each phase, and its default holds."""

from enum import IntEnum

#: The far edges of the near, middle and far bands, in metres before the stop line.
BANDS = (30.0, 80.0, 200.0)
#: Below this speed, in metres a second, a vehicle counts as queued.
QUEUE_SPEED = 2.0
MAX_AGE = 3.0
#: The default range of a hold, in seconds.
MIN_GREEN, MAX_HOLD = 5.0, 30.0


class Feature(IntEnum):
    """The columns of a phase's row.

    `QUEUED` to `LONGEST_LANE` count vehicles that the phase would let through: it gives them green,
    and also everyone ahead of them in their lane.
    """

    #: 1 for the phase that is showing.
    IS_GREEN = 0
    #: Minutes since the phase last turned green or red, up to `MAX_AGE`.
    AGE = 1
    QUEUED = 2
    #: Moving vehicles in each of the `BANDS`.
    NEAR = 3
    MIDDLE = 4
    FAR = 5
    #: The most queued and near vehicles in one lane, which sets the time needed to clear them.
    LONGEST_LANE = 6
    #: Vehicles that it gives green, but that are behind one that it does not.
    BLOCKED = 7
    #: Halted vehicles on the lanes that it feeds.
    EXIT_QUEUE = 8
    #: log(1 + n), for the n vehicles that wait to enter the network on the roads that it serves.
    BACKLOG = 9
