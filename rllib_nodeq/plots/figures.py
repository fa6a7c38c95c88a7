"""Charts of what a Q-network has learned."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.node.network import as_tensors
from rllib_nodeq.plots.curves import new_figure, plain_text
from rllib_nodeq.plots.episodes import Decision
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.spaces import LEGAL, ActionCodec

_MAX_PANELS, _MAX_CURVES, _POINTS, _MAX_SCATTERED = 4, 8, 257, 1000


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
    size = (3.6, 3) if across <= _MAX_PANELS else (2.2, 1.7)
    figure, grid = new_figure(down * legs, across * len(shown), size)
    for column, index in enumerate(shown):
        for part in range(down * across):
            row, offset = divmod(part, across)
            panels = grid[row * legs : (row + 1) * legs, column * across + offset]
            if part < _actions(policy, decisions[index].agent).shape[0]:
                _draw_part(panels, policy, decisions[index], part, names)
                panels[0].set_title(
                    f"decision {index + 1}" + (f", part {part}" if parts > 1 else "")
                )
            for leg, axes in enumerate(panels):
                axes.set_visible(axes.has_data())
                axes.set_xlabel(
                    f"parameter {leg + 1}, scaled" if legs > 1 else "parameter x, scaled"
                )
    for axes in grid[:, 0]:
        axes.set_ylabel("Q(s, a, x)")
    return figure


def _draw_part(
    panels: Sequence[Axes],
    policy: QPolicy,
    decision: Decision,
    part: int,
    names: Sequence[str] | None,
) -> None:
    """Draw a part's best few choices. Along one parameter, all others stay at their best values."""
    agent, observation, seen, _ = decision
    network, actions = policy.networks[policy.policy_id(agent)], _actions(policy, agent)
    for rank, (choice, best) in enumerate(_ranked(network, decision, part)):
        count, colour = (
            actions.counts[part, choice],
            f"C{choice if actions.shape[1] <= 10 else rank}",
        )
        low, high = (bound[part, choice, :count] for bound in (actions.low, actions.high))
        sweeps = np.tile(best[:count], (1 + count * _POINTS, 1))
        for leg in range(count):
            sweeps[1 + leg * _POINTS :][:_POINTS, leg] = np.linspace(0, 1, _POINTS)
        values = low * (1 - sweeps) + high * sweeps
        peak, *q = policy.q_values(observation, choice, values, agent, part=part, seen=seen)
        label = _label(choice, names)
        if count == 0:
            panels[0].axhline(
                peak, color=colour, linestyle="--", label=label, linewidth=1.5 + (rank == 0)
            )
        for leg, curve in enumerate(np.reshape(q, (count, _POINTS))):
            panels[leg].plot(np.linspace(0, 1, _POINTS), curve, color=colour, label=label)
            marker = {"marker": "*", "markersize": 15} if rank == 0 else {"marker": "o"}
            panels[leg].plot(best[leg], peak, color=colour, markeredgecolor="black", **marker)
    if part == 0:
        panels[0].legend(fontsize="small")


def _ranked(
    network: NodeQNetwork, decision: Decision, part: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield a part's best legal choices in order, each with its best [D] parameters."""
    codec = network.codec
    columns = codec.stack([decision.seen])
    allowed = network.legal(as_tensors(columns))
    legal = codec.actions.exists[None].copy() if allowed is None else allowed.numpy()
    for _ in range(min(_MAX_CURVES, legal[0, part].sum())):
        choices, parameters = network.act(codec.stack([decision.seen]) | {LEGAL: legal})
        yield int(choices[0, part]), parameters[0, part].astype(np.float64)
        legal[0, part, choices[0, part]] = False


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
