"""The integrator against the characteristic equation `s^2 + mu (k - g exp(-s h)) = 0`."""

import numpy as np
import pytest

from nodeq_envs.delay.consensus.dynamics import play_round
from nodeq_envs.delay.consensus.graphs import GRAPH_NAMES, build_graph
from nodeq_envs.delay.consensus.rules import TIME_STEP

STIFFNESS, GAIN = 2.0, 4 / np.e
WEIGHTED = np.array([[0, 2, 0, 0], [2, 0, 0.5, 1], [0, 0.5, 0, 3], [0, 1, 3, 0]])


def play(graph, delay, gain=GAIN, duration=10.0):
    size = graph.num_agents
    kick = np.random.default_rng(0).standard_normal(size)
    gains, delays = np.ones(size) * gain, np.ones(size) * delay
    return play_round(graph, STIFFNESS, gains, delays, kick, duration)


def late_decay_rate(graph, delay, end=50.0):
    """Fits the log energy, which ripples. Skips the start, where faster modes still count."""
    times = np.linspace(10.0, end, 101)
    decays = [play(graph, delay, duration=time).decay_rate * time for time in times]
    return np.polyfit(times, decays, 1)[0]


def root_decay_rate(delay, eigenvalue=1.0):
    """Minus the real part of the rightmost root, by Newton's method from a grid of starts."""
    s = (np.linspace(-1.5, 0.5, 6)[:, None] + 1j * np.linspace(0.1, 4, 12)).ravel()
    with np.errstate(all="ignore"):
        for _ in range(60):
            feedback = eigenvalue * GAIN * np.exp(-s * delay)
            residual = s**2 + eigenvalue * STIFFNESS - feedback
            s = s - residual / (2 * s + delay * feedback)
    return -s[abs(residual) < 1e-10].real.max()


def averaging_matrix(adjacency):
    """The matrix that maps positions to disagreements."""
    closed = adjacency + np.eye(len(adjacency))
    return np.eye(len(adjacency)) - closed / closed.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("delay", "rate"), [(0.3, 0.235), (0.5, 0.452), (1.0, 0.375), (1.5, 0.114), (1.9, -0.089)]
)
def test_decay_follows_the_rightmost_root(delay, rate):
    assert root_decay_rate(delay) == pytest.approx(rate, abs=0.001)
    assert late_decay_rate(build_graph("complete"), delay) == pytest.approx(rate, abs=0.003)


@pytest.mark.parametrize("delay", [0.3, 0.9])
def test_decay_on_a_sparse_graph_follows_its_slowest_mode(delay):
    eigenvalues = np.sort(np.linalg.eigvals(averaging_matrix(WEIGHTED)).real)[1:]
    slowest = min(root_decay_rate(delay, eigenvalue) for eigenvalue in eigenvalues)
    measured = late_decay_rate(build_graph(WEIGHTED), delay, end=100.0)
    assert measured == pytest.approx(slowest, abs=0.003)


def test_stability_is_lost_at_the_predicted_delay():
    boundary = np.pi / np.sqrt(STIFFNESS + GAIN)
    before, after = (
        late_decay_rate(build_graph("complete"), boundary + shift, end=1000.0)
        for shift in (-0.005, 0.005)
    )
    assert before > 0 > after


@pytest.mark.parametrize("graph", [*GRAPH_NAMES, WEIGHTED])
def test_energy_is_conserved_without_gain(graph):
    assert play(build_graph(graph, 4), 1.0, gain=0.0).decay_rate == pytest.approx(0, abs=1e-4)


def test_the_outcome_is_continuous_in_delays_finer_than_a_time_step():
    graph = build_graph("complete")
    rises = np.diff([play(graph, h).decay_rate for h in np.linspace(0, 3 * TIME_STEP, 151)])
    assert rises.min() > 0.5 * rises.max() > 0


@pytest.mark.parametrize("adjacency", [1 - np.eye(4), WEIGHTED])
def test_unequal_actions_match_a_plain_implementation(adjacency):
    gains, delays = np.array([0.0, 0.7, 1.4, 0.7]), np.array([0.4, 0.013, 0.871, 2.0])
    kick = np.array([0.5, -0.7, 0.1, 0.1])
    position, velocity, acceleration, history = np.zeros(4), kick, np.zeros(4), [np.zeros(4)]
    for step in range(1, 201):
        position = position + TIME_STEP * velocity + TIME_STEP**2 / 2 * acceleration
        history.append(averaging_matrix(adjacency) @ position)
        times = TIME_STEP * np.arange(step + 1)
        curves = zip(delays, np.transpose(history), strict=True)
        delayed = [np.interp(times[-1] - delay, times, curve) for delay, curve in curves]
        previous, acceleration = acceleration, gains * delayed - STIFFNESS * history[-1]
        velocity = velocity + TIME_STEP / 2 * (previous + acceleration)

    played = play_round(build_graph(adjacency), STIFFNESS, gains, delays, kick)
    np.testing.assert_allclose(played.disagreements, history, atol=1e-10)
