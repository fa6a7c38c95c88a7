"""The NODE Q-network: equations 4 to 9, for any number of parameters per choice."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.encoders import DefaultEncoder
from rllib_nodeq.nn.node.fields import FIELDS, Solution, VectorField
from rllib_nodeq.nn.node.heads import ChoiceHead, Handover
from rllib_nodeq.nn.node.maximize import best_grid_point, off_level, projected_ascent, snap
from rllib_nodeq.nn.node.options import NetworkOptions
from rllib_nodeq.nn.node.solvers import Solver
from rllib_nodeq.nn.normalization import Normalizer
from rllib_nodeq.options import resolve_class
from rllib_nodeq.spaces import ActionCodec, ObservationCodec


class Selection(NamedTuple):
    """[B] choices, [B, D] parameters in [0, 1], and their [B] Q."""

    choice: Tensor
    parameters: Tensor
    q: Tensor


class Detour(NamedTuple):
    """A departure from the greedy action. Whatever follows a changed part adapts to it.

    Attributes:
        noise: [B, D] added to the best parameters.
        replace: [B, 1 + D] flags: take the choice, or a parameter, from `uniform` instead.
        uniform: [B, 1 + D] numbers in [0, 1).
    """

    noise: Tensor
    replace: Tensor | None = None
    uniform: Tensor | None = None


class NodeQNetwork(nn.Module):
    """Q(s, a, x) as the solution of an ODE in the parameter x, scaled to [0, 1].

    Each parameter has a leg: a solve along it. The first leg is the paper's network. A later leg
    is *anchored*: its curve is shifted so that its peak is the Q where the previous leg stopped.
    Maximising leg by leg therefore finds the joint maximum, at a cost linear in their number.
    With more than `choice_rank` choices the first leg is anchored too, to a value that g gives
    for each choice, so that only the best choice's curve is solved.

    Observations are [B, size] rows from `self.observations`; Q is in units of
    `self.normalizer.value_scale`. Training may widen the gaps between actions' values by a factor
    of `1 / (1 - self.action_gap)`.
    """

    action_gap: Tensor
    levels: Tensor
    level_kinds: Tensor
    mask_columns: Tensor | None

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        options: NetworkOptions | None = None,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        self.options = options = options or NetworkOptions.parse({})
        self.observations = ObservationCodec(observation_space)
        self.actions = ActionCodec(action_space, options.parameter_map)
        self.solver = Solver(
            options.solver, options.solver_steps, options.rtol, options.atol, options.adjoint
        )
        choices, legs = self.actions.num_choices, self.actions.max_parameters
        self._anchors_first = legs == 0 or choices > options.choice_rank
        self._has_levels = [bool(column.any()) for column in self.actions.levels.T]
        columns = self.observations.mask_columns(self.actions.choice_shape)
        levels = torch.tensor(self.actions.levels)
        distinct_levels, level_kinds = levels.unique(return_inverse=True)
        tables = {
            "mask_columns": None if columns is None else torch.tensor(columns),
            "levels": levels,
            "level_kinds": level_kinds,
        }
        for points in (options.resolution, options.training_resolution):
            off = off_level(distinct_levels, points)
            tables[f"penalties_{points}"] = torch.where(off, -torch.inf, 0.0)
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)
        self.register_buffer("action_gap", torch.zeros(()))

        encoder = _build_encoder(observation_space, options)
        self.takes_raw_observations = getattr(encoder, "takes_raw_observations", False)
        scales = options.normalize_observations and not self.takes_raw_observations
        self.normalizer, self.encoder = Normalizer(self.observations.size, scales), encoder
        features = self._feature_size()
        field_class = resolve_class(options.field, VectorField, FIELDS)
        self.fields: Any = nn.ModuleList(
            _build(field_class, "field_config", **options.field_config) for _ in range(legs)
        )
        code_size: Any = self.fields[0].code_size if legs else 1
        head = (choices, code_size, options.choice_rank)
        self.head = ChoiceHead(features, *head)
        self.handovers = nn.ModuleList(
            Handover(features, leg, options.width, *head) for leg in range(1, legs)
        )

    def resized(self, observation_space: spaces.Space) -> "NodeQNetwork":
        """Return a copy for raw observations of other sizes, which the same weights must read."""
        with torch.random.fork_rng(devices=[]):
            copy = NodeQNetwork(observation_space, self.action_space, self.options)
        unused = {
            f"normalizer.{name}": copy.normalizer.get_buffer(name) for name in ("mean", "gain")
        }
        try:
            copy.load_state_dict(self.state_dict() | unused)
        except RuntimeError:
            raise NodeQError("The environment's observations do not fit the policy.") from None
        return copy

    @torch.no_grad()
    def _feature_size(self) -> int:
        self.encoder.eval()
        features = self._features(torch.zeros(2, self.observations.size))
        self.encoder.train()
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            raise NodeQError("An encoder must return one tensor of shape [batch, features].")
        return features.shape[1]

    def _features(self, rows: Tensor) -> Tensor:
        return self.encoder(self.observations.unflatten(self.normalizer(rows)))

    def forward(self, rows: Tensor, choice: Tensor, parameters: Tensor) -> Solution:
        """Return [B] Q of [B] choices with [B, D] parameters; unused ones must be zero."""
        features = self._features(rows)
        code = self.head.chosen(features, choice)
        q, error = code[:, -1], None
        for leg, field in enumerate(self.fields):
            if leg:
                code = self.handovers[leg - 1](features, choice, parameters[:, :leg], q)
            value, leg_error = field.q_at(code, parameters[:, leg], self.solver)
            if leg or self._anchors_first:
                curve = field.curve(code, self.options.training_resolution, self.solver)
                value = q + value - self._allowed(curve, leg, choice).max(dim=1).values
            q = value
            error = leg_error if error is None else error + leg_error
        return Solution(q, error)

    def legal(self, rows: Tensor) -> Tensor | None:
        """Return [B, K] flags of the legal choices, or None if the task has no mask."""
        return None if self.mask_columns is None else (rows[:, self.mask_columns] != 0).all(dim=2)

    @torch.inference_mode()
    def act(self, rows: np.ndarray, detour: Detour | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Like `select`, from and to arrays on the CPU: [B] choices and [B, D] parameters."""
        observations = torch.from_numpy(rows)
        legal = self.legal(observations)
        if legal is not None and not legal.any(dim=1).all():
            raise NodeQError(
                "The observation's action_mask allows no choice. Keep one legal, such as a no-op, "
                "or end the episode."
            )
        choices, parameters, _ = self.select(observations, detour, legal)
        return choices.numpy(), parameters.numpy()

    def rank_choices(self, row: np.ndarray, count: int) -> list[tuple[int, np.ndarray]]:
        """Return the best `count` legal choices for one row, each with its best [D] parameters."""
        rows = torch.from_numpy(row)[None]
        legal = self.legal(rows)
        if legal is None:
            legal = torch.ones(1, self.actions.num_choices, dtype=torch.bool)
        ranking: list[tuple[int, np.ndarray]] = []
        while len(ranking) < count and legal.any():
            choice, parameters, _ = self.select(rows, legal=legal)
            ranking.append((int(choice), parameters[0].numpy()))
            legal[0, choice] = False
        return ranking

    @torch.no_grad()
    def select(
        self, rows: Tensor, detour: Detour | None = None, legal: Tensor | None = None
    ) -> Selection:
        """Return the best legal action (equations 8 and 9), or a `detour` from it.

        A detour blurs the parameters anyway, so it searches the coarser training grid.
        """
        options = self.options
        points = options.resolution if detour is None else options.training_resolution
        ascend = detour is None and options.ascent_steps > 0
        features = self._features(rows)
        batch = torch.arange(len(rows), device=rows.device)

        if self._anchors_first:
            values = self.head.levels(features)
        else:
            codes = self.head.every(features)
            curves = self.fields[0].curve(codes.flatten(0, 1), points, self.solver)
            curves = self._allowed(curves.view(*codes.shape[:2], points), 0, slice(None))
            values = curves.amax(dim=2)
            if ascend:
                levels = self.levels[:, 0].repeat(len(rows))
                peaks = self._ascend(0, codes.flatten(0, 1), curves.flatten(0, 1), levels)
                peak_x, values = (each.view_as(values) for each in peaks)
        choice = self._choose(values, self.legal(rows) if legal is None else legal, detour)
        q = values[batch, choice]

        parameters = q.new_empty(len(rows), len(self.fields))
        for leg, field in enumerate(self.fields):
            anchored = leg > 0 or self._anchors_first
            if anchored:
                if leg:
                    code = self.handovers[leg - 1](features, choice, parameters[:, :leg], q)
                else:
                    code = self.head.chosen(features, choice)
                curve = self._allowed(field.curve(code, points, self.solver), leg, choice)
            else:
                curve = curves[batch, choice]
            if not ascend:
                x = best_grid_point(curve)
            elif anchored:
                x, _ = self._ascend(leg, code, curve, self.levels[choice, leg])
            else:
                x = peak_x[batch, choice]
            if detour is not None:
                x = self._divert(x, leg, choice, detour)
            if self._has_levels[leg]:
                x = snap(x, self.levels[choice, leg])
            if detour is not None:
                nearest = (x * (points - 1)).round().long()
                q = q + curve[batch, nearest] - curve.amax(dim=1)
            parameters[:, leg] = x
        return Selection(choice, parameters, q)

    def _allowed(self, curve: Tensor, leg: int, choice: Tensor | slice) -> Tensor:
        """Rule out the points of [..., P] curves that a discretised parameter cannot take."""
        if not self._has_levels[leg]:
            return curve
        penalties = getattr(self, f"penalties_{curve.shape[-1]}")
        return curve + penalties[self.level_kinds[choice, leg]]

    def _ascend(
        self, leg: int, code: Tensor, curve: Tensor, levels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Refine the best points of [N, P] curves where the parameter is continuous."""
        start, reach = best_grid_point(curve), 0.5 / (curve.shape[1] - 1)
        steps = self.options.ascent_steps
        x, q = projected_ascent(
            self.fields[leg], code, start, self.solver, steps=steps, reach=reach
        )
        return torch.where(levels > 0, start, x), torch.where(levels > 0, curve.amax(dim=1), q)

    @staticmethod
    def _choose(values: Tensor, legal: Tensor | None, detour: Detour | None) -> Tensor:
        best = (values if legal is None else values.masked_fill(~legal, -torch.inf)).argmax(dim=1)
        if detour is None or detour.replace is None or detour.uniform is None:
            return best
        if legal is None:
            random = (detour.uniform[:, 0] * values.shape[1]).long()
        else:
            ranks = legal.cumsum(dim=1)
            random = (ranks <= (detour.uniform[:, :1] * ranks[:, -1:]).long()).sum(dim=1)
        return torch.where(detour.replace[:, 0], random, best)

    def _divert(self, x: Tensor, leg: int, choice: Tensor, detour: Detour) -> Tensor:
        x = (x + detour.noise[:, leg]).clamp_(0, 1)
        if detour.replace is None or detour.uniform is None:
            return x
        random = detour.uniform[:, leg + 1]
        if self._has_levels[leg]:
            # Rounding alone would pick the two end levels half as often as the rest.
            levels = self.levels[choice, leg]
            random = torch.where(levels > 1, (random * levels).floor() / (levels - 1), random)
        return torch.where(detour.replace[:, leg + 1], random, x)


def _build_encoder(space: spaces.Space, options: NetworkOptions) -> nn.Module:
    if options.encoder is None:
        return DefaultEncoder(space, options.width, options.depth)
    encoder_class = resolve_class(options.encoder, nn.Module, {})
    return _build(encoder_class, "encoder_config", space, **options.encoder_config)


def _build(module_class: type, setting: str, /, *args: Any, **kwargs: Any) -> nn.Module:
    try:
        return module_class(*args, **kwargs)
    except TypeError as error:
        raise NodeQError(
            f"Cannot build {module_class.__name__}; check {setting}: {error}"
        ) from error
