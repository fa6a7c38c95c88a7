"""Tuple and Dict spaces as ordered lists of leaves."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gymnasium import spaces

#: Makes a member of a space from one value for each leaf.
type Builder = Callable[[Sequence[Any]], Any]


class Leaf(NamedTuple):
    """A space that holds no other, and the keys that lead to it."""

    path: tuple[Any, ...]
    space: spaces.Space

    def read(self, value: Any) -> Any:
        """Return this leaf's part of a member of the whole space."""
        for key in self.path:
            value = value[key]
        return value

    def name(self, root: str) -> str:
        """Return the expression that indexes this leaf, such as `action[1][0]`."""
        return root + "".join(f"[{key!r}]" for key in self.path)

    @property
    def key(self) -> str:
        """How settings name this leaf: its keys joined by dots, such as `arm.speed`."""
        return ".".join(map(str, self.path))


def children(space: spaces.Space) -> dict[Any, spaces.Space] | None:
    """Return a container's parts by key, or None for a leaf."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else None


def leaves(space: spaces.Space, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    """Yield the leaves of `space`, depth first."""
    parts = children(space)
    if parts is None:
        yield Leaf(path, space)
    else:
        for key, part in parts.items():
            yield from leaves(part, (*path, key))


def assembler(space: spaces.Space, first: int = 0) -> Builder:
    """Return a function that nests one value per leaf, from index `first` on, as `space` does."""
    parts = children(space)
    if parts is None:
        return functools.partial(_item, first)  # PyTorch cannot trace an `itemgetter`.
    builders, offset = {}, first
    for key, part in parts.items():
        builders[key] = assembler(part, offset)
        offset += len(list(leaves(part)))
    return nester(space, builders)


def _item(index: int, values: Sequence[Any]) -> Any:
    return values[index]


def nester(space: spaces.Space, builders: Mapping[Any, Builder]) -> Builder:
    """Return a builder of a Tuple's or a Dict's members, from the builders of its parts."""
    if isinstance(space, spaces.Tuple):
        return lambda values: tuple([build(values) for build in builders.values()])
    return lambda values: {key: build(values) for key, build in builders.items()}
