"""Charts of what a Q-network has learned."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rllib_nodeq.nn.node.network import as_tensors
from rllib_nodeq.plots.curves import new_figure, plain_text
from rllib_nodeq.plots.episodes import Decision
from rllib_nodeq.policies.alternatives import q_of_alternatives
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.spaces import LEGAL, ActionCodec

_MAX_PANELS, _MAX_CURVES, _MAX_SCATTERED = 4, 8, 1000
_GRID = np.linspace(0, 1, 257)


def _label(choice: int, names: Sequence[str] | None) -> str:
    return names[choice] if names else f"choice {choice}"


def _actions(policy: QPolicy, agent: Any) -> ActionCodec:
    seat = policy.seat(agent)
    return policy.networks[seat.policy].codec.of(seat.number).actions


@plain_text
def q_curves(policy: QPolicy, decisions: Sequence[Decision], names: Sequence[str] | None) -> Figure:
    """Plot Q along each choice's parameters at some of `decisions`, as in the paper's Figure 2.

    A row of panels shows one parameter of one part of the action.
    """
    shown = np.unique(np.linspace(0, len(decisions) - 1, _MAX_PANELS).round().astype(int))
    shapes = [each.codec.actions.shape for each in policy.networks.values()]
    parts, legs = max(each[0] for each in shapes), max(1, *(each[2] for each in shapes))
    # Many parts fill the page by themselves, so they are shown for one decision.
    shown, across = (shown, 1) if parts <= _MAX_PANELS else (shown[:1], math.ceil(parts**0.5))
    down = math.ceil(parts / across)
    is_crowded = across > _MAX_PANELS
    size = (2.2, 1.7) if is_crowded else (3.6, 3)
    figure, grid = new_figure(down * legs, across * len(shown), size)
    for column, index in enumerate(shown):
        actions = _actions(policy, decisions[index].agent)
        sweeps = list(_sweeps(policy, decisions[index]))
        for part in range(down * across):
            row, offset = divmod(part, across)
            panels = grid[row * legs : (row + 1) * legs, column * across + offset]
            if part < actions.shape[0]:
                _draw_part(panels, actions, sweeps, part, names)
                title = f"decision {index + 1}" + (f", part {part}" if parts > 1 else "")
                panels[0].set_title(title, y=1)  # Finding a place for it is slow.
            for leg, axes in enumerate(panels):
                axes.set_visible(axes.has_data())
                axes.set_xlabel(
                    f"parameter {leg + 1}, scaled" if legs > 1 else "parameter x, scaled"
                )
    for axes in grid[:, 0]:
        axes.set_ylabel("Q(s, a, x)")
    if is_crowded:
        _space_evenly(figure)
    return figure


def _space_evenly(figure: Figure) -> None:
    """Give panels fixed margins and few ticks, as fitting and drawing hundreds takes long."""
    width, height = figure.get_size_inches()
    figure.set_layout_engine(None)
    figure.subplots_adjust(1 / width, 0.6 / height, 1 - 0.2 / width, 1 - 0.4 / height, 0.5, 0.8)
    for axes in figure.axes:
        axes.set_xticks([0, 1])
        axes.locator_params("y", nbins=2)


class _Sweep(NamedTuple):
    """A choice for each part, and Q along each of its parameters while the rest are at their best.

    Attributes:
        is_new: [P] flags of the parts that had a legal choice left.
        choices: [P].
        best: [P, D] parameters.
        peaks: [P] Q there.
        curves: [P, D, points].
    """

    is_new: np.ndarray
    choices: np.ndarray
    best: np.ndarray
    peaks: np.ndarray
    curves: np.ndarray


def _sweeps(policy: QPolicy, decision: Decision) -> Iterator[_Sweep]:
    """Yield every part's best legal choice, then its second best, and so on."""
    network = policy.networks[policy.policy_id(decision.agent)]
    codec, (parts, _, legs) = network.codec, network.codec.actions.shape
    allowed = network.legal(as_tensors(codec.stack([decision.seen])))
    legal = codec.actions.exists if allowed is None else allowed[0].numpy()
    left = legal.copy()
    for _ in range(min(_MAX_CURVES, left.sum(axis=1).max())):
        is_new = left.any(axis=1)
        mask = np.where(is_new[:, None], left, legal)
        (choices,), (best,) = network.act(codec.stack([decision.seen]) | {LEGAL: mask[None]})
        left[range(parts), choices] = False
        points = np.tile(best, (1 + legs * len(_GRID), 1, 1))
        for leg in range(legs):
            points[1 + leg * len(_GRID) :][: len(_GRID), :, leg] = _GRID[:, None]
        q = q_of_alternatives(network, decision.seen, np.tile(choices, (len(points), 1)), points)
        yield _Sweep(is_new, choices, best, q[0], q[1:].T.reshape(parts, legs, len(_GRID)))


def _draw_part(
    panels: Sequence[Axes],
    actions: ActionCodec,
    sweeps: Sequence[_Sweep],
    part: int,
    names: Sequence[str] | None,
) -> None:
    for rank, sweep in enumerate(sweeps):
        is_new, choice, best, peak, curves = (each[part] for each in sweep)
        if not is_new:
            break
        count, label = actions.counts[part, choice], _label(choice, names)
        colour = f"C{choice if actions.shape[1] <= 10 else rank}"
        if count == 0:
            panels[0].axhline(
                peak, color=colour, linestyle="--", label=label, linewidth=1.5 + (rank == 0)
            )
        for leg, curve in enumerate(curves[:count]):
            panels[leg].plot(_GRID, curve, color=colour, label=label)
            marker = {"marker": "*", "markersize": 15} if rank == 0 else {"marker": "o"}
            panels[leg].plot(best[leg], peak, color=colour, markeredgecolor="black", **marker)
    if part == 0:
        panels[0].legend(fontsize="small")


@plain_text
def parameters_against_optimum(
    policy: QPolicy,
    decisions: Sequence[Decision],
    optimal_action: Callable[[Any], Any],
    names: Sequence[str] | None,
) -> Figure:
    """Scatter each part's first parameter, such as a delay, against the optimal one."""
    groups: dict[str, list[tuple[float, float]]] = {}
    for agent, observation, _, action in decisions[:_MAX_SCATTERED]:
        codec = _actions(policy, agent)
        best, learned = codec.encode(optimal_action(observation)), codec.encode(action)
        pairs = zip(codec.from_unit(*best)[:, 0], codec.from_unit(*learned)[:, 0], strict=True)
        for wanted, choice, pair in zip(best[0], learned[0], pairs, strict=True):
            label = _label(choice, names) if choice == wanted else "not the optimal choice"
            groups.setdefault(label, []).append(pair)
    figure, grid = new_figure(size=(5, 5))
    axes = grid[0, 0]
    for label, points in sorted(groups.items()):
        axes.scatter(*zip(*points, strict=True), s=12, alpha=0.6, label=label)
    axes.axline((points[0][0], points[0][0]), slope=1, color="black", linewidth=0.8)
    axes.set(xlabel="optimal parameter", ylabel="learned parameter")
    axes.legend()
    return figure
