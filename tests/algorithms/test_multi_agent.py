from pathlib import Path

import numpy as np
import pytest
from mpe2 import simple_spread_v4
from ray import tune
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole

from nodeq_envs.delay import with_delay
from rllib_nodeq import NodeQ, NodeQError, evaluate, load_policy
from tests.algorithms.helpers import flat, quick, trained
from tests.cli.commands import output_of
from tests.tasks import SCHEDULE, SIGNATURE, wage

LEDGER = "tests.tasks:ParallelLedger"


def by_agent(config):
    return config.multi_agent(policies=set(SCHEDULE), policy_mapping_fn=lambda agent, _: agent)


def ledger(env=LEDGER, **settings):
    return quick(env, gamma=1.0, n_step=1, num_envs_per_env_runner=3, **settings)


@pytest.mark.parametrize(
    ("config", "players"),
    [
        (ledger(total_steps=360), {"ann": ["ann", "bob"], "cy": ["cy"]}),
        (ledger(total_steps=360, policy_sharing="none"), {a: [a] for a in SCHEDULE}),
        (
            by_agent(ledger("tests.tasks:TurnLedger", total_steps=600, num_env_runners=2)),
            {a: [a] for a in SCHEDULE},
        ),
    ],
    ids=["by-space", "one-each", "remote-aec"],
)
def test_replay_holds_each_agents_own_transitions_and_all_of_them(build, config, players):
    [replays] = trained(build(config)).get_state()["replay"]
    assert replays.keys() == players.keys()
    for policy, agents in players.items():
        steps = replays[policy]
        order = np.lexsort((steps["agent"], steps["episode"]))
        decided = np.flatnonzero(~steps["last"][order])
        now, later, seen = order[decided], order[decided + 1], steps["observation_float32"]
        columns = (seen[now, :2], steps["reward"][later], seen[later, 1])
        found, counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)
        expected = [
            [SIGNATURE[agent], start, sum(wage(agent, t + 1) for t in range(start, end)), end]
            for agent in agents
            for decisions, last in [SCHEDULE[agent]]
            for start, end in zip(decisions, [*decisions[1:], last], strict=True)
        ]
        assert found.tolist() == expected
        assert set(counts) == {60}  # The steps make exactly 60 whole episodes.


@pytest.mark.parametrize("env", [LEDGER, "tests.tasks:TurnLedger"])
def test_callbacks_get_multi_agent_episodes_with_every_reward(build, env):
    returns = []
    config = ledger(env).callbacks(
        on_episode_end=lambda episode, **_: returns.append(episode.get_return())
    )
    result = build(by_agent(config)).train()["env_runners"]
    wages = {
        a: sum(wage(a, t + 1) for t in range(acts[0], end)) for a, (acts, end) in SCHEDULE.items()
    }
    assert set(returns) == {sum(wages.values())}
    assert result["agent_episode_returns_mean"] == wages


def test_only_policies_to_train_are_trained(build, tmp_path):
    algo = build(by_agent(ledger()).multi_agent(policies_to_train=["bob"]))
    before = algo.get_weights()
    algo.train()
    moved = {
        name
        for name, each in algo.get_weights().items()
        if not np.array_equal(flat({0: each}), flat({0: before[name]}))
    }
    assert moved == {"bob"}
    policy = load_policy(algo.export_policy(tmp_path))
    assert policy.act([3, 2, 0], agent="cy") in (0, 1)
    with pytest.raises(NodeQError, match="agent must be one of"):
        policy.act([1, 0])


def test_a_module_has_its_own_overrides(build):
    overrides = {"bob": {"lr": 1e-5, "width": 8, "final_lr_fraction": 1}}
    algo = build(by_agent(ledger()).multi_agent(algorithm_config_overrides_per_module=overrides))
    assert algo.train()["learners"]["bob"]["learning_rate"] == 1e-5
    assert algo.used_settings()["width"] == {"ann": 32, "bob": 8, "cy": 32}
    with pytest.raises(NodeQError, match="total_steps cannot be set for the module"):
        build(
            by_agent(ledger()).multi_agent(
                algorithm_config_overrides_per_module={"cy": {"total_steps": 9}}
            )
        )


@pytest.mark.parametrize("runners", [0, 1])
def test_self_play_against_a_frozen_copy_survives_a_checkpoint(build, tmp_path, runners):
    def against_the_copy(agent, _):
        return "main" if agent == "agent_0" else "frozen"

    config = quick(
        "nodeq/DelayConsensus-v0",
        steps_per_iteration=400,
        total_steps=2000,
        num_env_runners=runners,
    )
    algo = build(
        config.multi_agent(
            policies={"main"}, policy_mapping_fn=lambda *_: "main", policies_to_train=["main"]
        )
    )
    algo.train()
    main = algo.get_module("main")
    frozen = main.get_state()
    algo.add_module(
        "frozen", RLModuleSpec.from_module(main), new_agent_to_module_mapping_fn=against_the_copy
    )
    algo.set_state({"learner_group": {"learner": {"rl_module": {"frozen": frozen}}}})
    algo.train()
    algo.save_to_path(tmp_path)
    restored = NodeQ.from_checkpoint(
        tmp_path, policy_mapping_fn=against_the_copy, num_env_runners=0
    )
    for each in (algo, restored):
        assert each.train()["env_runners"]["module_episode_returns_mean"].keys() == {
            "main",
            "frozen",
        }
        np.testing.assert_equal(each.get_module("frozen").get_state(), frozen)
        assert each.greedy_policy().agents["agent_1"] == "frozen"
    algo.remove_module("frozen", new_agent_to_module_mapping_fn=lambda *_: "main")
    assert algo.train()["num_env_steps_sampled_lifetime"] == 1600


def test_agents_with_different_spaces_cannot_share_a_policy(build):
    with pytest.raises(NodeQError, match="cy has other spaces"):
        build(ledger().multi_agent(policies={"all"}, policy_mapping_fn=lambda *_: "all"))


def cart_poles_named_by_their_spaces(_):
    env = MultiAgentCartPole({"num_agents": 2})
    env.observation_spaces = {agent: env.get_observation_space(agent) for agent in env.agents}
    env.agents = env.possible_agents = []
    return env


@pytest.mark.parametrize(
    ("creator", "agents"),
    [
        (lambda _: with_delay(simple_spread_v4.parallel_env(), max_delay=2), 3),
        (lambda _: ParallelPettingZooEnv(simple_spread_v4.parallel_env()), 3),
        (lambda _: MultiAgentCartPole({"num_agents": 2}), 2),
        (cart_poles_named_by_their_spaces, 2),
    ],
    ids=["delayed-mpe", "rllib-wrapper", "rllib-native", "rllib-unlisted"],
)
def test_third_party_environments_train(build, creator, agents):
    tune.register_env("third-party", creator)
    result = build(quick("third-party", num_envs_per_env_runner=2)).train()
    assert len(result["env_runners"]["agent_episode_returns_mean"]) == agents
    assert result["learners"]["default_policy"]["num_updates_lifetime"] == 36


@pytest.mark.parametrize(
    "make",
    [
        simple_spread_v4.env,
        simple_spread_v4.parallel_env,
        lambda **arguments: ParallelPettingZooEnv(simple_spread_v4.parallel_env(**arguments)),
    ],
    ids=["aec", "parallel", "rllib-wrapper"],
)
def test_the_default_horizon_is_half_of_max_cycles(build, make):
    tune.register_env("sixty-cycles", lambda _: make(max_cycles=60))
    algo = build(quick("sixty-cycles", steps_per_iteration=320))
    algo.train()
    assert 1 / (1 - algo.used_settings()["gamma"]) == pytest.approx(30)


def test_agents_learn_to_delay(build):
    policy = trained(build(quick("nodeq/DelayConsensus-v0", total_steps=5000))).greedy_policy()
    results = evaluate(policy, 50)
    assert results["return_mean"] > 4.24  # The best constant action.
    assert results["optimality_gap"] == pytest.approx(8.26 - results["return_mean"], abs=0.03)


def test_plots_show_the_trajectories_and_the_optimal_delays(build, tmp_path):
    build(quick("nodeq/TimedRendezvous-v0")).export_policy(tmp_path)
    drawn = {Path(line).name for line in output_of("plot", tmp_path).splitlines()}
    assert drawn == {"q_values.png", "episode.gif", "trajectories.png", "learned_vs_optimal.png"}
