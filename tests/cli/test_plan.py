import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.commands import error_of, output_of

YARD = ["....@.", ".@@.@.", ".@..@."]


def trained(folder, steps, **config):
    task = ("nodeq/GridWorld-v0", "--env-config", json.dumps({"size": 10} | config))
    output_of("imitate", *task, "--steps", steps, "--set", "maps=500", "--out", folder)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("planner"), 5000, corner_cutting=False)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("yard.map").write_text("type octile\nheight 3\nwidth 6\nmap\n" + "\n".join(YARD))
    Image.fromarray(np.array([list(row) for row in YARD]) == ".").save("yard.png")
    Path("bog.map").write_text("type octile\nheight 2\nwidth 5\nmap\nABBBA\nAAAAA\n")
    Path("cut.scen").write_text("version 1\n0 yard.map 6 3 0 1 1 0 1.41421\n")


@pytest.mark.parametrize("name", ["yard.map", "yard.png"])
def test_a_path_is_found_on_a_map_with_no_outer_wall(run, name):
    results = json.loads(output_of("plan", run, name, "--start", "0,1", "--goal", "2,2", "--json"))
    assert results["paths"] == [[[0, 1], [0, 0], [1, 0], [2, 0], [3, 0], [3, 1], [3, 2], [2, 2]]]
    assert (results["success_rate"], results["length_ratio_mean"]) == (1, 1)


def test_an_unreachable_goal_is_reported_as_such(run):
    arguments = ("plan", run, "yard.map", "--start", "0,0", "--goal", "5,0")
    assert output_of(*arguments).endswith("The goal is unreachable.\n")
    assert json.loads(output_of(*arguments, "--json"))["paths"] == [None]


def test_each_row_of_a_scenario_is_reported_and_only_solvable_ones_count(run):
    rows = ["3 0 3", "1 1 0", "5 0 0", "9 0 9", "0 2 2"]
    Path("yard.scen").write_text("version 1\n" + "".join(f"0 yard.map 6 3 0 0 {r}\n" for r in rows))
    arguments = ("plan", run, "yard.map", "--scen", "yard.scen")
    results = json.loads(output_of(*arguments, "--json"))
    assert results["statuses"] == ["solved", "blocked", "unreachable", "outside", "solved"]
    assert (results["success_rate"], results["length_ratio_mean"]) == (1, 1)
    assert output_of(*arguments).splitlines()[-3:] == [
        "yard.scen, line 3: The goal (1, 1) is on a wall.",
        "yard.scen, line 4: The goal is unreachable.",
        "yard.scen, line 5: The goal (9, 0) is outside the 6 x 3 map.",
    ]


def test_a_suitable_policy_avoids_costly_ground_and_cuts_corners():
    run = trained(Path("run"), 800, size=8, terrain_costs=[5])
    results = json.loads(output_of("plan", run, "yard.map", "--scen", "cut.scen", "--json"))
    assert results["paths"] == [[[0, 1], [1, 0]]]
    options = ("--terrain", "A=1,B=5", "--start", "0,0", "--goal", "4,0", "--json")
    results = json.loads(output_of("plan", run, "bog.map", *options))
    assert results["paths"] == [[[0, 0], [1, 1], [2, 1], [3, 1], [4, 0]]]
    assert results["length_ratio_mean"] == pytest.approx(1)


def test_a_wide_robot_takes_the_wide_door_in_metres(run):
    walls = np.zeros((11, 9), np.uint8)
    walls[[0, 2, 3, 4, 5, 9, 10], 4] = 255
    Image.fromarray(walls).save("lab.pgm")
    Path("lab.yaml").write_text(
        "image: lab.pgm\nresolution: 0.5\norigin: [-1, -2, 0]\nnegate: 1\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    points = ("--metres", "--start", "-0.2,2.7", "--goal", "2.8,2.7", "--json")
    narrow, wide = (
        json.loads(output_of("plan", run, "lab.yaml", *points, "--radius", r)) for r in (0.2, 0.4)
    )
    assert narrow["paths"] == [[[x / 2 - 0.25, 2.75] for x in range(7)]]
    assert narrow["lengths"] == [3]
    assert [1.25, -0.25] in wide["paths"][0]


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
        ("yard.map --start 0,0 --goal 3,0 --radius 1", "Give its --resolution"),
        ("yard.map --start 0,0 --goal 3,0 --radius 1 --resolution 1", "too near a wall"),
        ("yard.map --scen cut.scen", '{"moves": 8, "corner_cutting": true}'),
        ("bog.map --start 0,0 --goal 4,0", "--terrain A=1,B=2"),
        ("bog.map --start 0,0 --goal 4,0 --terrain A=1,B=3", '"terrain_costs": [3.0]'),
        ("bog.map --start 0,0 --goal 4,0 --terrain A", "--terrain takes"),
        ("lawn.map --start 0,0 --goal 0,0", "Cannot read lawn.map"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, message):
    assert message in error_of("plan", run, *arguments.split())
