"""Writes SUMO's files for a 2 x 2 grid of junctions with random traffic.

Each road has a lane for going straight or right, and one for turning left. Left turns have their
own phases, so no two green movements cross and the network needs no rules of priority.
"""

import itertools
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

_SIZE, _BLOCK, _SETBACK, _LANE_WIDTH, _SPEED_LIMIT = 2, 200.0, 10.0, 3.2, 13.89
_HEADINGS = (1, 1j, -1, -1j)
#: SUMO's name for each movement, its turn and the lane that it starts from.
_MOVEMENTS = (("r", -1j, 0), ("s", 1, 0), ("l", 1j, 1))
#: The fixed plan: whether a phase serves the east-west roads, its lane and its seconds of green.
_PLAN = ((True, 0, 24), (True, 1, 6), (False, 0, 14), (False, 1, 6))
_YELLOW = 3
#: Vehicles an hour that enter by each east-west road, and by each north-south road.
_MAIN_FLOW, _SIDE_FLOW, _STRAIGHT_SHARE = 450, 220, 0.6

_JUNCTIONS = [complex(x, y) for x in range(1, _SIZE + 1) for y in range(1, _SIZE + 1)]
#: Each road that enters the grid, as its start and its heading.
_ENTRIES = [
    (end - way, way) for end in _JUNCTIONS for way in _HEADINGS if end - way not in _JUNCTIONS
]


def write_grid(folder: Path, seconds: float) -> Path:
    """Writes the network and `seconds` of traffic, and returns their configuration file."""
    config = Element("configuration")
    for option, name, root in (
        ("net-file", "grid.net.xml", _network()),
        ("route-files", "grid.rou.xml", _traffic(seconds)),
    ):
        ElementTree(root).write(folder / name)
        _add(config, option, value=name)
    ElementTree(config).write(folder / "grid.sumocfg")
    return folder / "grid.sumocfg"


def _network() -> Element:
    net = Element("net", version="1.20")
    inward = [(end - way, end) for end in _JUNCTIONS for way in _HEADINGS]
    for start, end in [*inward, *((start + way, start) for start, way in _ENTRIES)]:
        _add_road(net, start, end)
    links = list(itertools.product(_HEADINGS, _MOVEMENTS))
    for place in _JUNCTIONS:
        program = _add(net, "tlLogic", id=_name(place), type="static", programID=0, offset=0)
        for is_main, served, green in _PLAN:
            flags = [(way.imag == 0) == is_main and lane == served for way, (*_, lane) in links]
            for light, seconds in (("G", green), ("y", _YELLOW)):
                state = "".join(light if flag else "r" for flag in flags)
                _add(program, "phase", duration=seconds, state=state)
    for place in _JUNCTIONS:
        junction = _add_node(net, place, "traffic_light", [place - way for way in _HEADINGS])
        for index in range(len(links)):
            _add(junction, "request", index=index, response="0" * len(links), foes="0" * len(links))
    for start, way in _ENTRIES:
        _add_node(net, start, "dead_end", [start + way])
    for place in _JUNCTIONS:
        for index, (way, (direction, turn, lane)) in enumerate(links):
            roads = {"from": _name(place - way, place), "to": _name(place, place + way * turn)}
            signal = {"tl": _name(place), "linkIndex": index, "state": "O"}
            _add(net, "connection", **roads, fromLane=lane, toLane=lane, dir=direction, **signal)
    return net


def _add_road(net: Element, start: complex, end: complex) -> None:
    name, way = _name(start, end), end - start
    road = _add(net, "edge", id=name, **{"from": _name(start), "to": _name(end)})
    for index in range(2):
        aside = -1j * way * _LANE_WIDTH * (1.5 - index)
        ends = (start * _BLOCK + way * _SETBACK + aside, end * _BLOCK - way * _SETBACK + aside)
        shape = " ".join(f"{point.real:.2f},{point.imag:.2f}" for point in ends)
        size = {"speed": _SPEED_LIMIT, "length": _BLOCK - 2 * _SETBACK}
        _add(road, "lane", id=f"{name}_{index}", index=index, shape=shape, **size)


def _add_node(net: Element, place: complex, kind: str, sources: list[complex]) -> Element:
    lanes = " ".join(f"{_name(source, place)}_{index}" for source in sources for index in range(2))
    position = {"x": place.real * _BLOCK, "y": place.imag * _BLOCK}
    return _add(
        net, "junction", id=_name(place), type=kind, incLanes=lanes, intLanes="", **position
    )


def _traffic(seconds: float) -> Element:
    routes = Element("routes")
    for (start, way), (end, back) in itertools.permutations(_ENTRIES, 2):
        if back == way or (back == -way and end != start + way * (_SIZE + 1)):
            continue
        share = _STRAIGHT_SHARE if back == -way else (1 - _STRAIGHT_SHARE) / (2 * _SIZE)
        chance = share * (_SIDE_FLOW if way.imag else _MAIN_FLOW) / 3600
        roads = {"from": _name(start, start + way), "to": _name(end + back, end)}
        entry = {"departLane": "best", "departSpeed": "max", "probability": chance}
        _add(routes, "flow", id=_name(start, end), begin=0, end=seconds, **roads, **entry)
    return routes


def _name(*places: complex) -> str:
    """Names a node as on a chessboard, or a road by its two ends."""
    return "".join(f"{chr(ord('A') + int(place.real))}{int(place.imag)}" for place in places)


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
