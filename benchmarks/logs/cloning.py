"""Behaviour cloning: cross-entropy for the choice, and squared error for its parameters."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from rllib_nodeq.data.logs import open_logs
from rllib_nodeq.data.logs.base import by_episode
from rllib_nodeq.data.steps import select
from rllib_nodeq.nn.encoders import mlp
from rllib_nodeq.nn.optimizer import FlatAdam
from rllib_nodeq.spaces import Codec

_UPDATES, _BATCH, _WIDTH, _RATE = 3000, 128, 128, 3e-3


def clone(path: Path, codec: Codec, seed: int) -> Callable:
    """Return a controller that takes the likeliest choice, with its mean parameters."""
    torch.manual_seed(seed)
    steps = by_episode(open_logs(path).chunks(codec), codec)
    steps, (parts, choices, legs) = select(steps, ~steps["last"]), codec.actions.shape
    [block] = codec.observations.blocks
    seen = torch.from_numpy(steps[block]).float()
    choice, parameters = (torch.from_numpy(steps[k]) for k in ("choice", "parameters"))
    mean, deviation = seen.mean(dim=0), seen.std(dim=0) + 1e-6
    head = nn.Linear(_WIDTH, parts * choices * (1 + legs))
    layers = nn.Sequential(mlp(len(mean), _WIDTH, 2), head)

    def predict(observations: torch.Tensor) -> torch.Tensor:
        """[B, O] -> [B * P, K, 1 + D] logits and parameters."""
        return layers((observations - mean) / deviation).view(-1, choices, 1 + legs)

    optimizer = FlatAdam(layers.parameters(), 1.0)
    for update, rows in enumerate(torch.randint(len(seen), (_UPDATES, _BATCH))):
        outputs, taken = predict(seen[rows]), choice[rows].flatten()
        goals = (parameters[rows].flatten(0, 1) - 0.5) * 4
        misses = outputs[torch.arange(len(taken)), taken, 1:] - goals
        loss = nn.functional.cross_entropy(outputs[..., 0], taken) + misses.square().mean()
        optimizer.lr.fill_(_RATE * (1 - update / _UPDATES))
        optimizer.step(loss)

    @torch.inference_mode()
    def control(observation: np.ndarray):
        outputs = predict(torch.from_numpy(observation).float()).numpy()
        best = outputs[..., 0].argmax(axis=1)
        means = outputs[np.arange(parts), best, 1:] / 4 + 0.5
        return codec.actions.decode(best[None], means[None].clip(0, 1))[0]

    return control
