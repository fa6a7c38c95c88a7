"""The layout of a run folder. Reading one needs neither Ray nor torch."""

import contextlib
import csv
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np
import tree

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.migration.settings import upgrade_settings
from rllib_nodeq.options import plain
from rllib_nodeq.storage.files import atomically, read_json, writing
from rllib_nodeq.storage.locations import Location, Mirror, is_uri, shown

STEPS = "num_env_steps_sampled_lifetime"
SPEED = "steps_per_second"
RETURN = "env_runners/episode_return_mean"
GREEDY_RETURN, GREEDY_STEP = f"evaluation/{RETURN}", "evaluation/at_step"
CUT_OFF = "evaluation/env_runners/episodes_cut_off"
LOSS = "imitation_loss"
BEST, START = "best", "start"
_CONFIG, PROGRESS, _CHECKPOINTS = "config.json", "progress.csv", "checkpoints"
_TRIAL_CONFIG, TRIAL_RESULTS = "params.json", "result.json"


class RunFolder:
    """Holds `config.json`, `progress.csv`, `checkpoints/`, the policy and TensorBoard events.

    Attributes:
        path: Where it is or, for a URI, a local copy of what has been asked for.
    """

    def __init__(self, location: Location) -> None:
        self.location, self._mirror = location, None
        if is_uri(location):
            self._scratch = tempfile.TemporaryDirectory(prefix="nodeq-")
            self._mirror = Mirror(location, Path(self._scratch.name))
        self.path = self._mirror.folder if self._mirror else Path(location).absolute()
        self._config, self._progress = self.path / _CONFIG, self.path / PROGRESS
        self._checkpoints, self._lock = self.path / _CHECKPOINTS, self.path / ".lock"

    def __str__(self) -> str:
        return shown(self.location) if self._mirror else str(self.path)

    def _fetch(self, *prefixes: str) -> None:
        if self._mirror:
            self._mirror.pull(prefixes)

    def publish(self) -> None:
        """Bring a URI's folder up to date."""
        if self._mirror:
            self._mirror.push()

    def entries(self) -> list[str]:
        """Return the names of the files and folders directly in this one, less hidden ones."""
        names = (
            self._mirror.remote.files() if self._mirror else [p.name for p in self.path.glob("*")]
        )
        return sorted({name.partition("/")[0] for name in names if not name.startswith(".")})

    def require_unused(self) -> None:
        """Raise unless a new run can go here without touching anything."""
        if self.path.is_file() or self.entries():
            raise NodeQError(f"{self} is already in use. Resume it, or choose another folder.")

    def require_resumable(self) -> None:
        """Raise if going on here would mean starting again, over finished work."""
        if kind := self.read_config().keys() & {"search", "seeds"}:
            command = "nodeq tune" if "search" in kind else "nodeq train --seeds"
            raise NodeQError(f"{self} holds several runs. Resume it with `{command}`.")
        self._fetch("policy.")
        if not self.checkpoints() and any(self.path.glob("policy.*")):
            raise NodeQError(
                f"{self} has a policy but no checkpoint, so it cannot be resumed. Start from that "
                "policy with --from, in another folder."
            )

    def forget_if_untrained(self) -> None:
        """Remove the files of a run that failed at once, so that it can be tried again."""
        if not self.checkpoints() and not self.read_progress():
            for path in (self._config, self._progress, *self.path.glob("events.out.*")):
                path.unlink(missing_ok=True)
            shutil.rmtree(self.path / START, ignore_errors=True)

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
        """Return the run's `env`, `env_config` and `settings`, with automatic ones left open."""
        self._fetch(_CONFIG)
        config = read_json(self._config)
        if not {"env", "env_config", "settings"} <= config.keys():
            raise NodeQError(f"{self._config} is not the config of a run.")
        if "automatic" not in config:
            return config | {"settings": upgrade_settings(config["settings"])}
        return config | {"settings": config["settings"] | config["automatic"]}

    def read_trial_config(self) -> dict[str, Any]:
        """Return what Tune has noted of a trial's config."""
        self._fetch(_TRIAL_CONFIG)
        return read_json(self.path / _TRIAL_CONFIG)

    def write_config(self, config: Mapping[str, Any]) -> None:
        """Store what `read_config` returns."""
        with atomically(self._config) as scratch:
            scratch.write_text(json.dumps(config, indent=2, default=plain) + "\n")

    def checkpoints(self) -> list[Path]:
        """Return the whole checkpoints, oldest first."""
        self._fetch(_CHECKPOINTS)
        return sorted(self._checkpoints.glob("step_*"))

    def add_checkpoint(self, step: int, write: Callable[[Path], Any], keep: int) -> None:
        """Store a checkpoint atomically, and only then remove all but the newest `keep`."""
        for abandoned in self._checkpoints.glob(".*"):
            shutil.rmtree(abandoned)
        path = self._checkpoints / f"step_{step:012d}"
        if not path.exists():
            with atomically(path) as scratch:
                write(scratch)
        for old in [each for each in self.checkpoints() if each <= path][:-keep]:
            # Renamed first, so that a half-removed one is never taken for a checkpoint.
            shutil.rmtree(old.rename(old.with_name(f".{old.name}")))

    def set_aside(self, checkpoint: Path) -> None:
        """Keep a damaged checkpoint under a name that no run will read or remove."""
        checkpoint.rename(
            tempfile.mkdtemp(prefix=f"damaged_{checkpoint.name}_", dir=checkpoint.parent)
        )

    def read_progress(self) -> list[dict[str, str]]:
        """Return one row per iteration, less a last one that a crash cut short."""
        self._fetch(PROGRESS, TRIAL_RESULTS)
        if (self.path / TRIAL_RESULTS).exists():
            return _read_trial(self.path / TRIAL_RESULTS)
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


def _read_trial(path: Path) -> list[dict[str, str]]:
    """Read Tune's results. Its own table lacks every metric that the first iteration lacked."""
    rows: list[dict[str, str]] = []
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        with contextlib.suppress(ValueError):  # A crash may cut a line short.
            numbers = tree.flatten_with_path(json.loads(line))
            row = {"/".join(map(str, k)): str(v) for k, v in numbers if type(v) in (int, float)}
            if STEPS in row:
                # A trial that was restored has repeated its latest steps.
                while rows and float(rows[-1][STEPS]) >= float(row[STEPS]):
                    rows.pop()
                rows.append(row)
    return rows


def curve_of(progress: Sequence[Mapping[str, str]], key: str) -> np.ndarray:
    """Return [N, 2] steps and values of a column. A greedy score stands where it was taken."""
    try:
        points = {
            float((key == GREEDY_RETURN and row.get(GREEDY_STEP)) or row[STEPS]): float(row[key])
            for row in progress
            if row.get(key)
        }
    except ValueError as error:
        raise NodeQError(f"progress.csv is damaged: no number for {key} ({error}).") from None
    return np.array([each for each in points.items() if not np.isnan(each[1])]).reshape(-1, 2)
