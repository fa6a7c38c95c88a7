"""Moving AI's `.scen` files. They state no rules of movement, but their lengths reveal them."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from nodeq_envs.planning.files.maps import Map, MapError
from nodeq_envs.planning.files.movingai import lines
from nodeq_envs.planning.grid import Cell, Grid, Rules

#: The rules in use, with Moving AI's own first.
DIALECTS = (Rules(8, corner_cutting=False), Rules(8, corner_cutting=True), Rules(4))
_LEAST_CHECKED, _CELLS_SEARCHED = 8, 2**20  # As many lengths are checked as is quick.
# The oldest files have no version line, and no width and height.
_ROW = r"\S+\s+(?P<map>.+?){size}(?P<ends>(?:\s+-?\d{{1,18}}){{4}})\s+(?P<length>\S+)"
_SIZED_ROW = re.compile(_ROW.format(size=r"(?P<size>(?:\s+\d{1,18}){2})"))
_OLD_ROW = re.compile(_ROW.format(size="(?P<size>)"))


class Problem(NamedTuple):
    """A start and a goal, with the least cost that a file claims for them, and where it does."""

    start: Cell
    goal: Cell
    length: float | None = None
    place: str = ""


class Scenario(NamedTuple):
    """Problems, all the rules that fit their lengths best, and what their user should be told."""

    problems: list[Problem]
    rules: list[Rules]
    notes: tuple[str, ...] = ()


def read_scenario(path: Path, world: Map) -> Scenario:
    """Read a scenario, and check that it is for `world`. Its points may be on walls, or outside."""
    problems: list[Problem] = []
    first_places: dict[str, str] = {}
    has_version = False
    for place, line in lines(path):
        if not problems and line.lower().startswith("version"):
            has_version = not re.fullmatch(r"version\s+0(\.0)?", line.lower())
            continue
        name, problem = _problem(place, line, world, has_version)
        first_places.setdefault(PureWindowsPath(name).stem.casefold(), f"{place}: {name}")
        problems.append(problem)
    if not problems:
        raise MapError(f"{path} holds no problem.")
    strangers = [at for stem, at in first_places.items() if stem != world.path.stem.casefold()]
    if strangers and len(first_places) > 1:
        raise MapError(f"{strangers[0]} is another map. A scenario must be for one map only.")

    checked = _checkable(problems, world)
    fitting = [rules for rules in DIALECTS if checked and not any(_misfits(checked, world, rules))]
    if fitting:  # A renamed or converted copy of the map is thus recognised by its lengths.
        return Scenario(problems, fitting)
    if strangers:
        raise MapError(f"{strangers[0]} is another map: its lengths do not fit {world.path.name}.")
    misfits = {rules: list(_misfits(checked, world, rules)) for rules in DIALECTS}
    best = min(DIALECTS, key=lambda rules: len(misfits[rules]))
    notes = [
        f"{first.place}: the length is not the least under {best}, in "
        f"{len(misfits[best])} of the {len(checked)} rows checked. No known rules fit better."
        for first in misfits[best][:1]
    ]
    return Scenario(problems, [best], tuple(notes))


def _problem(place: str, line: str, world: Map, has_version: bool) -> tuple[str, Problem]:
    """Return the name of a row's map, and its problem."""
    line = " ".join(line.split())
    row = _SIZED_ROW.fullmatch(line) or (None if has_version else _OLD_ROW.fullmatch(line))
    expected = f"{place}: expected bucket, map, width, height, start x y, goal x y, length."
    if not row:
        raise MapError(expected)
    try:
        length = float(row["length"].replace(",", "."))
    except ValueError:
        raise MapError(expected) from None
    name, size = row["map"].strip('"'), row["size"].split()
    if size and tuple(map(int, reversed(size))) != world.weights.shape:
        raise MapError(
            f"{place}: this problem is for another map, {name} ({' x '.join(size)}), "
            f"not for {world.path.name}."
        )
    x, y, goal_x, goal_y = map(int, row["ends"].split())
    return name, Problem((y, x), (goal_y, goal_x), length if 0 < length < math.inf else None, place)


def _checkable(problems: Sequence[Problem], world: Map) -> list[Problem]:
    """Return the longest problems that have free ends. They pass the most corners."""
    usable = [
        each
        for each in problems
        if each.length and all(end in world and not world.blocked[end] for end in each[:2])
    ]
    usable.sort(key=lambda each: each.length or 0, reverse=True)
    return usable[: max(_LEAST_CHECKED, _CELLS_SEARCHED // world.weights.size)]


def _misfits(problems: Sequence[Problem], world: Map, rules: Rules) -> Iterator[Problem]:
    """Yield the problems whose lengths are wrong under `rules`, with or without terrain costs."""
    grids = [Grid(world.weights, rules)]
    if world.terrain_costs:
        grids.append(Grid.of(world.blocked, rules))

    def fits(grid: Grid, problem: Problem) -> bool:
        # Some files round lengths to two decimals, or a diagonal to 1.414.
        least = grid.distances(problem.goal)[problem.start]
        return math.isclose(least, problem.length or 0, abs_tol=0.01, rel_tol=2e-4)

    return (each for each in problems if not any(fits(grid, each) for grid in grids))
