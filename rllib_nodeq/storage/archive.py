"""The file of a policy or a checkpoint: arrays, a JSON description, a version and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from rllib_nodeq.errors import DamagedFileError, NodeQError
from rllib_nodeq.options import plain
from rllib_nodeq.storage.files import atomically

FORMAT_VERSION = 2


class Archive(NamedTuple):
    """What a file holds."""

    contents: Any
    arrays: dict[str, np.ndarray]
    version: int


def write_archive(path: Path, contents: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Store JSON `contents` and named `arrays`, atomically."""
    arrays = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    description = json.dumps(contents, default=plain)
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "description": description,
        "checksum": _checksum(description, arrays),
    }
    with atomically(path) as scratch:
        try:
            safetensors.numpy.save_file(arrays, scratch, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes its files private.


def read_archive(path: Path) -> Archive:
    """Invert `write_archive`, or raise if a single byte has changed."""
    try:
        with safetensors.safe_open(path, framework="numpy") as stored:
            metadata, names = stored.metadata(), stored.keys()
            version = int(metadata["format_version"])
            arrays = {name: stored.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not ours: {error}") from None
    description = metadata.get("description", "")
    if metadata.get("checksum") == _checksum(description, arrays, version):
        return Archive(json.loads(description), arrays, version)
    # A version that one changed byte has raised leaves the checksum of ours.
    if version > FORMAT_VERSION and metadata.get("checksum") != _checksum(description, arrays):
        raise newer_format(path, version)
    raise DamagedFileError(f"{path} is damaged: its checksum does not match.")


def newer_format(path: Path, version: int) -> NodeQError:
    """Return the error for a file of a later release."""
    return NodeQError(
        f"{path} has format version {version}, but this release reads up to {FORMAT_VERSION}. "
        "Upgrade rllib-nodeq."
    )


def _checksum(
    description: str, arrays: Mapping[str, np.ndarray], version: int = FORMAT_VERSION
) -> str:
    checksum = zlib.crc32(description.encode())
    for name, values in sorted(arrays.items()):
        if version > 1:
            checksum = zlib.crc32(f"{version}{name}{values.dtype}{values.shape}".encode(), checksum)
        checksum = zlib.crc32(values.reshape(-1).view(np.uint8).data, checksum)
    return str(checksum)


def write_tree(path: Path, tree: Any) -> None:
    """Store nested dicts, lists and tuples of arrays and JSON values."""
    arrays: dict[str, np.ndarray] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if isinstance(value, Mapping):
            return {"items": [[pack(key), pack(each)] for key, each in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": [pack(each) for each in value]}
        return [pack(each) for each in value] if isinstance(value, list) else value

    write_archive(path, pack(tree), arrays)


def read_tree(path: Path) -> Any:
    """Invert `write_tree`."""
    contents, arrays, _ = read_archive(path)

    def unpack(value: Any) -> Any:
        match value:
            case {"array": name}:
                return arrays[name]
            case {"items": items}:
                return {unpack(key): unpack(each) for key, each in items}
            case {"tuple": items}:
                return tuple(map(unpack, items))
        return [unpack(each) for each in value] if isinstance(value, list) else value

    return unpack(contents)
