"""What the commands print. Results go to standard output; the rest goes to standard error."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich import progress
from rich.console import Console
from rich.table import Table

from rllib_nodeq.run_folder import LOSS, RETURN, SPEED, STEPS

_LOG_INTERVAL_SECONDS = 10


def _console(stderr: bool) -> Console:
    # Names and paths are the user's text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def note(text: str) -> None:
    """Tell the user something."""
    _console(stderr=True).print(text, soft_wrap=True)


def table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows that share their keys."""
    grid = Table(*rows[0], box=None)
    for row in rows:
        grid.add_row(
            *(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row.values())
        )
    _console(stderr=False).print(grid)


def report(results: Mapping[str, Any]) -> None:
    """Print named results, one to a line."""
    table([{"measure": name, "value": value} for name, value in results.items()])


@contextlib.contextmanager
def training_progress(total_steps: int) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yield a function that shows an iteration's metrics: in a bar, or in log lines."""
    console = _console(stderr=True)
    columns = [
        progress.BarColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn(),
    ]
    logged_at = -math.inf
    with progress.Progress(
        *columns, console=console, disable=not console.is_terminal, refresh_per_second=2
    ) as bar:
        task = bar.add_task("starting", total=total_steps)

        def show(row: Mapping[str, Any]) -> None:
            nonlocal logged_at
            position = f"{row[STEPS]:,}/{total_steps:,} steps"
            name, key = ("loss", LOSS) if LOSS in row else ("return", RETURN)
            status = f"{position}  {name} {row.get(key, math.nan):.4g}  {row[SPEED]:,.0f} steps/s"
            bar.update(task, completed=row[STEPS], description=status)
            due = time.monotonic() - logged_at > _LOG_INTERVAL_SECONDS or row[STEPS] >= total_steps
            if due and not console.is_terminal:
                logged_at = time.monotonic()
                note(status)

        yield show
