import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.commands import error_of, output_of, succeeds

YARD = ["....@.", ".@@.@.", ".@..@."]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planner")
    task = ("nodeq/GridWorld-v0", "--env-config", '{"size": 10, "corner_cutting": false}')
    succeeds("imitate", *task, "--steps", 5000, "--set", "maps=500", "--out", folder)
    return folder


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("yard.map").write_text("type octile\nheight 3\nwidth 6\nmap\n" + "\n".join(YARD))
    Image.fromarray(np.array([list(row) for row in YARD]) == ".").save("yard.png")


@pytest.mark.parametrize("name", ["yard.map", "yard.png"])
def test_a_path_is_found_on_a_map_with_no_outer_wall(run, name):
    results = json.loads(output_of("plan", run, name, "--start", "0,1", "--goal", "2,2", "--json"))
    assert results["paths"] == [[[0, 1], [0, 0], [1, 0], [2, 0], [3, 0], [3, 1], [3, 2], [2, 2]]]
    assert (results["success_rate"], results["length_ratio_mean"]) == (1, 1)


def test_an_unreachable_goal_is_reported_as_such(run):
    arguments = ("plan", run, "yard.map", "--start", "0,0", "--goal", "5,0")
    assert output_of(*arguments).endswith("The goal is unreachable.\n")
    assert json.loads(output_of(*arguments, "--json"))["paths"] == [None]


@pytest.mark.skipif("NODEQ_REFERENCE_DATA" not in os.environ, reason="needs NODEQ_REFERENCE_DATA")
def test_a_moving_ai_scenario_is_solved(run):
    stem = Path(os.environ["NODEQ_REFERENCE_DATA"], "movingai", "room-64-64-8")
    text = output_of("plan", run, f"{stem}.map", "--scen", f"{stem}-even-1.scen", "--json")
    assert json.loads(text)["success_rate"] == 1
    assert json.loads(text)["length_ratio_mean"] == pytest.approx(1, abs=0.01)


def test_plot_draws_the_plan(run):
    names = [Path(line).name for line in output_of("plot", run).splitlines()]
    assert names == ["learning_curve.png", "plan.png", "episode.gif"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("yard.map", "either --scen"),
        ("yard.map --start 1,1 --goal 0,0", "--start (1, 1) is on a wall"),
        ("yard.map --start 1 --goal 0,0", "--start takes X,Y"),
        ("lawn.map --start 0,0 --goal 0,0", "Cannot read lawn.map"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, message):
    assert message in error_of("plan", run, *arguments.split())
