import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from nodeq_envs.planning.files import Map, MapError, load_map, read_map
from nodeq_envs.planning.files.maps import Frame
from nodeq_envs.planning.files.scenarios import read_scenario
from nodeq_envs.planning.grid import Rules

MAP = "type octile\nheight 2\nwidth 3\nmap\n.@.\n..G\n"
BLOCKED = np.array([[False, True, False], [False, False, False]])
SCENARIO = "version 1\n0\tyard.map\t3\t2\t0\t0\t2\t0\t4.0\n"


def read_both(folder, map_text=MAP, scenario_text=SCENARIO, name="yard.map"):
    map_path, scenario_path = folder / name, folder / "yard.scen"
    map_path.write_bytes(map_text.encode())
    scenario_path.write_bytes(scenario_text.encode())
    world = load_map(map_path)
    problems, rules, notes = read_scenario(scenario_path, world)
    return world.blocked.tolist(), [problem[:3] for problem in problems], rules, notes


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace("\t", " "),
        lambda text: text.replace("4.0", "4,0").replace("yard", r"maps\\Yard"),
        lambda text: text.replace("version 1\n", "").replace("\t3\t2\t", "\t"),
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, saved):
    expected = (BLOCKED.tolist(), [((0, 0), (0, 2), 4.0)], [Rules(8, False), Rules(4)], ())
    assert read_both(tmp_path, saved(MAP), saved(SCENARIO)) == expected


def test_a_renamed_map_is_recognised_by_its_path_lengths(tmp_path):
    assert read_both(tmp_path, name="copy.map") == read_both(tmp_path)
    with pytest.raises(MapError, match=r"line 2.*another map"):
        read_both(tmp_path, MAP.replace("@", "."), name="other.map")


@pytest.mark.parametrize(
    ("map_text", "scenario_text", "message"),
    [
        (MAP.replace("..G", ".."), SCENARIO, r"yard.map, line 6: the row has 2 cells"),
        (MAP.replace("G", "?"), SCENARIO, r"line 6: '\?'"),
        (MAP + "...\n", SCENARIO, "line 7: more rows"),
        (MAP.replace("..G\n", ""), SCENARIO, "ends after 1 rows"),
        (MAP.replace("height 2", "height 9999999"), SCENARIO, "the limit is"),
        ("", SCENARIO, "needs a header"),
        (MAP.replace("G", "A"), SCENARIO, "line 6: the map has terrain A.*--terrain A=1"),
        (MAP, SCENARIO + "0 lawn.map 3 2 0 0 2 0 4", "line 3: lawn.map is another map"),
        (MAP, SCENARIO.replace("\t3\t", "\t4\t"), "line 2: this problem is for another map"),
        (MAP, SCENARIO + "oops\n", "line 3: expected"),
        (MAP, "version 1\n", "holds no problem"),
    ],
)
def test_faults_are_reported_with_their_place(tmp_path, map_text, scenario_text, message):
    with pytest.raises(MapError, match=message):
        read_both(tmp_path, map_text, scenario_text)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16", "transparent"])
def test_an_image_reads_the_same_in_every_mode(tmp_path, mode):
    image = Image.fromarray(~BLOCKED)
    if mode == "I;16":
        image = Image.fromarray(np.where(BLOCKED, 3000, 65535).astype(np.uint16))
    elif mode == "transparent":
        image = Image.merge("LA", [Image.new("L", (3, 2)), Image.fromarray(BLOCKED).convert("L")])
    else:
        image = image.convert(mode)
    image.save(tmp_path / "yard.png")
    np.testing.assert_array_equal(read_map(tmp_path / "yard.png"), BLOCKED)


def test_a_damaged_or_missing_file_is_named(tmp_path):
    (tmp_path / "yard.png").write_text(MAP)
    for name in ("yard.png", "missing.map"):
        with pytest.raises(MapError, match=f"Cannot read.*{name}"):
            read_map(tmp_path / name)


@pytest.mark.parametrize(
    ("length", "rules"),
    [("3.41421", Rules(8, False)), ("2.83", Rules(8, True)), ("4", Rules(4))],
)
def test_a_scenarios_lengths_tell_its_rules(tmp_path, length, rules):
    plan = "type octile\nheight 3\nwidth 3\nmap\n.@.\n...\n...\n"
    rows = f"version 1\n0 yard.map 3 3 0 0 1 0 1\n0 yard.map 3 3 0 0 2 2 {length}\n"
    assert read_both(tmp_path, plan, rows)[2:] == ([rules], ())


def test_lengths_that_fit_no_rules_are_pointed_out(tmp_path):
    *_, rules, [note] = read_both(tmp_path, MAP, SCENARIO.replace("4.0", "9"))
    assert rules == [Rules(8, False)]
    assert "line 2: the length is not the least" in note


def test_terrain_has_the_costs_that_it_is_given(tmp_path):
    (path := tmp_path / "hills.map").write_text(MAP.replace("..G", "ABT"))
    world = load_map(path, {"A": 1, "B": 2.5, "T": 4})
    assert world.weights.tolist() == [[1, math.inf, 1], [1, 2.5, 4]]
    with pytest.raises(MapError, match="has terrain T,"):
        load_map(path, {"A": 1, "B": 2.5})


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_picture_is_turned_as_its_exif_says(tmp_path, orientation, turns):
    exif, walls = Image.Exif(), np.array([[True, True, False], [False, False, False]])
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.rot90(~walls, turns)).save(tmp_path / "yard.png", exif=exif)
    np.testing.assert_array_equal(read_map(tmp_path / "yard.png"), walls)


def ros_map(folder, name="lab.yaml", **changes):
    shades = np.array([[0, 10, 100], [205, 240, 254]], np.uint8)
    Image.fromarray(shades).save(folder / "lab.pgm")
    fields = {"image": "lab.pgm", "resolution": 0.5, "origin": [-1, -2, 0], "negate": 0}
    fields |= {"occupied_thresh": 0.65, "free_thresh": 0.196} | changes
    lines = [f"{key}: {value}\n" for key, value in fields.items() if value is not None]
    (folder / name).write_text("".join(lines))
    return folder / name


@pytest.mark.parametrize(
    ("changes", "free"),
    [
        ({}, [4, 5]),
        ({"negate": 1}, [0, 1]),
        ({"negate": "true", "free_thresh": 0.5}, [0, 1, 2]),
        ({"free_thresh": 0.01}, [5]),
        ({"mode": "scale"}, [4, 5]),
        ({"mode": "raw"}, [0, 1]),
        ({"image": "/home/robot/maps/lab.pgm", "name": "floor.yml", "negate": 1}, [0, 1]),
    ],
)
def test_a_ros_map_is_its_yaml_whichever_file_is_named(tmp_path, changes, free):
    (tmp_path / "other.yaml").write_text("{not: [a map")
    for path in (ros_map(tmp_path, **changes), tmp_path / "lab.pgm"):
        world = load_map(path)
        assert np.flatnonzero(~world.blocked).tolist() == free
        assert (world.centre((0, 0)), world.notes) == ((-0.75, -1.25), ())


def test_thresholds_that_free_unknown_space_are_obeyed_and_pointed_out(tmp_path):
    world = load_map(ros_map(tmp_path, free_thresh=0.25))
    assert not world.blocked[1, 0]
    assert "free_thresh: 0.196" in world.notes[0]


def test_an_origin_may_be_turned(tmp_path):
    world = load_map(ros_map(tmp_path, origin=[1, 2, math.pi / 2]))
    assert world.centre((0, 2)) == (0.25, 3.25)
    assert world.cell_at(0.01, 3.49) == (0, 2)
    assert world.cell_at(1.01, 2.2) not in world


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"negate": None}, "negate: field required"),
        ({"resolution": "0,5"}, "resolution: input should be a valid number"),
        ({"origin": "[0, 0, .nan]"}, "origin: input should be a finite"),
        ({"mode": "grey"}, "mode: input should be"),
        ({"free_thresh": 0.9}, "above occupied_thresh"),
        ({"image": "gone.pgm"}, "Cannot read the image.*gone.pgm"),
        ({"origin": "[0, 0"}, "as YAML"),
    ],
)
def test_a_faulty_ros_map_is_named(tmp_path, changes, message):
    with pytest.raises(MapError, match=message):
        load_map(ros_map(tmp_path, **changes))


def test_an_image_with_two_descriptions_is_ambiguous(tmp_path):
    ros_map(tmp_path, "a.yaml"), ros_map(tmp_path, "b.yaml", negate=1)
    with pytest.raises(MapError, match="Name one of them"):
        load_map(tmp_path / "lab.pgm")


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000), st.floats(0, 0.35))
def test_a_radius_blocks_the_cells_where_a_disc_would_overlap_a_wall(seed, radius):
    blocked = np.random.default_rng(seed).random((12, 15)) < 0.03
    world = Map(None, np.where(blocked, np.inf, 1.0), Frame(0.1))
    walls = np.argwhere(np.pad(blocked, 1, constant_values=True)) - 1
    gaps = np.maximum(abs(np.indices(blocked.shape).T[:, :, None] - walls) - 0.5, 0)
    clearance = 0.1 * np.linalg.norm(gaps, axis=-1).min(axis=-1).T
    expected = blocked | (clearance < radius - 1e-10)
    np.testing.assert_array_equal(world.for_radius(radius).blocked, expected)
