"""A linear vector field, solved in closed form."""

import math

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.node.fields.base import Solution, VectorField
from rllib_nodeq.nn.node.solvers import Solver


class LinearField(VectorField):
    """The field y' = A y: h is a bank of rotations, and Q moves with a fixed read-out of h.

    Its flow exp(A x) is shared by the whole batch, so Q on a grid is one matrix product. It is
    always solved exactly, whichever solver is asked for.

    A code is [head start, h, level]. The initial state is h after flowing for the head start,
    which slides the whole curve along x: a peak that moves with the observation then takes one
    smooth output of the encoder, instead of one oscillating output per rotation.

    Args:
        rotations: The number of planes in h. Their frequencies are learned.
        spacing: The initial gap between frequencies, in radians over the parameter's range.
    """

    _HEAD_START_GAIN = 0.3

    read_out: Tensor
    phases: Tensor
    planes: Tensor

    def __init__(self, rotations: int = 16, spacing: float = 1.5 * math.pi) -> None:
        super().__init__()
        self.code_size = 2 * rotations + 2
        order = torch.arange(rotations)
        self.frequencies = nn.Parameter(spacing * (order + 0.5))
        # Fast rotations count for less, so that the curve's broad shape is learned first.
        weights = 0.25 / (1 + order)
        self.register_buffer("read_out", torch.cat([weights, weights, torch.ones(1)]))
        # With these, one cosine gives every plane's cosine and sine, and a one for the level.
        phases = torch.tensor([0.0] * rotations + [-math.pi / 2] * rotations + [0.0])
        planes = nn.functional.pad(torch.eye(rotations).repeat(1, 2), (0, 1))
        self.register_buffer("phases", phases, persistent=False)
        self.register_buffer("planes", planes, persistent=False)
        self._grid_cache: tuple[Tensor, Tensor] | None = None

    def forward(self, state: Tensor) -> Tensor:
        """[N, S] state -> [N, S] derivative."""
        first, second = state[:, :-1].chunk(2, dim=1)
        turn = self.frequencies * second
        f_q = turn @ self.read_out[: len(self.frequencies)]
        return torch.cat([turn, -self.frequencies * first, f_q[:, None]], dim=1)

    def initial_state(self, code: Tensor) -> Tensor:
        """[N, C] code -> [N, S] state at x = 0."""
        amplitudes = self._amplitudes(code)
        q = amplitudes @ self._waves(code.new_zeros(1, 1)).T
        return torch.cat([amplitudes[:, :-1], q], dim=1)

    def q_at(self, code: Tensor, x: Tensor, solver: Solver) -> Solution:
        """Return the exact Q at each row's [N] x."""
        head_start, amplitudes = code.split([1, self.code_size - 1], dim=1)
        waves = self._waves(torch.add(x[:, None], head_start, alpha=self._HEAD_START_GAIN))
        return Solution((amplitudes * waves).sum(dim=1))

    def q_and_slope(self, code: Tensor, x: Tensor, solver: Solver) -> tuple[Tensor, Tensor]:
        """Return the exact [N] Q and [N] dQ/dx."""
        amplitudes, waves = self._amplitudes(code), self._waves(x[:, None])
        slope = (self(amplitudes) * waves)[:, :-1].sum(dim=1)
        return (amplitudes * waves).sum(dim=1), slope

    def curve(self, code: Tensor, points: int, solver: Solver) -> Tensor:
        """Return the exact [N, points] Q on an even grid."""
        return self._amplitudes(code) @ self._grid_waves(points)

    def _amplitudes(self, code: Tensor) -> Tensor:
        """[N, C] code -> [N, S] weights of the waves: h at x = 0, then the level."""
        rotations = len(self.frequencies)
        head_start, first, second, level = code.split([1, rotations, rotations, 1], dim=1)
        angles = head_start * (self.frequencies * self._HEAD_START_GAIN)
        cos, sin = angles.cos(), angles.sin()
        turned = [
            (first * cos).addcmul_(second, sin),
            (second * cos).addcmul_(first, sin, value=-1),
        ]
        return torch.cat([*turned, level], dim=1)

    def _waves(self, x: Tensor) -> Tensor:
        """[M, 1] x -> [M, S] read-outs of Q there."""
        return torch.addcmul(self.phases, x, self.frequencies @ self.planes).cos() * self.read_out

    def _grid_waves(self, points: int) -> Tensor:
        """[S, points] waves on an even grid, kept between calls while acting."""
        frequencies = self.frequencies
        # Comparing values would make an accelerator wait, and there recomputing is cheap.
        eager = not torch.compiler.is_compiling()
        cacheable = eager and frequencies.is_cpu and torch.is_inference_mode_enabled()
        if cacheable and self._grid_cache is not None:
            known, waves = self._grid_cache
            if (
                waves.shape[1] == points
                and known.dtype == frequencies.dtype
                and known.equal(frequencies)
            ):
                return waves
        grid = torch.linspace(0, 1, points, dtype=frequencies.dtype, device=frequencies.device)
        waves = self._waves(grid[:, None]).T
        if cacheable:
            self._grid_cache = (frequencies.clone(), waves.contiguous())
        return waves
