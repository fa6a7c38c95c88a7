"""A format version, and clear errors, for RLlib's checkpoints."""

import os
import pickle
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.files import read_json, refuse_newer

FORMAT_VERSION = 1
_VERSION_KEY = "nodeq_format_version"


class VersionedAlgorithm(Algorithm):
    """An Algorithm with versioned checkpoints, whose local paths may be relative."""

    def get_metadata(self) -> dict[str, Any]:
        """Add our format version to RLlib's metadata."""
        return super().get_metadata() | {_VERSION_KEY: FORMAT_VERSION}

    def save_to_path(self, path: Any = None, **kwargs: Any) -> str:
        """Write a checkpoint that holds everything needed to go on training."""
        local = _local(path, kwargs.get("filesystem"))
        return super().save_to_path(local or path, **kwargs)

    def restore_from_path(self, path: Any, *args: Any, **kwargs: Any) -> None:
        """Load a checkpoint, or one `component` of it."""
        local = _local(path, kwargs.get("filesystem"))
        if local and not kwargs.get("component"):
            _check(local)
        try:
            super().restore_from_path(local or path, *args, **kwargs)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise NodeQError(f"The checkpoint {path} is damaged: {error}") from error

    @classmethod
    def from_checkpoint(cls, path: Any, filesystem: Any = None, **kwargs: Any) -> Any:
        """Build an algorithm from a checkpoint."""
        if local := _local(path, filesystem):
            _check(local)
            path = str(local)
        return super().from_checkpoint(path, filesystem, **kwargs)


def _local(path: Any, filesystem: Any) -> Path | None:
    is_local = isinstance(path, str | os.PathLike) and "://" not in str(path) and filesystem is None
    return Path(path).absolute() if is_local else None


def _check(folder: Path) -> None:
    metadata = read_json(folder / Algorithm.METADATA_FILE_NAME)
    refuse_newer(folder, metadata.get(_VERSION_KEY, 0), FORMAT_VERSION)
    # RLlib passes over a missing component in silence, which would leave untrained weights.
    weights = folder / "learner_group" / "learner" / "rl_module"
    if _VERSION_KEY not in metadata or not any(weights.glob("*/module_state.*")):
        raise NodeQError(f"{folder} is not a whole NodeQ checkpoint.")
