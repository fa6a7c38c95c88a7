"""A run's metrics, in the files and under the names that Tune would give them."""

from collections.abc import Mapping
from typing import Any

from ray.tune.utils import flatten_dict
from tensorboardX import SummaryWriter

from rllib_nodeq.run_folder import SPEED, STEPS, RunFolder


class Journal:
    """Writes `progress.csv` and TensorBoard events, forgetting whatever came after `step`."""

    def __init__(self, run: RunFolder, step: int) -> None:
        self._run, self._step = run, step
        kept = [row for row in run.read_progress() if int(row[STEPS]) <= step]
        self._columns = run.write_progress(kept)
        self._events = SummaryWriter(str(run.path), purge_step=step + 1)

    def add(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """Record the numbers of one iteration's result, and return them by flat name."""
        flat = flatten_dict({name: value for name, value in result.items() if name != "config"})
        row = {name: value for name, value in flat.items() if isinstance(value, int | float)}
        row[STEPS] = step = int(row[STEPS])
        row[SPEED], self._step = (step - self._step) / row["time_this_iter_s"], step
        self._columns = self._run.append_progress(row, self._columns)
        for name, value in row.items():
            if value == value:  # TensorBoard warns of every NaN.
                self._events.add_scalar(f"ray/tune/{name}", value, row[STEPS])
        return row

    def close(self) -> None:
        """Flush the events."""
        self._events.close()
