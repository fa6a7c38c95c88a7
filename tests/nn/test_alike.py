import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, OneOf, Tuple

from rllib_nodeq import NodeQError
from rllib_nodeq.nn.node.alike import own_readings
from rllib_nodeq.spaces import Codec
from tests.nn.random_networks import random_network, seen
from tests.tasks import box

DEVICES = Tuple([OneOf([box(0, 1), box(0, 1)])] * 3)
PHASES = OneOf([box(0, 1)] * 3)
ROWS, COLUMNS = [[0, 1], [2, 3], [4, 5]], [[0, 3], [1, 4], [2, 5]]
NONE = [[], [], []]


@pytest.mark.parametrize(
    ("observations", "actions", "places"),
    [
        (Box(0, 1, (3, 2)), DEVICES, ROWS),
        (Box(0, 1, (2, 3)), DEVICES, COLUMNS),
        (box(0, 1, 6), DEVICES, [[0, 0, 1, 3], [1, 2, 3, 4], [2, 4, 5, 5]]),
        (Dict(clock=box(0, 1, 2), load=box(0, 1, 3)), DEVICES, [[2], [3], [4]]),
        (Box(0, 1, (3, 2)), PHASES, ROWS),
        (box(0, 1, 6), PHASES, NONE),
        (box(0, 1, 7), DEVICES, NONE),
        (Box(0, 1, (3, 2)), OneOf([box(0, 1), box(0, 1, 2), box(0, 1)]), NONE),
    ],
)
def test_each_gets_the_entries_along_its_axis(observations, actions, places):
    assert own_readings(Codec(observations, actions), choice_rank=16).tolist() == places


@pytest.mark.parametrize("actions", [DEVICES, PHASES, MultiDiscrete([20] * 3), Discrete(3)])
@torch.no_grad()
def test_what_is_shared_follows_the_rows_when_they_change_places(actions):
    network = random_network(actions, Box(0, 1, (3, 2)))
    head, order = network.curves.head, [2, 0, 1]
    for layer in (head.codes, head.state_value, head.shared.context[1]):
        layer.weight.zero_()
    head.codes.bias.zero_()
    rows = torch.randn(1, 3, 2, generator=torch.Generator().manual_seed(0))
    before, after = (
        head.every(network.features(seen(each.flatten(1)))).reshape(3, -1)
        for each in (rows, rows[:, order])
    )
    assert not before.allclose(after)
    torch.testing.assert_close(after, before[order])


@pytest.mark.parametrize(
    ("observations", "options"), [(box(0, 1, 7), {}), (Box(0, 1, (3, 2)), {"memory": True})]
)
def test_sharing_is_refused_where_it_cannot_apply(observations, options):
    assert not random_network(DEVICES, observations, **options).options.share_alike
    with pytest.raises(NodeQError, match="share_alike needs"):
        random_network(DEVICES, observations, share_alike=True, **options)
