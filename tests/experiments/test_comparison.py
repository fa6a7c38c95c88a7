import json

import pytest
from scipy import stats

from rllib_nodeq.experiments.run_folder import GREEDY_RETURN, RETURN, STEPS, RunFolder
from tests.cli.commands import error_of, output_of


def write_run(folder, curve, key=GREEDY_RETURN, **settings):
    run = RunFolder(folder)
    run.write_config({"env": "Task", "env_config": {}, "settings": settings, "automatic": {}})
    run.write_progress([{STEPS: step, RETURN: -1, key: value} for step, value in curve.items()])


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compared(*arguments):
    return json.loads(output_of("compare", *arguments, "--json"))


def test_seeds_are_pooled_as_far_as_all_have_come(tmp_path):
    # Lines through the origin with slopes 1, 2 and 6, scored at different steps.
    write_run("sweep/a", {0: 0, 10: 10}, seed=0, lr=0.1)
    write_run("sweep/b", {0: 0, 4: 8, 20: 40}, seed=1, lr=0.1)
    write_run("sweep/c", {0: 0, 7: 42, 10: 60}, seed=2, lr=0.1)
    write_run("sweep/d", {5: 3}, seed=0, lr=0.5)
    pooled, alone = compared("sweep")["rows"]
    interval = stats.ttest_1samp([10, 20, 60], 0).confidence_interval().high - 30
    assert pooled == pytest.approx(
        {"name": "sweep lr=0.1", "runs": 3, "steps": 10, "final": 30, "final_interval": interval}
        | {"average": 15, "average_interval": interval / 2}
    )
    assert (alone["name"], alone["final"], alone["final_interval"]) == ("sweep/d lr=0.5", 3, None)
    assert compared(f"file://{tmp_path}/sweep")["rows"][0]["final"] == 30
    assert "30 ± 66" in output_of("compare", "sweep", "--out", "curves.svg")
    assert "<svg" in (tmp_path / "curves.svg").read_text()
    assert (tmp_path / "comparison.png").exists()


def test_a_trial_has_metrics_that_came_late_and_forgets_steps_that_it_repeated(tmp_path):
    results = [{STEPS: 1}] + [
        {STEPS: step, "evaluation": {"env_runners": {"episode_return_mean": value}}}
        for step, value in [(2, 1), (3, 99), (4, 99), (3, 2)]
    ]
    (tmp_path / "result.json").write_text("".join(f"{json.dumps(r)}\n" for r in results) + '{"cut')
    (tmp_path / "params.json").write_text("{}")
    [row] = compared(".")["rows"]
    assert (row["steps"], row["final"], row["average"]) == (3, 2, 1.5)


def test_the_metric_is_one_that_all_have_or_is_named():
    write_run("greedy", {1: 5})
    write_run("other", {1: 7}, key="delay")
    assert compared("greedy", "other")["metric"] == RETURN
    assert compared("other", "--metric", "delay")["rows"][0]["final"] == 7
    assert "greedy has no delay" in error_of("compare", "greedy", "other", "--metric", "delay")
    assert "Did you mean 'delay'" in error_of("compare", "other", "--metric", "dealy")
    assert "missing holds no run" in error_of("compare", "greedy", "missing")
    assert "name of a picture" in error_of("compare", "greedy", "--out", "curves.txt")
