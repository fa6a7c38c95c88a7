"""The interface of a vector field, and the solves that work for any."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.node.solvers import Solver, interpolate, odeint, rk4, step_means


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
        _, f_q = self._rk4(start, torch.full_like(start[:, :1], 1 / solver.steps), solver.steps)
        rises = torch.cat([start[:, -1:], step_means(f_q.T).T / solver.steps], dim=1)
        return interpolate(rises.cumsum(dim=1), f_q[:, ::4], points)

    def _flow(self, start: Tensor, length: Tensor, solver: Solver) -> tuple[Tensor, Tensor | None]:
        """[N, S] state and [N, 1] lengths -> the [N, S] state there, and Q's [N] error."""
        if solver.method != "fused":
            return odeint(self, start, length, solver, nodes=2)[-1], None
        size = length / solver.steps
        derivative, f_q = self._rk4(start, size, solver.steps)
        # The rate at a step's end, in place of its last stage, gives a method of third order.
        gaps = f_q[:, 3::4] - f_q[:, 4::4]
        return torch.addcmul(start, length, derivative), gaps.abs().sum(dim=1) * size[:, 0] / 6

    def _rk4(self, start: Tensor, size: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """Take `steps` of [N, 1] `size`. A field may override this to use cheaper coordinates.

        Returns:
            The [N, S] mean derivative, and [N, 4 * steps + 1] f_Q at every stage and at the end.
        """
        rates = rk4(self, lambda y, rate, reach: y.addcmul(size, rate, value=reach), start, steps)
        return step_means(rates).mean(dim=0), rates[..., -1].T
