"""Any supported observation <-> flat blocks of numbers, each in its own dtype."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError, NonFiniteError
from rllib_nodeq.spaces.masks import MASK_KEY
from rllib_nodeq.spaces.tree import Leaf, assembler, leaves

PLANNING_KEYS = ("map", "goal", "position")
_ONE_HOT = (spaces.Discrete, spaces.MultiDiscrete)
# torch has no arithmetic on these. Wrapping round keeps the differences between uint64s.
_WIDENED = {
    np.dtype(narrow): np.dtype(wide)
    for narrow, wide in [("?", "u1"), ("u2", "i4"), ("u4", "i8"), ("u8", "i8"), ("f2", "f4")]
}


def is_picture(space: spaces.Space) -> bool:
    """Whether a Box is surely an HW, HWC or CHW picture, and not a table or a window of readings.

    Every entry must have the same, finite bounds. The less it looks like bytes with colour
    channels, the larger it must be: a small picture loses little by being read as a table.
    """
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return False
    if not space.is_bounded() or np.ptp(space.low * 1.0) or np.ptp(space.high * 1.0):
        return False
    is_bytes = (space.low.flat[0], space.high.flat[0]) == (0, 255)
    least = {(3, True): 8, (3, False): 16, (2, True): 16, (2, False): 64}
    return sorted(space.shape)[-2] >= least[len(space.shape), is_bytes]


def has_planning_keys(space: Any) -> bool:
    """Whether observations hold a map, with a goal and a position on it."""
    return isinstance(space, spaces.Dict) and space.keys() >= set(PLANNING_KEYS)


class Field(NamedTuple):
    """A leaf of the space, its shape once one-hot, and its place in its block."""

    leaf: Leaf
    shape: tuple[int, ...]
    block: str
    place: slice


class Block(NamedTuple):
    """Numbers that are stored and scaled together: one picture, or all else of one dtype.

    Attributes:
        indicators: [size] flags of the entries that are 0 or 1, and need no scaling.
    """

    size: int
    dtype: np.dtype
    is_picture: bool
    indicators: np.ndarray


class ObservationCodec:
    """Flattens observations into named blocks. Discrete parts become one-hot.

    Nothing is cast: a block has the dtype that the environment really gave, whatever it declared.

    Args:
        space: The environment's observation space.
        pictures: The keys of the leaves that are pictures. By default, `is_picture` decides.
    """

    def __init__(self, space: spaces.Space, pictures: Collection[str] | None = None) -> None:
        parts = list(leaves(space))
        if pictures is None:
            pictures = [leaf.key for leaf in parts if is_picture(leaf.space)]
        candidates = [leaf.key for leaf in parts if len(_shape(leaf)) in (2, 3)]
        if not set(pictures) <= set(candidates):
            raise NodeQError(f"pictures must be among {candidates}, not {list(pictures)}.")
        self.pictures, self.fields = list(pictures), []
        self.blocks: dict[str, Block] = {}
        for index, leaf in enumerate(parts):
            dtype = np.dtype(np.uint8 if isinstance(leaf.space, _ONE_HOT) else leaf.space.dtype)
            dtype = _WIDENED.get(dtype, dtype)
            name = f"observation_{index if leaf.key in pictures else dtype}"
            empty = Block(0, dtype, leaf.key in pictures, np.zeros(0, bool))
            block, size = self.blocks.get(name, empty), math.prod(_shape(leaf))
            is_flag = not isinstance(leaf.space, spaces.Box) or MASK_KEY in leaf.path
            indicators = np.append(block.indicators, np.full(size, is_flag))
            self.blocks[name] = block._replace(size=len(indicators), indicators=indicators)
            self.fields.append(Field(leaf, _shape(leaf), name, slice(block.size, len(indicators))))
        self._assemble = assembler(space)
        self._is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1

    def encode(self, observation: Any) -> dict[str, np.ndarray]:
        """Return new [size] blocks, so that the environment may reuse its own arrays."""
        pieces: dict[str, list[np.ndarray]] = {name: [] for name in self.blocks}
        for leaf, shape, block, _ in self.fields:
            try:
                values = _flatten(leaf.space, leaf.read(observation), shape)
            except (LookupError, TypeError, ValueError) as error:
                raise NodeQError(
                    f"{leaf.name('observation')} does not fit its space {leaf.space}: {error}"
                ) from None
            # A NaN spreads through a dot product, which is far quicker than a test of each entry.
            suspect = values.dtype.kind == "f" and not math.isfinite(np.vdot(values, values))
            if suspect and not np.isfinite(values).all():
                raise NonFiniteError(
                    f"The environment's {leaf.name('observation')} is NaN or infinite."
                )
            pieces[block].append(values)
        return {
            name: np.concatenate(each) if len(each) > 1 else each[0].copy()
            for name, each in pieces.items()
        }

    def unflatten(self, blocks: Mapping[str, Any]) -> Any:
        """Nest [B, size] blocks (arrays or tensors) as the space does, with a batch axis."""
        if self._is_vector:
            return blocks[self.fields[0].block]
        return self._assemble(
            [
                blocks[block][:, place].reshape(len(blocks[block]), *shape)
                for _, shape, block, place in self.fields
            ]
        )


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
        if array.dtype.kind not in "iub" or not space.contains(array.astype(space.dtype)):
            raise ValueError(f"got {value!r}")
        return np.asarray(spaces.flatten(space, array), np.uint8)
    if array.shape != shape and not array.size == math.prod(shape) == 1:
        raise ValueError(f"got shape {array.shape}")
    if array.dtype.kind not in "fiub":
        raise ValueError(f"got {value!r}")
    return array.ravel().astype(_WIDENED.get(array.dtype, array.dtype), copy=False)
