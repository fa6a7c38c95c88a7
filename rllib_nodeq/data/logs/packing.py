"""Chunks of logs as single values, which Ray Data neither splits nor converts.

Its workers import only this, and so not RLlib.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from rllib_nodeq.data.logs.base import Logs
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.spaces import Codec


def packed_rows(batch: Any, logs: Logs, task: tuple[Any, ...]) -> Iterator[dict[str, list[Any]]]:
    """Yield a row for each chunk of the piece in `batch`. `task` holds a `Codec`'s arguments."""
    try:
        for steps in logs.read(int(batch["item"][0]), Codec(*task)):
            packed = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in steps.items()})
            yield {"steps": [packed], "error": [""]}
    except NodeQError as error:
        yield {"steps": [b""], "error": [str(error)]}


def unpacked(row: Mapping[str, Any]) -> Steps:
    """Return the chunk in a row, or raise the fault that its reader found."""
    if row["error"]:
        raise NodeQError(row["error"])
    return safetensors.numpy.load(row["steps"])
