"""Turning Ctrl-C and a preemption notice into a request to stop at the next safe point."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def stop_requests(on_request: Callable[[], None]) -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second one has its usual effect."""
    requested = threading.Event()
    # Python lets only the main thread handle signals.
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: Any) -> None:
        restore()
        requested.set()
        on_request()

    for number in numbers:
        signal.signal(number, request)
    try:
        yield requested
    finally:
        restore()
