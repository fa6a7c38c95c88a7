"""Moves and the expert, against a brute-force search written from the rules alone."""

import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeq_envs.planning import layouts
from nodeq_envs.planning.grid import OFFSETS, Grid, Rules

RULES = [Rules(4), Rules(8, corner_cutting=True), Rules(8, corner_cutting=False)]


def move_cost(weights, rules, cell, move):
    (row, column), (down, right) = cell, OFFSETS[move]
    touched = [(row + down, column + right), cell]
    if not rules.corner_cutting:
        touched += [(row + down, column), (row, column + right)]
    for r, c in touched:
        if not (0 <= r < len(weights) and 0 <= c < len(weights[0])) or math.isinf(weights[r, c]):
            return math.inf
    return math.hypot(down, right) * weights[touched[0]]


def through(weights, rules, distances, cell, move):
    cost = move_cost(weights, rules, cell, move)
    return cost if math.isinf(cost) else cost + distances[*np.add(cell, OFFSETS[move])]


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 6), st.sampled_from(RULES))
def test_distances_and_optimal_moves_match_brute_force(seed, height, width, rules):
    weights = np.random.default_rng(seed).choice([1, 1, 3, np.inf], (height, width))
    weights[0, 0] = 1
    expected = np.full(weights.shape, np.inf)
    expected[0, 0] = 0
    for _ in range(weights.size):
        for cell in list(np.ndindex(weights.shape))[1:]:
            options = (through(weights, rules, expected, cell, m) for m in range(rules.moves))
            expected[cell] = min(options)

    grid = Grid(weights, rules)
    distances = grid.distances((0, 0))
    np.testing.assert_allclose(distances, expected)
    for (move, *cell), flag in np.ndenumerate(grid.optimal_moves(distances)):
        cost = through(weights, rules, expected, tuple(cell), move)
        assert flag == (math.isfinite(cost) and math.isclose(cost, expected[*cell]))


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 5), st.integers(0, 3))
def test_a_differential_drives_distances_match_brute_force(seed, height, width, heading):
    weights = np.random.default_rng(seed).choice([1, 1, 3, np.inf], (height, width))
    weights[0, 0], goal = 1, (0, 0, heading)
    expected = defaultdict(lambda: math.inf, {goal: 0})
    states = [s for s in np.ndindex(height, width, 4) if s != goal and weights[s[:2]] < np.inf]

    def options(row, column, facing):
        ahead = [(row - 1, column), (row, column + 1), (row + 1, column), (row, column - 1)][facing]
        ends = [(*ahead, facing), (row, column, (facing - 1) % 4), (row, column, (facing + 1) % 4)]
        return [expected[end] + (expected[end] < math.inf and weights[end[:2]]) for end in ends]

    for _ in states:
        expected |= {state: min(options(*state)) for state in states}
    grid = Grid(weights, Rules(3))
    distances = grid.distances(goal)
    optimal = grid.optimal_moves(distances)
    for state in states:
        assert distances[state] == expected[state]
        best = [cost == expected[state] < math.inf for cost in options(*state)]
        assert optimal[:, *state].tolist() == best


@pytest.mark.parametrize(
    ("side", "mean", "deviation"), [(8, 0.108, 0.072), (16, 0.200, 0.113), (28, 0.207, 0.113)]
)
def test_the_generator_has_the_density_of_the_papers_test_maps(side, mean, deviation):
    rng = np.random.default_rng(0)
    shares = [layouts.obstacles(rng, (side, side))[0][1:-1, 1:-1].mean() for _ in range(1500)]
    assert (np.mean(shares), np.std(shares)) == pytest.approx((mean, deviation), abs=0.012)


@given(st.integers(0, 10**6), st.integers(5, 24), st.integers(5, 24))
def test_a_maze_is_a_tree(seed, height, width):
    blocked, goal = layouts.maze(np.random.default_rng(seed), (height, width))
    grid = Grid.of(blocked, Rules(4))
    assert (np.isfinite(grid.distances(goal)) == ~blocked).all()
    assert np.isfinite(grid.costs).sum() == 2 * ((~blocked).sum() - 1)
