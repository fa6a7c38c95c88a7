"""The files of a checkpoint. They hold neither pickles nor code."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rllib_nodeq.errors import DamagedFileError, NodeQError
from rllib_nodeq.migration.checkpoints import is_format_1, upgrade_checkpoint
from rllib_nodeq.storage.archive import read_tree, write_tree
from rllib_nodeq.storage.locations import fetched

STATE_FILE = "state.safetensors"


class Checkpoint(NamedTuple):
    """What a checkpoint's files hold.

    Attributes:
        kind: The way to train: `nodeq`, `imitation`, `ppo` or `dqn`.
        config: From `store_config`.
        state: From the algorithm's `get_state`, less the replay.
        replays: Each learner's shard of that. They need not fit in memory together.
    """

    kind: str
    config: dict[str, Any]
    state: dict[str, Any]
    replays: Iterable[Any]


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """Write the shards, and last the file that makes them a checkpoint."""
    count = 0
    for count, shard in enumerate(checkpoint.replays, start=1):
        write_tree(folder / f"replay_{count}.safetensors", shard)
    write_tree(folder / STATE_FILE, checkpoint._asdict() | {"replays": count})


@contextlib.contextmanager
def open_checkpoint(location: Any, kind: str, filesystem: Any = None) -> Iterator[Checkpoint]:
    """Yield the checkpoint at a path, a URI or a Tune `Checkpoint`, once all of it is verified."""
    if hasattr(location, "filesystem"):
        location, filesystem = location.path, location.filesystem
        filesystem = None if filesystem.type_name == "local" else filesystem
    with fetched(location, filesystem=filesystem) as folder:
        if not folder.is_dir():
            raise NodeQError(f"The checkpoint {location} does not exist.")
        is_old = not (folder / STATE_FILE).exists() and is_format_1(folder)
        checkpoint = Checkpoint(**upgrade_checkpoint(folder)) if is_old else _read(folder)
        if checkpoint.kind != kind:
            raise NodeQError(f"{location} is a checkpoint of {checkpoint.kind}, not of {kind}.")
        yield checkpoint


def _read(folder: Path) -> Checkpoint:
    stored = read_tree(folder / STATE_FILE)
    if not isinstance(stored, dict) or stored.keys() != set(Checkpoint._fields):
        raise DamagedFileError(f"{folder} is not a checkpoint.")
    shards = [folder / f"replay_{n + 1}.safetensors" for n in range(stored["replays"])]
    for path in shards:
        read_tree(path)
    return Checkpoint(**stored)._replace(replays=map(read_tree, shards))
