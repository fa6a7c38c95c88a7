"""The roads that lead to a junction: who is on them, and the time that is lost there."""

import bisect
import heapq
import math
from collections import defaultdict

import numpy as np

from nodeq_envs.team import Observation
from nodeq_envs.traffic.observations import BANDS, MAX_AGE, QUEUE_SPEED, Feature
from nodeq_envs.traffic.signals import GREEN, Signal
from nodeq_envs.traffic.simulation import libsumo

Feeders = dict[str, list[str]]


def feeding_lanes(junctions: list[str]) -> Feeders:
    """Returns the lanes that lead into each lane, other than by a U-turn or through `junctions`."""
    controlled = {
        lane for name in junctions for lane in libsumo.trafficlight.getControlledLanes(name)
    }
    feeders = defaultdict(list)
    for lane in libsumo.lane.getIDList():
        if lane not in controlled:
            for target, _, _, _, via, _, direction, _ in libsumo.lane.getLinks(lane):
                if direction.lower() != "t":
                    feeders[via or target].append(lane)
    return feeders


class Approaches:
    """Watches the lanes that end within the farthest of the `BANDS` before a junction.

    A city map splits a road wherever it changes, so the last lane alone may hold just one vehicle.

    Attributes:
        lost_by_lane: The vehicle-seconds lost on each lane in this episode.
    """

    def __init__(self, junction: str, signal: Signal, feeders: Feeders) -> None:
        self._junction, self._signal = junction, signal
        links = libsumo.trafficlight.getControlledLinks(junction)
        self._entry_of_link = [link[0][0] if link else "" for link in links]
        self._exits, self._roads_by_phase = [], []
        for state in signal.phases:
            ways = [
                way for index, link in enumerate(links) if state[index] in GREEN for way in link
            ]
            self._exits.append(sorted({way[1] for way in ways}))
            self._roads_by_phase.append(_roads(_upstream({way[0] for way in ways}, feeders)))
        self._lanes = _upstream(set(self._entry_of_link) - {""}, feeders)
        self._roads = _roads(self._lanes)
        # Turning vehicles also wait inside the junction.
        inside = [way[2] for link in links for way in link if way[2]]
        self._limits = {lane: libsumo.lane.getMaxSpeed(lane) for lane in (*self._lanes, *inside)}
        self.reset()

    def reset(self) -> None:
        self.lost_by_lane = dict.fromkeys(self._limits, 0.0)

    def lost_time(self, tick: float, has_backlog: bool) -> float:
        """Returns the vehicle-seconds lost in the latest step, by those unable to enter too."""
        count, mean_speed = libsumo.lane.getLastStepVehicleNumber, libsumo.lane.getLastStepMeanSpeed
        total = 0.0
        for lane, limit in self._limits.items():
            if (vehicles := count(lane)) and (shortfall := 1 - mean_speed(lane) / limit) > 0:
                lost = vehicles * shortfall * tick
                self.lost_by_lane[lane] += lost
                total += lost
        if has_backlog:
            total += tick * _backlog(self._roads)
        return total

    def observe(self) -> Observation:
        """Returns [phases, len(Feature)]."""
        signal, queues, rows = self._signal, self._queues(), []
        for phase, (state, age) in enumerate(zip(signal.phases, signal.ages(), strict=True)):
            row = [0.0] * len(Feature)
            row[Feature.IS_GREEN] = phase == signal.phase
            row[Feature.AGE] = min(max(age, 0) / 60, MAX_AGE)
            for queue in queues:
                is_blocked, close = False, 0
                for _, link, feature in queue:
                    if state[link] not in GREEN:
                        is_blocked = True
                    elif is_blocked:
                        row[Feature.BLOCKED] += 1
                    else:
                        row[feature] += 1
                        close += feature <= Feature.NEAR
                row[Feature.LONGEST_LANE] = max(row[Feature.LONGEST_LANE], close)
            halted = map(libsumo.lane.getLastStepHaltingNumber, self._exits[phase])
            row[Feature.EXIT_QUEUE] = sum(halted)
            row[Feature.BACKLOG] = math.log1p(_backlog(self._roads_by_phase[phase]))
            rows += row
        return np.array(rows, np.float32).reshape(-1, len(Feature))

    def _queues(self) -> list[list[tuple[float, int, int]]]:
        """Returns each entry lane's vehicles, front first, as (distance, link, feature)."""
        queues = defaultdict(list)
        for lane in self._lanes:
            for vehicle in libsumo.lane.getLastStepVehicleIDs(lane):
                for junction, link, distance, _ in libsumo.vehicle.getNextTLS(vehicle):
                    if junction == self._junction and distance <= BANDS[-1]:
                        is_queued = libsumo.vehicle.getSpeed(vehicle) < QUEUE_SPEED
                        band = Feature.NEAR + bisect.bisect_left(BANDS, distance)
                        feature = Feature.QUEUED if is_queued else band
                        queues[self._entry_of_link[link]].append((distance, link, feature))
                        break
        return [sorted(queue) for queue in queues.values()]


def _backlog(roads: list[str]) -> int:
    return sum(len(libsumo.edge.getPendingVehicles(road)) for road in roads)


def _roads(lanes: list[str]) -> list[str]:
    """Returns the lanes' edges, but for those inside junctions, where no vehicle sets out."""
    return sorted({libsumo.lane.getEdgeID(lane) for lane in lanes if not lane.startswith(":")})


def _upstream(entries: set[str], feeders: Feeders) -> list[str]:
    frontier, found = sorted((0.0, lane) for lane in entries), set()
    while frontier:
        distance, lane = heapq.heappop(frontier)
        if lane not in found and distance < BANDS[-1]:
            found.add(lane)
            for feeder in feeders.get(lane, ()):
                heapq.heappush(frontier, (distance + libsumo.lane.getLength(lane), feeder))
    return sorted(found)
