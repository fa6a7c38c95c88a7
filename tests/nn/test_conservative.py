import pytest
import torch
from gymnasium import spaces

from rllib_nodeq.nn.node.conservative import TEMPERATURE, penalized
from tests.nn.random_networks import random_network, seen
from tests.tasks import box


def choices_of(*sizes):
    return spaces.Tuple((spaces.Discrete(len(sizes)), spaces.Tuple(box(0, 1, n) for n in sizes)))


@pytest.mark.parametrize("field", ["linear", "mlp"])
def test_the_excess_is_a_soft_maximum_over_every_legal_action(field):
    network = random_network(choices_of(1, 1, 1), field=field, training_resolution=9)
    features = network.features(seen(torch.tensor([[0.1, -0.5, 0.7]])))
    choice, x = torch.tensor([[2]]), torch.tensor([[[0.3]]])
    prediction, excess = penalized(
        network.curves, features, torch.tensor([[[1, 0, 1]]]) > 0, choice, x
    )

    grid = torch.cartesian_prod(torch.tensor([0.0, 2.0]), torch.linspace(0, 1, 9))
    rivals = network.curves(features.expand(18, -1), grid[:, :1].long(), grid[:, 1:, None]).q
    soft_maximum = TEMPERATURE * (torch.cat([rivals, prediction.q]) / TEMPERATURE).logsumexp(0)
    torch.testing.assert_close(excess, soft_maximum - prediction.q, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "space", [choices_of(2, 0), choices_of(*[1] * 20), box(0, 1, 4), spaces.Discrete(3)]
)
def test_alone_it_makes_the_logged_action_the_best(space):
    network, observation = random_network(space), seen(torch.ones(1, 3))
    parts, _, legs = network.codec.actions.shape
    choice, x = torch.zeros(1, parts, dtype=torch.int64), torch.full((1, parts, legs), 0.3)
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(120):
        optimizer.zero_grad()
        penalized(network.curves, network.features(observation), None, choice, x)[1].backward()
        optimizer.step()
    best = network.select(observation)
    assert best.choice.equal(choice)
    torch.testing.assert_close(best.parameters, x, atol=0.03, rtol=0)
