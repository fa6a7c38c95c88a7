"""RK4 on sigmoid units, v' = sigmoid(v) @ coupling + drift, as one CPU kernel with its gradient.

In torch each stage is three small operations, whose overhead is most of the time. The kernel also
keeps a few rows in cache through all their stages, and stores no stage for the gradient.
"""

from typing import Any

import numpy as np
import torch
from numpy import float32
from torch import Tensor

from nodeq_envs.jit import compiled
from rllib_nodeq.nn.node.solvers import STAGE_REACH, STAGE_WEIGHTS, rk4, step_means

_ROWS = 32
_REACH, _WEIGHTS = np.array(STAGE_REACH, float32), np.array(STAGE_WEIGHTS, float32)
# Not all of fastmath: a NaN must stay one.
_kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc", "arcp"})


def integrate(
    inputs: Tensor, coupling: Tensor, drift: Tensor, read_out: Tensor, size: Tensor, steps: int
) -> tuple[Tensor, Tensor]:
    """Take `steps` of [N, 1] `size` from [N, H] `inputs`.

    Returns:
        The units' [N, H] mean output, and [N, 4 * steps + 1] `read_out`s of it at every stage.
    """
    is_plain = not (size.requires_grad or torch.compiler.is_compiling())
    if is_plain and inputs.is_cpu and inputs.dtype == torch.float32:
        return _Kernel.apply(inputs, coupling, drift, read_out, size, steps)

    def move(inputs: Tensor, rate: Tensor, reach: float) -> Tensor:
        return torch.addcmul(inputs, size, torch.addmm(drift, rate, coupling), value=reach)

    rates = rk4(torch.sigmoid, move, inputs, steps)
    return step_means(rates).mean(dim=0), (rates @ read_out).T


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> tuple[Tensor, ...]:
        context.arguments = (*map(_array, arguments[:-1]), arguments[-1])
        return tuple(map(torch.from_numpy, _forward(*context.arguments)))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        arrays = _backward(*context.arguments, *map(_array, gradients))
        return *map(torch.from_numpy, arrays), None, None


def _array(values: Tensor) -> np.ndarray:
    return values.detach().contiguous().numpy()


@_kernel
def _sigmoid(x: Any) -> Any:
    """Right to 1e-6. Unlike a call to exp, this vectorises."""
    limit, one = float32(16), float32(1)
    t = (limit if x > limit else -limit if x < -limit else x) * float32(-1 / 32)
    rise = float32(0)  # exp(t) - 1, by its series, and then for t doubled five times.
    for order in range(5, 0, -1):
        rise = (one + rise) * t * float32(1 / order)
    for _ in range(5):
        rise *= rise + float32(2)
    return one / (rise + float32(2))


@_kernel
def _stages(inputs: Any, coupling: Any, drift: Any, size: Any, steps: int) -> tuple[Any, Any]:
    """Return [4 * steps + 1, B, H] outputs, and the [4 * steps, B, H] rates that move them on."""
    rows, units = inputs.shape
    outputs = np.empty((4 * steps + 1, rows, units), float32)
    drivers = np.empty((4 * steps, rows, units), float32)
    state, moved = inputs.copy(), inputs.copy()
    for stage in range(4 * steps + 1):
        flat, now = moved.ravel(), outputs[stage].ravel()
        for i in range(len(flat)):
            now[i] = _sigmoid(flat[i])
        if stage == 4 * steps:
            break
        driver, is_last = drivers[stage].ravel(), stage % 4 == 3
        for i in range(len(flat)):
            driver[i] = now[i] * (_WEIGHTS[3] if is_last else float32(1))
        for back in range(3 if is_last else 0):
            earlier = outputs[stage - 3 + back].ravel()
            for i in range(len(flat)):
                driver[i] += _WEIGHTS[back] * earlier[i]
        np.dot(drivers[stage], coupling, moved)
        for row in range(rows):
            reach = size[row, 0] * _REACH[stage % 4]
            for unit in range(units):
                moved[row, unit] = state[row, unit] + reach * (moved[row, unit] + drift[unit])
        if is_last:
            state = moved.copy()
    return outputs, drivers


@_kernel
def _forward(
    inputs: Any, coupling: Any, drift: Any, read_out: Any, size: Any, steps: int
) -> tuple[Any, Any]:
    mean, read = np.zeros_like(inputs), np.empty((len(inputs), 4 * steps + 1), float32)
    for first in range(0, len(inputs), _ROWS):
        rows = slice(first, first + _ROWS)
        outputs, drivers = _stages(inputs[rows], coupling, drift, size[rows], steps)
        for stage in range(4 * steps + 1):
            for row, value in enumerate(outputs[stage] @ read_out):
                read[first + row, stage] = value
        own = mean[rows].ravel()
        for step in range(steps):
            driver = drivers[4 * step + 3].ravel()
            for i in range(len(own)):
                own[i] += driver[i] / float32(steps)
    return mean, read


@_kernel
def _backward(
    inputs: Any,
    coupling: Any,
    drift: Any,
    read_out: Any,
    size: Any,
    steps: int,
    d_mean: Any,
    d_read: Any,
) -> tuple[Any, Any, Any, Any]:
    """Run the stages again, and then back. `d_x` is the loss's gradient with respect to x."""
    d_inputs, d_coupling = np.zeros_like(inputs), np.zeros_like(coupling)
    d_drift, d_read_out, reverse = np.zeros_like(drift), np.zeros_like(drift), coupling.T.copy()
    for first in range(0, len(inputs), _ROWS):
        rows = slice(first, first + _ROWS)
        outputs, drivers = _stages(inputs[rows], coupling, drift, size[rows], steps)
        _, count, units = drivers.shape
        d_state, d_velocities = d_inputs[rows], np.empty_like(drivers)
        d_driver = np.zeros((count, units), float32)
        d_step, d_moved = d_driver.copy(), d_driver.copy()  # `d_step` is of a step's mean.
        for stage in range(4 * steps, -1, -1):
            weight, now = _WEIGHTS[stage % 4], outputs[stage]
            for row in range(count if stage % 4 == 3 else 0):
                for unit in range(units):
                    share = d_mean[first + row, unit] / float32(steps)
                    d_step[row, unit], d_driver[row, unit] = d_driver[row, unit] + share, 0
            for row in range(count):
                d_value = d_read[first + row, stage]
                for unit in range(units):
                    output = now[row, unit]
                    d_output = d_value * read_out[unit] + d_driver[row, unit]
                    d_output += weight * d_step[row, unit]
                    d_moved[row, unit] = d_output * output * (float32(1) - output)
                for unit in range(units):
                    d_state[row, unit] += d_moved[row, unit]
                    d_read_out[unit] += d_value * now[row, unit]
            if stage == 0:
                break
            # A step's last move is the new state, so all that came later flows through it.
            d_move, d_velocity = d_moved if stage % 4 else d_state, d_velocities[stage - 1]
            for row in range(count):
                reach = size[first + row, 0] * _REACH[(stage - 1) % 4]
                for unit in range(units):
                    d_velocity[row, unit] = reach * d_move[row, unit]
                    d_drift[unit] += reach * d_move[row, unit]
            np.dot(d_velocity, reverse, d_driver)
        d_coupling += drivers.reshape(-1, units).T @ d_velocities.reshape(-1, units)
    return d_inputs, d_coupling, d_drift, d_read_out
