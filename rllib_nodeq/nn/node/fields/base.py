"""The interface of a vector field, and the solves that work for any."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.node.solvers import Solver, Step, interpolate, odeint, rk4


class Solution(NamedTuple):
    """[N] Q at the end of a solve, and the solver's estimate of its error if it makes one."""

    q: Tensor
    error: Tensor | None = None


class VectorField(nn.Module):
    """An autonomous field over a state whose last coordinate is Q, for x in [0, 1].

    A subclass sets `code_size` and implements `forward`; the solvers do the rest.

    Attributes:
        code_size: How many numbers C the encoder gives for each choice.
    """

    code_size: int

    def forward(self, state: Tensor) -> Tensor:
        """[N, S] state -> [N, S] derivative with respect to x."""
        raise NotImplementedError

    def initial_state(self, code: Tensor) -> Tensor:
        """[N, C] code -> [N, S] state at x = 0 (equation 4)."""
        return code

    def q_at(self, code: Tensor, x: Tensor, solver: Solver) -> Solution:
        """Return Q at each row's own [N] x (equation 7)."""
        state, error = self._flow(self.initial_state(code), x[:, None], solver)
        return Solution(state[:, -1], error)

    def q_and_slope(self, code: Tensor, x: Tensor, solver: Solver) -> tuple[Tensor, Tensor]:
        """Return [N] Q and [N] f_Q, which is dQ/dx, at each row's x."""
        state, _ = self._flow(self.initial_state(code), x[:, None], solver)
        return state[:, -1], self(state)[:, -1]

    def curve(self, code: Tensor, points: int, solver: Solver) -> Tensor:
        """Return [N, points] Q on an even grid over [0, 1], from one solve."""
        start = self.initial_state(code)
        if solver.method != "fused":
            states = odeint(self, start, start.new_ones(()), solver, solver.segments + 1)
            slopes = self(states.flatten(0, 1))[:, -1].view(len(states), -1)
            return interpolate(states[..., -1].T, slopes.T, points)
        first, steps = self._rk4(start, 1 / solver.steps, solver.steps)
        rates = [rate for step in steps for rate in (step.mean, step.end)]
        f_q = self._q_derivatives([first, *rates]).T
        rises = torch.cat([start[:, -1:], f_q[:, 1::2] / solver.steps], dim=1)
        return interpolate(rises.cumsum(dim=1), f_q[:, ::2], points)

    def _flow(self, start: Tensor, length: Tensor, solver: Solver) -> tuple[Tensor, Tensor | None]:
        """[N, S] state and [N, 1] lengths -> the [N, S] state there, and Q's [N] error."""
        if solver.method != "fused":
            return odeint(self, start, length, solver, nodes=2)[-1], None
        size = length / solver.steps
        means, lasts, ends = zip(*self._rk4(start, size, solver.steps)[1], strict=True)
        state = torch.addcmul(start, length, self._derivative(torch.stack(means).mean(dim=0)))
        gaps = self._q_derivatives(lasts) - self._q_derivatives(ends)
        return state, gaps.abs().sum(dim=0) * size[:, 0] / 6

    # A field may integrate in cheaper coordinates by overriding the next three together.

    def _rk4(
        self, start: Tensor, size: Tensor | float, steps: int
    ) -> tuple[Tensor, Iterator[Step]]:
        """Return the first rate, and `steps` RK4 steps of one `size`, or of [N, 1] sizes."""
        first = self(start)
        return first, rk4(self, lambda y, rate, part: y + rate * (size * part), start, first, steps)

    def _derivative(self, rate: Tensor) -> Tensor:
        """[N, R] rate -> [N, S] derivative of the state."""
        return rate

    def _q_derivatives(self, rates: Sequence[Tensor]) -> Tensor:
        """T rates, each [N, R] -> [T, N] derivatives of Q."""
        return torch.stack([rate[:, -1] for rate in rates])
