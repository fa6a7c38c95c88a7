"""Networks start flat; these give tests something to look at."""

import torch
from torch import nn

from rllib_nodeq.nn import NetworkOptions, NodeQNetwork, VectorField
from tests.tasks import box


class Oscillator(VectorField):
    """A user's field with a closed form: Q(x) = Q0 cos(w x) + h0 sin(w x)."""

    code_size = 2

    def __init__(self, frequency=5.0):
        super().__init__()
        self.frequency = nn.Parameter(torch.tensor(frequency))

    def forward(self, state):
        return self.frequency * torch.stack([-state[:, 1], state[:, 0]], dim=1)


def shake(module, size=0.05, seed=0):
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += size * torch.randn(parameter.shape, generator=generator)
    return module


def seen(rows):
    """[B, n] float32 observations of a Box, as a network takes them."""
    return {"observation_float32": rows}


def random_network(action_space, observation_space=None, **options):
    torch.manual_seed(0)
    options = NetworkOptions.parse({"width": 16, "parameter_map": "in_order"} | options)
    return shake(NodeQNetwork(observation_space or box(-1, 1, 3), action_space, options))
