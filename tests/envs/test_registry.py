"""What importing ``nodeq_envs`` does, and what ``make`` builds."""

import subprocess
import sys

import gymnasium
import pytest
from gymnasium.utils.env_checker import data_equivalence

import nodeq_envs


def test_import_registers_ids_and_loads_nothing_heavy():
    script = "import sys, gymnasium, nodeq_envs; print(*gymnasium.registry, *sys.modules)"
    names = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "nodeq/Platform-v0" in names
    assert not names & {"numba", "ray", "torch", "rllib_nodeq", "nodeq_envs.parametrized"}


def test_make_builds_any_gymnasium_id():
    assert nodeq_envs.make("CartPole-v1").spec.id == "CartPole-v1"


def test_make_passes_keyword_arguments_on():
    env = nodeq_envs.make("nodeq/HardMove-v0", n=6, max_episode_steps=25)
    assert env.action_space[0].n == 64
    assert env.spec.max_episode_steps == 25


def test_make_builds_multi_agent_ids_from_their_entry_points(monkeypatch):
    monkeypatch.setitem(nodeq_envs.MULTI_AGENT_ENVS, "test/Team-v0", "types:SimpleNamespace")
    assert nodeq_envs.make("test/Team-v0", agents=3).agents == 3


def test_make_names_an_unknown_keyword_argument():
    with pytest.raises(ValueError, match="nodeq/Moving-v0 has no keyword argument 'noise'"):
        nodeq_envs.make("nodeq/Moving-v0", noise=False)


@pytest.mark.parametrize(
    ("name", "horizon"),
    [("Platform", 200), ("CatchPoint", 25), ("HardMove", 30), ("Goal", None), ("Moving", None)],
)
def test_registered_horizons(name, horizon):
    assert nodeq_envs.make(f"nodeq/{name}-v0").spec.max_episode_steps == horizon


@pytest.mark.parametrize("id", [id for id in gymnasium.registry if id.startswith("nodeq/")])
def test_a_copy_plays_the_same_beside_another_as_its_metadata_says(id):
    def episode(env, neighbour=None):
        env.action_space.seed(0)
        steps = [env.reset(seed=0)]
        for _ in range(5):
            if neighbour:
                neighbour.reset(seed=1)
                neighbour.step(neighbour.action_space.sample())
            steps.append(env.step(env.action_space.sample()))
            if any(steps[-1][2:4]):
                break
        return tuple(steps)

    env = nodeq_envs.make(id)
    assert env.metadata["independent_copies"]
    assert data_equivalence(episode(env), episode(nodeq_envs.make(id), nodeq_envs.make(id)))
