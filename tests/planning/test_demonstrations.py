import numpy as np
import pytest

from nodeq_envs.planning.gridworld import GridWorld
from rllib_nodeq import NodeQError
from rllib_nodeq.planning.grid.demonstrations import from_file

WALLS = np.zeros((2, 3, 4))
WALLS[1, 0, 1] = 1
ARRAYS = {
    "maps": WALLS,
    "goals": [[2, 2], [0, 2]],
    "map_index": [1, 1, 1],
    "positions": [[0, 0], [1, 1], [0, 0]],
    "actions": [6, 4, 1],
}


def read(folder, corner_cutting=True, **changes):
    arrays = {name: value for name, value in (ARRAYS | changes).items() if value is not None}
    np.savez(folder / "moves.npz", **arrays)
    return from_file(folder / "moves.npz", GridWorld(corner_cutting=corner_cutting))


def test_moves_gather_on_their_map_and_unused_maps_are_dropped(tmp_path):
    data = read(tmp_path)
    assert (data["maps"].shape, data["goals"].tolist()) == ((1, 1, 3, 4), [[0, 2]])
    assert np.argwhere(data["moves"][0]).tolist() == [[1, 0, 0], [4, 1, 1], [6, 0, 0]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"goals": None}, "needs the arrays"),
        ({"actions": [6, 4, 8]}, r"actions\[2\] is 8"),
        ({"actions": [6, 4, 1.5]}, "whole numbers"),
        ({"positions": [[0, 0]]}, r"positions must have the shape \[3, 2\]"),
        ({"maps": WALLS * np.nan}, "finite"),
        ({"goals": [[0, 0], [0, 1]]}, "map 1: the goal is on a wall"),
        ({"corner_cutting": False}, "is illegal under"),
    ],
)
def test_faults_are_named(tmp_path, changes, message):
    with pytest.raises(NodeQError, match=f"moves.npz.*{message}"):
        read(tmp_path, **changes)
