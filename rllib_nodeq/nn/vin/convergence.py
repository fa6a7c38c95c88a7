"""Value iteration to its fixed point, backing up only the cells whose neighbours changed."""

import numpy as np
import torch
from torch import Tensor

from nodeq_envs.jit import compiled


def converge(costs: Tensor, outcomes: Tensor, goals: Tensor, planes: int = 1) -> Tensor:
    """Return the [M, D, H, W] values that `iterate` tends to in a deterministic MDP.

    Values start at minus infinity and only rise, so the order of the backups does not change the
    result. They stay there wherever the goal is out of reach.

    Args:
        costs: [M, A, H, W] above 0, and infinite for an action that is not available.
        outcomes: [A, 3] the change of row and column that each action makes, and its new plane.
        goals: [M, 3] the row, column and plane of absorbing states, whose value is 0.
        planes: D. Action a is taken from plane a % D.
    """
    # Cell-major, since a backup reads all the actions of a cell.
    arrays = (each.detach().cpu().numpy() for each in (costs.movedim(1, 3), outcomes, goals))
    values = _sweep(*map(np.ascontiguousarray, arrays), planes)
    return torch.from_numpy(values).to(costs.device)


def reached(values: Tensor, outcomes: Tensor, outside: float = -torch.inf) -> Tensor:
    """[M, D, H, W] values -> [M, A, H, W] those where each of [A, 3] `outcomes` leads."""
    height, width = values.shape[2:]
    padded = torch.nn.functional.pad(values, (1,) * 4, value=outside)
    following = [
        padded[:, plane, 1 + down : 1 + down + height, 1 + right : 1 + right + width]
        for down, right, plane in outcomes.tolist()
    ]
    return torch.stack(following, dim=1)


def route_totals(amounts: Tensor, policy: Tensor, outcomes: Tensor, ends: Tensor) -> Tensor:
    """Return [K, M, H, W] sums along the route from each cell. Gradients reach `amounts`.

    Each round doubles the length that is summed, so even a long route takes few.

    Args:
        amounts: [K, M, A, H, W] what each action adds to each of K sums.
        policy: [M, H, W] actions, which must stay on the map and lead to an end.
        outcomes: [A, 3] as for `converge`.
        ends: [M, H, W] flags of the cells where routes stop.
    """
    actions, goes_on = policy.flatten(1), ~ends.flatten(1)
    strides = outcomes[:, 0] * policy.shape[2] + outcomes[:, 1]
    following = torch.arange(actions.shape[1], device=actions.device) + strides[actions] * goes_on
    sums = amounts.flatten(3).take_along_dim(actions[None, :, None], dim=2)[:, :, 0] * goes_on
    for _ in range(actions.shape[1].bit_length()):
        sums = sums + sums.gather(2, following.expand_as(sums))
        further = following.gather(1, following)
        if further.equal(following):
            break
        following = further
    return sums.unflatten(2, policy.shape[1:])


@compiled(nogil=True)
def _sweep(costs: np.ndarray, outcomes: np.ndarray, goals: np.ndarray, planes: int) -> np.ndarray:
    maps, height, width, actions = costs.shape
    values = np.full((maps, planes, height, width), -np.inf, costs.dtype)
    is_pending, origins = np.zeros((planes, height, width), np.bool_), np.arange(actions) % planes
    changed, changing = np.empty((2, planes * height * width, 3), np.int32)
    for index in range(maps):
        value, cost = values[index], costs[index]
        value[goals[index, 2], goals[index, 0], goals[index, 1]] = 0
        changed[0], count = goals[index], 1
        while count:
            next_count = 0
            for entry in range(count):
                row, column, plane = changed[entry, 0], changed[entry, 1], changed[entry, 2]
                is_pending[plane, row, column], reached = False, value[plane, row, column]
                for action in range(actions):
                    r, c = row - outcomes[action, 0], column - outcomes[action, 1]
                    if outcomes[action, 2] == plane and 0 <= r < height and 0 <= c < width:
                        p, q = origins[action], reached - cost[r, c, action]
                        if q > value[p, r, c]:
                            value[p, r, c] = q
                            if not is_pending[p, r, c]:
                                is_pending[p, r, c] = True
                                changing[next_count, 0], changing[next_count, 1] = r, c
                                changing[next_count, 2] = p
                                next_count += 1
            changed, changing, count = changing, changed, next_count
    return values
