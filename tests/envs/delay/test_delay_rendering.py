import numpy as np
import pytest
from PIL import ImageColor

from nodeq_envs.delay.chart import AGENT_COLOURS
from nodeq_envs.delay.consensus import DelayConsensus
from nodeq_envs.delay.rendezvous import TimedRendezvous


def agents_drawn(frame):
    """Counts the agents' colours left of the legend."""
    assert (frame.shape, frame.dtype) == ((400, 720, 3), np.uint8)
    plot = frame[:, :550]
    return sum((plot == ImageColor.getrgb(colour)).all(axis=2).any() for colour in AGENT_COLOURS)


@pytest.mark.parametrize("num_agents", [3, 10])
def test_consensus_draws_the_last_rounds_curves(num_agents):
    env = DelayConsensus(num_agents=num_agents, render_mode="rgb_array")
    observations, _ = env.reset(seed=0)
    assert agents_drawn(env.render()) == 0
    env.step(dict.fromkeys(observations, (1, ([0], [0.5], [0]))))
    assert agents_drawn(env.render()) == min(num_agents, len(AGENT_COLOURS))


def test_rendezvous_draws_both_agents_anew_after_every_decision():
    env = TimedRendezvous(render_mode="rgb_array")
    env.reset(seed=0)
    frames = [env.render()]
    for _ in range(4):
        env.step(env.optimal_action(env.last()[0]))
        frames.append(env.render())
    assert len({frame.tobytes() for frame in frames}) == 5
    assert agents_drawn(frames[-1]) == 2


@pytest.mark.parametrize("task", [DelayConsensus, TimedRendezvous])
def test_nothing_is_drawn_without_a_render_mode(task):
    env = task()
    env.reset()
    assert env.render() is None
