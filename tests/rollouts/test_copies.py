import contextlib
import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_nodeq.rollouts.opening import describe, open_copies
from tests.data.playing import played
from tests.tasks import Aim, Chain, OnlyOne, ParallelLedger, box


def test_a_second_copy_of_an_unknown_simulator_gets_a_process_of_its_own():
    with contextlib.closing(open_copies(lambda _: OnlyOne(), lambda _: 2)) as copies:
        first, second = copies.env(0).pid, copies.env(1).unwrapped.pid
        assert first == os.getpid() != second
        copies.reset(1, seed=0)
        [(turns, done)] = copies.step(
            {1: {"default_agent": copies.env(0).action_space.sample()}}
        ).values()
        assert done
        assert turns[0].reward <= 1
    assert not OnlyOne.open_copies


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (Aim, True),
        (OnlyOne, False),
        (lambda: gym.make("CartPole-v1"), True),
        (ParallelLedger, False),
    ],
)
def test_only_what_says_so_or_is_gymnasiums_own_counts_as_independent(make, expected):
    assert describe(lambda _: make()).is_independent == expected


@pytest.mark.filterwarnings("ignore:.*use of fork")  # A fresh interpreter takes seconds.
@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_a_vector_environment_gives_the_steps_of_its_copies(vector, mode):
    class Fresh(Chain):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation.copy(), *rest

    makers = [lambda: Fresh(2), lambda: Fresh(3, truncate=True)]
    options = {"context": "fork"} if vector is AsyncVectorEnv else {}
    rows, episodes = played(lambda: vector(makers, autoreset_mode=mode, **options), episodes=7)
    _, steps = rows["default_agent"]
    assert len(episodes) == 7
    for episode in episodes:
        own, length = steps["episode"] == episode.key, 2 + episode.copy
        assert steps["observation_float32"][own, 0].tolist() == list(range(length + 1))
        assert steps["reward"][own].tolist() == [0] + [1] * length
        assert steps["terminated"][own].tolist() == [False] * length + [episode.copy == 0]
        np.testing.assert_array_equal(steps["duration"][own], [np.nan] + [1] * length)


def test_an_environment_that_holds_a_game_is_not_replaced_by_it():
    class Holder(Chain):
        env = par_env = ParallelLedger()

    assert list(describe(lambda _: Holder()).spaces) == ["default_agent"]


def test_a_multi_agent_env_that_never_sends_all_is_reset():
    class Silent(MultiAgentEnv):
        possible_agents = agents = ("a", "b")
        observation_spaces = action_spaces = dict.fromkeys(agents, box(0, 1))

        def reset(self, **_):
            return dict.fromkeys(self.agents, np.float32([0])), {}

        def step(self, actions):
            ended = dict.fromkeys(actions, True)
            return self.reset()[0], dict.fromkeys(actions, 1.0), ended, {}, {}

    _, episodes = played(Silent, episodes=3)
    assert [(each.length, each.done) for each in episodes] == [(1, True)] * 3
