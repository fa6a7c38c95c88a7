import numpy as np
import pytest
import torch

from rllib_nodeq import NodeQError, evaluate, load_policy
from rllib_nodeq.data.batches import Batches
from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.data.replay import Replay, Returns
from rllib_nodeq.nn.node.network import as_tensors
from tests.algorithms.helpers import quick, trained
from tests.cli.commands import output_of
from tests.data.playing import played
from tests.tasks import Chain, Echo, Lagging


@pytest.mark.parametrize("history", [2, 24])
def test_a_replayed_sequence_gives_the_features_that_the_actor_had(history):
    had = {}

    def note(episode, _):
        [seat] = episode.seats.values()
        network = seat.actor.network
        network.memory.time_gain.fill_(1)
        with torch.no_grad():
            had[episode.length] = network.features(as_tensors(network.codec.stack([seat.seen])))[0]
        had["network"] = network

    options = {"memory": True, "memory_length": history}
    codec, steps = played(lambda: Chain(9, True), epsilon=1, observer=note, **options)[0][
        "default_agent"
    ]
    network, replay = had.pop("network"), Replay(codec, 100)
    replay.add(steps)
    batch = Batches(replay, network).draw(1, 8000, Returns(Discounting(1.0), 3), None)
    times = []
    for seen in (batch.seen, batch.next_seen):
        times.append(
            seen["observation_float32"][..., 0].gather(1, seen["read_at"]).flatten().long()
        )
        expected = torch.stack(list(had.values()))[times[-1]]
        torch.testing.assert_close(network.features(seen), expected, atol=1e-5, rtol=0)
    assert times[1].equal((times[0] + batch.reward).long())
    np.testing.assert_allclose(times[0].bincount() / 8000, 1 / 9, atol=0.03)


def test_a_player_remembers_and_the_policy_alone_refuses(build, tmp_path):
    config = quick("tests.tasks:Echo", total_steps=4000, memory=True, memory_length=4)
    policy = load_policy(trained(build(config)).export_policy(tmp_path))
    assert evaluate(policy, 50)["return_mean"] > 0.8  # Without memory, 0.5 at best.
    env, player = Echo(), policy.start()
    (observation, info), done = env.reset(seed=0), False
    while not done:
        observation, reward, done, _, info = env.step(player.act(observation, info=info))
    assert reward > 0.7
    with pytest.raises(NodeQError, match="duration"):
        player.act(observation)
    with pytest.raises(NodeQError, match=r"policy\.start\(\)"):
        policy.act(observation)
    assert "q_values.png" in output_of("plot", tmp_path)


def test_memory_finds_what_each_reward_needs_in_a_long_episode(build):
    config = quick("tests.tasks:Lagging", total_steps=3000, memory=True, memory_length=4)
    config.set(reward_head=True, n_step=1, lr=6e-3)
    assert evaluate(trained(build(config)).greedy_policy(), 20)["return_mean"] > 0.6


def test_a_drawn_decision_comes_with_its_own_reward():
    networks = []
    codec, steps = played(
        Lagging,
        epsilon=1,
        observer=lambda episode, _: networks.extend(
            s.actor.network for s in episode.seats.values()
        ),
        memory=True,
        reward_head=True,
    )[0]["default_agent"]
    (replay := Replay(codec, 1000)).add(steps)
    batches = Batches(replay, networks[0])
    single, longer = (
        batches.draw(1, 64, Returns(Discounting(1.0), n), torch.Generator().manual_seed(0))
        for n in (1, 3)
    )
    assert single.reward.unique().numel() > 1
    assert longer.own_reward.equal(single.reward)


@pytest.mark.parametrize("settings", [{}, {"memory": True, "team": "sum"}])
def test_a_reward_head_is_refused_where_it_would_not_be_trained(build, settings):
    with pytest.raises(NodeQError, match="reward_head needs memory"):
        build(quick("tests.tasks:Crew", reward_head=True, **settings))


def test_a_team_can_have_memory(build):
    algo = trained(build(quick("tests.tasks:Crew", memory=True, memory_length=3, total_steps=1200)))
    assert evaluate(algo.greedy_policy(), 1)["return_mean"] > 0.6  # Random actions get 0.15.
