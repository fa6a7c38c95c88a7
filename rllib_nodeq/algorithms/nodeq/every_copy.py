"""An env runner's `env`: one object through which a callback reaches every copy."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, Self

from rllib_nodeq.rollouts.copies import Copies

#: The latest change under each name, which a copy that is opened later gets too.
type Changes = dict[tuple[str, ...], Callable[[Any], Any]]
_NOT_CHANGES = ("reset", "step", "render", "close", "get_wrapper_attr", "has_wrapper_attr")


class EveryCopy:
    """Reads attributes from the copy at `index`, and sets them and calls methods on all.

    It also has `envs`, `num_envs`, `call`, `get_attr` and `set_attr`, as RLlib's vector
    environments do. Attributes are found under any Gymnasium wrappers.
    """

    def __init__(
        self, copies: Copies, changes: Changes, index: int = 0, bare: bool = False
    ) -> None:
        vars(self).update(_copies=copies, _changes=changes, _index=index, _bare=bare)

    @property
    def envs(self) -> list[Any]:
        """Each copy. A vector environment counts as one."""
        count = 1 if self._copies.in_lockstep else len(self._copies)
        return [self._copies.env(index) for index in range(count)]

    @property
    def num_envs(self) -> int:
        """How many copies there are."""
        return len(self._copies)

    @property
    def unwrapped(self) -> Self:
        """Every copy, without its wrappers."""
        return type(self)(self._copies, self._changes, self._index, bare=True)

    def get_attr(self, name: str) -> list[Any]:
        """Return each copy's attribute."""
        return [_read(env, name, self._bare) for env in self.envs]

    def set_attr(self, name: str, value: Any) -> None:
        """Set each copy's attribute."""
        self._change((name,), functools.partial(_write, name=name, value=value, bare=self._bare))

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call each copy's method, and return the results."""
        bare = self._bare

        def invoke(env: Any) -> Any:
            return _read(env, name, bare)(*args, **kwargs)

        if name in _NOT_CHANGES or not (args or kwargs):
            return [invoke(env) for env in self.envs]
        return self._change((name, *args[:1]) if name == "set_wrapper_attr" else (name,), invoke)

    def _change(self, key: tuple[str, ...], change: Callable[[Any], Any]) -> list[Any]:
        results = [change(env) for env in self.envs]
        self._changes.pop(key, None)
        self._changes[key] = change
        return results

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_copies" not in vars(self):
            raise AttributeError(name)
        index = 0 if self._copies.in_lockstep else self._index
        value = _read(self._copies.env(index), name, self._bare)
        return (lambda *a, **k: self.call(name, *a, **k)[index]) if callable(value) else value

    def __setattr__(self, name: str, value: Any) -> None:
        self.set_attr(name, value)


def _read(env: Any, name: str, bare: bool) -> Any:
    env = env.unwrapped if bare else env
    with contextlib.suppress(AttributeError):
        return getattr(env, name)
    return getattr(env.unwrapped, name)


def _write(env: Any, name: str, value: Any, bare: bool) -> None:
    if not bare and hasattr(env, "set_wrapper_attr") and env.has_wrapper_attr(name):
        env.set_wrapper_attr(name, value)
    else:
        setattr(env.unwrapped, name, value)
