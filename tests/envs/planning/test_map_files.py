import numpy as np
import pytest
from PIL import Image

from nodeq_envs.planning.files import MapError, Problem, read_map, read_scenario

MAP = "type octile\nheight 2\nwidth 3\nmap\n.@.\n..G\n"
BLOCKED = np.array([[False, True, False], [False, False, False]])
SCENARIO = "version 1\n0\tyard.map\t3\t2\t0\t0\t2\t0\t4.0\n"


def read_both(folder, map_text=MAP, scenario_text=SCENARIO, name="yard.map"):
    map_path, scenario_path = folder / name, folder / "yard.scen"
    map_path.write_bytes(map_text.encode())
    scenario_path.write_bytes(scenario_text.encode())
    blocked = read_map(map_path)
    return blocked.tolist(), read_scenario(scenario_path, map_path, blocked)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace("\t", " "),
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, saved):
    expected = (BLOCKED.tolist(), [Problem((0, 0), (0, 2), 4.0)])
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
        (MAP, SCENARIO.replace("\t0\t0\t", "\t1\t0\t"), r"line 2: the start \(1, 0\) is on a wall"),
        (MAP, SCENARIO.replace("\t2\t0\t4", "\t3\t0\t4"), "line 2: the goal .* is outside"),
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
