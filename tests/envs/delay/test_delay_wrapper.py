from collections import Counter, defaultdict

import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4
from pettingzoo import ParallelEnv
from pettingzoo.test import api_test, seed_test

from nodeq_envs.delay import with_delay
from nodeq_envs.delay.actions import DelayActions

IDLE, GO, TURN = 10, 11, 12
CHOICES = DelayActions(num_choices=3, max_delay=4.0)


class Recorder(ParallelEnv):
    """Logs the actions it is given. An agent's reward tells who earned it and when."""

    render_mode = None

    def __init__(self, *lifetimes):
        """Each lifetime is the range of steps in which one agent acts."""
        self.metadata = {}
        self.lifetimes = {f"agent_{index}": steps for index, steps in enumerate(lifetimes)}
        self.possible_agents = list(self.lifetimes)

    def observation_space(self, agent):
        return spaces.Discrete(10_000)

    def action_space(self, agent):
        return spaces.Discrete(3, start=IDLE)

    def reset(self, seed=None, options=None):
        self.time, self.played = 0, defaultdict(list)
        self.agents = self.living()
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        for agent in self.agents:
            self.played[agent].append(actions[agent])
        earned = {agent: self.reward(agent, self.time) for agent in self.agents}
        self.time += 1
        self.agents = self.living()
        rewards = dict.fromkeys(self.agents, 0) | earned
        return (
            dict.fromkeys(rewards, self.time),
            rewards,
            {agent: agent not in self.agents for agent in rewards},
            dict.fromkeys(rewards, False),
            {agent: {"time": self.time} for agent in rewards},
        )

    def living(self):
        return [agent for agent, steps in self.lifetimes.items() if self.time in steps]

    def reward(self, agent, time):
        return 1000 * (1 + self.possible_agents.index(agent)) + time


def play(env, policy, seed=0):
    """Returns what `last()` gave on each agent's turns, the dead step included."""
    env.reset(seed=seed)
    turns = defaultdict(list)
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, info = env.last()
        assert observation in env.observation_space(agent)
        turns[agent].append({"observation": observation, "reward": reward, **info})
        env.step(None if terminated or truncated else policy(agent))
    return turns


def column(turns, key):
    return [turn[key] for turn in turns]


def test_actions_take_effect_after_their_delay_and_waiting_agents_are_not_asked():
    inner = Recorder(range(7), range(7))
    env = with_delay(inner, 4, idle_action={"agent_0": IDLE, "agent_1": TURN})
    turns = play(env, lambda agent: CHOICES.encode(1, {"agent_0": 2, "agent_1": 1}[agent]))
    assert inner.played["agent_0"] == [IDLE, IDLE, GO, IDLE, IDLE, GO, IDLE]
    assert inner.played["agent_1"] == [TURN, GO, TURN, GO, TURN, GO, TURN]
    assert column(turns["agent_0"], "observation") == [0, 3, 6, 7]
    assert column(turns["agent_0"], "duration") == [0, 3, 3, 1]
    assert column(turns["agent_1"], "duration") == [0, 2, 2, 2, 1]
    assert turns["agent_1"][-1]["time"] == 7


def test_each_reward_reaches_the_decision_that_earned_it_as_agents_join_and_leave():
    inner = Recorder(range(40), range(9), range(5, 23))
    space = CHOICES.new_space()
    space.seed(0)
    turns = play(with_delay(inner, 4, IDLE), lambda _: space.sample())
    for agent, lifetime in inner.lifetimes.items():
        times = column(turns[agent], "observation")
        assert (times[0], times[-1]) == (lifetime.start, lifetime.stop)
        for start, turn in zip(times, turns[agent][1:], strict=False):
            steps = range(start, turn["observation"])
            assert turn["duration"] == len(steps)
            assert turn["reward"] == sum(inner.reward(agent, time) for time in steps)


def test_a_fractional_delay_is_rounded_at_random_to_the_right_mean():
    env = with_delay(Recorder(range(5000)), 4, IDLE)
    first, again, other = (
        column(play(env, lambda _: CHOICES.encode(1, 1.3), seed)["agent_0"][1:-1], "duration")
        for seed in (1, 1, 2)
    )
    assert set(first) == {2, 3}
    assert np.mean(first) == pytest.approx(2.3, abs=0.03)
    assert first == again != other


def test_a_held_action_is_repeated_observed_and_forgotten_on_reset():
    inner = Recorder(range(7))
    env = with_delay(inner, 4, IDLE, hold=True)
    for _ in range(2):
        script = [CHOICES.encode(1, 1), CHOICES.encode(2, 2), CHOICES.encode(1, 4)]
        turns = play(env, lambda _, script=script: script.pop(0))["agent_0"]
        assert inner.played["agent_0"] == [IDLE, GO, GO, GO, TURN, TURN, TURN]
        assert column(column(turns, "observation"), "held_action") == [0, 1, 2, 2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((0, IDLE), "max_delay"), ((2, 0), "idle action"), ((2, {"other": IDLE}), "agent_0")],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        with_delay(Recorder(range(3)), *arguments)


class Masked(Recorder):
    """One agent, whose mask at each step is given. `place` builds the observation and the info."""

    def __init__(self, masks, place):
        super().__init__(range(len(masks)))
        self.masks, self.place = [*masks, (1, 1, 1)], place

    def observation_space(self, agent):
        return self.place(
            spaces.Discrete(10_000), spaces.MultiBinary(3), spaces.Dict, spaces.Tuple
        )[0]

    def reset(self, seed=None, options=None):
        super().reset()
        return self.views()

    def step(self, actions):
        assert self.masks[self.time][actions["agent_0"] - IDLE], "a masked action was played"
        _, *outcome, _ = super().step(actions)
        observations, infos = self.views()
        return observations, *outcome, infos

    def views(self):
        observation, info = self.place(self.time, np.int8(self.masks[self.time]), dict, tuple)
        return {"agent_0": observation}, {"agent_0": info}


PLACES = {
    "info": lambda seen, mask, record, row: (seen, {"action_mask": mask}),
    "nested info": lambda seen, mask, record, row: (seen, {"rules": {"action_mask": mask}}),
    "observation": lambda seen, mask, record, row: (record(seen=seen, action_mask=mask), {}),
    "tuple": lambda seen, mask, record, row: (row((seen, record(action_mask=mask))), {}),
}


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_masks_are_shown_and_obeyed_and_durations_count_the_steps_played(place, hold):
    random = np.random.default_rng(0)
    inner = Masked(
        [mask for mask in random.integers(2, size=(300, 3)) if mask.any()], PLACES[place]
    )
    env = with_delay(inner, 4, IDLE, hold=hold)
    env.reset(seed=0)
    elapsed = 0
    for _ in env.agent_iter():
        *_, terminated, _, info = env.last()
        elapsed += info["duration"]
        assert elapsed == inner.time
        np.testing.assert_array_equal(info["action_mask"], inner.masks[inner.time])
        choice = random.choice(np.flatnonzero(info["action_mask"]))
        env.step(None if terminated else CHOICES.encode(choice, random.uniform(0, 4)))
    assert elapsed == len(inner.masks) - 1


@pytest.mark.parametrize(
    ("masks", "played", "durations"),
    [
        ([(1, 1, 1), (1, 1, 1), (1, 0, 1), (1, 1, 1)], [IDLE, IDLE, IDLE, IDLE], [0, 3, 1]),
        ([(1, 1, 1), (0, 1, 1), (1, 1, 1), (1, 1, 1)], [IDLE, GO, IDLE, IDLE], [0, 2, 2]),
        ([(1, 1, 1), (0, 0, 1), (1, 1, 1), (1, 1, 1)], [IDLE, TURN, IDLE, IDLE], [0, 1, 1, 2]),
    ],
    ids=["dropped when due", "played early", "decided again"],
)
def test_what_becomes_of_a_masked_action(masks, played, durations):
    inner = Masked(masks, PLACES["info"])
    turns = play(
        with_delay(inner, 4, IDLE), lambda _: CHOICES.encode(1 if masks[inner.time][1] else 2, 2)
    )
    assert inner.played["agent_0"] == played
    assert column(turns["agent_0"], "duration") == durations


@pytest.mark.parametrize(("mask", "cause"), [((0, 0, 1), "is masked"), ((1, 1), "2 entries")])
def test_an_impossible_move_and_a_misshapen_mask_are_refused(mask, cause):
    with pytest.raises(ValueError, match=cause):
        play(with_delay(Masked([mask], PLACES["info"]), 4, IDLE), lambda _: CHOICES.encode(1, 0))


def test_copies_are_independent_only_if_the_wrapped_game_says_so():
    inner = Recorder(range(3))
    assert "independent_copies" not in with_delay(inner, 4, IDLE).metadata
    inner.metadata = {"independent_copies": True, "reward_timing": "end"}
    metadata = with_delay(inner, 4, IDLE).metadata
    assert (metadata["independent_copies"], metadata["reward_timing"]) == (True, "spread")


@pytest.fixture(params=["parallel_env", "env"])
def make_spread(request):
    return getattr(simple_spread_v4, request.param)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("hold", [False, True])
def test_a_delayed_mpe_task_passes_pettingzoo_checks(make_spread, hold):
    api_test(with_delay(make_spread(), 3, hold=hold), num_cycles=30)
    seed_test(lambda: with_delay(make_spread(), 3, hold=hold), num_cycles=10)


def test_a_delayed_mpe_task_equals_the_plain_one_played_with_idle_steps(make_spread):
    delays, move = {"agent_0": 0, "agent_1": 1, "agent_2": 3}, 2
    plain = simple_spread_v4.parallel_env()
    plain.reset(seed=0)
    returns = Counter()
    for step in range(1, 26):
        actions = {agent: 0 if step % (delay + 1) else move for agent, delay in delays.items()}
        observations, rewards, *_ = plain.step(actions)
        returns.update(rewards)

    env = with_delay(make_spread(), 3)
    turns = play(env, lambda agent: DelayActions(5, 3).encode(move, delays[agent]))
    for agent in delays:
        assert sum(column(turns[agent], "reward")) == pytest.approx(returns[agent])
        assert sum(column(turns[agent], "duration")) == 25
        np.testing.assert_array_equal(turns[agent][-1]["observation"], observations[agent])


def test_a_flat_observation_ends_with_the_held_action(make_spread):
    env = with_delay(make_spread(), 3, hold=True)
    turns = play(env, lambda _: DelayActions(5, 3).encode(3, 1))["agent_0"]
    assert turns[0]["observation"][18:].tolist() == [1, 0, 0, 0, 0]
    assert turns[1]["observation"][18:].tolist() == [0, 0, 0, 1, 0]


def test_continuous_actions_are_refused(make_spread):
    with pytest.raises(TypeError, match="need Discrete actions"):
        with_delay(make_spread(continuous_actions=True), 3)
