"""The paper's two ways to find the best parameter (equation 8)."""

import torch
from torch import Tensor

from rllib_nodeq.nn.node.fields import VectorField
from rllib_nodeq.nn.node.solvers import Solver


def best_grid_point(curve: Tensor) -> Tensor:
    """[N, P] Q on an even grid over [0, 1] -> the [N] x of each row's highest point."""
    return curve.argmax(dim=1).to(curve.dtype) / (curve.shape[1] - 1)


def projected_ascent(
    field: VectorField, code: Tensor, x: Tensor, solver: Solver, *, steps: int, reach: float
) -> tuple[Tensor, Tensor]:
    """Algorithm 1: climb along f_Q from [N] x, staying in [0, 1]. Return [N] x and [N] Q.

    The paper's fixed rate would depend on the units of Q. Here each row's first step has length
    `reach`, later rates come from the secant of f_Q, and a step that lowers Q is undone.
    """
    q, slope = field.q_and_slope(code, x, solver)
    tiny = torch.finfo(x.dtype).eps
    rate = reach / (slope.abs() + tiny)
    for _ in range(steps):
        trial = (x + (rate * slope).clamp(-reach, reach)).clamp(0, 1)
        trial_q, trial_slope = field.q_and_slope(code, trial, solver)
        secant = (trial - x) / (slope - trial_slope)
        concave, better = secant.isfinite() & (secant > 0), trial_q >= q
        fallback = torch.where(concave, torch.minimum(secant, rate / 2), rate / 2)
        rate = torch.where(better, torch.where(concave, secant, rate * 2), fallback)
        x, q = torch.where(better, trial, x), torch.where(better, trial_q, q)
        slope = torch.where(better, trial_slope, slope)
    return x, q


def snap(x: Tensor, levels: Tensor) -> Tensor:
    """Move each x to the nearest of its `levels` evenly spaced values; 0 levels leaves it be."""
    gaps = (levels - 1).clamp(min=0)
    return torch.where(levels > 0, (x * gaps).round() / gaps.clamp(min=1), x)


def off_level(levels: Tensor, points: int) -> Tensor:
    """[...] levels -> [..., points] flags of the grid points that stand for no allowed value."""
    index = torch.arange(points, device=levels.device)
    return (snap(index / (points - 1), levels[..., None]) * (points - 1)).round() != index
