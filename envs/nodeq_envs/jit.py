"""Compiling with Numba, also where nothing can be written."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(**options)`, with a cache on disk if there is a place for one.

    A container's user can often write neither to the install nor to a home folder. Each process
    then compiles for itself, since code cached in a shared temporary folder could be anyone's.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Numba found no writable folder.
            return numba.njit(**options)(function)

    return decorate
