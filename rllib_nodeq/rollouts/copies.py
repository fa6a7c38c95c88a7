"""The copies of an environment that are played side by side."""

import abc
import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

from rllib_nodeq.rollouts.adapters import Adapter, Agent, Turn, adapt
from rllib_nodeq.rollouts.environments import Description
from rllib_nodeq.rollouts.process import Subprocess

#: Builds the copy with a given index.
type Maker = Callable[[int], Any]


class Copies(abc.ABC):
    """Environments by index.

    Attributes:
        in_lockstep: Whether every copy must take every step.
    """

    description: Description
    in_lockstep = False

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def env(self, index: int) -> Any:
        """Return the user's own object for a copy."""

    @abc.abstractmethod
    def reset(self, index: int, seed: int) -> list[Turn] | None:
        """Start a copy's next episode, or return None if that takes another `step`."""

    @abc.abstractmethod
    def step(
        self, actions: dict[int, dict[Agent, Any]]
    ) -> dict[int, tuple[list[Turn], bool] | Exception]:
        """Return each stepped copy's turns and whether its episode is over, or what it raised."""

    @abc.abstractmethod
    def replace(self, index: int) -> None:
        """Build a copy afresh, after it has failed."""

    @abc.abstractmethod
    def close(self) -> None:
        """Close every copy."""

    def abandon_episodes(self) -> None:  # noqa: B027
        """Take note that the running episodes will not be finished."""


class SeparateCopies(Copies):
    """Copies that are built one by one.

    Two copies in one process may drive the same simulator, as with libsumo or a real rig. So unless
    they are known to be independent, one copy at most is open in this process, counting those of
    every other `SeparateCopies`. Any further one gets a process of its own.

    Args:
        make: Builds a copy.
        description: The environment's, if it has been read before.
        share_process: True if the user vouches for the copies; False to give each a process.
        on_open: Called with each new copy's index and environment.
    """

    #: The open copies in this process that are not known to be independent.
    _exclusive: ClassVar[weakref.WeakSet[Adapter]] = weakref.WeakSet()

    def __init__(
        self,
        make: Maker,
        description: Description | None = None,
        share_process: bool | None = None,
        on_open: Callable[[int, Any], None] = lambda index, env: None,
    ) -> None:
        self._make, self._share_process, self._on_open = make, share_process, on_open
        self._description = description
        self._adapters: list[Adapter] = []

    @classmethod
    def is_process_taken(cls) -> bool:
        """Whether a copy that may not tolerate another is open in this process."""
        return bool(cls._exclusive)

    def __len__(self) -> int:
        return len(self._adapters)

    def grow(self, count: int, first: Any = None) -> None:
        """Open copies until there are `count`. The `first` may have been built already."""
        start = len(self)
        try:
            for index in range(start, count):
                self._adapters.append(self._open(index, first))
                first = None
            for index in range(start, count):  # Subprocesses have been starting meanwhile.
                self._announce(index)
        except BaseException:
            self.close()
            raise

    def _open(self, index: int, built: Any = None) -> Adapter:
        known = self._description
        may_share = self._share_process
        if may_share is None:
            may_share = (known is not None and known.is_independent) or not self._exclusive
        if built is None and not may_share:
            return Subprocess(functools.partial(self._make, index))
        adapter = adapt(self._make(index) if built is None else built)
        self._description = self.description = known or Description.of(adapter)
        if not self.description.is_independent:
            self._exclusive.add(adapter)
        return adapter

    def _announce(self, index: int) -> None:
        if isinstance(adapter := self._adapters[index], Subprocess):
            self._description = self.description = adapter.describe()
        self._on_open(index, adapter.env)

    def env(self, index: int) -> Any:
        """Return the user's own object for a copy, or its stand-in if it is in a subprocess."""
        return self._adapters[index].env

    def reset(self, index: int, seed: int) -> list[Turn]:
        """Start a copy's next episode."""
        return self._adapters[index].reset(seed)

    def step(
        self, actions: dict[int, dict[Agent, Any]]
    ) -> dict[int, tuple[list[Turn], bool] | Exception]:
        """Step the copies, those in subprocesses at the same time."""
        adapters = self._adapters
        started = {index: adapters[index].start_step(each) for index, each in actions.items()}
        results: dict[int, tuple[list[Turn], bool] | Exception] = {}
        for index, finish in started.items():
            try:
                results[index] = finish(), adapters[index].done
            except Exception as error:
                results[index] = error
        return results

    def replace(self, index: int) -> None:
        """Build a copy afresh, after it has failed."""
        with contextlib.suppress(Exception):
            self._close(self._adapters[index])
        self._adapters[index] = self._open(index)
        self._announce(index)

    def close(self) -> None:
        """Close every copy."""
        while self._adapters:
            self._close(self._adapters.pop())

    def _close(self, adapter: Adapter) -> None:
        self._exclusive.discard(adapter)
        adapter.close()
