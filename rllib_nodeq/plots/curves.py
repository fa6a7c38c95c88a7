"""Learning curves, and the look that all charts share. None of this needs torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.experiments.comparison import Group, mean_and_interval
from rllib_nodeq.experiments.run_folder import GREEDY_RETURN, LOSS, RETURN, curve_of
from rllib_nodeq.storage.files import atomically

# Users' names stay text, even with dollar signs in them.
plain_text = mpl.rc_context({"text.parse_math": False})


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6, 4)
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, grid


def save(figure: Figure, path: Path) -> Path:
    """Write `figure` in the format of the path's suffix, and return the path."""
    if (kind := path.suffix[1:].lower()) not in FigureCanvasBase.get_supported_filetypes():
        raise NodeQError(f"{path} must be the name of a picture, such as a .png, .svg or .pdf.")
    with atomically(path) as scratch:
        figure.savefig(scratch, format=kind, dpi=120)
    return path


def learning_curve(progress: Sequence[Mapping[str, str]]) -> Figure:
    """Plot the exploring and the greedy return, or the imitation loss, by steps."""
    is_loss = LOSS in progress[0]
    labels = {LOSS: "loss"} if is_loss else {RETURN: "while exploring", GREEDY_RETURN: "greedy"}
    figure, grid = new_figure()
    for key, label in labels.items():
        if len(points := curve_of(progress, key)):
            grid[0, 0].plot(*points.T, marker=".", markersize=3, label=label)
    grid[0, 0].set(
        xlabel="steps",
        ylabel="loss" if is_loss else "return",
        yscale="log" if is_loss else "linear",
    )
    if not is_loss and grid[0, 0].lines:
        grid[0, 0].legend()
    return figure


@plain_text
def comparison_figure(groups: Sequence[Group], metric: str) -> Figure:
    """Plot each group's mean curve, within its 95% interval."""
    figure, grid = new_figure(size=(7, 4.5))
    axes = grid[0, 0]
    for index, group in enumerate(groups):
        mean, interval = mean_and_interval(group.values)
        style = {"color": f"C{index}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
        axes.plot(group.steps, mean, marker=".", markersize=3, **style)
        axes.fill_between(group.steps, mean - interval, mean + interval, alpha=0.2, lw=0, **style)
    names = {GREEDY_RETURN: "greedy return", RETURN: "return while exploring"}
    axes.set(xlabel="steps", ylabel=names.get(metric, metric))
    labels = [f"{group.name} {group.settings}".strip() for group in groups]
    figure.legend(axes.lines, labels, loc="outside lower center", fontsize="small", frameon=False)
    return figure
