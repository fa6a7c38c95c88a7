"""Spaces as JSON, so that a saved policy needs neither pickle nor its environment."""

from typing import Any

import numpy as np
from gymnasium import spaces


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    """Describe `space` with JSON types."""
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound_to_json(space.low), "high": _bound_to_json(space.high)}
        return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        values: dict[str, Any] = {"n": int(space.n), "start": int(space.start)}
        return {"type": "Discrete", "dtype": str(space.dtype), **values}
    if isinstance(space, spaces.MultiDiscrete):
        values = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", "dtype": str(space.dtype), **values}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "items": [[k, space_to_json(s)] for k, s in space.spaces.items()]}
    assert isinstance(space, spaces.Tuple | spaces.OneOf), "the codecs admit no other space"
    kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
    return {"type": kind, "spaces": [space_to_json(part) for part in space.spaces]}


def space_from_json(description: dict[str, Any]) -> spaces.Space:
    """Invert `space_to_json`."""
    match description:
        case {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}:
            low, high = (_bound_from_json(bound, shape, dtype) for bound in (low, high))
            return spaces.Box(low, high, tuple(shape), dtype)
        case {"type": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start, dtype=description.get("dtype", "int64"))
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(nvec, dtype, start=start)
        case {"type": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"type": "Dict", "items": items}:
            return spaces.Dict([(key, space_from_json(part)) for key, part in items])
        case {"type": "Tuple", "spaces": parts}:
            return spaces.Tuple(map(space_from_json, parts))
        case {"type": "OneOf", "spaces": parts}:
            return spaces.OneOf(map(space_from_json, parts))
    raise ValueError(f"not a space: {description}")


def _bound_to_json(bound: np.ndarray) -> list[Any]:
    """Flatten; one entry stands for all when they agree. JSON has no infinity, so that is text."""
    values = bound.ravel()[:1] if len(np.unique(bound)) == 1 else bound.ravel()
    return [str(value) if np.isinf(value) else value.item() for value in values]


def _bound_from_json(values: list[Any], shape: list[int], dtype: str) -> np.ndarray:
    return np.resize(np.array(values, dtype), shape)
