"""Telling an error in a user's callback from any other."""

import contextlib
import traceback
from collections.abc import Iterator

from ray.rllib.callbacks.utils import make_callback

from rllib_nodeq.errors import CallbackFailure


@contextlib.contextmanager
def reporting_callbacks() -> Iterator[None]:
    """Turn what a callback raises within the block into a `CallbackFailure`."""
    try:
        yield
    except CallbackFailure:
        raise
    except Exception as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code is make_callback.__code__:
                event, report = frame.f_locals["callback_name"], traceback.format_exc()
                raise CallbackFailure(f"Your callback {event} raised:\n{report}") from error
        raise
