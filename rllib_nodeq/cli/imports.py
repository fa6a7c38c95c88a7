"""Starting and ending sooner."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def heavy_imports() -> Iterator[None]:
    """Keep the garbage collector away from what the block makes, now and at exit.

    torch and RLlib make half a million objects that never become garbage.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
