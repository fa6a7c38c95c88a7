"""Turning Ctrl-C and a preemption notice into a request to stop at the next safe point."""

import contextlib
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence

# `timeout` signals the process and then its group, so a second signal this soon is the same one.
_ECHO_SECONDS = 1.0
_STOPPING = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def handling(numbers: Sequence[int], handler: Callable[[], None]) -> Iterator[None]:
    """Call `handler` on these signals. Python lets only the main thread do so."""
    is_main = threading.current_thread() is threading.main_thread()
    usual = {each: signal.signal(each, lambda *_: handler()) for each in numbers if is_main}
    try:
        yield
    finally:
        for number, earlier in usual.items():
            signal.signal(number, earlier or signal.SIG_DFL)


@contextlib.contextmanager
def stop_requests(on_request: Callable[[], None]) -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A later one raises `KeyboardInterrupt`."""
    requested, first = threading.Event(), list[float]()

    def request() -> None:
        if not first:
            first.append(time.monotonic())
            requested.set()
            on_request()
        elif time.monotonic() - first[0] > _ECHO_SECONDS:
            raise KeyboardInterrupt

    def listen(wakeup: socket.socket) -> None:
        """While the main thread is in native code no handler runs, but signals arrive here."""
        while numbers := wakeup.recv(64):
            if set(numbers) & set(_STOPPING) and not requested.wait(_ECHO_SECONDS):
                request()

    with handling(_STOPPING, request), _woken(listen):
        yield requested


@contextlib.contextmanager
def _woken(listen: Callable[[socket.socket], None]) -> Iterator[None]:
    """Run `listen` in a thread, on a socket that gets the number of each signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    thread = threading.Thread(target=listen, args=[ours], daemon=True)
    thread.start()
    usual = signal.set_wakeup_fd(theirs.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(usual)
        theirs.shutdown(socket.SHUT_WR)  # A forked simulator may hold a copy of it.
        thread.join()
        theirs.close()
        ours.close()
