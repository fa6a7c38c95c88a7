"""What the commands print. Results go to standard output; the rest goes to standard error."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from rich import progress as bars
from rich.console import Console
from rich.table import Column, Table

from rllib_nodeq.experiments.run_folder import GREEDY_RETURN, LOSS, RETURN, SPEED, STEPS

#: Takes how much is done, and a line that describes it.
type Show = Callable[[float, str], None]
_LOG_INTERVAL_SECONDS = 10
# A fit samples nothing, so it has a loss to show and no return.
_SAMPLED, _Q_LOSS = "env_runners/num_env_steps_sampled", "learners/default_policy/total_loss"


def _console(stderr: bool, file: TextIO | None = None) -> Console:
    # Names and paths are the user's text, never markup.
    return Console(stderr=stderr, file=file, markup=False, emoji=False, highlight=False)


def note(text: str) -> None:
    """Tell the user something."""
    _console(stderr=True).print(text, soft_wrap=True)


def table(rows: Sequence[Mapping[str, Any]], file: TextIO | None = None) -> None:
    """Print rows that share their keys."""
    grid = Table(*(Column(name, overflow="fold") for name in rows[0]), box=None)
    for row in rows:
        grid.add_row(
            *(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row.values())
        )
    _console(stderr=False, file=file).print(grid)


def with_intervals(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return `row` with each `NAME_interval` joined to its `NAME`."""
    joined = dict(row)
    for name, value in row.items():
        if not math.isnan(interval := joined.pop(f"{name}_interval", math.nan)):
            joined[name] = f"{value:.4g} ± {interval:.2g}"
    return joined


def report(results: Mapping[str, Any], file: TextIO | None = None) -> None:
    """Print named results, one to a line."""
    table([{"measure": name, "value": value} for name, value in results.items()], file)


@contextlib.contextmanager
def results_apart() -> Iterator[TextIO]:
    """Yield standard output, and send all else that is printed, from C too, to standard error."""
    results: Any = sys.stdout
    if sys.stdout is sys.__stdout__:
        # For good: C's buffers are written out only as the process ends.
        results.flush()
        results = os.fdopen(os.dup(1), "w", encoding=results.encoding)
        os.dup2(2, 1)
    with contextlib.redirect_stdout(sys.stderr):
        yield results
    results.flush()


@contextlib.contextmanager
def progress(total: int, patience: bool = False) -> Iterator[Show]:
    """Yield a function that shows how far work has come: in a bar, or in log lines.

    With `patience`, work that ends within seconds shows nothing.
    """
    console = _console(stderr=True)
    columns = [bars.BarColumn(), bars.TextColumn("{task.description}"), bars.TimeRemainingColumn()]
    logged_at = time.monotonic() if patience else -math.inf
    options = {"disable": not console.is_terminal, "transient": patience, "refresh_per_second": 2}
    with bars.Progress(*columns, console=console, **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task("starting", total=total)

        def show(done: float, status: str) -> None:
            nonlocal logged_at
            bar.update(task, completed=done, description=status)
            due = time.monotonic() - logged_at > _LOG_INTERVAL_SECONDS
            if (due or (done >= total and not patience)) and not console.is_terminal:
                logged_at = time.monotonic()
                note(status)

        yield show


def of_training(show: Show, total: int) -> Callable[[Mapping[str, Any]], None]:
    """Return a function that shows an iteration's metrics."""

    def on_result(row: Mapping[str, Any]) -> None:
        loss = LOSS if LOSS in row or _SAMPLED in row else _Q_LOSS
        name, key = ("loss", loss) if loss in row else ("return", RETURN)
        greedy = f"  greedy {row[GREEDY_RETURN]:.4g}" if GREEDY_RETURN in row else ""
        score = f"{name} {row.get(key, math.nan):.4g}{greedy}"
        show(
            row[STEPS], f"{row[STEPS]:,}/{total:,} steps  {score}  {row.get(SPEED, 0):,.0f} steps/s"
        )

    return on_result


def of_seeds(show: Show, total: int) -> Callable[[int, Mapping[str, Any]], None]:
    """Return a function that shows the steps of all seeds, with the latest one's metrics."""
    steps: dict[int, int] = {}

    def on_result(seed: int, row: Mapping[str, Any]) -> None:
        steps[seed] = row[STEPS]
        of_seed = of_training(lambda done, status: show(done, f"{status}  (seed {seed})"), total)
        of_seed({**row, STEPS: sum(steps.values())})

    return on_result


def of_evaluation(show: Show, episodes: int, max_steps: int | None) -> Callable[..., None]:
    """Return an observer of episodes that shows their progress, twice a second at most."""
    ended, shown_at = 0, time.monotonic()

    def on_step(episode: Any, _: Any) -> None:
        nonlocal ended, shown_at
        ended += episode.done or episode.length == max_steps
        if time.monotonic() - shown_at > 0.5:
            shown_at = time.monotonic()
            hint = "" if ended or max_steps else "  (--max-steps cuts episodes off)"
            show(ended, f"{ended:,}/{episodes:,} episodes, step {episode.length:,}{hint}")

    return on_step
