"""One agent's episode as arrays in the environment's own spaces, and as `Steps`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tree
from gymnasium import spaces

from rllib_nodeq.data.logs.encoding import Named, encode_actions, encode_observations, finite
from rllib_nodeq.data.steps import Steps, concatenate
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import ActionCodec, Codec
from rllib_nodeq.spaces.masks import MASK_KEY
from rllib_nodeq.spaces.slots import Slot
from rllib_nodeq.spaces.tree import assembler, leaves


class Trajectory(NamedTuple):
    """T decisions. Arrays are nested as their space is.

    Attributes:
        observations: [T + 1, ...].
        actions, rewards: [T, ...].
        infos: Perhaps [T + 1] durations, and [T + 1, ...] masks, under their keys in `info`.
        start: The decisions of its episode that came before it.
    """

    observations: Any
    actions: Any
    rewards: np.ndarray
    terminated: bool
    infos: Mapping[str, Any]
    start: int = 0


def stack_members(space: spaces.Space, members: Sequence[Any], root: str) -> Any:
    """Return N members of `space`, whose name is `root`, as [N, ...] arrays nested like one."""
    arrays = []
    for leaf in leaves(space):
        try:
            rows = [np.reshape(leaf.read(each), leaf.space.shape or ()) for each in members]
            arrays.append(np.array(rows, leaf.space.dtype))
        except (LookupError, TypeError, ValueError) as error:
            raise NodeQError(f"{leaf.name(root)} does not fit {leaf.space}: {error}") from None
    return assembler(space)(arrays)


def stack_infos(infos: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return what learning reads of T + 1 infos. One without a mask allows everything."""
    stacked: dict[str, Any] = {}
    if any("duration" in info for info in infos):
        stacked["duration"] = np.array([_number(info.get("duration")) for info in infos])
    masks = [info.get(MASK_KEY) for info in infos]
    if given := [each for each in masks if each is not None]:
        masks = [_as_arrays(each) for each in masks]
        anything = tree.map_structure(np.ones_like, _as_arrays(given[0]))
        filled = [anything if each is None else each for each in masks]
        stacked[MASK_KEY] = tree.map_structure(lambda *rows: np.array(rows, np.int8), *filled)
    return stacked


def _number(value: Any) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        return np.nan


def _as_arrays(mask: Any) -> Any:
    """Return a nested mask in dicts alone, which every format can store."""
    if isinstance(mask, Mapping):
        return {key: _as_arrays(each) for key, each in mask.items() if each is not None}
    if isinstance(mask, tuple | list):
        return np.concatenate([np.ravel(each) for each in tree.flatten(mask) if each is not None])
    return mask


def as_steps(
    trajectories: Mapping[int, tuple[str, Trajectory]], codec: Codec, normalized: bool = False
) -> Steps:
    """Return the rows of trajectories, each given under its key with the name of its place.

    If `normalized`, a Box's actions run from -1 to 1 and are clipped there, as in RLlib.
    """
    batches = []
    for key, (place, trajectory) in trajectories.items():

        def blame(row: int, column: str, problem: str, place: str = place) -> NodeQError:
            return NodeQError(f"{place}, step {row}, {column}: {problem}")

        try:
            batches.append(_rows(trajectory, key, codec, normalized, blame))
        except (LookupError, TypeError) as error:
            raise NodeQError(f"{place} does not fit the task's spaces: {error!r}.") from None
    return concatenate(batches, codec.actions.exists)


def _rows(
    trajectory: Trajectory, key: int, codec: Codec, normalized: bool, blame: Callable[..., Any]
) -> Steps:
    count, infos = len(trajectory.rewards), trajectory.infos
    taken = _taken(codec.actions, trajectory.actions, count, normalized, blame)
    duration = np.ravel(infos.get("duration", np.full(count, np.nan)))[-count:].astype("f4")
    duration[np.isinf(duration) | (duration < 0)] = -1
    last = np.arange(count + 1) == count
    return {
        **encode_observations(codec, trajectory.observations, infos.get(MASK_KEY), blame),
        **{name: np.concatenate([each, np.zeros_like(each[:1])]) for name, each in taken.items()},
        "explored": ~last,
        "episode": np.full(count + 1, key),
        "agent": np.zeros(count + 1, "i4"),
        "time": np.arange(count + 1, dtype="i4") + trajectory.start,
        "reward": np.append(np.float32(0), finite(trajectory.rewards, "reward", blame)),
        "duration": np.append(np.float32("nan"), duration),
        "terminated": last & trajectory.terminated,
        "last": last,
    }


def _taken(
    actions: ActionCodec, batch: Any, count: int, normalized: bool, blame: Callable[..., Any]
) -> Steps:
    def column(slot: Slot) -> Named:
        leaf = actions.layout.leaves[slot.leaf]
        values = np.reshape(leaf.read(batch), (count, -1))
        if values.shape[1] != np.prod(leaf.space.shape or ()):
            raise blame(0, leaf.name("action"), f"it does not fit {leaf.space}.")
        values = values[:, slot.position].astype(np.float64)
        if normalized and not slot.integer:
            values = slot.low + (values.clip(-1, 1) + 1) / 2 * (slot.high - slot.low)
        return values, leaf.name("action") + (f"[{slot.position}]" if leaf.space.shape else "")

    def parameter(choices: np.ndarray, part: int, leg: int) -> Named:
        values, names = np.zeros(count), np.empty(count, object)
        for choice in set(choices[:, part].tolist()):
            for slot in actions.parts[part].parameters[choice][leg : leg + 1]:
                rows, (own, name) = choices[:, part] == choice, column(slot)
                values[rows], names[rows] = own[rows], name
        return values, names

    selection = {slot: column(slot) for part in actions.parts for slot in part.selectors}
    return encode_actions(actions, selection, parameter, count, blame)
