"""Integrating y' = f(y) along the parameter x, from 0 to at most 1."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rllib_nodeq.errors import NonFiniteError

# Nodes at which an adaptive solver reports its state; Hermite cubics fill in between.
_ADAPTIVE_SEGMENTS = 64
_MAX_ADAPTIVE_STEPS, _MIN_ADAPTIVE_STEP = 2000, 1e-12
#: Of RK4's four stages: the share of a step that follows each, and its weight in the step's mean.
STAGE_REACH, STAGE_WEIGHTS = (0.5, 0.5, 1.0, 1.0), (1 / 6, 1 / 3, 1 / 3, 1 / 6)


class Solver(NamedTuple):
    """How to integrate: `fused` is our fixed-step RK4, the other methods are torchdiffeq's."""

    method: str = "fused"
    steps: int = 8
    rtol: float = 1e-6
    atol: float = 1e-6
    adjoint: bool = False

    @property
    def segments(self) -> int:
        """The number of equal intervals at whose ends the state is known."""
        return _ADAPTIVE_SEGMENTS if self.method == "dopri5" else self.steps


def rk4(
    rate: Callable[[Tensor], Tensor],
    move: Callable[[Tensor, Tensor, float], Tensor],
    state: Tensor,
    steps: int,
) -> Tensor:
    """Return [4 * steps + 1, N, R] rates: at the classical Runge-Kutta stages, and at the end.

    Args:
        rate: What drives the state: its derivative, or something that is affine in.
        move: `move(state, rate, reach)` advances by that fraction of a step.
        state: [N, S] initial state.
        steps: How many steps to take.
    """
    rates = [rate(state)]
    for _ in range(steps):
        for reach in STAGE_REACH[:3]:
            rates.append(rate(move(state, rates[-1], reach)))
        state = move(state, _step_mean(*rates[-4:]), STAGE_REACH[3])
        rates.append(rate(state))
    return torch.stack(rates)


def step_means(rates: Tensor) -> Tensor:
    """[4 * steps + 1, ...] rates -> [steps, ...] means, by which each step moves the state."""
    return _step_mean(*rates[:-1].unflatten(0, (-1, 4)).unbind(1))


def _step_mean(first: Tensor, second: Tensor, third: Tensor, last: Tensor) -> Tensor:
    return torch.lerp(second, third, 0.5).lerp(torch.lerp(first, last, 0.5), 2 * STAGE_WEIGHTS[0])


def odeint(field: nn.Module, state: Tensor, length: Tensor, solver: Solver, nodes: int) -> Tensor:
    """Integrate with torchdiffeq: [N, S] state and [N, 1] lengths -> [nodes, N, S] states.

    Rescaling x lets each row stop at its own length.
    """
    import torchdiffeq  # Slow to import, and the default solver does without it.

    def derivative(_: Tensor, y: Tensor) -> Tensor:
        return length * field(y)

    options: dict[str, Any] = {"step_size": 1 / solver.steps}
    if solver.method == "dopri5":
        # The default norm averages over the batch, which lets single rows miss the tolerance.
        options = {"norm": lambda error: error.abs().max()}
        vars(derivative).update(callback_step=_watchdog(), callback_step_adjoint=_watchdog())
    integrate = torchdiffeq.odeint
    if solver.adjoint and torch.is_grad_enabled():
        parameters = tuple(field.parameters())
        integrate = functools.partial(torchdiffeq.odeint_adjoint, adjoint_params=parameters)
    times = torch.linspace(0, 1, nodes, dtype=state.dtype, device=state.device)
    tolerances = {"rtol": solver.rtol, "atol": solver.atol}
    return integrate(derivative, state, times, method=solver.method, options=options, **tolerances)


def _watchdog() -> Callable[[Tensor, Any, Tensor], None]:
    """Return a check of each adaptive step. torchdiffeq would fail an assertion, or never end."""
    steps = itertools.count(1)

    def check(_: Tensor, state: Tensor | tuple[Tensor, ...], size: Tensor) -> None:
        parts = state if isinstance(state, tuple) else (state,)
        healthy = size > _MIN_ADAPTIVE_STEP and all(part.isfinite().all() for part in parts)
        if not healthy or next(steps) > _MAX_ADAPTIVE_STEPS:
            raise NonFiniteError(
                f"The vector field is NaN, infinite or too stiff for {_MAX_ADAPTIVE_STEPS:,} steps "
                "of dopri5. Lower lr, loosen rtol and atol, or check a custom encoder or field."
            )

    return check


def interpolate(values: Tensor, slopes: Tensor, points: int) -> Tensor:
    """Resample [N, M] values and slopes, evenly spaced on [0, 1], to [N, points] by cubics."""
    weights = _hermite_weights(values.shape[1], points, values.dtype, values.device)
    return torch.cat([values, slopes], dim=1) @ weights


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)  # Training reuses what acting has cached.
def _hermite_weights(nodes: int, points: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[2 * nodes, points] cubic Hermite basis: the values' weights, then the slopes'."""
    offset = torch.linspace(0, nodes - 1, points, dtype=dtype) - torch.arange(nodes)[:, None]
    distance = offset.abs().clamp(max=1)
    fade = (1 - distance) ** 2
    return torch.cat([fade * (1 + 2 * distance), fade * offset / (nodes - 1)]).to(device)
