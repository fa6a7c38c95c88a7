"""Learning from logs, and judging by them, on a task whose returns are known."""

import json
from unittest.mock import create_autospec

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from rllib_nodeq import NodeQ, NodeQConfig, NodeQError, estimate, evaluate, load_policy, record
from rllib_nodeq.algorithms.nodeq.offline import Feed
from rllib_nodeq.data.logs import open_logs
from rllib_nodeq.data.logs.base import by_episode
from rllib_nodeq.data.replay import Replay
from rllib_nodeq.spaces import Codec
from tests.algorithms.helpers import quick, trained, weights
from tests.cli.commands import SMALL, error_of, output_of
from tests.tasks import Limb, box

ENV = "tests.algorithms.test_offline:Invest"


class Invest(gym.Env):
    """Cash in for 1, or stay for nothing and then earn up to 2, most for a parameter of 6."""

    metadata = {"parameter_map": "in_order", "independent_copies": True}  # noqa: RUF012
    observation_space = box(0, 1, 1)
    action_space = spaces.Tuple((spaces.Discrete(2), spaces.Tuple([box(0, 10, 1)] * 2)))

    def reset(self, *, seed=None, options=None):
        self.stage = 0
        return np.float32([0]), {}

    def step(self, action):
        choice, parameter = action[0], action[1][action[0]][0]
        reward = 2 - abs(parameter - 6) / 2 if self.stage else float(choice == 0)
        ends, self.stage = bool(self.stage or choice == 0), 1
        return np.float32([1]), reward, ends, False, {}


class Unsteppable(Invest):
    step = reset = None


def write_logs(path, episodes=400, choices=(0, 0, 1), parameters=(2, 8)):
    rng, env, rows = np.random.default_rng(0), Invest(), []
    for episode in range(episodes):
        (seen, _), ends = env.reset(), False
        while not ends:
            choice, parameter = rng.choice(choices), rng.uniform(*parameters)
            following, reward, ends, _, _ = env.step((choice, [[parameter]] * 2))
            rows.append((episode, seen[0], choice, parameter, reward, ends))
            seen = following
    names = ["episode", "observation_0", "choice", "parameter_0", "reward", "terminated"]
    pd.DataFrame(rows, columns=names).to_csv(path, index=False)
    return path


def config_for(path, env=None, **settings):
    config = NodeQConfig().environment(env).offline_data(input_=path)
    return config.set(**{"seed": 0, "total_steps": 400, "width": 32, "lr": 5e-3} | settings)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return write_logs(tmp_path_factory.mktemp("logs") / "invest.csv")


@pytest.fixture(scope="module")
def policy(logs):
    algo = trained(config_for(logs, Unsteppable).build_algo())
    algo.stop()
    return algo.greedy_policy()


def test_a_fit_beats_its_logs_without_stepping_the_environment(policy):
    # The logs return 1.06, and their likeliest action 1.
    assert evaluate(policy, 1, env=Invest)["return_mean"] > 1.8


def test_the_estimate_is_near_the_true_return(policy, logs):
    truth, found = evaluate(policy, 1, env=Invest)["return_mean"], estimate(policy, logs)
    assert found["return_low"] < found["return_mean"] < found["return_high"]
    assert found["return_mean"] == pytest.approx(truth, abs=0.05)
    assert found["coverage"] == pytest.approx(1)


def test_thin_logs_give_no_estimate(policy, tmp_path):
    found = estimate(policy, write_logs(tmp_path / "far.csv", parameters=(0, 3)))
    assert found["return_mean"] is None
    assert found["coverage"] < 0.51
    assert "too thin" in found["note"]


def test_a_loop_that_dodges_every_ending_gives_no_estimate(policy, tmp_path):
    """Each episode falls at its sixth step, under nearly the policy's own action."""
    choice, parameters = policy.act(np.float32([1]))
    falls = np.arange(300) % 6 == 5
    steady = {
        "observation_0": 1,
        "choice": choice,
        "parameter_0": parameters[choice][0] - falls / 9,
    }
    table = pd.DataFrame({"episode": np.arange(300) // 6, "reward": 1, "terminated": falls})
    table.assign(**steady).to_csv(tmp_path / "falls.csv")
    found = estimate(policy, tmp_path / "falls.csv")
    assert found["return_mean"] is None
    assert found["coverage"] == pytest.approx(0.1)  # The chain runs ten times as long.


@pytest.mark.parametrize(("max_steps", "total"), [(None, 62), (5500, 11_000)])
def test_an_estimate_runs_to_the_time_limit(policy, tmp_path, max_steps, total):
    choice, parameters = policy.act(np.float32([1]))
    steady = {"observation_0": 1, "choice": choice, "parameter_0": parameters[choice][0]}
    table = pd.DataFrame({"episode": np.arange(310) // 31, "reward": 2, **steady})
    table.to_csv(tmp_path / "steady.csv")
    found = estimate(policy, tmp_path / "steady.csv", max_steps=max_steps)
    assert found["return_mean"] == pytest.approx(total, rel=1e-4)


def test_an_untried_choice_is_shunned_though_every_reward_is_a_loss(build, tmp_path):
    path = write_logs(tmp_path / "logs.csv", 100, choices=[1], parameters=(0, 1))
    fitted = trained(build(config_for(path, ENV, total_steps=150))).greedy_policy()
    choice, parameters = fitted.act(np.float32([1]))
    assert choice == 1
    assert parameters[1][0] < 1.3


def test_a_checkpoint_with_no_environment_resumes_exactly(build, logs, tmp_path):
    algo = build(config_for(logs, total_steps=40, steps_per_iteration=20))
    algo.train()
    restored = NodeQ.from_checkpoint(algo.save_to_path(tmp_path / "checkpoint"))
    np.testing.assert_allclose(weights(trained(restored)), weights(trained(algo)), atol=0.05)
    assert restored._report.statistics["default_policy"]["replay_size"] == algo._logged
    restored.stop()


def test_an_online_run_starts_from_what_the_logs_taught(build, logs):
    config = config_for(logs, ENV, total_steps=64, online=True, data_updates=300)
    result = build(config).train()
    learned = result["learners"]["default_policy"]
    assert result["num_env_steps_sampled_lifetime"] == 64
    assert learned["num_updates_lifetime"] == 300 + 64 // 4
    assert result["env_runners"]["episode_return_mean"] > 1.3


def test_a_policy_with_memory_goes_from_logs_to_online_but_gets_no_estimate(build, logs):
    algo = build(config_for(logs, ENV, total_steps=64, online=True, data_updates=8, memory=True))
    assert np.isfinite(algo.train()["learners"]["default_policy"]["total_loss"])
    with pytest.raises(NodeQError, match="memory"):
        estimate(algo.greedy_policy(), logs)


def test_joints_favour_no_part_of_a_replay_that_holds_logs(build, monkeypatch, tmp_path):
    draw = create_autospec(Replay.draw, side_effect=Replay.draw)
    monkeypatch.setattr(Replay, "draw", draw)
    limb, path = {"joints": 6, "length": 4}, tmp_path / "logs.csv"
    record(lambda _: np.zeros(6, np.float32), lambda: Limb(limb), 400, path)
    config = quick(Limb, limb, data_updates=8, steps_per_iteration=64)
    trained(build(config.offline_data(input_=path)))
    assert {call.args[-1] for call in draw.call_args_list if len(call.args) == 4} == {1}


def test_only_an_unchosen_budget_is_shortened(logs):
    assert NodeQConfig().offline_data(input_=logs).total_steps == 4000
    assert NodeQConfig().offline_data(input_=logs, online=True).total_steps == 100_000
    chosen = NodeQConfig().training(total_steps=100_000)
    assert chosen.offline_data(input_=logs).total_steps == 100_000
    with pytest.raises(NodeQError, match="materialize_data has no effect"):
        NodeQConfig().offline_data(input_=logs, materialize_data=True).validate()


@pytest.mark.usefixtures("ray_runtime")
def test_logs_beyond_the_replay_stream_through_it(build, tmp_path):
    for name in "abc":
        write_logs(tmp_path / f"{name}.csv", 100)
    source, codec = (
        open_logs(tmp_path),
        Codec(Invest.observation_space, Invest.action_space, "in_order"),
    )
    total = source.count(codec)
    feed = Feed(source, codec, total, room=50, updates=1)
    streamed = by_episode(feed.due(1), codec)
    np.testing.assert_equal(streamed, by_episode(source.chunks(codec), codec))

    algo = build(config_for(tmp_path, total_steps=8, replay_capacity=100))
    assert algo.train()["learners"]["default_policy"]["replay_size"] < 150 < algo._feed.fed


def controller(observation):
    return 1, ([0], [6])


def test_the_commands_record_fit_and_go_on_online(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    data, run, rule = tmp_path / "set", tmp_path / "fit", f"{__name__}:controller"
    output_of("record", ENV, "--policy", rule, "--steps", 20, "--out", data)
    output_of("fit", data, "--steps", 100, "--out", run, *SMALL)
    assert "Found 20 decisions" in capsys.readouterr().err
    output_of("fit", data, "--steps", 120, "--out", run, "--resume")
    assert load_policy(run).act(np.float32([0]))[0] == 1

    # The environment's name came from a file, so it is run only on the user's word.
    assert "--trust" in error_of("evaluate", run)
    scored = output_of("evaluate", run, "--json", "--episodes", 1, "--trust", ENV)
    assert json.loads(scored)["return_mean"] > 1.7
    assert json.loads(output_of("evaluate", run, "--data", data, "--json"))["return_mean"] is None
    output_of("record", ENV, "--policy", run, "--steps", 4, "--out", tmp_path / "again")
    online = ["--steps", 64, "--set", "data_updates=4", "--out", tmp_path / "online", *SMALL]
    output_of("train", ENV, "--data", data, *online)
    [row] = pd.read_csv(tmp_path / "online" / "progress.csv").to_dict("records")
    assert row["learners/default_policy/replay_size"] >= 20 + 64 - 16
    assert "is no fit" in error_of("fit", data, "--out", tmp_path / "online", "--resume")
    assert "does not exist" in error_of("fit", tmp_path / "nothing")
