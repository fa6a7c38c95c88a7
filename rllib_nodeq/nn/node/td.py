"""The temporal-difference target and loss."""

import torch
from torch import Tensor

from rllib_nodeq.nn.node.fields import Solution
from rllib_nodeq.nn.node.network import Detour, NodeQNetwork


@torch.no_grad()
def td_target(
    online: NodeQNetwork,
    target: NodeQNetwork,
    *,
    reward: Tensor,
    discount: Tensor,
    next_rows: Tensor,
    noise: Tensor,
) -> Tensor:
    """Return [B] double-Q targets (van Hasselt et al., 2016), in the networks' units.

    Maximising a flexible curve finds its errors. Two guards, after TD3 (Fujimoto et al., 2018),
    hold that back: the best parameter is blurred by `noise`, and the smaller of the two
    networks' values is taken.

    Args:
        online: Picks the next action.
        target: A slow copy of `online`.
        reward: [B] discounted rewards up to the next observation, in the environment's units.
        discount: [B] weights of the next observation's value; 0 after termination.
        next_rows: [B, size] next observations.
        noise: [B, D] offsets of the next parameters, as fractions of their ranges.
    """
    # On the grid, the online value is already known from the search.
    cells = online.options.training_resolution - 1
    best = online.select(next_rows, Detour((noise * cells).round() / cells))
    value = torch.minimum(best.q, target(next_rows, best.choice, best.parameters).q)
    return torch.addcmul(reward / online.normalizer.value_scale, discount, value)


@torch.no_grad()
def regret(network: NodeQNetwork, rows: Tensor, choice: Tensor, parameters: Tensor) -> Tensor:
    """Return by how much the [B] given actions fall short of the best ones.

    Taking a share of it from the target is advantage learning (Bellemare et al., 2016). The best
    action and its value stay the same, and the gaps to the others widen, so that they stand out
    from the network's errors when a single decision matters little.
    """
    best = network.select(rows, Detour(torch.zeros_like(parameters)))
    return (best.q - network(rows, choice, parameters).q).clamp_(min=0)


def td_loss(
    prediction: Solution, target: Tensor, solver_error_weight: float, weights: Tensor | None = None
) -> Tensor:
    """Return the mean squared TD error, plus a penalty on the solver's error estimate.

    Unpenalised, a field learns to exploit a coarse solver, and fails under an accurate one.
    """
    if weights is None:
        loss = torch.nn.functional.mse_loss(prediction.q, target)
    else:
        loss = (weights * (prediction.q - target).square()).mean()
    if prediction.error is None:
        return loss
    return loss + solver_error_weight * prediction.error.square().mean()
