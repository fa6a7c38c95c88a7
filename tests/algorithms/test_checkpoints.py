import json
import shutil

import numpy as np
import pytest

from rllib_nodeq import NodeQ, NodeQError, load_policy, train
from rllib_nodeq.run_folder import STEPS, RunFolder
from tests.algorithms.helpers import FIXTURES, quick, weights


def test_a_restored_algorithm_goes_on_exactly_as_a_rolled_back_one(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    live = build(quick("nodeq/Platform-v0", total_steps=1200, steps_per_iteration=400))
    live.train()
    live.save_to_path("relative")
    saved_state, saved_weights = live.get_state(), weights(live)
    live.train()
    live.restore_from_path("relative")
    fresh = NodeQ.from_checkpoint("relative")
    try:
        for algo in (live, fresh):
            state = algo.get_state()
            np.testing.assert_equal(state["nodeq"], saved_state["nodeq"])
            optimizers = (s["learner_group"]["learner"]["optimizer"] for s in (state, saved_state))
            np.testing.assert_equal(*optimizers)
            np.testing.assert_array_equal(weights(algo), saved_weights)
            assert algo.train()[STEPS] == 800
        np.testing.assert_array_equal(weights(live), weights(fresh))
    finally:
        fresh.stop()


def test_a_state_in_memory_is_a_snapshot(build):
    algo = build(quick())
    algo.train()
    state, before = algo.get_state(), weights(algo)
    outcomes = []
    for _ in range(2):
        algo.train()
        algo.set_state(state)
        np.testing.assert_array_equal(weights(algo), before)
        algo.train()
        outcomes.append(weights(algo))
    np.testing.assert_array_equal(*outcomes)


def test_newer_and_damaged_checkpoints_are_refused(build, tmp_path):
    algo = build(quick())
    algo.save_to_path(tmp_path)
    (tmp_path / "algorithm_state.pkl").write_bytes(b"")
    with pytest.raises(NodeQError, match="damaged"):
        algo.restore_from_path(tmp_path)
    shutil.rmtree(tmp_path / "learner_group")
    with pytest.raises(NodeQError, match="not a whole"):
        algo.restore_from_path(tmp_path)
    (tmp_path / "rllib_checkpoint.json").write_text('{"nodeq_format_version": 2}')
    with pytest.raises(NodeQError, match=r"version 2.*Upgrade"):
        NodeQ.from_checkpoint(tmp_path)


@pytest.mark.usefixtures("ray_runtime")
def test_checkpoints_follow_a_timer_are_pruned_and_survive_a_nan(tmp_path):
    env_config = {"fault": "reward", "after": 30}
    config = quick("tests.tasks:Faulty", env_config, total_steps=900, steps_per_iteration=100)
    with pytest.raises(NodeQError, match="NaN"):
        train(config.set(checkpoint_seconds=1e-6), tmp_path)
    assert [int(path.name[5:]) for path in RunFolder(tmp_path).checkpoints()] == [300, 400]
    assert np.isfinite(load_policy(tmp_path).q_values([5], 0, [[1]])).all()
    with pytest.raises(NodeQError, match="already in use"):
        train(config, tmp_path)
    with pytest.raises(NodeQError, match="was trained with env"):
        train(quick(), tmp_path, resume=True)


@pytest.mark.usefixtures("ray_runtime")
def test_a_full_disk_is_reported_and_spares_the_previous_checkpoint(tmp_path, monkeypatch):
    train(quick(), tmp_path)
    save = NodeQ.save_to_path

    def save_to_full_disk(self, path):
        path.mkdir()
        (path / "algorithm_state.pkl").symlink_to("/dev/full")
        save(self, path)

    with monkeypatch.context() as patch:
        patch.setattr(NodeQ, "save_to_path", save_to_full_disk)
        with pytest.raises(NodeQError, match=r"Cannot write.*No space left"):
            train(quick(total_steps=600), tmp_path, resume=True)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step_000000000400"]
    train(quick(total_steps=500), tmp_path, resume=True)
    assert [row[STEPS] for row in RunFolder(tmp_path).read_progress()] == ["400", "500"]


@pytest.mark.usefixtures("ray_runtime")
@pytest.mark.parametrize("fixture", [FIXTURES / "format_1" / "bare"], ids=["format_1"])
def test_what_a_release_stored_still_opens(fixture):
    expected = json.loads((fixture / "expected.json").read_text())
    algo = NodeQ.from_checkpoint(fixture / "checkpoint")
    try:
        for policy in (load_policy(fixture), algo.greedy_policy(), load_policy(fixture / "mlp")):
            q = policy.q_values(expected["observation"], 0, expected["parameters"])
            field = policy.networks["default_policy"].options.field
            np.testing.assert_allclose(q, expected[field], rtol=1e-4)
        assert (
            len(algo.get_state()["nodeq"]["experience"]["default_policy"]["replay"]["reward"])
            == expected["replay"]
        )
        assert algo.train()[STEPS] > expected["steps"]
    finally:
        algo.stop()
