"""The charts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.plots.episodes import Decision
from rllib_nodeq.policy import Policy
from rllib_nodeq.run_folder import LOSS, RETURN, STEPS

_MAX_PANELS, _MAX_CURVES, _POINTS = 4, 8, 257
# Users' names stay text, even with dollar signs in them.
_plain_text = mpl.rc_context({"text.parse_math": False})


def _figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6, 4)
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, grid


def _label(choice: int, names: Sequence[str] | None) -> str:
    return names[choice] if names else f"choice {choice}"


def learning_curve(progress: Sequence[Mapping[str, str]]) -> Figure:
    """Plot the recent mean return of the exploring policy, or the imitation loss, by steps."""
    key, label = (LOSS, "loss") if LOSS in progress[0] else (RETURN, "return while exploring")
    try:
        returns = [float(row[key] or "nan") for row in progress]
    except (KeyError, ValueError) as error:
        raise NodeQError(f"progress.csv is damaged: no number for {key} ({error}).") from None
    figure, grid = _figure()
    grid[0, 0].plot([int(row[STEPS]) for row in progress], returns, marker=".", markersize=3)
    grid[0, 0].set(xlabel="steps", ylabel=label, yscale="log" if key == LOSS else "linear")
    return figure


@_plain_text
def q_curves(policy: Policy, decisions: Sequence[Decision], names: Sequence[str] | None) -> Figure:
    """Plot Q along each choice's parameters at some of `decisions`, as in the paper's Figure 2."""
    shown = np.unique(np.linspace(0, len(decisions) - 1, _MAX_PANELS).round().astype(int))
    legs = max(1, *(each.actions.max_parameters for each in policy.networks.values()))
    figure, grid = _figure(legs, len(shown), size=(3.6, 3))
    for column, index in zip(grid.T, shown, strict=True):
        _draw_decision(column, policy, decisions[index], names)
        column[0].set_title(f"decision {index + 1}")
    for leg, row in enumerate(grid):
        row[0].set_ylabel("Q(s, a, x)")
        for axes in row:
            axes.set_xlabel(f"parameter {leg + 1}, scaled" if legs > 1 else "parameter x, scaled")
    return figure


def _draw_decision(
    column: Sequence[Axes], policy: Policy, decision: Decision, names: Sequence[str] | None
) -> None:
    """Draw the best few choices. Along one parameter, the others stay at their best values."""
    network = policy.networks[decision.policy_id]
    codec = network.actions
    options = network.rank_choices(network.observations.encode(decision.observation), _MAX_CURVES)
    for rank, (choice, best) in enumerate(options):
        count, colour = codec.counts[choice], f"C{choice if codec.num_choices <= 10 else rank}"

        def q_of(unit: np.ndarray, choice: int = choice, count: int = count) -> np.ndarray:
            values = codec.from_unit(choice, unit)[:, :count]
            return policy.q_values(decision.observation, choice, values, decision.policy_id)

        peak, label = q_of(best[None])[0], _label(choice, names)
        if count == 0:
            column[0].axhline(
                peak, color=colour, linestyle="--", label=label, linewidth=1.5 + (rank == 0)
            )
        for leg in range(count):
            unit = np.tile(best, (_POINTS, 1))
            unit[:, leg] = np.linspace(0, 1, _POINTS)
            column[leg].plot(unit[:, leg], q_of(unit), color=colour, label=label)
            marker = {"marker": "*", "markersize": 15} if rank == 0 else {"marker": "o"}
            column[leg].plot(best[leg], peak, color=colour, markeredgecolor="black", **marker)
    column[0].legend(fontsize="small")


@_plain_text
def parameters_against_optimum(
    policy: Policy,
    decisions: Sequence[Decision],
    optimal_action: Callable[[Any], Any],
    names: Sequence[str] | None,
) -> Figure:
    """Scatter each decision's first parameter, such as a delay, against the optimal one."""
    groups: dict[str, list[tuple[float, float]]] = {}
    for policy_id, observation, action in decisions:
        codec = policy.networks[policy_id].actions
        best, learned = codec.encode(optimal_action(observation)), codec.encode(action)
        label = _label(learned[0], names) if learned[0] == best[0] else "not the optimal choice"
        groups.setdefault(label, []).append(
            (codec.from_unit(*best)[0], codec.from_unit(*learned)[0])
        )
    figure, grid = _figure(size=(5, 5))
    axes = grid[0, 0]
    for label, points in sorted(groups.items()):
        axes.scatter(*zip(*points, strict=True), s=12, alpha=0.6, label=label)
    axes.axline((points[0][0], points[0][0]), slope=1, color="black", linewidth=0.8)
    axes.set(xlabel="optimal parameter", ylabel="learned parameter")
    axes.legend()
    return figure
