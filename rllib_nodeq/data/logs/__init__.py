"""Logs on disk, in any of three forms, read as the `Steps` that a runner would have written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from rllib_nodeq.data.logs.base import Logs, Origin
from rllib_nodeq.data.logs.minari_sets import MinariLogs, minari_folder
from rllib_nodeq.data.logs.rllib_episodes import RLlibLogs, holds_episodes
from rllib_nodeq.data.logs.tables import TableLogs
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import Options

__all__ = ["Logs", "Origin", "ReadingOptions", "open_logs"]

_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq"}


class ReadingOptions(Options):
    """How to read logs. `docs/reference.md` explains each."""

    data_columns: dict[str, str | list[str]] = Field(default_factory=dict)
    actions_in_input_normalized: bool = False


def open_logs(
    path: str | Path, columns: Mapping[str, Any] | None = None, normalized: bool = False
) -> Logs:
    """Open a Minari data set, or a file or folder of tables or of RLlib's episodes.

    Args:
        path: Where it is.
        columns: A table's own names for the usual columns.
        normalized: Whether RLlib's actions run from -1 to 1, whatever their bounds.
    """
    path = Path(path)
    if not path.exists():
        raise NodeQError(f"{path} does not exist.")
    if folder := minari_folder(path):
        return MinariLogs(folder)
    if holds_episodes((files := _files(path))[0]):
        return RLlibLogs(path, files, normalized)
    return TableLogs(path, files, columns or {})


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("[!._]*"))
        if file.is_file() and _SUFFIXES.intersection(map(str.lower, file.suffixes))
    ]
    if not files:
        raise NodeQError(f"{path} holds no Minari data set, and no CSV or Parquet file.")
    return files
