"""Reading a pickle as data. Nothing that it names is run, apart from a few containers."""

import pickle
import pkgutil
from pathlib import Path
from typing import Any

from rllib_nodeq.errors import DamagedFileError

_HARMLESS = {
    *("builtins:set", "builtins:frozenset", "collections:OrderedDict"),
    *("numpy:dtype", "numpy:ndarray", "numpy._core.numeric:_frombuffer"),
    *("numpy._core.multiarray:_reconstruct", "numpy._core.multiarray:scalar"),
    *(f"gymnasium.spaces.{name.lower()}:{name}" for name in ("Box", "Discrete", "Dict", "Tuple")),
    "gymnasium.spaces.multi_binary:MultiBinary",
    "gymnasium.spaces.multi_discrete:MultiDiscrete",
    "gymnasium.spaces.oneof:OneOf",
}


class Opaque:
    """Stands for any other object. A subclass stands for the class or function of its `name`."""

    name: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any) -> "Opaque":
        return Opaque()

    __setstate__ = __setitem__ = append = extend = __call__


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}:{name}"
        return (
            pkgutil.resolve_name(path)
            if path in _HARMLESS
            else type(name, (Opaque,), {"name": path})
        )


def read_pickle(path: Path) -> Any:
    """Return the data in a pickle, with `Opaque` for all else."""
    try:
        with path.open("rb") as file:
            return _Reader(file).load()
    except Exception as error:  # A changed byte can raise anything.
        raise DamagedFileError(f"{path} is missing or damaged: {error!r}") from None
