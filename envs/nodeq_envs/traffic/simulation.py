"""The one SUMO simulation that libsumo can hold in a process, and its trip records."""

import contextlib
import math
import os
import tempfile
import weakref
from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

from nodeq_envs.traffic.grid import write_grid

_unset = {"PROJ_LIB", "PROJ_DATA"} - os.environ.keys()
try:
    # On import, libsumo prints a caution about pyarrow into the standard output.
    with contextlib.redirect_stdout(None):
        import libsumo
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'Traffic signals need libsumo: pip install "rllib-nodeq[traffic]".'
    ) from error

__all__ = ["Simulation", "libsumo"]

#: libsumo points PROJ at its own database. That breaks rasterio, so it holds only while loading.
_PROJ = {name: os.environ.pop(name) for name in _unset & os.environ.keys()}
_DEFAULT_SECONDS = 3600.0
_OPTIONS = {
    # A vehicle that vanished from a jam, or gave up entering, would hide its delay.
    "time-to-teleport": -1,
    "max-depart-delay": -1,
    "tripinfo-output.write-unfinished": True,
    "tripinfo-output.write-undeparted": True,
    "human-readable-time": False,
    "output-prefix": "",
    "random": False,
    # Validation would look for schemas on the web.
    "xml-validation": "never",
    "xml-validation.net": "never",
    "xml-validation.routes": "never",
    "no-warnings": True,
    "no-step-log": True,
    "verbose": False,
}


class Simulation:
    """Runs a SUMO configuration, or a generated grid, again and again until it is closed.

    Args:
        config: A `.sumocfg` file, or None for the grid.
        seconds: The length of a run. By default the configuration's, or else an hour.

    Attributes:
        tick: The seconds that one step of SUMO takes.
        elapsed: The steps since the start.
        length: The steps in a run.
    """

    _release: ClassVar["weakref.finalize | None"] = None

    def __init__(self, config: Path | None, seconds: float | None) -> None:
        if (Simulation._release and Simulation._release.alive) or libsumo.simulation.isLoaded():
            raise RuntimeError(
                "A SUMO simulation is already open, and libsumo holds only one in a process. "
                "Close the other copy first, or give each its own process (--num-env-runners)."
            )
        if config is not None and not config.is_file():
            raise ValueError(f"There is no SUMO configuration at {config}.")
        folder = tempfile.TemporaryDirectory(prefix="nodeq-traffic-")
        self._records = Path(folder.name, "trips.xml")
        self._finalizer = Simulation._release = weakref.finalize(self, _shut_down, folder)
        self._config = (
            config.resolve()
            if config
            else write_grid(Path(folder.name), seconds or _DEFAULT_SECONDS)
        )
        try:
            self.start(seed=0)
        except ValueError:
            self.close()
            raise
        self.tick: float = libsumo.simulation.getDeltaT()
        configured = libsumo.simulation.getEndTime() - libsumo.simulation.getTime()
        self.length = self.ticks(seconds or (configured if configured > 0 else _DEFAULT_SECONDS))

    @property
    def is_over(self) -> bool:
        return self.elapsed >= self.length

    def ticks(self, seconds: float) -> int:
        """Returns the fewest steps that last for `seconds`."""
        return math.ceil(round(seconds / self.tick, 6))

    def start(self, seed: int) -> None:
        """Begins a run, abandoning any that is under way."""
        if not self._finalizer.alive:
            raise RuntimeError("This simulation has been closed.")
        _stop()
        options = _OPTIONS | {
            "configuration-file": self._config,
            "seed": seed,
            "tripinfo-output": self._records,
        }
        arguments = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        os.environ.update(_PROJ)
        try:
            libsumo.start(["sumo", *arguments])
        except (libsumo.TraCIException, libsumo.FatalTraCIError) as error:
            raise ValueError(f"SUMO cannot load {self._config}: {error}") from error
        finally:
            for name in _PROJ:
                del os.environ[name]
        self.elapsed = 0

    def advance(self) -> None:
        libsumo.simulation.step()
        self.elapsed += 1

    def finish(self) -> dict[str, float]:
        """Ends the run, and returns figures over every vehicle that was due to set out."""
        _stop()
        trips = [trip.attrib for trip in ElementTree.parse(self._records).iter("tripinfo")]
        delay = sum(float(trip["timeLoss"]) + float(trip["departDelay"]) for trip in trips)
        return {
            "delay_per_vehicle": delay / max(len(trips), 1),
            "vehicles": len(trips),
            "vehicles_arrived": sum(float(trip["arrival"]) >= 0 for trip in trips),
            "vehicles_waiting_to_enter": sum(float(trip["depart"]) < 0 for trip in trips),
        }

    def close(self) -> None:
        """Makes room for another simulation in this process."""
        self._finalizer()


def _stop() -> None:
    if libsumo.simulation.isLoaded():
        libsumo.close()


def _shut_down(folder: tempfile.TemporaryDirectory[str]) -> None:
    _stop()
    folder.cleanup()
