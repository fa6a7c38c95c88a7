"""Value iteration to its fixed point, backing up only the cells whose neighbours changed."""

import numpy as np
import torch
from torch import Tensor

from nodeq_envs.jit import compiled


def converge(costs: Tensor, offsets: Tensor, goals: Tensor) -> Tensor:
    """Return the [M, H, W] values that `iterate` tends to in a deterministic MDP.

    Values start at minus infinity and only rise, so the order of the backups does not change the
    result. They stay there wherever the goal is out of reach.

    Args:
        costs: [M, A, H, W] above 0, and infinite for an action that is not available.
        offsets: [A, 2] the change of row and column that each action makes.
        goals: [M, 2] absorbing cells, whose value is 0.
    """
    # Cell-major, since a backup reads all the actions of a cell.
    arrays = (each.detach().cpu().numpy() for each in (costs.movedim(1, 3), offsets, goals))
    return torch.from_numpy(_sweep(*map(np.ascontiguousarray, arrays))).to(costs.device)


@compiled(nogil=True)
def _sweep(costs: np.ndarray, offsets: np.ndarray, goals: np.ndarray) -> np.ndarray:
    maps, height, width, actions = costs.shape
    values = np.full((maps, height, width), -np.inf, costs.dtype)
    is_pending = np.zeros((height, width), np.bool_)
    changed, changing = np.empty((2, height * width, 2), np.int32)
    for index in range(maps):
        value, cost = values[index], costs[index]
        value[goals[index, 0], goals[index, 1]] = 0
        changed[0], count = goals[index], 1
        while count:
            next_count = 0
            for entry in range(count):
                row, column = changed[entry, 0], changed[entry, 1]
                is_pending[row, column] = False
                for action in range(actions):
                    r, c = row - offsets[action, 0], column - offsets[action, 1]
                    if 0 <= r < height and 0 <= c < width:
                        q = value[row, column] - cost[r, c, action]
                        if q > value[r, c]:
                            value[r, c] = q
                            if not is_pending[r, c]:
                                is_pending[r, c] = True
                                changing[next_count, 0], changing[next_count, 1] = r, c
                                next_count += 1
            changed, changing, count = changing, changed, next_count
    return values
