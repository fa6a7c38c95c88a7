import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rllib_nodeq import NodeQ, NodeQError, evaluate, load_policy
from rllib_nodeq.data.batches import Batches
from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.data.replay import Replay, Returns
from rllib_nodeq.data.steps import select
from rllib_nodeq.nn.node.mixing import Mixer
from tests.algorithms.helpers import quick, trained
from tests.cli.commands import output_of

CREW = "tests.tasks:Crew"


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_a_teams_transition_has_the_actions_in_force_at_its_start_and_end(build, piece):
    algo = trained(build(quick(CREW, total_steps=120, num_envs_per_env_runner=4, team="mixer")))
    [network], [shard] = algo.greedy_policy().networks.values(), algo.get_state()["replay"]
    steps, replay = shard["default_policy"], Replay(network.codec, 1000, team_size=3)
    for start in range(0, len(steps["last"]), piece):
        replay.add(select(steps, slice(start, start + piece)))
    batch = Batches(replay, network).draw(1, 500, Returns(Discounting(0.5), 1), None)
    start, end = (each["world"][:, 0].long() for each in (batch.seen, batch.next_seen))
    period = torch.arange(1, 4)
    for seen, tick in ((batch.seen, start[:, None]), (batch.next_seen, end[:, None])):
        present = (period < 3) | (tick < 3)
        assert seen["present"].equal(present)
        decided_at = seen["observation_float32"][:, 0].view(-1, 3)
        assert decided_at[present].long().equal((tick - tick % period)[present])
    waits = batch.held.waits.view(-1, 3)
    assert waits[present].equal((end[:, None] % period != 0)[present])
    assert {(a, b) for a, b in zip(start.tolist(), end.tolist(), strict=True)} == {
        *((t, t + 1) for t in range(6)),
        *((t, t + 2) for t in (0, 2, 4)),
        (0, 3),
    }
    assert (batch.discount == 0.5).all()  # One agent's leaving does not end the team's return.


@given(st.integers(0, 99), st.sampled_from([0, 5]))
def test_the_mixer_rises_with_every_present_agent(seed, state_size):
    torch.manual_seed(seed)
    mixer, q = Mixer(4, 8, state_size), (torch.randn(80) * 3).requires_grad_()
    for parameter in mixer.parameters():
        parameter.data.normal_()
    seen = {"present": torch.rand(20, 4) < 0.7, "world": torch.randn(20, state_size)}
    [slopes] = torch.autograd.grad(mixer(q, torch.randn(80, 8), seen).sum(), q)
    assert (slopes > 0).equal(seen["present"].flatten())
    assert (slopes >= 0).all()


@pytest.mark.parametrize("team", [None, "mixer"])
def test_unlike_agents_learn_together_in_one_network(build, tmp_path, team):
    algo = trained(build(quick(CREW, total_steps=3000, team=team)))
    assert algo.used_settings()["team"] == (team or "sum")
    algo.save_to_path(tmp_path)
    policy = load_policy(tmp_path)
    assert list(policy.networks) == ["default_policy"]
    assert [policy.act([0.0] * (1 + a), agent=a)[0] for a in range(3)] == [1, 2, 3]
    assert evaluate(policy, 1)["return_mean"] > 0.65  # The best is 0.87, and chance gets 0.15.
    np.testing.assert_equal(NodeQ.from_checkpoint(tmp_path).get_state(), algo.get_state())
    assert "q_values.png" in output_of("plot", tmp_path)


def test_a_team_maximises_the_mean_of_rewards_that_differ(build):
    config = quick("tests.tasks:Commons", total_steps=3000, team="sum", shared_exploration=0)
    assert trained(build(config)).greedy_policy().act([0.0])[0] == pytest.approx(0.5, abs=0.15)


def test_a_shared_network_tells_like_agents_apart_only_if_asked(build):
    settings = {"total_steps": 3000, "team": "sum", "agent_ids": True}
    policy = trained(build(quick(CREW, {"unlike": False}, **settings))).greedy_policy()
    aims = [policy.act([0.0], agent=agent)[1][0] for agent in range(3)]
    assert aims == pytest.approx([0.2, 0.5, 0.8], abs=0.14)
    with pytest.raises(NodeQError, match="agent must be one of"):
        policy.act([0.0])
    assert build(quick(CREW, {"unlike": False})).greedy_policy().act([0.0])


@pytest.mark.parametrize(
    ("config", "team"),
    [
        (quick("nodeq/DelayConsensus-v0"), "sum"),
        (quick("nodeq/DelayConsensus-v0", action_gap=0.5), "independent"),
        (
            quick("nodeq/DelayConsensus-v0").multi_agent(
                algorithm_config_overrides_per_module={"default_policy": {"action_gap": 0.5}}
            ),
            "independent",
        ),
        (quick("nodeq/TimedRendezvous-v0"), "independent"),
    ],
)
def test_like_agents_are_a_team_where_they_decide_together(build, config, team):
    assert build(config).used_settings()["team"] == team


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (quick(team="sum"), "multi-agent environment"),
        (quick(CREW, team="sum", policy_sharing="none"), "Let them share it"),
        (quick(CREW, action_gap=0.5), "no action gap"),
    ],
)
def test_a_team_that_cannot_be_is_refused(build, config, message):
    with pytest.raises(NodeQError, match=message):
        build(config)
