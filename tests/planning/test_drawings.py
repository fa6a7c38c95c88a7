"""Paths drawn on pictures, from the files to a planner on a new picture."""

import json

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from nodeq_envs.planning.files.strokes import traced_paths
from nodeq_envs.planning.grid import OFFSETS, Rules, expert_path
from nodeq_envs.planning.terrain import Terrain
from rllib_nodeq import NodeQError, evaluate, load_policy
from rllib_nodeq.nn.vin import GridTask
from rllib_nodeq.planning.grid.drawings import from_folder
from tests.cli.commands import error_of, output_of

BEND = [(1, 1), (1, 2), (1, 3), (2, 4), (3, 5), (4, 5), (5, 5)]


def with_strokes(image, *paths, width=3, colour="red", scale=8):
    image = image.copy()
    for path in paths:
        centres = (np.array(path)[:, ::-1] + 0.5) * scale - 0.5
        ImageDraw.Draw(image).line(centres.ravel().tolist(), colour, width, "curve")
    return image


def either_way(path):
    return min(path, path[::-1])


def read(folder, shape=(8, 8), channels=3):
    data = from_folder(folder, GridTask(channels, 8, shape, 8, 255), Rules())
    paths = []
    for moves in data["moves"]:
        longest = max((expert_path(moves, cell) for cell in np.ndindex(shape)), key=len)
        paths.append(either_way(longest))
    return data, paths


@pytest.fixture
def field(tmp_path):
    pixels = Terrain(size=8).reset(seed=0)[0]["map"]
    image = Image.fromarray(np.moveaxis(pixels, 0, 2))
    image.save(tmp_path / "field.png")
    return image


def test_terrain_passes_the_checker_and_a_path_costs_the_same_both_ways():
    env = Terrain(size=6, render_mode="rgb_array")
    check_env(env, skip_close_check=True, skip_render_check=True)
    assert env.render().shape[2] == 3
    start, goal, weights = env.expert_path[0], env.expert_path[-1], env.grid.weights
    steps = np.linalg.norm(np.diff(env.expert_path, axis=0), axis=1)
    ground = weights[*np.transpose(env.expert_path)]
    assert env.distances[start] == pytest.approx(steps @ (ground[1:] + ground[:-1]) / 2)
    assert env.distances[start] == pytest.approx(env.grid.distances(start)[goal])


@given(st.integers(0, 10**6), st.sampled_from([8, 11, 16]), st.integers(1, 4))
def test_a_stroke_gives_back_the_cells_that_it_was_drawn_through(seed, scale, width):
    env = Terrain(size=10, pixels=2)
    env.reset(seed=seed)
    blank = Image.new("L", (10 * scale,) * 2)
    drawn = with_strokes(blank, env.expert_path, width=width, colour=200, scale=scale)
    [path] = traced_paths(np.array(drawn, np.float32), scale, Rules())
    assert either_way(path) == either_way(env.expert_path)


@pytest.mark.parametrize("form", ["copy", "jpeg", "layer", "turned"])
def test_a_drawing_may_be_saved_in_any_usual_way(tmp_path, field, form):
    drawn = with_strokes(Image.new("RGBA", field.size) if form == "layer" else field, BEND)
    exif = Image.Exif()
    if form == "turned":
        drawn, exif[0x0112] = drawn.rotate(90), 6
    drawn.save(tmp_path / ("Field.PATH-2.JPG" if form == "jpeg" else "field.path.png"), exif=exif)
    (tmp_path / "._field.path.png").write_text("macOS leaves these")
    data, paths = read(tmp_path)
    assert paths == [BEND]
    np.testing.assert_array_equal(data["maps"][0], np.moveaxis(np.array(field), 2, 0))


def test_each_stroke_is_a_path_and_a_grey_task_gets_grey_pictures(tmp_path, field):
    other = [(7, 0), (7, 1), (7, 2)]
    with_strokes(field, BEND, other).save(tmp_path / "field.path.png")
    data, paths = read(tmp_path, channels=1)
    assert paths == [BEND, other]
    np.testing.assert_allclose(data["maps"][0, 0], np.array(field.convert("L")), atol=1)


def test_a_long_path_is_cut_into_windows_that_keep_every_move(tmp_path):
    rows, columns = np.indices((75, 203)) // 8  # Each pixel names its cell.
    image = Image.fromarray(np.dstack([rows, columns, 0 * rows]).astype(np.uint8))
    path = [(min(column, 8), column) for column in range(25)]
    image.save(tmp_path / "strip.png")
    with_strokes(image, path).save(tmp_path / "strip.path.png")
    data, _ = read(tmp_path, shape=(5, 6))
    steps = []
    for index, move, row, column in np.argwhere(data["moves"]):
        cell = data["maps"][index, :2, 8 * row, 8 * column].astype(int)
        steps.append(either_way([tuple(cell), tuple(cell + OFFSETS[move])]))
    assert sorted(steps) == [path[index : index + 2] for index in range(24)]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("other.png", lambda image: image, "holds no drawn path"),
        ("meadow.path.png", lambda image: image, "needs one clean picture, but has none"),
        ("field.path.png", lambda image: image, "no path is drawn"),
        ("field.path.png", lambda image: image.resize((80, 80)), "must be the size of field.png"),
        ("field.path.png", lambda image: image.point(lambda v: v // 3), "nearly everywhere"),
        ("field.path.png", lambda i: with_strokes(i, [(0, 0), (7, 7)], [(7, 0), (0, 7)]), "forks"),
    ],
)
def test_faults_are_named(tmp_path, field, name, change, message):
    change(field).save(tmp_path / name)
    with pytest.raises(NodeQError, match=message):
        read(tmp_path)


def test_a_picture_must_hold_the_tasks_window(tmp_path, field):
    with_strokes(field, BEND).save(tmp_path / "field.path.png")
    with pytest.raises(NodeQError, match="8 x 8 cells of 8 pixels, fewer than"):
        read(tmp_path, shape=(9, 9))


def test_drawings_alone_teach_costs_and_obstacles_that_hold_on_a_larger_picture(tmp_path):
    run, drawn, photo = tmp_path / "run", tmp_path / "drawn", tmp_path / "new.png"
    Terrain(size=8).save_drawings(drawn, 200)
    task = ("nodeq/Terrain-v0", "--env-config", '{"size": 8}')
    settings = ("--steps", 4000, "--set", "mirror=true")
    output_of("imitate", *task, "--demonstrations", drawn, *settings, "--out", run)
    report = evaluate(load_policy(run), 50, env_config={"size": 16})
    assert report["success_rate"] > 0.9
    assert report["near_optimal_rate"] > 0.6

    env = Terrain(size=16, split="test")
    observation, _ = env.reset(seed=0)
    Image.fromarray(np.moveaxis(observation["map"], 0, 2)).save(photo)

    def plan(goal, *options):
        ends = [f"{8 * x + 1},{8 * y + 6}" for y, x in (observation["position"], goal)]
        command = ("plan", run, photo, "--start", ends[0], "--goal", ends[1], "--json", *options)
        return json.loads(output_of(*command))

    results = plan(observation["goal"])
    cells = np.array(results["paths"][0])[:, ::-1] // 8
    assert (cells[[0, -1]] == [observation["position"], observation["goal"]]).all()
    assert np.isfinite(env.grid.weights[*cells.T]).all()
    assert (results["units"], results["length_ratio_mean"]) == ("pixels", None)
    assert results["risk"] < 0.5 < plan(np.argwhere(env.grid.blocked)[0])["risk"]

    ends = ("--start", "1,1", "--goal", "7,1")
    in_metres = output_of("plan", run, photo, *ends, "--metres", "--resolution", 0.5, "--json")
    assert json.loads(in_metres)["paths"] == [[[2, 2], [6, 2]]]
    assert "takes no --scen, --radius" in error_of("plan", run, photo, *ends, "--radius", 1)
