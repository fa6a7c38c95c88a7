"""Reading a user's `.npz` file of demonstrations."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nodeq_envs.planning.grid import MAX_CELLS
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.planning.domain import MAX_BYTES, Demonstrations


def read_archive(path: Path, names: Sequence[str], channels: int) -> Demonstrations:
    """Return the finite arrays `names`, and `maps` as [M, channels, H, W]."""
    names = ["maps", *names]
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise ValueError("it passes the limit of 8 GB")
        with np.load(path) as archive:
            arrays = {name: archive[name] for name in names}
    except KeyError as error:
        raise NodeQError(f"{path} needs the arrays {', '.join(names)}: {error.args[0]}.") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise NodeQError(f"Cannot read {path} as an .npz file: {error}") from None
    for name, values in arrays.items():
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise NodeQError(f"{path}: {name} must hold finite numbers.")
    maps = arrays["maps"][:, None] if arrays["maps"].ndim == 3 else arrays["maps"]
    if maps.ndim != 4 or maps.shape[1] != channels or not maps.size:
        raise NodeQError(f"{path}: maps must be [M, {channels}, H, W], not {list(maps.shape)}.")
    if maps[0, 0].size > MAX_CELLS:
        raise NodeQError(f"{path}: a map may have at most {MAX_CELLS:,} cells.")
    return arrays | {"maps": maps}


def require_shape(name: str, values: np.ndarray, shape: tuple[int, ...]) -> None:
    """Raise unless the array `name` has `shape`."""
    if values.shape != shape:
        raise NodeQError(f"{name} must have the shape {list(shape)}, not {list(values.shape)}.")
