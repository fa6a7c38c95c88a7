import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rllib_nodeq import NodeQ, NodeQError, evaluate, load_policy, train
from rllib_nodeq.errors import CallbackFailure, EnvironmentFailure, NonFiniteError
from rllib_nodeq.experiments.run_folder import STEPS, RunFolder
from tests.algorithms.helpers import FIXTURES, quick, weights


def test_a_restored_algorithm_goes_on_exactly_as_a_rolled_back_one(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    live = build(quick("nodeq/Platform-v0", total_steps=1200, steps_per_iteration=400))
    live.train()
    live.save_to_path("relative")
    saved_state = live.get_state()
    live.train()
    live.restore_from_path("relative")
    fresh = NodeQ.from_checkpoint("relative")
    try:
        for algo in (live, fresh):
            np.testing.assert_equal(algo.get_state(), saved_state)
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


def test_a_checkpoint_holds_no_pickle_and_any_changed_byte_is_noticed(build, tmp_path):
    algo = build(quick())
    algo.train()
    algo.save_to_path(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".safetensors"}
    rng = np.random.default_rng(0)
    for path in (tmp_path / "state.safetensors", tmp_path / "replay_1.safetensors"):
        whole = path.read_bytes()
        for place in [*rng.integers(len(whole), size=15), *rng.integers(600, size=15)]:
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            with pytest.raises(NodeQError, match="damaged"):
                algo.restore_from_path(tmp_path)
        path.write_bytes(whole)


def test_resuming_goes_back_past_a_damaged_checkpoint_and_says_so(tmp_path, caplog):
    train(quick(steps_per_iteration=200, checkpoint_seconds=1e-6), tmp_path)
    (RunFolder(tmp_path).checkpoints()[-1] / "replay_1.safetensors").unlink()
    rows = []
    train(quick(steps_per_iteration=200), tmp_path, resume=True, on_result=rows.append)
    assert "Going back" in caplog.text
    assert [(row[STEPS], row["learners/default_policy/replay_size"]) for row in rows] == [
        (400, 400)
    ]
    assert len(list(tmp_path.glob("checkpoints/damaged_*"))) == 1


def test_finished_work_is_never_started_again(tmp_path):
    train(quick(), tmp_path)
    with pytest.raises(NodeQError, match="already in use"):
        train(quick(), tmp_path)
    with pytest.raises(NodeQError, match="was trained with env"):
        train(quick("tests.tasks:Chain"), tmp_path, resume=True)
    with pytest.raises(NodeQError, match="was trained with width 32, not 8"):
        train(quick(width=8), tmp_path, resume=True)
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(NodeQError, match="no checkpoint"):
        train(quick(), tmp_path, resume=True)


def test_config_json_has_the_values_used_and_resuming_leaves_them_automatic(tmp_path):
    train(quick("nodeq/CatchPoint-v0"), tmp_path)
    used = json.loads((tmp_path / "config.json").read_text())["settings"]
    assert (used["gamma"], used["n_step"], used["num_envs_per_env_runner"]) == (0.95, 1, 16)
    assert RunFolder(tmp_path).read_config()["settings"]["gamma"] is None


def test_a_changed_gamma_applies_to_the_whole_replay(tmp_path):
    config = quick(
        "tests.tasks:Chain", {"length": 2}, discount_by_duration=False, tau=0.2, n_step=2
    )
    train(config.set(gamma=1.0, total_steps=1000), tmp_path)
    train(
        config.set(gamma=0.5, total_steps=1100, updates_per_step=4, final_lr_fraction=1),
        tmp_path,
        resume=True,
    )
    assert load_policy(tmp_path).q_values([0], 0, [[0.5]]) == pytest.approx(1.5, abs=0.05)


def failing_callback(algorithm, **_):
    if algorithm.steps == 500:
        raise KeyError("mine")


@pytest.mark.parametrize(
    ("fault", "settings", "error", "message", "saved"),
    [
        ("reward", {}, NonFiniteError, "reward is nan", 464),
        ("raise", {}, EnvironmentFailure, "on fire", 464),
        ("hang", {"sample_timeout_s": 0.5}, EnvironmentFailure, "(?s)sample_timeout_s.*sleep", 464),
        (
            None,
            {"lr": [[0, 1e-3], [450, 1e-3], [451, 1e30]]},
            NonFiniteError,
            "loss of default_policy",
            400,
        ),
        (
            None,
            {"callbacks_on_train_result": failing_callback},
            CallbackFailure,
            "(?s)on_train_result.*mine",
            500,
        ),
    ],
    ids=["nan-reward", "exception", "hang", "nan-loss", "callback"],
)
def test_whatever_ends_a_run_saves_its_last_good_state(
    tmp_path, fault, settings, error, message, saved
):
    env_config = {"fault": fault, "after": 30 if fault else 10**6}
    config = quick("tests.tasks:Faulty", env_config, total_steps=900, steps_per_iteration=100)
    with pytest.raises(error, match=message):
        train(config.update_from_dict(settings), tmp_path)
    assert [int(path.name[5:]) for path in RunFolder(tmp_path).checkpoints()] == [saved]
    assert np.isfinite(load_policy(tmp_path).q_values([5], 0, [[1]])).all()


def test_checkpoints_follow_a_timer_and_the_best_policy_is_kept(tmp_path):
    ruinous = [[0, 1.5e-3], [1500, 1.5e-3], [1501, 3.0]]
    settings = {"steps_per_iteration": 500, "checkpoint_seconds": 1e-6, "evaluation_share": 0.5}
    train(quick(total_steps=1600, lr=ruinous, **settings), tmp_path)
    assert [int(path.name[5:]) for path in RunFolder(tmp_path).checkpoints()] == [1500, 1600]
    best, last = (evaluate(load_policy(path), 50) for path in (tmp_path / "best", tmp_path))
    assert best["return_mean"] > 0.75 > last["return_mean"]


def test_a_full_disk_is_reported_and_spares_the_previous_checkpoint(tmp_path, monkeypatch):
    train(quick(), tmp_path)

    def write_to_full_disk(*_):
        Path("/dev/full").write_bytes(b"anything")

    with monkeypatch.context() as patch:
        patch.setattr("safetensors.numpy.save_file", write_to_full_disk)
        with pytest.raises(NodeQError, match=r"Cannot write.*No space left"):
            train(quick(total_steps=600, evaluation_share=0), tmp_path, resume=True)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step_000000000400"]
    train(quick(total_steps=500), tmp_path, resume=True)
    assert [row[STEPS] for row in RunFolder(tmp_path).read_progress()] == ["400", "500"]


@pytest.mark.parametrize("fixture", [FIXTURES / "format_1" / "bare"], ids=["format_1"])
def test_what_a_release_stored_still_opens(fixture):
    expected = json.loads((fixture / "expected.json").read_text())
    algo = NodeQ.from_checkpoint(fixture / "checkpoint")
    try:
        for policy in (load_policy(fixture), algo.greedy_policy(), load_policy(fixture / "mlp")):
            q = policy.q_values(expected["observation"], 0, expected["parameters"])
            field = policy.networks["default_policy"].options.field
            np.testing.assert_allclose(q, expected[field], rtol=1e-4)
        [replays] = algo.get_state()["replay"]
        assert (~replays["default_policy"]["last"]).sum() == expected["replay"]
        assert algo.train()[STEPS] > expected["steps"]
    finally:
        algo.stop()
