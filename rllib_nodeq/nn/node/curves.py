"""Q from features: a NODE curve for each part of the action (equations 4 to 9), and their sum."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.node.architecture import NetworkOptions
from rllib_nodeq.nn.node.fields import FIELDS, Solution, VectorField
from rllib_nodeq.nn.node.heads import ChoiceHead, Handover
from rllib_nodeq.nn.node.maximize import best_grid_point, off_level, projected_ascent, snap
from rllib_nodeq.nn.node.perturbation import Perturbation
from rllib_nodeq.nn.node.solvers import Solver
from rllib_nodeq.options import construct, resolve_class
from rllib_nodeq.spaces import ActionCodec


class Selection(NamedTuple):
    """[B, P] choices, [B, P, D] parameters in [0, 1], and their [B] Q."""

    choice: Tensor
    parameters: Tensor
    q: Tensor


def scaled_sum(total: Tensor, count: int) -> Tensor:
    """Scale the `total` of `count` terms, so that its noise does not grow with their number."""
    return total / count**0.5


def sum_of_terms(terms: Tensor, count: int) -> Tensor:
    """[B * count] terms -> their [B] scaled sums."""
    return terms if count == 1 else scaled_sum(terms.view(-1, count).sum(dim=1), count)


class Curves(nn.Module):
    """Q(s, a, x) as the solution of an ODE in the parameter x, scaled to [0, 1].

    Each of an action's P parts is one term of Q. All are solved in one batch of N = B * P rows,
    and each is maximised by itself.

    Each parameter of a part has a leg: a solve along it. The first leg is the paper's network. A
    later leg is *anchored*: its curve is shifted so that its peak is the Q where the previous leg
    stopped. Maximising leg by leg therefore finds the joint maximum, at a cost linear in their
    number. With more than `choice_rank` choices the first leg is anchored too, to a value that g
    gives for each choice, so that only the best choice's curve is solved.
    """

    levels: Tensor
    level_kinds: Tensor
    exists: Tensor | None
    first_choices: Tensor

    def __init__(
        self, features: int, actions: ActionCodec, options: NetworkOptions, readings: int = 0
    ) -> None:
        super().__init__()
        assert options.width is not None
        assert options.training_resolution is not None
        self.options, self.training_resolution = options, options.training_resolution
        self.solver = Solver(
            options.solver, options.solver_steps, options.rtol, options.atol, options.adjoint
        )
        self.parts, choices, legs = actions.shape
        self._anchors_first = legs == 0 or choices > options.choice_rank
        levels = torch.tensor(actions.levels).flatten(0, 1)
        self._has_levels = levels[actions.exists.ravel()].any(dim=0).tolist()
        distinct_levels, level_kinds = levels.unique(return_inverse=True)
        tables = {
            "levels": levels,
            "level_kinds": level_kinds,
            "exists": None if actions.exists.all() else torch.tensor(actions.exists),
            "first_choices": torch.arange(self.parts) * choices,
        }
        for points in (options.resolution, self.training_resolution):
            off = off_level(distinct_levels, points)
            tables[f"penalties_{points}"] = torch.where(off, -torch.inf, 0.0)
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

        field_class = resolve_class(options.field, VectorField, FIELDS)
        self.fields: Any = nn.ModuleList(
            construct(field_class, "field_config", **options.field_config) for _ in range(legs)
        )
        code_size: Any = self.fields[0].code_size if legs else 1
        head = (self.parts, choices, code_size, options.choice_rank)
        self.head = ChoiceHead(features, *head, readings)
        self.handovers = nn.ModuleList(
            Handover(features, readings, leg, options.width, *head) for leg in range(1, legs)
        )

    @property
    def _acting_solver(self) -> Solver:
        return self.solver._replace(steps=self.solver.steps * self.options.acting_refinement)

    def forward(
        self,
        features: Tensor,
        choice: Tensor,
        parameters: Tensor,
        leads: list[Tensor] | None = None,
    ) -> Solution:
        """Return [B] Q of [B, P] choices with [B, P, D] parameters; unused ones must be zero.

        Each anchored leg adds to `leads` how far its [N, points] curve lies above its parameter.
        """
        q, error = self.terms(features, choice, parameters, leads)
        return Solution(sum_of_terms(q, self.parts), error)

    def terms(
        self,
        features: Tensor,
        choice: Tensor,
        parameters: Tensor,
        leads: list[Tensor] | None = None,
    ) -> Solution:
        """Like `forward`, but return the [N] terms before they are summed."""
        choice, parameters = choice.flatten(), parameters.flatten(0, 1)
        code = self.head.chosen(features, choice)
        q, error = code[:, -1], None
        for leg, field in enumerate(self.fields):
            if leg:
                code = self.handovers[leg - 1](features, choice, parameters[:, :leg], q)
            value, leg_error = field.q_at(code, parameters[:, leg], self.solver)
            if leg or self._anchors_first:
                curve = field.curve(code, self.training_resolution, self.solver)
                curve = self._allowed(curve, leg, choice)
                if leads is not None:
                    leads.append(curve - value[:, None])
                value = q + value - curve.max(dim=1).values
            q = value
            error = leg_error if error is None else error + leg_error
        return Solution(q, error)

    def first_leads(
        self, features: Tensor, legal: Tensor | None, choice: Tensor, parameters: Tensor
    ) -> Tensor:
        """Return how far [N, M] ways to begin an action lie above the given one: -inf if illegal.

        They are the choices, with each grid point of the first leg unless that is anchored.
        """
        choice = choice.flatten()
        rows = torch.arange(len(choice), device=choice.device)
        if self._anchors_first:
            values = self.head.levels(features)[:, :, None]
            taken = values[rows, choice, 0]
        else:
            codes, field, points = (
                self.head.every(features),
                self.fields[0],
                self.training_resolution,
            )
            curves = field.curve(codes.flatten(0, 1), points, self.solver)
            values = self._allowed(curves.view(len(features), -1, points), 0, None)
            values = values.view(*codes.shape[:2], points)
            taken = field.q_at(codes[rows, choice], parameters[..., 0].flatten(), self.solver).q
        if (legal := self._legal(legal, len(values))) is not None:
            values = values.masked_fill(~legal[:, :, None], -torch.inf)
        return values.flatten(1) - taken[:, None]

    @torch.no_grad()
    def best(
        self, features: Tensor, legal: Tensor | None, perturbation: Perturbation | None = None
    ) -> Selection:
        """Return the best action that is [B, P, K] `legal` (equations 8 and 9), or perturb it.

        A perturbation blurs the parameters anyway, so it searches as coarsely as training does.
        """
        points, solver = self.training_resolution, self.solver
        if perturbation is None:
            points, solver = self.options.resolution, self._acting_solver
        ascend = perturbation is None and self.options.ascent_steps > 0
        shape = (len(features), self.parts)
        rows = torch.arange(shape[0] * shape[1], device=features.device)

        if self._anchors_first:
            values = self.head.levels(features)
        else:
            codes = self.head.every(features)
            curves = self.fields[0].curve(codes.flatten(0, 1), points, solver)
            curves = self._allowed(curves.view(shape[0], -1, points), 0, None)
            curves = curves.view(*codes.shape[:2], points)
            values = curves.amax(dim=2)
            if ascend:
                levels = self.levels[:, 0].repeat(shape[0])
                peaks = self._ascend(0, codes.flatten(0, 1), curves.flatten(0, 1), levels)
                peak_x, values = (each.view_as(values) for each in peaks)
        choice = self._choose(values, legal, perturbation)
        q = values[rows, choice]

        parameters = q.new_empty(len(rows), len(self.fields))
        for leg, field in enumerate(self.fields):
            anchored = leg > 0 or self._anchors_first
            if anchored:
                if leg:
                    code = self.handovers[leg - 1](features, choice, parameters[:, :leg], q)
                else:
                    code = self.head.chosen(features, choice)
                curve = self._allowed(field.curve(code, points, solver), leg, choice)
            else:
                curve = curves[rows, choice]
            has_levels = self._has_levels[leg]
            levels = self.levels[self._row(choice), leg] if has_levels or ascend else q
            if not ascend:
                x = best_grid_point(curve)
            elif anchored:
                x, _ = self._ascend(leg, code, curve, levels)
            else:
                x = peak_x[rows, choice]
            if perturbation is not None:
                x = perturbation.parameter(x, leg, levels if has_levels else None)
            if has_levels:
                x = snap(x, levels)
            if perturbation is not None:
                nearest = (x * (points - 1)).round().long()
                q = q + curve[rows, nearest] - curve.amax(dim=1)
            parameters[:, leg] = x
        q = sum_of_terms(q, self.parts)
        return Selection(choice.view(shape), parameters.view(*shape, len(self.fields)), q)

    def _choose(
        self, values: Tensor, legal: Tensor | None, perturbation: Perturbation | None
    ) -> Tensor:
        """[N, K] values -> [N] choices."""
        legal = self._legal(legal, len(values))
        best = (values if legal is None else values.masked_fill(~legal, -torch.inf)).argmax(dim=1)
        return best if perturbation is None else perturbation.choice(best, legal, values.shape[1])

    def _legal(self, legal: Tensor | None, rows: int) -> Tensor | None:
        """[B, P, K] flags, if any -> [N, K] flags, unless every choice is allowed."""
        if legal is not None:
            return legal.flatten(0, 1)
        return None if self.exists is None else self.exists.repeat(rows // self.parts, 1)

    def _row(self, choice: Tensor) -> Tensor:
        """[N] choices -> their rows in the tables of all the parts' choices."""
        if self.parts == 1:
            return choice
        return (choice.view(-1, self.parts) + self.first_choices).flatten()

    def _allowed(self, curve: Tensor, leg: int, choice: Tensor | None) -> Tensor:
        """Rule out the points that a discretised parameter cannot take.

        Curves are [N, points] for [N] choices, or [B, P * K, points] for all of them.
        """
        if not self._has_levels[leg]:
            return curve
        penalties = getattr(self, f"penalties_{curve.shape[-1]}")
        rows = slice(None) if choice is None else self._row(choice)
        return curve + penalties[self.level_kinds[rows, leg]]

    def _ascend(
        self, leg: int, code: Tensor, curve: Tensor, levels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Refine the best points of [N, points] curves where the parameter is continuous."""
        start, reach = best_grid_point(curve), 0.5 / (curve.shape[1] - 1)
        steps = self.options.ascent_steps
        x, q = projected_ascent(
            self.fields[leg], code, start, self._acting_solver, steps=steps, reach=reach
        )
        return torch.where(levels > 0, start, x), torch.where(levels > 0, curve.amax(dim=1), q)
