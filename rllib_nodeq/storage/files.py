"""Writes that a crash cannot leave half done."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rllib_nodeq.errors import NodeQError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure to write `path`, such as a full disk, in one line."""
    try:
        yield
    except OSError as error:
        raise NodeQError(f"Cannot write {path}: {error}. Earlier files are unharmed.") from error


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, which then takes the name `path`."""
    scratch = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove(scratch)
        try:
            yield scratch
            for written in [*scratch.rglob("*"), scratch]:
                _sync(written)
            scratch.replace(path)
            _sync(path.parent)
        finally:
            _remove(scratch)


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object that we wrote."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise NodeQError(f"{path} is missing or damaged: {error}") from None


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()
