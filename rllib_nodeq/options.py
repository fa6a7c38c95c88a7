"""Validated groups of settings, and classes named by text."""

import difflib
import json
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pydantic

from rllib_nodeq.errors import NodeQError


class Options(pydantic.BaseModel):
    """An immutable group of settings that refuses unknown names and bad values."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, reporting the first fault in one line."""
        refuse_unknown(values, cls.model_fields)
        try:
            return cls(**values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            raise NodeQError(f"Bad value {values[name]!r} for {name}: {fault['msg']}.") from None

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Like `parse`, for a mapping that holds other settings too."""
        return cls.parse({name: values[name] for name in cls.model_fields if name in values})


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first of `names` that is not `known`, suggesting a near match."""
    known = list(known)
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise NodeQError(f"Unknown setting {name!r}.{hint}")


def resolve_class(name: str | type, base: type, built_in: Mapping[str, type]) -> type:
    """Return the subclass of `base` meant by a class, a built-in name or `module:Class`."""
    found: Any = name
    if isinstance(name, str):
        try:
            found = built_in.get(name) or pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            choices = ", ".join([*built_in, "module:Class"])
            raise NodeQError(f"Cannot find {name!r} ({error}). Use one of: {choices}.") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise NodeQError(f"{name!r} is not a subclass of {base.__name__}.")
    return found


def construct(cls: type, setting: str, /, *args: Any, **kwargs: Any) -> Any:
    """Build `cls` with arguments that come from `setting`, which is blamed if they do not fit."""
    try:
        return cls(*args, **kwargs)
    except TypeError as error:
        raise NodeQError(f"Cannot build {cls.__name__}; check {setting}: {error}") from error


def plain(value: Any) -> Any:
    """For `json.dumps(default=...)`: a class as `module:Class`, NumPy's values as Python's."""
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise NodeQError(f"The setting {value!r} cannot be stored. Use JSON types.")


def is_plain(value: Any) -> bool:
    """Whether `value` can be stored as JSON."""
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True
