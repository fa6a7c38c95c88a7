"""Any supported observation <-> one flat row of numbers."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError, NonFiniteError
from rllib_nodeq.spaces.tree import Leaf, assembler, leaves

MASK_KEY = "action_mask"
PLANNING_KEYS = ("map", "goal", "position")
_MIN_IMAGE_SIDE = 8
_ONE_HOT = (spaces.Discrete, spaces.MultiDiscrete)


def is_image(space: spaces.Space) -> bool:
    """Whether `space` is a Box shaped HW, HWC or CHW, with both sides at least 8."""
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return False
    return sorted(space.shape)[-2] >= _MIN_IMAGE_SIDE


def has_planning_keys(space: Any) -> bool:
    """Whether observations hold a map, with a goal and a position on it."""
    return isinstance(space, spaces.Dict) and space.keys() >= set(PLANNING_KEYS)


class ObservationCodec:
    """Flattens observations into rows of `size` numbers. Discrete parts become one-hot.

    Attributes:
        columns: Each leaf of the space, with its place in a row.
        mask: The place of `observation["action_mask"]`, if there is one.
        dtype: uint8 if that holds every part, as for plain images; otherwise float32.
    """

    def __init__(self, space: spaces.Space) -> None:
        parts = list(leaves(space))
        self._shapes = [_shape(leaf) for leaf in parts]
        ends = [0, *itertools.accumulate(map(math.prod, self._shapes))]
        places = [slice(*pair) for pair in itertools.pairwise(ends)]
        self.columns = list(zip(parts, places, strict=True))
        self.size = ends[-1]
        self.mask = next((place for leaf, place in self.columns if leaf.path == (MASK_KEY,)), None)
        compact = all(
            not isinstance(leaf.space, spaces.Box) or leaf.space.dtype in (np.uint8, np.bool_)
            for leaf in parts
        )
        self.dtype = np.dtype(np.uint8 if compact else np.float32)
        self._assemble = assembler(space)
        self._is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1

    def encode(self, observation: Any) -> np.ndarray:
        """Return a new [size] row, so that the environment may reuse its own arrays."""
        row = np.empty(self.size, self.dtype)
        for (leaf, place), shape in zip(self.columns, self._shapes, strict=True):
            try:
                row[place] = _flatten(leaf.space, leaf.read(observation), shape)
            except (LookupError, TypeError, ValueError) as error:
                raise NodeQError(
                    f"{leaf.name('observation')} does not fit its space {leaf.space}: {error}"
                ) from None
        if not np.isfinite(row).all():
            leaf = next(leaf for leaf, place in self.columns if not np.isfinite(row[place]).all())
            raise NonFiniteError(
                f"The environment's {leaf.name('observation')} is NaN or infinite."
            )
        return row

    def unflatten(self, rows: Any) -> Any:
        """Nest [B, size] rows (array or tensor) as the space does, with a leading batch axis."""
        if self._is_vector:
            return rows
        parts = zip(self.columns, self._shapes, strict=True)
        return self._assemble([rows[:, at].reshape(len(rows), *shape) for (_, at), shape in parts])

    def mask_columns(self, choice_shape: tuple[int, ...]) -> np.ndarray | None:
        """Return [K, M] columns of a row: choice k is legal if all M of its columns are set.

        A mask has an entry per choice or, for an action with several discrete parts, per value
        of the first part, or per value of each part in turn.
        """
        if self.mask is None:
            return None
        size, count = self.mask.stop - self.mask.start, math.prod(choice_shape)
        digits = np.array(list(np.ndindex(choice_shape)))
        if size == count:
            return self.mask.start + np.arange(count)[:, None]
        if choice_shape and size == choice_shape[0]:
            return self.mask.start + digits[:, :1]
        if choice_shape and size == sum(choice_shape):
            return self.mask.start + digits + np.cumsum([0, *choice_shape[:-1]])
        raise NodeQError(f"{MASK_KEY} has {size} entries, but the action has {count} choices.")


def _shape(leaf: Leaf) -> tuple[int, ...]:
    if isinstance(leaf.space, _ONE_HOT):
        return (spaces.flatdim(leaf.space),)
    if isinstance(leaf.space, spaces.Box | spaces.MultiBinary):
        return leaf.space.shape
    raise NodeQError(
        f"{leaf.name('observation')} is a {type(leaf.space).__name__}, which is not supported. "
        "Use Box, Discrete, MultiDiscrete and MultiBinary, within Tuple or Dict."
    )


def _flatten(space: spaces.Space, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(value)
    if isinstance(space, _ONE_HOT):
        if not space.contains(array.astype(space.dtype, casting="same_kind")):
            raise ValueError(f"got {value!r}")
        return np.asarray(spaces.flatten(space, array))
    if array.shape != shape and not array.size == math.prod(shape) == 1:
        raise ValueError(f"got shape {array.shape}")
    return array.ravel()
