"""The temporal-difference target and loss."""

from typing import NamedTuple

import torch
from torch import Tensor

from rllib_nodeq.nn.node.curves import Curves
from rllib_nodeq.nn.node.fields import Solution
from rllib_nodeq.nn.node.network import NodeQNetwork, Seen
from rllib_nodeq.nn.node.perturbation import Perturbation
from rllib_nodeq.nn.normalization import worth

_LARGEST_BENT_ERROR = 200.0


class Held(NamedTuple):
    """[B] flags of the agents that are not due to decide, and the actions that they hold."""

    waits: Tensor
    choice: Tensor
    parameters: Tensor


class Transitions(NamedTuple):
    """Q(seen, choice, parameters) should be `reward + discount * max Q(next_seen)`.

    Attributes:
        choice: [B, P].
        parameters: [B, P, D], in [0, 1].
        reward: [B] discounted rewards up to the next observation, in the environment's units.
        discount: [B] weights of the next observation's value; 0 after termination.
        held: For teams, whose observations and actions have A rows for each transition.
        own_reward: For a reward head, the [B] rewards of the first decision alone.
    """

    seen: Seen
    choice: Tensor
    parameters: Tensor
    reward: Tensor
    discount: Tensor
    next_seen: Seen
    held: Held | None = None
    own_reward: Tensor | None = None


@torch.no_grad()
def next_value(
    online: NodeQNetwork,
    target: NodeQNetwork,
    seen: Seen,
    noise: Tensor,
    held: Held | None = None,
    is_timed: bool = False,
) -> Tensor:
    """Return [B] double-Q values (van Hasselt et al., 2016), as outputs of the networks.

    Maximising a flexible curve finds its errors. Two guards, after TD3 (Fujimoto et al., 2018),
    hold that back: the best parameter is blurred by `noise`, and the smaller of the two
    networks' values is taken.

    Args:
        online: Picks the action.
        target: A slow copy of `online`.
        seen: The next observations.
        noise: [B, P, D] offsets of the parameters, as fractions of their ranges.
        held: In teams, the actions that stay as they are.
        is_timed: Whether actions differ in how long they take. The smaller value is then not
            taken, as it is a toll on each decision, which a policy would dodge by long actions.
    """
    # On the grid, the online value is already known from the search.
    cells = online.curves.training_resolution - 1
    best = online.select(seen, Perturbation((noise.flatten(0, 1) * cells).round() / cells))
    if held is None:
        q = target(seen, best.choice, best.parameters).q
        return q if is_timed else torch.minimum(best.q, q)
    choice = held.choice.where(held.waits[:, None], best.choice)
    parameters = held.parameters.where(held.waits[:, None, None], best.parameters)
    features = target.features(seen)
    q = target.curves(features, choice, parameters).q
    q = q if is_timed else q.where(held.waits, torch.minimum(best.q, q))
    return target.mixed(q, features, seen)


@torch.no_grad()
def regret(
    network: NodeQNetwork, seen: Seen, choice: Tensor, parameters: Tensor, bent: bool
) -> Tensor:
    """Return by how much the [B] given actions fall short of the best ones.

    Taking a share of it from the target is advantage learning (Bellemare et al., 2016). The best
    action and its value stay the same, and the gaps to the others widen, so that they stand out
    from the network's errors when a single decision matters little.
    """
    features = network.features(seen)
    taken = worth(network.curves(features, choice, parameters).q, bent)
    return shortfall(network.curves, features, network.legal(seen), taken, bent)


def shortfall(
    curves: Curves, features: Tensor, legal: Tensor | None, values: Tensor, bent: bool
) -> Tensor:
    """Return how far [..., B] `values` lie below the best action's, on training's grid."""
    unmoved = features.new_zeros(len(features) * curves.parts, len(curves.fields))
    best = curves.best(features, legal, Perturbation(unmoved))
    return (worth(best.q, bent) - values).clamp_(min=0)


@torch.no_grad()
def bent_target(output: Tensor, target: Tensor) -> Tensor:
    """Return where each output u should move, for sinh(u) to approach `target`.

    This is a Gauss-Newton step, which is linear in the target. The fit is therefore still the
    mean, as it would not be for asinh(target), while a huge loss that has been learned no longer
    drowns the small differences elsewhere.
    """
    value = worth(output, bent=True)
    step = (target - value) * torch.rsqrt(1 + value.square())
    return output + step.clamp(-_LARGEST_BENT_ERROR, _LARGEST_BENT_ERROR)


def reward_target(reward: Tensor) -> Tensor:
    """Return [B] rewards at unit size. They only shape features, so rare huge ones are tamed."""
    return (reward / (reward.square().mean().sqrt() + 1e-30)).asinh()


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
