"""Figures of an episode: where time was lost, and how the signals were timed."""

from collections.abc import Mapping
from typing import Any

from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nodeq_envs.canvas import AMBER, GREEN, GREY, INK
from nodeq_envs.traffic.rendering import RoadMap
from nodeq_envs.traffic.signals import Signal

#: More than this would be too small to read.
_SHOWN_SECONDS, _SHOWN_JUNCTIONS = 600, 12


def network_figure(roads: RoadMap, lost_by_lane: Mapping[str, float]) -> Figure:
    """Draws the roads, with each approach coloured by the vehicle-seconds lost on it."""
    figure = Figure((8, 7), layout="constrained")
    axes = figure.subplots()
    shapes = {lane: [(p.real, p.imag) for p in points] for lane, points in roads.lanes.items()}
    axes.add_collection(LineCollection(list(shapes.values()), colors=GREY, linewidths=1))
    lanes = sorted(lost_by_lane, key=lost_by_lane.__getitem__)
    approaches = LineCollection(
        [shapes[lane] for lane in lanes], cmap=colormaps["plasma_r"], linewidths=2
    )
    approaches.set_array([lost_by_lane[lane] / 60 for lane in lanes])
    axes.add_collection(approaches)
    for name, place in roads.junctions.items():
        offset: dict[str, Any] = {"xytext": (8, 8), "textcoords": "offset points"}
        axes.annotate(_label(name), (place.real, place.imag), color=INK, parse_math=False, **offset)
    axes.autoscale()
    axes.set(aspect="equal", xlabel="metres", ylabel="metres", title="Time lost on the approaches")
    figure.colorbar(approaches, label="vehicle-minutes", shrink=0.7)
    return figure


def timing_figure(signals: Mapping[str, Signal]) -> Figure:
    """Draws each junction's holds over the episode's last ten minutes, one row for each phase."""
    shown = list(signals.items())[:_SHOWN_JUNCTIONS]
    end = min((signal.history[-1].ends for _, signal in shown if signal.history), default=1)
    figure = Figure((10, 1.2 + 1.1 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, (name, signal) in zip(panels, shown, strict=True):
        for phase in range(len(signal.phases)):
            holds, row = (
                [each for each in signal.history if each.phase == phase],
                (phase - 0.4, 0.8),
            )
            changes = [(each.decided, each.begins - each.decided) for each in holds]
            greens = [(each.begins, each.ends - each.begins) for each in holds]
            axes.broken_barh(changes, row, facecolor=AMBER)
            axes.broken_barh(greens, row, facecolor=GREEN, edgecolor="white", linewidth=0.6)
        axes.set(yticks=range(len(signal.phases)), ylabel="phase")
        axes.set_title(_label(name), loc="left", fontsize="medium", parse_math=False)
    panels[-1].set(xlim=(max(end - _SHOWN_SECONDS, 0), end), xlabel="seconds")
    legend = [Patch(color=AMBER, label="changing to it"), Patch(color=GREEN, label="one hold")]
    figure.legend(handles=legend, loc="outside upper right", ncols=2, frameon=False)
    return figure


def _label(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:23]}…"
