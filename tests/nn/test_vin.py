from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad

from nodeq_envs.planning.grid import OFFSETS, Grid, Rules, expert_path
from rllib_nodeq import NodeQError
from rllib_nodeq.nn.vin import GridTask, PlannerOptions, SharedPlans, build_planner, local
from rllib_nodeq.nn.vin.convergence import converge, route_totals
from rllib_nodeq.nn.vin.iteration import iterate, point_kernels
from rllib_nodeq.nn.vin.models import MODELS

seeds, sides = st.integers(0, 10**6), st.integers(1, 6)


def planner_of(model, shape=(7, 9), **sizes):
    torch.manual_seed(0)
    return build_planner(GridTask(1, 8, shape), PlannerOptions.parse({"model": model, **sizes}))


def problems(count, shape=(7, 9)):
    generator = torch.Generator().manual_seed(1)
    maps = (torch.rand(count, 1, *shape, generator=generator) < 0.2).float()
    return maps, torch.randint(5, (count, 2), generator=generator)


@given(seeds, sides, sides, st.integers(1, 7))
def test_the_block_is_tabular_value_iteration(seed, height, width, steps):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(2, 3, height, width))
    kernels = 0.9 * rng.dirichlet(np.ones(9), 3).reshape(3, 3, 3)
    cells = list(np.ndindex(height, width))
    transitions = np.zeros((3, len(cells), len(cells)))
    for origin, (row, column) in enumerate(cells):
        for target, (r, c) in enumerate(cells):
            if max(abs(r - row), abs(c - column)) <= 1:
                transitions[:, origin, target] = kernels[:, r - row + 1, c - column + 1]

    q = iterate(torch.tensor(rewards), torch.tensor(kernels), steps)
    for table, result in zip(rewards.reshape(2, 3, -1), q, strict=True):
        values = np.zeros(len(cells))
        for _ in range(steps):
            expected = table + transitions @ values
            values = expected.max(axis=0)
        np.testing.assert_allclose(result.flatten(1), expected, atol=1e-12)


@given(seeds, sides, sides)
def test_sweeping_only_changed_cells_equals_the_plain_iteration(seed, height, width):
    rng = np.random.default_rng(seed)
    costs = torch.tensor(rng.choice([0.5, 1, 7, np.inf], (2, 8, height, width)))
    goals = torch.tensor(rng.integers([height, width], size=(2, 2)))
    # Values count up from 0, that of leaving the map or giving up, to a prize at the goal.
    prize, stop = 1000, torch.zeros(2, 1, height, width)
    stop[[0, 1], 0, *goals.T] = prize
    kernels = torch.cat([point_kernels(OFFSETS), torch.zeros(1, 3, 3)]).double()
    plain = iterate(torch.cat([-costs, stop], dim=1), kernels, height * width + 1).amax(dim=1)
    swept = converge(costs, *(pad(each, (0, 1)) for each in (torch.tensor(OFFSETS), goals)))
    assert torch.equal(swept[:, 0], torch.where(plain > 0, plain - prize, -torch.inf))


def test_the_papers_model_equals_its_layers_written_out():
    planner = planner_of("vin-paper", iterations=4)
    [level], (maps, goals) = planner.levels, problems(2)
    goal_plane = torch.zeros_like(maps)
    goal_plane[[0, 1], 0, *goals.T] = 10
    convolve = torch.nn.functional.conv2d
    hidden = convolve(torch.cat([maps, goal_plane], 1), *level.hidden.parameters(), padding=1)
    reward = convolve(hidden, level.output.view(1, -1, 1, 1))
    kernels = torch.cat([level.reward_kernels, level.value_kernels[:, None]], dim=1)
    values = torch.zeros_like(reward)
    for _ in range(5):
        q = convolve(torch.cat([reward, values], dim=1), kernels, padding=1)
        values = q.amax(dim=1, keepdim=True)
    torch.testing.assert_close(planner.survey(maps, goals), q)


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        *((name, {}) for name in MODELS[GridTask] if name != "vin-pictures"),
        ("vin-hierarchical", {"levels": 4}),
    ],
)
def test_shared_plans_give_each_row_its_own_scores_and_every_weight_a_gradient(model, sizes):
    planner, (maps, goals) = planner_of(model, **sizes), problems(3)
    rows, positions = [0, 1, 0, 2, 1], torch.tensor([[1, 1], [2, 8], [6, 0], [3, 3], [0, 4]])
    surveyed = []

    def survey(maps, goals):
        surveyed.append(len(maps))
        return planner.survey(maps, goals)

    plans = SharedPlans(survey, keep=True)
    batch = {"map": maps[rows], "goal": goals[rows], "position": positions}
    queries = torch.cat([torch.arange(5)[:, None], positions], dim=1)
    for _ in range(2):
        expected = planner(maps[rows], goals[rows], queries)
        torch.testing.assert_close(plans.scores(planner, batch), expected, atol=1e-4, rtol=1e-4)
    assert surveyed == [3]

    shown = torch.eye(8, dtype=torch.bool)[:5]
    planner.imitation_loss(maps[rows], goals[rows], queries, shown).backward()
    assert all(
        each.grad is not None and each.grad.isfinite().all() for each in planner.parameters()
    )


def test_bad_models_and_sizes_are_refused():
    with pytest.raises(NodeQError, match="Unknown model 'vim'"):
        planner_of("vim")
    with pytest.raises(NodeQError, match="no setting 'levels'"):
        planner_of("vin", levels=2)
    with pytest.raises(NodeQError, match="training size"):
        planner_of("cnn").survey(*problems(1, (9, 9)))


@pytest.mark.parametrize(("caution", "value"), [(1, -2.5), (4, -2 * 2**0.5)])
def test_caution_turns_a_slightly_costly_cell_into_a_detour(caution, value):
    planner = planner_of("vin", caution=caution)
    costs = torch.tensor(OFFSETS).float().norm(dim=1).view(1, 8, 1, 1).repeat(1, 1, 3, 3)
    costs[0, :, 1, 1] *= 1.5
    planner.costs = lambda maps: costs
    learned = planner.explain(torch.zeros(1, 1, 3, 3), torch.tensor([[1, 2]]))
    assert learned["value"][0, 1, 0] == pytest.approx(value)


@given(seeds, st.integers(1, 30), sides)
def test_the_local_network_in_bands_equals_its_layers_on_the_whole_map(seed, height, width):
    torch.manual_seed(seed)
    network, maps = local.LocalNetwork(2, 5, 4).double(), torch.randn(3, 2, height, width).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    with mock.patch.object(local, "_CELLS_PER_BAND", 1):
        banded = local.in_bands(network, maps)
    torch.testing.assert_close(banded, torch.nn.Sequential(*network)(maps))


@given(seeds, sides, sides)
def test_route_totals_equal_a_walk_along_each_route(seed, height, width):
    rng = np.random.default_rng(seed)
    grid = Grid(rng.choice([1.0, 50], (height, width)), Rules())
    distances = grid.distances((0, 0))
    optimal, amounts = grid.optimal_moves(distances), rng.normal(size=(8, height, width))
    policy, ends = torch.tensor(optimal.argmax(axis=0)[None]), torch.tensor(distances[None] == 0)
    outcomes = pad(torch.tensor(OFFSETS), (0, 1))
    totals = route_totals(torch.tensor(amounts)[None, None], policy, outcomes, ends)
    for start in np.ndindex(height, width):
        walked = sum(amounts[policy[0, *cell], *cell] for cell in expert_path(optimal, start)[:-1])
        assert totals[0, 0, *start].item() == pytest.approx(walked)


@given(seeds, st.sampled_from([Rules(4), Rules(8, True), Rules(8, False)]))
def test_with_perfect_sight_the_picture_planner_is_dijkstra(seed, rules):
    weights = np.random.default_rng(seed).choice([1, 1, 3, np.inf], (5, 6))
    weights[2, 2] = 1
    task = GridTask(1, rules.moves, (5, 6), 2, corner_cutting=rules.corner_cutting)
    planner = build_planner(task, PlannerOptions(model="vin-pictures"))
    seen = torch.tensor(weights).float()[None, None]
    planner.see = lambda maps: (seen.nan_to_num(posinf=1), torch.where(seen.isinf(), 12.0, -50))
    values = planner.explain(torch.zeros(1, 1, 10, 12), torch.tensor([[2, 2]]))["value"][0]
    distances = Grid(weights, rules, symmetric=True).distances((2, 2))
    reachable = np.isfinite(distances)
    np.testing.assert_allclose(-values[reachable], distances[reachable], atol=1e-5)
