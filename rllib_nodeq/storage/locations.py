"""Folders that are local paths, or URIs that Ray's own storage takes, such as `s3://bucket/run`."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rllib_nodeq.errors import NodeQError

type Location = str | os.PathLike[str]


def is_uri(location: Location) -> bool:
    """Whether `location` has a scheme."""
    return isinstance(location, str) and bool(re.match(r"[a-z][\w+.-]+://", location))


def shown(location: Location) -> str:
    """Return `location` for a message: a URI may hold a password."""
    return re.sub(r"(?<=://)[^/]*@", "", str(location))


def within(location: Location, name: str) -> Location:
    """Return the location of a subfolder. A URI's options stay at its end."""
    if not is_uri(location):
        return Path(location) / name
    folder, mark, options = str(location).partition("?")
    return f"{folder.rstrip('/')}/{name}{mark}{options}"


class Remote:
    """A folder behind a URI, or at a path of a PyArrow `filesystem`."""

    def __init__(self, location: Location, filesystem: Any = None) -> None:
        import pyarrow.fs  # Slow to import, and most runs are local.

        self.location, self._arrow = location, pyarrow.fs
        with self._reporting():
            if filesystem is None:
                filesystem, location = pyarrow.fs.FileSystem.from_uri(str(location))
        self._filesystem, self._path = filesystem, str(location).rstrip("/")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            name = shown(self.location)
            reason = str(error).replace(str(self.location), name)
            raise NodeQError(f"Cannot use {name}: {reason}") from None

    def files(self) -> list[str]:
        """Return the relative paths of the files in the folder, at any depth."""
        selector = self._arrow.FileSelector(self._path, allow_not_found=True, recursive=True)
        with self._reporting():
            found = self._filesystem.get_file_info(selector)
        return sorted(each.path[len(self._path) + 1 :] for each in found if each.is_file)

    def download(self, names: list[str], folder: Path) -> None:
        """Copy files into the local `folder`."""
        for name in names:
            if ".." in Path(name).parts or Path(name).is_absolute():
                raise NodeQError(f"{name!r} would lie outside its folder.")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with self._reporting():
                self._arrow.copy_files(
                    f"{self._path}/{name}", str(folder / name), source_filesystem=self._filesystem
                )

    def upload(self, names: list[str], folder: Path) -> None:
        """Copy files from the local `folder`, in order."""
        for name in names:
            target = f"{self._path}/{name}"
            with self._reporting():
                self._filesystem.create_dir(target.rpartition("/")[0])
                self._arrow.copy_files(
                    str(folder / name), target, destination_filesystem=self._filesystem
                )

    def delete(self, names: list[str]) -> None:
        """Remove files."""
        with self._reporting():
            for name in names:
                self._filesystem.delete_file(f"{self._path}/{name}")


class Mirror:
    """A local `folder` that stands in for a remote one."""

    def __init__(self, location: Location, folder: Path) -> None:
        self.remote, self.folder = Remote(location), folder
        self._pulled: set[str] = set()
        self._in_sync: dict[str, tuple[int, int]] = {}

    def pull(self, prefixes: tuple[str, ...]) -> None:
        """Download, once, the files whose names start with any of `prefixes`."""
        if new := tuple(set(prefixes) - self._pulled):
            self._pulled.update(new)
            here = self._stamps()
            names = [
                name for name in self.remote.files() if name.startswith(new) and name not in here
            ]
            self.remote.download(names, self.folder)
            self._in_sync |= {
                name: stamp for name, stamp in self._stamps().items() if name in names
            }

    def push(self) -> None:
        """Upload what has changed, and only then remove what has gone."""
        stamps = self._stamps()
        changed = [name for name, stamp in stamps.items() if self._in_sync.get(name) != stamp]
        self.remote.upload(changed, self.folder)
        self.remote.delete([name for name in self._in_sync if name not in stamps])
        self._in_sync = stamps

    def _stamps(self) -> dict[str, tuple[int, int]]:
        files = {name: (self.folder / name).stat() for name in local_files(self.folder)}
        return {name: (each.st_mtime_ns, each.st_size) for name, each in files.items()}


@contextlib.contextmanager
def fetched(
    location: Location, names: tuple[str, ...] | None = None, filesystem: Any = None
) -> Iterator[Path]:
    """Yield `location` as a local path. Of a remote folder, all files are copied, or `names`."""
    if filesystem is None and not is_uri(location):
        yield Path(location).absolute()
        return
    remote = Remote(location, filesystem)
    with tempfile.TemporaryDirectory() as folder:
        remote.download([f for f in remote.files() if names is None or f in names], Path(folder))
        yield Path(folder)


@contextlib.contextmanager
def published(location: Location, filesystem: Any = None) -> Iterator[Path]:
    """Yield a local folder to write into, whose files then lie at `location`."""
    if filesystem is None and not is_uri(location):
        yield Path(location).absolute()
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        Remote(location, filesystem).upload(local_files(Path(folder)), Path(folder))


def local_files(folder: Path) -> list[str]:
    """Return the relative paths of the files in `folder`, at any depth, less hidden ones."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(n.as_posix() for n in names if not any(p.startswith(".") for p in n.parts))
