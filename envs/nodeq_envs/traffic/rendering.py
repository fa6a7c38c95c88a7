"""The roads' geometry, and frames of the traffic on them."""

import numpy as np

from nodeq_envs.canvas import AMBER, BLUE, GREEN, GREY, RED, Canvas, Frame, Point
from nodeq_envs.traffic.simulation import libsumo

_WIDTH, _MARGIN, _LANE_WIDTH, _VEHICLE_RADIUS = 720, 20.0, 3.2, 1.8
#: Lights from the most open to the least. A lane is drawn with its most open one.
_LIGHTS = (("Gg", GREEN), ("yY", AMBER))


class RoadMap:
    """What has to be drawn, kept so that it outlives the simulation.

    Attributes:
        lanes: The points along each lane, in metres.
        junctions: The middle of each controlled junction.
    """

    def __init__(self, junctions: list[str]) -> None:
        self.lanes = {
            lane: [complex(*point) for point in libsumo.lane.getShape(lane)]
            for lane in libsumo.lane.getIDList()
        }
        self._entries = {name: libsumo.trafficlight.getControlledLanes(name) for name in junctions}
        self.junctions = {
            name: complex(np.mean([self.lanes[lane][-1] for lane in lanes]))
            for name, lanes in self._entries.items()
        }
        self._vehicles: list[Point] = []
        self._lights: dict[str, str] = {}

    def look(self) -> None:
        """Notes the vehicles and the lights of the running simulation."""
        vehicles = libsumo.vehicle.getIDList()
        self._vehicles = [complex(*libsumo.vehicle.getPosition(each)) for each in vehicles]
        self._lights = {}
        for name in self.junctions:
            state = libsumo.trafficlight.getRedYellowGreenState(name)
            for light, link in zip(
                state, libsumo.trafficlight.getControlledLinks(name), strict=False
            ):
                for lane, *_ in link:
                    self._lights[lane] = self._lights.get(lane, "") + light

    def draw(self, seconds: float) -> Frame:
        """Returns a picture of what was last noted."""
        points = np.concatenate(list(self.lanes.values()))
        low = complex(points.real.min(), points.imag.min())
        high = complex(points.real.max(), points.imag.max())
        side = max((high - low).real, (high - low).imag) + 2 * _MARGIN
        centre, reach, pixel = (low + high) / 2, complex(side, side) / 2, side / _WIDTH
        canvas = Canvas(centre - reach, centre + reach, _WIDTH)
        for shape in self.lanes.values():
            canvas.line(shape, GREY, max(_LANE_WIDTH / pixel, 1))
        radius = max(_VEHICLE_RADIUS, 2 * pixel)
        for position in self._vehicles:
            canvas.disc(position, radius, BLUE)
        for lane, lights in self._lights.items():
            colour = next((colour for kind, colour in _LIGHTS if set(kind) & set(lights)), RED)
            canvas.disc(self.lanes[lane][-1], radius, colour)
        return canvas.finish(f"{seconds:.0f} s    {len(self._vehicles)} vehicles")
