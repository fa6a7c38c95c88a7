"""Steps per second under a random policy, resets included, beside Gymnasium's CartPole."""

import itertools
from typing import Any

import nodeq_envs
from benchmarks.tables import Rows, seconds
from rllib_nodeq.rollouts.adapters import adapt

_LARGER = {
    "HardMove": {"n": 12},
    "Precision": {"dims": 6},
    "DelayConsensus": {"num_agents": 30},
    "GridWorld": {"size": 50},
    "MarsRover": {"size": 50},
    "Navigation": {"size": 50},
    "ParametrizedNavigation": {"size": 50},
    "WebNav": {"pages": 20_000},
}
_FIXED = ("Platform", "Goal", "HardGoal", "Moving", "Sliding", "CatchPoint", "TimedRendezvous")
# Sampling an action costs more than playing it, so a pool is drawn beforehand.
_POOL, _STEPS = 101, 500


def _rate(name: str, **arguments: Any) -> float:
    env = adapt(nodeq_envs.make(name, **arguments))
    _, space = env.spaces(env.agents[0])
    space.seed(0)
    actions = itertools.cycle([space.sample() for _ in range(_POOL)])

    def play() -> None:
        turns = env.reset(0)
        for _ in range(_STEPS):
            acting = (turn for turn in turns if not (turn.terminated or turn.truncated))
            turns = env.step({turn.agent: next(actions) for turn in acting})
            if env.done:
                turns = env.reset(None)

    return _STEPS / seconds(play, 3)


def steps() -> Rows:
    yield {"Task": "CartPole", "Steps/s": f"{_rate('CartPole-v1'):,.0f}", "Larger": ""}
    for task in (*_FIXED, *_LARGER):
        name, larger = f"nodeq/{task}-v0", _LARGER.get(task, {})
        rates = [f"{_rate(name, **larger):,.0f} with {k}={v}" for k, v in larger.items()]
        yield {"Task": task, "Steps/s": f"{_rate(name):,.0f}", "Larger": "".join(rates)}
