"""Moving AI's `.map` files, with one kind of ground or several."""

import itertools
import math
import re
import string
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from nodeq_envs.planning.files.maps import Map, MapError, check_size, read_text

_SIGNS = {".": 1.0, "@": math.inf}
_LETTERS = dict.fromkeys("GS", 1.0) | dict.fromkeys("OTW", math.inf)
_CHARACTERS = {*_SIGNS, *string.ascii_letters, *string.digits}


def read(path: Path, terrain: Mapping[str, float]) -> Map:
    """Read a map, in which `terrain` gives some characters their costs."""
    rows = _rows(path)
    for character, cost in terrain.items():
        if character not in _CHARACTERS or not cost > 0:
            raise MapError(
                f"Terrain is a letter or a digit with a cost above 0, not {character}={cost}."
            )
    kinds = set().union(*rows.values())
    # Where other letters name kinds of ground, T need not be a tree nor W water.
    usual = _SIGNS | _LETTERS
    costs = {**(usual if kinds <= usual.keys() else _SIGNS), **terrain}
    if unknown := sorted(kinds - costs.keys()):
        odd = set(unknown) - usual.keys() or set(unknown)
        place = next(place for place, row in rows.items() if odd & set(row))
        example = ",".join(f"{kind}={cost}" for cost, kind in enumerate(unknown, start=1))
        raise MapError(
            f"{place}: the map has terrain {', '.join(unknown)}, whose costs no .map states. "
            f"Give them to `nodeq plan`, as in --terrain {example}. A wall costs inf."
        )
    weights = np.array([costs.get(chr(code), math.inf) for code in range(128)])
    codes = np.frombuffer("".join(rows.values()).encode(), np.uint8)
    return Map(path, weights[codes].reshape(len(rows), -1))


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank, after its place in the file."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def _rows(path: Path) -> dict[str, str]:
    """Return the rows of cells, by their places in the file."""
    remaining, sides = lines(path), {}
    for place, line in itertools.takewhile(lambda each: each[1].lower() != "map", remaining):
        if side := re.fullmatch(r"(height|width)\s+(\d{1,18})", line.lower()):
            sides[side[1]] = int(side[2])
        elif not re.fullmatch(r"type\s+\S+", line.lower()):
            raise MapError(f"{place}: expected 'type octile', 'height N', 'width N' or 'map'.")
    height, width = sides.get("height"), sides.get("width")
    if not height or not width:
        raise MapError(f"{path} needs a header with a height and a width above 0.")
    check_size(path, width, height)

    rows: dict[str, str] = {}
    for place, line in remaining:
        if len(rows) == height:
            raise MapError(f"{place}: more rows than the height of {height}.")
        if len(line) != width:
            raise MapError(f"{place}: the row has {len(line)} cells, but the width is {width}.")
        if unknown := set(line) - _CHARACTERS:
            raise MapError(f"{place}: {min(unknown)!r} is not a dot, an @, a letter or a digit.")
        rows[place] = line
    if len(rows) < height:
        raise MapError(f"{path} ends after {len(rows)} rows, but its height is {height}.")
    return rows
