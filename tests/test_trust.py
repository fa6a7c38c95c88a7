"""A file from elsewhere runs nothing that the user has not named."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

from rllib_nodeq import NodeQ, NodeQError, evaluate, load_policy
from rllib_nodeq.storage.archive import read_archive, read_tree, write_archive, write_tree
from tests.algorithms.helpers import AIM, FIXTURES, quick
from tests.cli.commands import error_of, output_of
from tests.tasks import TinyEncoder

TRAP = "tests.test_trust:spring"


def spring(*_, marker="sprung", **__):
    Path(marker).touch()


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Yield a function that makes this a user who has run nothing. Then check the trap."""
    monkeypatch.chdir(tmp_path)
    yield lambda: monkeypatch.setenv("HOME", str(tmp_path))
    assert not (tmp_path / "sprung").exists()


def test_own_runs_need_no_word_and_others_need_their_names(build, tmp_path, elsewhere):
    build(quick(encoder=TinyEncoder)).export_policy(tmp_path)
    assert evaluate(load_policy(tmp_path), 1)["episodes"] == 1
    elsewhere()
    with pytest.raises(NodeQError, match=r"tests\.tasks:TinyEncoder.*--trust"):
        load_policy(tmp_path)
    encoder = ["--trust", "tests.tasks:TinyEncoder"]
    assert "tests.tasks:Aim" in error_of("evaluate", tmp_path, *encoder)
    assert "return_mean" in output_of("evaluate", tmp_path, "--episodes", 1, *encoder, "--env", AIM)


@pytest.mark.parametrize(
    "task",
    [
        {"env": TRAP},
        {"env": "nodeq/WebNav-v0", "env_config": {"embedder": TRAP}},
        {"env": AIM, "env_config": {"pay": 2}},
    ],
    ids=["function", "argument", "other-arguments"],
)
@pytest.mark.parametrize("command", ["evaluate", "plot"])
def test_a_policy_file_calls_no_function(build, tmp_path, elsewhere, task, command):
    elsewhere()
    path = build(quick()).export_policy(tmp_path)
    contents, arrays, _ = read_archive(path)
    write_archive(path, contents | {"task": contents["task"] | task}, arrays)
    assert "--trust" in error_of(command, tmp_path)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("values", "env", TRAP),
        ("values", "env", TRAP.replace(":", ".")),
        ("values", "callbacks_class", TRAP.replace(":", ".")),
        ("values", "encoder", TRAP),
        ("values", "evaluation_config", {"env": TRAP}),
        ("code", "callbacks_on_algorithm_init", TRAP),
    ],
)
def test_a_checkpoint_calls_no_function(build, tmp_path, elsewhere, kind, name, value):
    build(quick("nodeq/Platform-v0")).save_to_path(tmp_path / "saved")
    stored = read_tree(path := tmp_path / "saved" / "state.safetensors")
    stored["config"][kind][name] = value
    write_tree(path, stored)
    with pytest.raises(NodeQError, match="--trust"):
        NodeQ.from_checkpoint(tmp_path / "saved")


def test_resuming_imports_nothing_that_config_json_names(tmp_path, elsewhere):
    run = shutil.copytree(FIXTURES / "format_1" / "linear", tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["settings"]["encoder"] = TRAP
    (run / "config.json").write_text(json.dumps(config))
    assert "--trust" in error_of("train", config["env"], "--out", run, "--resume")


def test_a_pickle_of_format_1_is_read_and_never_run(tmp_path, elsewhere):
    class Trap:
        def __reduce__(self):
            return spring, ()

    [stored] = (FIXTURES / "format_1" / "linear" / "checkpoints").iterdir()
    folder = shutil.copytree(stored, tmp_path / "saved")
    (folder / "algorithm_state.pkl").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(NodeQError, match="damaged"):
        NodeQ.from_checkpoint(folder)
