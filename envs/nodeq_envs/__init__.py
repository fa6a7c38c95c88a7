"""Parametrized-action, delay and planning environments, for any reinforcement-learning library.

Importing this package registers the ``nodeq/...`` ids with Gymnasium and does nothing else: a
task's own module is loaded when the task is first made.
"""

from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

__all__ = ["MULTI_AGENT_ENVS", "make"]

#: Entry points of the PettingZoo tasks, which Gymnasium's registry cannot hold.
MULTI_AGENT_ENVS = {
    "nodeq/DelayConsensus-v0": "nodeq_envs.delay.consensus:DelayConsensus",
    "nodeq/TimedRendezvous-v0": "nodeq_envs.delay.rendezvous:TimedRendezvous",
    "nodeq/PowerDispatch-v0": "nodeq_envs.parametrized.dispatch:PowerDispatch",
    "nodeq/TrafficSignals-v0": "nodeq_envs.traffic.env:TrafficSignals",
}


def make(id: str, **kwargs: Any) -> Any:
    """Build the environment of any Gymnasium id, or of an id in ``MULTI_AGENT_ENVS``.

    Raises:
        ValueError: If the environment does not accept a keyword argument.
    """
    try:
        if id in MULTI_AGENT_ENVS:
            return load_env_creator(MULTI_AGENT_ENVS[id])(**kwargs)
        return gymnasium.make(id, **kwargs)
    except TypeError as error:
        for name in kwargs:
            if f"unexpected keyword argument {name!r}" in str(error):
                raise ValueError(f"{id} has no keyword argument {name!r}.") from error
        raise


def _register(name: str, entry_point: str, horizon: int | None = None) -> None:
    gymnasium.register(
        f"nodeq/{name}",
        entry_point=f"nodeq_envs.{entry_point}",
        max_episode_steps=horizon,
        # A step takes microseconds, so each wrapper would be a noticeable share of it.
        disable_env_checker=True,
        order_enforce=False,
    )


_register("Platform-v0", "parametrized.platform.env:Platform", horizon=200)
_register("Goal-v0", "parametrized.goal.env:Goal")
_register("HardGoal-v0", "parametrized.goal.env:HardGoal")
_register("Moving-v0", "parametrized.moving:Moving")
_register("Sliding-v0", "parametrized.moving:Sliding")
_register("CatchPoint-v0", "parametrized.point_mass:CatchPoint", horizon=25)
_register("HardMove-v0", "parametrized.point_mass:HardMove", horizon=30)
_register("Precision-v0", "parametrized.precision:Precision")
_register("EdgeOffloading-v0", "parametrized.offloading:EdgeOffloading")
_register("GridWorld-v0", "planning.gridworld:GridWorld")
_register("MarsRover-v0", "planning.mars.env:MarsRover")
_register("Terrain-v0", "planning.terrain:Terrain")
_register("Navigation-v0", "planning.continuous.particle:Navigation")
_register("ParametrizedNavigation-v0", "planning.continuous.robot:ParametrizedNavigation")
_register("WebNav-v0", "planning.web.env:WebNav")
