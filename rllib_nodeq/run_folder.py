"""The layout of a run folder. Reading one needs neither Ray nor torch."""

import contextlib
import csv
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import filelock

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.files import atomically, read_json, writing
from rllib_nodeq.options import plain

STEPS = "num_env_steps_sampled_lifetime"
SPEED = "steps_per_second"
RETURN = "env_runners/episode_return_mean"
LOSS = "imitation_loss"


class RunFolder:
    """Holds `config.json`, `progress.csv`, `checkpoints/`, the policy and TensorBoard events."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._config = self.path / "config.json"
        self._progress = self.path / "progress.csv"
        self._checkpoints = self.path / "checkpoints"
        self._lock = self.path / ".lock"

    def require_unused(self) -> None:
        """Raise unless a new run can go here without touching anything."""
        if self.path.is_file() or any(not p.name.startswith(".") for p in self.path.glob("*")):
            raise NodeQError(f"{self.path} is already in use. Resume it, or choose another folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[Self]:
        """Keep other processes from training in this folder."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self._lock).acquire(blocking=False)
        except filelock.Timeout:
            raise NodeQError(f"Another process is training in {self.path}.") from None
        except OSError as error:
            raise NodeQError(f"Cannot write to {self.path}: {error}.") from None
        with lock:
            yield self

    def read_config(self) -> dict[str, Any]:
        """Return the run's `env`, `env_config` and resolved `settings`."""
        config = read_json(self._config)
        if not {"env", "env_config", "settings"} <= config.keys():
            raise NodeQError(f"{self._config} is not the config of a run.")
        return config

    def write_config(self, config: Mapping[str, Any]) -> None:
        """Store what `read_config` returns."""
        with atomically(self._config) as scratch:
            scratch.write_text(json.dumps(config, indent=2, default=plain) + "\n")

    def checkpoints(self) -> list[Path]:
        """Return the whole checkpoints, oldest first."""
        return sorted(self._checkpoints.glob("step_*"))

    def add_checkpoint(self, step: int, write: Callable[[Path], Any], keep: int) -> None:
        """Store a checkpoint atomically, and only then remove all but the newest `keep`."""
        for abandoned in self._checkpoints.glob(".*"):
            shutil.rmtree(abandoned)
        path = self._checkpoints / f"step_{step:012d}"
        if not path.exists():
            with atomically(path) as scratch:
                write(scratch)
        for old in self.checkpoints()[:-keep]:
            # Renamed first, so that a half-removed one is never taken for a checkpoint.
            shutil.rmtree(old.rename(old.with_name(f".{old.name}")))

    def read_progress(self) -> list[dict[str, str]]:
        """Return one row per iteration, less a last one that a crash cut short."""
        if not self._progress.exists():
            return []
        with self._progress.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            rows = [row for row in csv.DictReader(file) if None not in row.values()]
        if not all(row.get(STEPS, "").isdigit() for row in rows):
            raise NodeQError(f"{self._progress} is damaged: every row needs a whole {STEPS}.")
        return rows

    def write_progress(self, rows: list[dict[str, Any]]) -> list[str]:
        """Replace the table by `rows`, and return its columns."""
        columns = list(dict.fromkeys(name for row in rows for name in row))
        with (
            atomically(self._progress) as scratch,
            scratch.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.DictWriter(file, columns)
            if columns:
                writer.writeheader()
            writer.writerows(rows)
        return columns

    def append_progress(self, row: dict[str, Any], columns: list[str]) -> list[str]:
        """Add a row to a table with `columns`, widening it if need be; return its columns."""
        if not row.keys() <= set(columns):
            return self.write_progress([*self.read_progress(), row])
        with (
            writing(self._progress),
            self._progress.open("a", newline="", encoding="utf-8") as file,
        ):
            csv.DictWriter(file, columns).writerow(row)
        return columns
