import numpy as np
import pytest

from rllib_nodeq.data.value_scale import ValueScale


def measured(rewards, pieces=1, gamma=0.0, state=None):
    values = ValueScale(state)
    for piece in np.array_split(np.asarray(rewards, float), pieces):
        zeros = np.zeros(len(piece), int)
        steps = {"reward": piece, "episode": zeros, "agent": zeros, "last": zeros > 0}
        values.add(steps, zeros + 1.0, zeros + gamma)
    return values


@pytest.mark.parametrize("pieces", [1, 10, 300])
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e9])
def test_an_early_jam_does_not_set_the_unit_for_good(pieces, unit):
    costs = np.concatenate([np.full(300, 500.0), np.random.default_rng(0).uniform(1, 3, 2700)])
    scales = measured(-unit * costs, pieces, gamma=0.75).estimate(True, foresight=4)
    assert scales["is_bent"]
    # Where there is no jam, a mean cost of 2 sums to 2 / (1 - gamma).
    assert scales["value_scale"] == pytest.approx(8 * unit, rel=0.1)


@pytest.mark.parametrize(
    "rewards", [[-1.0, -3.0] * 50, [0.0] * 99 + [-7.0], [-1.0] * 98 + [-99, 9]]
)
def test_losses_that_dwarf_nothing_are_not_bent(rewards):
    scales = measured(rewards, 5).estimate(False, foresight=1)
    assert scales == pytest.approx(
        {"is_bent": 0, "value_scale": np.mean(np.square(rewards)) ** 0.5}
    )


def test_a_cost_that_tends_to_zero_leaves_the_unit_near_the_losses():
    scales = measured(-np.geomspace(1, 1e-30, 3000), 30).estimate(False, foresight=1)
    assert scales["is_bent"]
    assert scales["value_scale"] > 1e-4


@pytest.mark.parametrize("is_bent", [False, True])
def test_an_inherited_unit_outlasts_the_first_steps(is_bent):
    values = measured([-1.0] * 50, state=ValueScale.inherited(70.0, is_bent, 10_000))
    expected = {"is_bent": is_bent * 1.0, "value_scale": 70}
    assert values.estimate(True, foresight=2) == pytest.approx(expected, rel=0.01)


def test_a_checkpoint_with_no_histogram_stays_bent():
    stored = {"count": 9, "square": np.ones((2, 2)), "worst": -1e4, "ordinary": 0.5}
    assert ValueScale(stored).estimate(True, foresight=10) == {"is_bent": 1, "value_scale": 1}
