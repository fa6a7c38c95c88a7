"""Timing, and printing results as the docs hold them."""

import statistics
import sys
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

Rows = Iterable[dict[str, Any]]


def seconds(action: Callable[[], Any], repeats: int = 5) -> float:
    """Return the median time of `action`, after one call that warms it up.

    A quick action is repeated more often, to fill about a fifth of a second.
    """
    repeats = max(repeats, int(0.2 / timeit.timeit(action, number=1)))
    return statistics.median(timeit.repeat(action, number=1, repeat=repeats))


def spread(scores: Sequence[float], form: str = "z.3f") -> str:
    """Return the mean of the seeds' scores, and then each."""
    each = " / ".join(f"{score:{form}}" for score in scores) if len(scores) > 1 else "one seed"
    return f"{statistics.fmean(scores):{form}} ({each})"


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return a Markdown table of rows that share their keys."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def print_sections(sections: Mapping[str, Callable[[], Rows]]) -> None:
    """Print a table for each section that the command line names, or else for all."""
    if unknown := set(sys.argv[1:]) - sections.keys():
        sys.exit(f"Unknown section {unknown.pop()!r}. Choose from: {', '.join(sections)}.")
    for name in sys.argv[1:] or sections:
        rows = []
        for row in sections[name]():
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
        print(markdown(rows), end="\n\n", flush=True)
