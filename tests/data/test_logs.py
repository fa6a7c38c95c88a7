"""Each form of logs must give the rows that a runner writes for the same episodes."""

import json
import pickle

import gymnasium as gym
import minari
import msgpack
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nodeq_envs import tables
from rllib_nodeq import NodeQError, record
from rllib_nodeq.data.logs import open_logs
from rllib_nodeq.data.logs.base import by_episode
from rllib_nodeq.data.logs.trajectories import Trajectory, as_steps, stack_members
from rllib_nodeq.data.steps import select
from rllib_nodeq.spaces import Codec
from tests.spaces.strategies import action_spaces, observation_spaces
from tests.tasks import box

ACTIONS = spaces.Tuple((spaces.Discrete(2), spaces.Tuple((box(0, 1, 0), box(0, 10, 1)))))
CODEC = Codec(box(-9, 9, 1), ACTIONS)
HEADER = "episode,observation_0,choice,parameter_0,reward,terminated,duration"
ROWS = ["a,0.5,1,2.5,1.5,0,2", "a,1.5,0,,2,1,3", "b,2.5,1,10,3,0,1", "b,3.5,1,5,4,0,1"]


def table(tmp_path, lines, name="logs.csv", **options):
    (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    return open_logs(tmp_path / name, **options)


def read(logs, codec=CODEC):
    return by_episode(logs.chunks(codec), codec)


def test_a_table_becomes_steps_whose_rewards_follow_their_decisions(tmp_path):
    steps = read(table(tmp_path, [HEADER, *ROWS]))
    steps = select(steps, np.lexsort((steps["time"], steps["observation_float32"][:, 0])))
    expected = {
        "observation_float32": [0.5, 1.5, 1.5, 2.5, 3.5],
        "choice": [1, 0, 0, 1, 0],
        "parameters": [0.25, 0, 0, 1, 0],
        "reward": [0, 1.5, 2, 0, 3],
        "duration": [np.nan, 2, 3, np.nan, 1],
        "time": [0, 1, 2, 0, 1],
        "terminated": [0, 0, 1, 0, 0],
        "last": [0, 0, 1, 0, 1],
    }
    np.testing.assert_equal({name: steps[name].ravel() for name in expected}, expected)


def test_a_table_as_people_save_it_equals_a_clean_one(tmp_path):
    def local(line):
        return line.replace(",", ";").replace(".", ",") + ";x"

    messy = ["\ufeffPlant 7", "", local(HEADER.upper()), *map(local, ROWS[::2]), ";;;"]
    messy += map(local, ROWS[1::2])
    clean = table(tmp_path, [HEADER, *ROWS])
    pd.read_csv(clean.path).to_parquet(tmp_path / "logs.parquet")
    renamed = ["batch,level,mode,power,profit,terminated,duration", *ROWS]
    names = {"episode": "batch", "observation": ["level"], "choice": "mode", "reward": "profit"}
    for logs in (
        table(tmp_path, messy, "messy.csv"),
        open_logs(tmp_path / "logs.parquet"),
        table(tmp_path, renamed, "own.csv", columns=names | {"parameter_0": "power"}),
    ):
        np.testing.assert_equal(read(logs), read(clean))
        assert logs.origin() == clean.origin()


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1), st.integers(1, 4))
def test_chunks_may_cut_interleaved_episodes_anywhere(tmp_path_factory, rows, size):
    lines = [f"{name},{at},0,,{at},{int(ends)},1" for at, (name, ends) in enumerate(rows)]
    logs = table(tmp_path_factory.mktemp("logs"), [HEADER, *lines])
    logs._tables = lambda _: tables.read_chunks(logs.path, ["episode"], rows=size)
    steps = read(logs)
    decided = np.flatnonzero(~steps["last"])
    seen, rewards = steps["observation_float32"][:, 0], steps["reward"]
    found = sorted(zip(seen[decided], rewards[decided + 1], seen[decided + 1], strict=True))
    later = [
        [at] if ends else [k for k in range(at + 1, len(rows)) if rows[k][0] == name]
        for at, (name, ends) in enumerate(rows)
    ]
    assert found == [(at, at, each[0]) for at, each in enumerate(later) if each]
    assert (steps["time"][decided + 1] == steps["time"][decided] + 1).all()


def test_spaces_are_read_off_a_table(tmp_path):
    origin = table(tmp_path, [HEADER, *ROWS]).origin()
    assert origin.observation_space.shape == (1,)
    assert origin.action_space == spaces.Tuple(
        (ACTIONS[0], spaces.Tuple((box(0, 1, 0), box(2.5, 10, 1))))
    )
    plain = table(tmp_path, ["episode,observation,parameter,reward", "1,0,-2,0", "1,1,3,0"])
    assert plain.origin().action_space == box(-2, 3, 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,,1,5,4,0,1", "line 6, column observation_0: the value is missing"),
        ("b,1,1,,4,0,1", "line 6, column parameter_0: the value is missing"),
        ("b,1,1,5,,0,1", "line 6, column reward: the value is missing"),
        ("b,1,1,11,4,0,1", "line 6, column parameter_0: 11 is outside its bounds, 0 to 10"),
        ("b,1,2,5,4,0,1", "line 6, column choice: 2 is not a whole number from 0 to 1"),
        ("b,1,1,5,4,0,-1", "line 6, column duration"),
    ],
)
def test_a_fault_is_named_by_row_and_column(tmp_path, row, message):
    with pytest.raises(NodeQError, match=message):
        table(tmp_path, [HEADER, *ROWS, row]).count(CODEC)


def test_logs_that_cannot_teach_are_refused(tmp_path):
    with pytest.raises(NodeQError, match="no decision with a known outcome"):
        table(tmp_path, [HEADER, ROWS[0]]).count(CODEC)
    with pytest.raises(NodeQError, match=r"1 observation columns.*has 3"):
        table(tmp_path, [HEADER, *ROWS]).count(Codec(box(0, 1, 3), ACTIONS))
    with pytest.raises(NodeQError, match="Did you mean 'reward'"):
        table(tmp_path, [HEADER, *ROWS], columns={"rewards": "x"})


@given(observation_spaces, action_spaces())
def test_whole_columns_are_encoded_as_single_members_are(seen, done):
    assume(not isinstance(done, spaces.OneOf))
    codec = Codec(seen, done, "in_order")
    seen.seed(0), done.seed(0)
    observations, actions = [seen.sample() for _ in range(4)], [done.sample() for _ in range(3)]
    stacked = stack_members(seen, observations, ""), stack_members(done, actions, "")
    steps = as_steps({0: ("", Trajectory(*stacked, np.zeros(3), True, {}))}, codec)
    for name, block in codec.stack([codec.observe(each, {}) for each in observations]).items():
        np.testing.assert_array_equal(steps[name], block)
    choices, parameters = zip(*map(codec.actions.encode, actions), strict=True)
    np.testing.assert_array_equal(steps["choice"][:-1], choices)
    np.testing.assert_allclose(steps["parameters"][:-1], np.array(parameters), atol=1e-6)


class Counter(gym.Env):
    """Counts to 3 in an array that it reuses, and forbids its second choice at 1."""

    observation_space, action_space = box(-9, 9, 1), ACTIONS

    def reset(self, *, seed=None, options=None):
        self.count = np.zeros(1, np.float32)
        return self.count, {"action_mask": np.array([1, 1])}

    def step(self, action):
        self.count += 1
        info = {"duration": 2, "action_mask": np.array([1, self.count[0] != 1])}
        return self.count, float(self.count[0]), self.count[0] == 3, False, info


def test_a_recording_opens_in_minari_and_reads_back(tmp_path):
    report = record(lambda seen: (int(seen[0] != 1), ([], 2 * seen)), Counter, 5, tmp_path / "set")
    assert report == {"episodes": 1, "return_mean": 6}
    whole, cut = minari.MinariDataset(tmp_path / "set" / "data")
    assert (whole.terminations.tolist(), cut.truncations.tolist()) == ([0, 0, 1], [0, 1])

    logs = open_logs(tmp_path / "set")
    assert (logs.origin().action_space, logs.count(CODEC)) == (ACTIONS, 5)
    [steps] = logs.chunks(CODEC)
    np.testing.assert_equal(steps["observation_float32"][:, 0], [0, 1, 2, 3, 0, 1, 2])
    np.testing.assert_equal(steps["reward"], steps["time"])
    np.testing.assert_allclose(steps["parameters"].ravel(), [0, 0, 0.4, 0, 0, 0, 0])
    np.testing.assert_equal(steps["duration"][:4], [np.nan, 2, 2, 2])
    np.testing.assert_equal(steps["legal"][:, 0, 1], steps["time"] != 1)
    np.testing.assert_equal(steps["terminated"], steps["time"] == 3)
    with pytest.raises(NodeQError, match="already in use"):
        record(print, Counter, 5, tmp_path / "set")

    narrow = spaces.Tuple((ACTIONS[0], spaces.Tuple((box(0, 1, 0), box(0, 1, 1)))))
    with pytest.raises(NodeQError, match=r"episode 0, step 2, action\[1\]\[1\]\[0\]: 4 is outside"):
        list(logs.chunks(Codec(box(-9, 9, 1), narrow)))


def test_a_data_set_without_spaces_is_refused_before_its_environment_is_built(tmp_path):
    (tmp_path / "metadata.json").write_text(json.dumps({"total_episodes": 1, "env_spec": "{}"}))
    with pytest.raises(NodeQError, match=r"has no \w+_space"):
        open_logs(tmp_path)


def test_rllibs_episodes_are_read_without_unpickling(tmp_path):
    import msgpack_numpy
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    episode = SingleAgentEpisode(observation_space=box(-9, 9, 1), action_space=box(0, 10, 1))
    episode.add_env_reset(np.float32([0]))
    for step in (1, 2):
        episode.add_env_step(np.float32([step]), np.float32([0.5]), np.float32(step))
    fragment = episode.cut(len_lookback_buffer=1)
    fragment.add_env_step(np.float32([3]), np.float32([0.5]), 3.0, terminated=True)
    fragment.custom_data["objects"] = np.array([{}], object)
    packed = [
        msgpack.packb(e.get_state(), default=msgpack_numpy.encode) for e in (episode, fragment)
    ]
    pd.DataFrame({"item": packed}).to_parquet(tmp_path / "run.parquet")

    for normalized, unit in ((False, 0.05), (True, 0.75)):
        logs = open_logs(tmp_path, normalized=normalized)
        with pytest.MonkeyPatch.context() as patch:
            patch.delattr(pickle, "loads")
            [steps] = logs.chunks(Codec(*logs.origin()[:2]))
        np.testing.assert_equal(steps["observation_float32"][:, 0], [0, 1, 2, 2, 3])
        np.testing.assert_equal(steps["time"], [0, 1, 2, 2, 3])
        np.testing.assert_equal(steps["reward"], [0, 1, 2, 0, 3])
        np.testing.assert_equal(steps["terminated"], [0, 0, 0, 0, 1])
        np.testing.assert_allclose(steps["parameters"][~steps["last"]], unit)
    with pytest.raises(NodeQError, match=r"row 1, step 0.*actions_in_input_normalized"):
        open_logs(tmp_path).count(Codec(box(-9, 9, 1), box(5, 10, 1)))
