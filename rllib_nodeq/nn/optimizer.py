"""Gradient steps with as few operations as autograd allows, for any network."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.optim.adam import adam


def flatten_parameters(parameters: list[nn.Parameter]) -> Tensor:
    """Make `parameters` views of one vector, each with the layout that it had, and return that."""
    vector = torch.cat([_flat(each.detach(), each) for each in parameters])
    for each, piece in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        each.data = piece.as_strided(each.shape, each.stride())
    return vector


def _flat(values: Tensor, parameter: Tensor) -> Tensor:
    """Flatten `values` in the order in which `parameter` lies in memory, such as channels last."""
    if not parameter.is_contiguous():
        values = values.permute(parameter.dim_order())
    return values.reshape(-1)


class FlatAdam:
    """Adam and gradient clipping on one flat vector. A step never waits for its device.

    Args:
        parameters: Already on their device. Frozen ones are left out.
        grad_clip: The largest global norm of a gradient.
        replicas: How many processes train data-parallel. Gradients are averaged over them.
        betas: Adam's.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        grad_clip: float | None,
        replicas: int = 1,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self._parameters = [each for each in parameters if each.requires_grad]
        self._grad_clip, self._replicas = grad_clip, replicas
        self.weights = weights = flatten_parameters(self._parameters)
        weights.grad = self._gradient = torch.zeros_like(weights)
        # The rate is a tensor, so that a CUDA graph sees it change.
        self.lr = weights.new_zeros(())
        self._state = {
            "exp_avg": torch.zeros_like(weights),
            "exp_avg_sq": torch.zeros_like(weights),
            "step": weights.new_zeros(()),
        }
        self._betas = betas

    def step(self, loss: Tensor) -> Tensor:
        """Take one step down `loss`, and return the norm of its gradient."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat(list(map(_flat, gradients, self._parameters)), out=self._gradient)
        if self._replicas > 1:
            distributed.all_reduce(gradient.div_(self._replicas))
        norm = gradient.dot(gradient).sqrt_()
        if self._grad_clip is not None:
            gradient.div_((norm / self._grad_clip).clamp_(min=1))
        # The functional form spares the Optimizer class's hooks, and its import of the compiler.
        adam(
            [self.weights],
            [gradient],
            [self._state["exp_avg"]],
            [self._state["exp_avg_sq"]],
            [],
            [self._state["step"]],
            fused=True,
            lr=self.lr,
            beta1=self._betas[0],
            beta2=self._betas[1],
            eps=1e-8,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
        return norm

    def get_state(self) -> dict[str, np.ndarray]:
        """Return a copy of Adam's moments and count."""
        return {name: values.cpu().numpy().copy() for name, values in self._state.items()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Load in place the result of `get_state`, or torch's own Adam's states `by_parameter`."""
        if "by_parameter" in state:
            state = self._joined(state["by_parameter"])
        for name, values in self._state.items():
            values.copy_(torch.tensor(state[name]).view_as(values))

    def _joined(self, states: Mapping[int, Mapping[str, Any]]) -> dict[str, Any]:
        """A parameter that has had no gradient has no state. One state may cover them all."""
        if np.size(states.get(0, {}).get("exp_avg", ())) == len(self.weights):
            return dict(states[0])
        joined: dict[str, Any] = {}
        for name in ("exp_avg", "exp_avg_sq"):
            pieces = [
                _flat(
                    torch.tensor(states[i][name]) if i in states else torch.zeros(each.shape), each
                )
                for i, each in enumerate(self._parameters)
            ]
            joined[name] = torch.cat(pieces).numpy()
        return joined | {
            "step": max((float(each["step"]) for each in states.values()), default=0.0)
        }
