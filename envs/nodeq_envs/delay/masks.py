"""Finds an action mask wherever a wrapped game keeps it."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

MASK_KEY = "action_mask"


def find_mask(tree: Any) -> Any:
    """Returns the outermost `action_mask` of an observation, its space or an info, or None."""
    branches = [tree]
    for branch in branches:
        if isinstance(branch, spaces.Dict):
            branch = branch.spaces
        if isinstance(branch, Mapping):
            if MASK_KEY in branch:
                return branch[MASK_KEY]
            branches.extend(branch.values())
        elif isinstance(branch, tuple | list | spaces.Tuple):
            branches.extend(branch)
    return None
