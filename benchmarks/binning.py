"""The baseline's view of a task: each choice with each point of a grid is one discrete action."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

import nodeq_envs
from rllib_nodeq.spaces import ActionCodec


def grid_actions(space: gym.Space, bins: int) -> list[Any]:
    """Return `space`'s actions with `bins` even values per parameter; one bin is the lowest."""
    codec, actions = ActionCodec(space, "in_order", "chain"), []
    for choice, count in enumerate(codec.counts[0]):
        axes = [np.linspace(0, 1, bins)] * count + [[0.0]] * (codec.shape[2] - count)
        grid = np.array(list(itertools.product(*axes)))
        actions += codec.decode(np.full((len(grid), 1), choice), grid[:, None])
    return actions


class _Single(gym.ActionWrapper):
    def __init__(self, env: gym.Env, bins: int) -> None:
        super().__init__(env)
        self._actions = grid_actions(env.action_space, bins)
        self.action_space = gym.spaces.Discrete(len(self._actions))

    def action(self, action: int) -> Any:
        return self._actions[action]


class _Team:
    def __init__(self, env: Any, bins: int) -> None:
        super().__init__(env)
        agents = env.possible_agents
        self._actions = {agent: grid_actions(env.action_space(agent), bins) for agent in agents}
        self._spaces = {agent: gym.spaces.Discrete(len(self._actions[agent])) for agent in agents}

    def action_space(self, agent: str) -> gym.Space:
        return self._spaces[agent]


class _Parallel(_Team, BaseParallelWrapper):
    def step(self, actions: dict[str, int]) -> Any:
        return self.env.step(
            {agent: self._actions[agent][index] for agent, index in actions.items()}
        )


class _TurnBased(_Team, BaseWrapper):
    def step(self, action: int | None) -> None:
        self.env.step(None if action is None else self._actions[self.agent_selection][action])


def binned(task: str, bins: int, **env_config: Any) -> Any:
    """Build `task` with discrete actions."""
    env = nodeq_envs.make(task, **env_config)
    if isinstance(env, gym.Env):
        return _Single(env, bins)
    return (_TurnBased if isinstance(env, AECEnv) else _Parallel)(env, bins)
