import json
import signal

import pytest

from rllib_nodeq import NodeQError, load_policy, train, train_seeds
from rllib_nodeq.cli.arguments import parse_seeds
from rllib_nodeq.experiments.run_folder import STEPS, RunFolder
from tests.algorithms.helpers import AIM, quick
from tests.cli.commands import error_of, output_of


@pytest.fixture
def lasting_ray(ray_runtime, monkeypatch):
    monkeypatch.setattr("rllib_nodeq.algorithms.runtime.stop_ray", lambda: None)


def test_seeds_are_numbers_and_ranges():
    assert parse_seeds("0-2, 7,10-10") == [0, 1, 2, 7, 10]
    for text in ("", "4-0", "-1", "1..3", "0-99999999999"):
        with pytest.raises(NodeQError, match="such as 0-4"):
            parse_seeds(text)
    assert "either" in error_of("train", AIM, "--seed", 1, "--seeds", "0-1")


@pytest.mark.usefixtures("lasting_ray")
def test_each_seed_is_the_run_that_it_would_be_alone(tmp_path):
    train(quick(), start := tmp_path / "first")
    train_seeds(quick(), tmp_path / "all", [1, 2], start_from=start)
    train(quick(seed=2), tmp_path / "alone", start_from=start)
    first, second, alone = (
        load_policy(tmp_path / name).q_values([5.0], 0, [0.5]).item()
        for name in ("all/seed_1", "all/seed_2", "alone")
    )
    assert first != second == alone
    assert len(list(tmp_path.glob("all/**/events.out.*"))) == 2

    arguments = ("--json", "--episodes", 5, "--out", tmp_path / "curves.png")
    both, one = json.loads(output_of("compare", tmp_path / "all", tmp_path / "alone", *arguments))[
        "rows"
    ]
    assert (both["runs"], one["runs"]) == (2, 1)
    score = json.loads(output_of("evaluate", tmp_path / "alone", *arguments[:3]))
    assert one["fresh_return"] == score["return_mean"]
    assert "--seeds" in error_of("train", AIM, "--out", tmp_path / "all", "--resume")
    with pytest.raises(NodeQError, match="not a folder of seeds"):
        train_seeds(quick(), tmp_path / "alone", [0], resume=True)


@pytest.mark.usefixtures("lasting_ray")
def test_ctrl_c_saves_and_resuming_goes_on(tmp_path):
    def press_once(seed, row):
        if row[STEPS] == 300:
            signal.raise_signal(signal.SIGINT)

    config = quick(total_steps=10**6, steps_per_iteration=100)
    with pytest.raises(KeyboardInterrupt, match="after 0 seeds"):
        train_seeds(config, tmp_path, [0], on_result=press_once)
    run = RunFolder(tmp_path / "seed_0")
    earlier = run.read_progress()
    saved = int(run.checkpoints()[-1].name.removeprefix("step_"))
    assert saved == int(earlier[-1][STEPS]) >= 300

    output_of("train", AIM, "--seeds", 0, "--steps", saved + 100, "--out", tmp_path, "--resume")
    *kept, last = run.read_progress()
    assert [row["timestamp"] for row in kept] == [row["timestamp"] for row in earlier]
    assert int(last[STEPS]) == saved + 100
