"""The record of where one agent has been and when it will arrive."""

from typing import NamedTuple

from nodeq_envs.delay.rendezvous.rules import LEGS, ROAD


class Leg(NamedTuple):
    """One wait and the travel after it. All times count from the episode's start."""

    route: int
    decided: float
    departure: float
    nominal_arrival: float
    arrival: float


class Journey:
    """An agent's approach, which for agent 0 takes no time, and the legs it has started."""

    __slots__ = ("approach", "latest", "legs", "legs_left")

    def __init__(self, nominal_start: float, start: float) -> None:
        self.approach = self.latest = Leg(ROAD, 0.0, 0.0, nominal_start, start)
        self.legs: list[Leg] = []
        self.legs_left = LEGS

    def start(self, leg: Leg) -> None:
        self.legs.append(leg)
        self.latest = leg
        self.legs_left -= 1

    def is_finished(self, now: float) -> bool:
        return self.legs_left == 0 and self.latest.arrival <= now
