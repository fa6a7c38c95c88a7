"""Small environments with known answers."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from torch import nn


def box(low, high, size=1, dtype=np.float32):
    return spaces.Box(low, high, (size,), dtype)


class Aim(gym.Env):
    """One step: choose the side of the target, and name its distance. The best return is `pay`."""

    metadata = {"independent_copies": True, "parameter_map": "in_order"}  # noqa: RUF012

    def __init__(self, unit=1.0, pay=1.0):
        self.unit, self.pay = unit, pay
        self.observation_space = box(4 * unit, 6 * unit)
        self.action_space = spaces.Tuple([spaces.Discrete(2), spaces.Tuple([box(0, 10)] * 2)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1)
        return self.observe(), {}

    def observe(self):
        return np.array([(5 + self.target) * self.unit], np.float32)

    def step(self, action):
        assert self.action_space.contains(action)
        side, distances = action
        miss = (2 * side - 1) * distances[side][0] / 10 - self.target
        return self.observe(), self.pay * (1 - abs(miss)), True, False, {}


class Faulty(Aim):
    """`Aim`, with a fault that strikes from its `after`-th step on; only once if given a `flag`."""

    def __init__(self, fault, after=0, flag=None):
        super().__init__()
        self.fault, self.left, self.flag = fault, after, flag

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left >= 0 or (self.flag and Path(self.flag).exists()):
            return observation, reward, *rest
        if self.flag:
            Path(self.flag).touch()
        if self.fault == "raise":
            raise OSError("the simulator is on fire")
        if self.fault == "die":
            os._exit(1)
        if self.fault == "hang":
            time.sleep(1000)
        if self.fault == "hang in C":
            mutex = ctypes.create_string_buffer(64)
            for _ in range(2):
                ctypes.CDLL(None).pthread_mutex_lock(mutex)
        if self.fault == "print":
            ctypes.CDLL(None).printf(b"from C\n")
            return observation, reward, *rest
        nan = float("nan")
        return (observation, nan, *rest) if self.fault == "reward" else ([nan], reward, *rest)


class OnlyOne(Aim):
    """A simulator that allows one open copy in a process, and does not say so."""

    metadata = {"parameter_map": "in_order"}  # noqa: RUF012
    open_copies = 0

    def __init__(self):
        super().__init__()
        if OnlyOne.open_copies:
            raise RuntimeError("a second copy")
        OnlyOne.open_copies, self.pid = 1, os.getpid()

    def close(self):
        OnlyOne.open_copies = 0


class Dials(gym.Env):
    """Each dial shows a number, and pays for a choice by its sign and a parameter by its size."""

    metadata = {"independent_copies": True}  # noqa: RUF012

    def __init__(self, dials=6, penalty=0.0):
        self.observation_space, self.penalty = box(-1, 1, dials), penalty
        self.action_space = spaces.Tuple([spaces.OneOf([box(0, 1), box(0, 1)])] * dials)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.draw(), {}

    def draw(self):
        self.shown = self.np_random.uniform(-1, 1, self.observation_space.shape).astype("f4")
        return self.shown

    def step(self, action):
        aims = np.array([(2 * choice - 1) * size[0] for choice, size in action])
        reward = 1 - np.abs(aims - self.shown).mean() - self.penalty * (aims[0] > 0.97)
        self.time += 1
        return self.draw(), reward / 10, False, self.time == 10, {"miss": 0.25}


class Limb(gym.Env):
    """Each joint should stay still, for `length` steps."""

    def __init__(self, config):
        self.observation_space, self.action_space = box(0, 1), box(-1, 1, config["joints"])
        self.length = config.get("length", 1)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(1, np.float32), -abs(action).sum(), self.time == self.length, False, {}


class Lagging(gym.Env):
    """Name the symbol of two steps ago. The best return is 1, and chance earns -0.5."""

    metadata = {"independent_copies": True}  # noqa: RUF012
    observation_space = action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.symbols, self.time = self.np_random.integers(4, size=43), 0
        return self.symbols[0], {}

    def step(self, action):
        reward = (1 if action == self.symbols[self.time - 2] else -1) / 40 * (self.time >= 2)
        self.time += 1
        return self.symbols[self.time], reward, self.time == 42, False, {}


class Chain(gym.Env):
    """Pays 1 a step for `length` steps, each of `duration`, then terminates or truncates."""

    metadata = {"independent_copies": True}  # noqa: RUF012
    observation_space = box(0, 100)
    action_space = box(0, 1)

    def __init__(self, length=4, truncate=False, duration=1.0):
        self.length, self.truncate, self.duration = length, truncate, duration

    def reset(self, *, seed=None, options=None):
        self.time = np.zeros(1, np.float32)  # Reused on purpose, as many environments do.
        return self.time, {}

    def step(self, action):
        self.time += 1
        end = bool(self.time[0] == self.length)
        info = {"duration": self.duration}
        return self.time, 1.0, end and not self.truncate, end and self.truncate, info


class Masked(gym.Env):
    """Two steps. Choice k pays k, but only the choices up to a random limit are legal."""

    metadata = Aim.metadata
    observation_space = spaces.Dict(observations=box(0, 2), action_mask=spaces.MultiBinary(4))
    action_space = spaces.Tuple([spaces.Discrete(4), spaces.Tuple([box(0, 1)] * 4)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.limit = 0, self.np_random.integers(4)
        return self.observe(), {}

    def observe(self):
        mask = (np.arange(4) <= self.limit).astype(np.int8)
        return {"observations": np.array([self.time], np.float32), "action_mask": mask}

    def step(self, action):
        assert action[0] <= self.limit, "illegal choice"
        self.time, self.limit = self.time + 1, 1
        return self.observe(), float(action[0]), self.time == 2, False, {}


class Spot(gym.Env):
    """One step: say which column of a picture is lit."""

    metadata = Chain.metadata
    observation_space = spaces.Box(0, 255, (12, 12, 3), np.uint8)
    action_space = box(0, 11)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.column = self.np_random.integers(12)
        self.image = np.zeros((12, 12, 3), np.uint8)
        self.image[:, self.column] = 255
        return self.image, {}

    def step(self, action):
        return self.image, 1 - abs(float(action[0]) - self.column) / 11, True, False, {}


class TinyEncoder(nn.Module):
    def __init__(self, observation_space, size=32):
        super().__init__()
        self.layer = nn.Linear(observation_space.shape[0], size)

    def forward(self, observation):
        return self.layer(observation).relu()


# The ticks at which each agent decides, and the tick at which it leaves.
SCHEDULE = {"ann": ([0, 1, 2, 3, 4, 5], 6), "bob": ([0, 3], 4), "cy": ([2, 4], 6)}
SIGNATURE = {"ann": 1, "bob": 2, "cy": 3}


def wage(agent, tick):
    """The reward for the tick that ends at `tick`: sums of these tell whose, and which ticks."""
    return float(2**tick * 128 ** (SIGNATURE[agent] - 1))


class Ledger:
    """Agents with different spaces join, wait and leave. Bob terminates; the others truncate."""

    metadata = {"name": "ledger"}  # noqa: RUF012
    possible_agents = tuple(SCHEDULE)

    def observation_space(self, agent):
        return box(0, 9, size=3 if agent == "cy" else 2)

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "cy" else box(0, 1)

    def observe(self, agent):
        return np.array([SIGNATURE[agent], self.tick] + [0] * (agent == "cy"), np.float32)

    def advance(self):
        """Go on by a tick; return its wages, and who must decide or leave."""
        self.tick += 1
        present = [a for a, (acts, end) in SCHEDULE.items() if acts[0] < self.tick <= end]
        due = [a for a, (acts, end) in SCHEDULE.items() if self.tick in (*acts, end)]
        return {agent: wage(agent, self.tick) for agent in present}, due

    def ends(self, agent):
        leaving = self.tick == SCHEDULE[agent][1]
        return leaving and agent == "bob", leaving and agent != "bob"


class ParallelLedger(Ledger, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.tick, self.agents = 0, ["ann", "bob"]
        return {a: self.observe(a) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        assert set(actions) == {a for a, (acts, _) in SCHEDULE.items() if self.tick in acts}
        assert all(self.action_space(a).contains(action) for a, action in actions.items())
        rewards, due = self.advance()
        self.agents = [a for a, (acts, end) in SCHEDULE.items() if acts[0] <= self.tick < end]
        terminations, truncations = ({a: self.ends(a)[i] for a in due} for i in range(2))
        return {a: self.observe(a) for a in due}, rewards, terminations, truncations, {}


class TurnLedger(Ledger, AECEnv):
    def reset(self, seed=None, options=None):
        self.tick, self.agents, self.queue = 0, ["ann", "bob"], ["ann", "bob"]
        self._cumulative_rewards = dict.fromkeys(SCHEDULE, 0.0)
        self.infos = {agent: {} for agent in SCHEDULE}
        self.select()

    def select(self):
        self.agent_selection = self.queue.pop(0)
        self.terminations, self.truncations = (
            {a: self.ends(a)[i] for a in SCHEDULE} for i in range(2)
        )

    def step(self, action):
        agent = self.agent_selection
        self._cumulative_rewards[agent] = 0.0
        if any(self.ends(agent)):
            self.agents.remove(agent)
        else:
            assert self.action_space(agent).contains(action)
        if self.agents and not self.queue:
            rewards, self.queue = self.advance()
            self.agents += [each for each in self.queue if each not in self.agents]
            for each, reward in rewards.items():
                self._cumulative_rewards[each] += reward
        if self.queue:
            self.select()


class Crew(ParallelEnv):
    """Agent i has i + 2 tools, and decides every i + 1 ticks. The last one leaves early.

    Each tick pays everyone the share of agents that hold their own last tool, at their own setting.
    """

    metadata = {"independent_copies": True, "shared_reward": True}  # noqa: RUF012
    possible_agents, state_space = (0, 1, 2), box(0, 6)

    def __init__(self, unlike=True):
        self.unlike = unlike

    def observation_space(self, agent):
        return box(0, 6, 1 + agent * self.unlike)

    def action_space(self, agent):
        return spaces.OneOf([box(0, 1 + agent * self.unlike)] * (2 + agent * self.unlike))

    def state(self):
        return np.float32([self.tick])

    def observe(self, agents):
        return {a: np.full(self.observation_space(a).shape, self.tick, "f4") for a in agents}

    def reset(self, seed=None, options=None):
        self.tick, self.agents, self.held = 0, [0, 1, 2], {}
        return self.observe(self.agents), {}

    def step(self, actions):
        assert all(self.action_space(a).contains(action) for a, action in actions.items())
        self.held |= actions
        pay = sum(
            (tool == len(self.action_space(a)) - 1) * (1 - abs(setting[0] - 0.2 - 0.3 * a))
            for a, (tool, setting) in self.held.items()
            if a in self.agents
        )
        self.tick += 1
        rewards, ended = dict.fromkeys(self.agents, pay / 15), {2: self.tick == 3}
        due = [a for a in self.agents if self.tick % (a + 1) == 0]
        self.agents = [a for a in self.agents if self.tick < (3 if a == 2 else 6)]
        return self.observe(due), rewards, ended, dict.fromkeys(due, self.tick == 6), {}


class Commons(ParallelEnv):
    """Each of two agents gives x, which costs it x * x and pays the other x.

    On its own an agent gives nothing. Their mean reward is greatest at 0.5.
    """

    metadata, possible_agents = Chain.metadata, (0, 1)

    def observation_space(self, agent):
        return box(0, 1)

    def action_space(self, agent):
        return box(-1, 1)

    def reset(self, seed=None, options=None):
        self.agents = [0, 1]
        return dict.fromkeys(self.agents, np.float32([0])), {}

    def step(self, actions):
        (seen, _), self.agents = self.reset(), []
        rewards = {a: float(actions[1 - a][0] - actions[a][0] ** 2) for a in seen}
        return seen, rewards, dict.fromkeys(seen, True), dict.fromkeys(seen, False), {}


class Echo(gym.Env):
    """A number shows once, and must be named at the fourth decision."""

    metadata = Chain.metadata
    observation_space, action_space = box(-1, 1, 2), box(-1, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.number = 0, self.np_random.uniform(-1, 1)
        return np.float32([self.number, 0]), {}

    def step(self, action):
        self.time += 1
        reward = (self.time == 4) * (1 - abs(float(action[0]) - self.number))
        return (
            np.float32([0, self.time == 3]),
            reward,
            self.time == 4,
            False,
            {"duration": self.time},
        )
