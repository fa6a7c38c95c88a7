import itertools

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, OneOf, Tuple
from hypothesis import given

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import LinearField, Solver
from rllib_nodeq.nn.node.maximize import best_grid_point, projected_ascent
from rllib_nodeq.rollouts.exploration import Exploration, Explorer
from tests.nn.random_networks import Oscillator, random_network, seen
from tests.spaces.strategies import nested_action_spaces, observation_spaces
from tests.tasks import box

ROWS = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))


def per_choice(*parts):
    return Tuple([Discrete(len(parts)), Tuple(parts)])


@torch.no_grad()
def brute_force(network, row, points):
    """Return the highest Q over a grid of every joint action."""
    actions, each_part = network.codec.actions, []
    for exists, part in zip(actions.exists, actions.levels, strict=True):
        each_part.append([
            (choice, x)
            for choice in np.flatnonzero(exists)
            for x in itertools.product(*(np.linspace(0, 1, n or points) for n in part[choice]))
        ])  # fmt: skip
    joint = list(itertools.product(*each_part))
    choices = torch.tensor([[choice for choice, _ in each] for each in joint])
    parameters = torch.tensor([[x for _, x in each] for each in joint], dtype=torch.float32)
    return network(seen(row.expand(len(joint), -1)), choices, parameters).q.max().item()


@pytest.mark.parametrize("field", ["linear", "mlp", Oscillator])
@pytest.mark.parametrize(
    ("space", "options", "points"),
    [
        (per_choice(box(0, 1), box(0, 1, 0), box(-5, 5)), {}, 2001),
        (per_choice(box(0, 1), box(0, 1)), {"resolution": 65, "ascent_steps": 6}, 2001),
        (per_choice(Discrete(5), Discrete(9)), {}, 0),
        (per_choice(box(0, 1, 2), box(0, 1)), {}, 41),
        (per_choice(*[box(0, 1)] * 5), {"choice_rank": 2}, 501),
        (Tuple([OneOf([box(0, 1), box(0, 1, 0)]), OneOf([box(0, 1)] * 3)]), {}, 41),
        (Tuple([OneOf([box(0, 1, 2), box(0, 1)])] * 2), {}, 7),
    ],
    ids=["grid", "ascent", "discretised", "two-parameters", "many-choices", "sum", "sum-of-chains"],
)
@torch.no_grad()
def test_the_selected_action_is_the_brute_force_maximum(field, space, options, points):
    network = random_network(
        space, field=field, solver_steps=16, training_resolution=257, **options
    )
    best = network.select(seen(ROWS[:3]))
    achieved = network(seen(ROWS[:3]), best.choice, best.parameters).q
    torch.testing.assert_close(best.q, achieved, atol=3e-3, rtol=0)
    for row, q in zip(ROWS[:3], achieved, strict=True):
        assert q >= brute_force(network, row, points) - 2e-3


def test_greedy_acting_solves_more_finely_than_training():
    # Nearly a whole period fits, so the best Q is the amplitude. Four steps of RK4 damp it.
    options = {"field": Oscillator, "field_config": {"frequency": 6.0}, "solver_steps": 4}
    fine, coarse = (
        random_network(box(0, 1), **options, acting_refinement=times) for times in (8, 1)
    )
    code = fine.curves.head.every(fine.features(seen(ROWS)))[:, 0].detach()
    height = code.norm(dim=1)
    torch.testing.assert_close(fine.select(seen(ROWS)).q, height, rtol=0.02, atol=0)
    assert not torch.allclose(coarse.select(seen(ROWS)).q, height, rtol=0.02)


@torch.no_grad()
def test_ascent_finishes_what_a_coarse_grid_starts_on_many_peaks():
    torch.manual_seed(1)
    field, code, solver = LinearField().double(), torch.randn(200, 34).double(), Solver()
    field.read_out.fill_(1)  # Let the fast rotations make many peaks.
    fine, coarse = field.curve(code, 20_001, solver), field.curve(code, 129, solver)
    peaks = ((fine[:, 1:-1] > fine[:, :-2]) & (fine[:, 1:-1] > fine[:, 2:])).sum(dim=1)
    x, q = projected_ascent(field, code, best_grid_point(coarse), solver, steps=8, reach=1 / 256)
    assert peaks.min() >= 4
    assert torch.all((x >= 0) & (x <= 1) & (q >= coarse.amax(dim=1) - 1e-9))
    # Ascent is local, so it may keep the lower of two peaks that the grid could not tell apart.
    assert (q >= fine.amax(dim=1) - 1e-7).float().mean() > 0.95
    assert (coarse.amax(dim=1) >= fine.amax(dim=1) - 1e-7).float().mean() < 0.2


@given(observation_spaces, nested_action_spaces)
def test_every_action_is_a_member_of_the_space(observation_space, action_space):
    network = random_network(action_space, observation_space)
    observation_space.seed(0)
    codec = network.codec
    columns = codec.stack([codec.observe(observation_space.sample(), {}) for _ in range(8)])
    for perturbation in (None, explore(network, Exploration(0.5, 2.0), 8)):
        actions = codec.actions.decode(*network.act(columns, perturbation))
        assert all(map(action_space.contains, actions))


def explore(network, exploration, count):
    explorer, rng = Explorer(network.codec.actions.free), np.random.default_rng(0)
    return explorer.draw(exploration, rng, np.arange(count), [[] for _ in range(count)])[0]


def masked(network, masks):
    codec = network.codec
    return codec.stack([codec.observe({"action_mask": mask}, {}) for mask in masks])


def test_exploration_is_uniform_over_legal_choices_and_levels():
    network = random_network(per_choice(*[Discrete(3)] * 4), Dict(action_mask=MultiBinary(4)))
    columns = masked(network, [np.int8([0, 1, 0, 1])] * 6000)
    choices, parameters = network.act(columns, explore(network, Exploration(1.0, 0.0), 6000))
    np.testing.assert_allclose(np.bincount(choices[:, 0]) / 6000, [0, 0.5, 0, 0.5], atol=0.02)
    np.testing.assert_allclose(
        np.unique(parameters, return_counts=True)[1] / 6000, 1 / 3, atol=0.02
    )


def test_greedy_choices_are_legal_and_an_empty_mask_is_refused():
    network = random_network(per_choice(*[box(0, 1)] * 3), Dict(action_mask=MultiBinary(3)))
    assert network.act(masked(network, np.eye(3, dtype=np.int8)))[0].tolist() == [[0], [1], [2]]
    with pytest.raises(NodeQError, match="allows no choice"):
        network.act(masked(network, np.zeros((1, 3), np.int8)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": "cubic"}, "Cannot find 'cubic'.*linear, mlp"),
        ({"encoder": "os:system"}, "not a subclass of Module"),
        ({"field_config": {"rotation": 3}}, "check field_config"),
        ({"widht": 3}, "Did you mean 'width'"),
        ({"solver": "rk5"}, "Bad value 'rk5' for solver"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(NodeQError, match=message):
        random_network(box(0, 1), **options)
