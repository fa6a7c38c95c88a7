"""Getting control back from an environment that does not return."""

import contextlib
import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

# How often calls are checked, and how long one may still take once the user wants to stop.
_TICK_SECONDS, _HURRIED_SECONDS = 0.5, 3.0
# A call that has ignored being aborted for this long is in native code, and never will return.
_STUCK_SECONDS = 10.0


class Stalled(BaseException):
    """Raised inside an environment's call. It is no `Exception`, which the call might swallow."""


class Watchdog:
    """Times calls of environments. Used as a context, it surrounds one.

    Attributes:
        is_hurried: Whether to stop soon.
        on_stuck: Called, in another thread, if a call cannot be aborted.
    """

    def __init__(self, limit: float | None) -> None:
        self.limit, self.is_hurried, self._is_armed = limit, False, False
        self.on_stuck: Callable[[], None] | None = None
        self._since: float | None = None
        self._thread: threading.Thread | None = None

    def __enter__(self) -> None:
        self._since = time.monotonic()

    def __exit__(self, *_: Any) -> None:
        self._since = None

    def overdue(self) -> float:
        """Return by how many seconds the present call has passed its limit, or 0."""
        since, limit = self._since, _HURRIED_SECONDS if self.is_hurried else self.limit
        return 0 if since is None or limit is None else max(0, time.monotonic() - since - limit)

    def _abort_if_overdue(self, *_: Any) -> None:
        if self.overdue():
            raise Stalled

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        """Abort any call within the block that is overdue, where Python allows signals."""
        if self.on_stuck and self._thread is None:
            self._thread = threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True)
            self._thread.start()
        is_main = threading.current_thread() is threading.main_thread()
        # A timer that someone else has set is left alone.
        if not (is_main and hasattr(signal, "setitimer")) or any(
            signal.getitimer(signal.ITIMER_REAL)
        ):
            yield
            return
        usual = signal.signal(signal.SIGALRM, self._abort_if_overdue)
        # No signal arrives in a sound call, whose native code might take it for a failure.
        first = _HURRIED_SECONDS if self.is_hurried else self.limit
        signal.setitimer(signal.ITIMER_REAL, first or 0, _STUCK_SECONDS / 4)
        self._is_armed = True
        try:
            yield
        finally:
            self._is_armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, usual or signal.SIG_DFL)

    def hurry(self) -> None:
        """Give the present call only a few more seconds. A signal handler may call this."""
        self.is_hurried = True
        if self._is_armed:
            signal.setitimer(signal.ITIMER_REAL, _HURRIED_SECONDS, _TICK_SECONDS)


def _watch(reference: "weakref.ref[Watchdog]") -> None:
    while (watchdog := reference()) is not None:
        if watchdog.on_stuck and watchdog.overdue() > _STUCK_SECONDS:
            watchdog.on_stuck()
            return
        del watchdog
        time.sleep(_TICK_SECONDS)
