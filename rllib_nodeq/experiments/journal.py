"""A run's metrics, in the files and under the names that Tune would give them."""

import contextlib
import math
import time
from collections.abc import Mapping
from typing import Any

from ray.tune.utils import flatten_dict
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from rllib_nodeq.experiments.run_folder import SPEED, STEPS, RunFolder
from rllib_nodeq.storage.files import writing


class Journal:
    """Writes `progress.csv` and TensorBoard events, forgetting whatever came after `step`."""

    def __init__(self, run: RunFolder, step: int) -> None:
        self._run, self._step = run, step
        kept = [row for row in run.read_progress() if int(row[STEPS]) <= step]
        self._columns = run.write_progress(kept)
        # `SummaryWriter` writes in a thread, and waits for ever once a full disk has ended that.
        with writing(run.path):
            self._events = EventsWriter(str(run.path / "events"), f".{step}")
        self._write(step + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """Record the numbers of one iteration's result, and return them by flat name."""
        flat = flatten_dict({name: value for name, value in result.items() if name != "config"})
        row = {name: value for name, value in flat.items() if isinstance(value, int | float)}
        row[STEPS] = step = int(row[STEPS])
        row[SPEED] = (step - self._step) / row["time_this_iter_s"]
        if step > self._step:
            self._columns, self._step = self._run.append_progress(row, self._columns), step
            finite = ((name, value) for name, value in row.items() if math.isfinite(value))
            values = [Summary.Value(tag=f"ray/tune/{k}", simple_value=v) for k, v in finite]
            self._write(step, summary=Summary(value=values))
        return row

    def _write(self, step: int, **content: Any) -> None:
        with writing(self._run.path):
            self._events.write_event(Event(wall_time=time.time(), step=step, **content))
            self._events.flush()

    def close(self) -> None:
        """Close the events' file. A failure to write it has been reported already."""
        with contextlib.suppress(OSError):
            self._events.close()
