"""A site from tab-separated files, such as Wikispeedia's (West and Leskovec, 2012)."""

import functools
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from nodeq_envs.planning.web.embedding import embed
from nodeq_envs.planning.web.site import Site, flags

_MAX_CHARACTERS = 2**30
_QUERY_SENTENCES, _QUERIES_PER_PAGE = 4, 4
_TABLES = {
    "links": ("links",),
    "texts": ("texts", "article_leads"),
    "categories": ("categories",),
}


def read_site(folder: Path, embedder: str | None) -> Site:
    """Read the files that `WebNav` describes. Copies of a task share the result."""
    paths = [_find(folder.absolute(), stems) for stems in _TABLES.values()]
    links, texts, categories = paths
    if links is None or texts is None:
        raise ValueError(f"{folder / ('texts.tsv' if links else 'links.tsv')} does not exist.")
    versions = tuple(path.stat().st_mtime_ns for path in paths if path)
    return _read(links, texts, categories, embedder, versions)


def _find(folder: Path, stems: tuple[str, ...]) -> Path | None:
    paths = (folder / f"{stem}{suffix}" for stem in stems for suffix in (".tsv", ".tsv.gz"))
    return next((path for path in paths if path.is_file()), None)


@functools.lru_cache(maxsize=2)
def _read(
    links_file: Path,
    texts_file: Path,
    categories_file: Path | None,
    embedder: str | None,
    _versions: tuple[int, ...],
) -> Site:
    pairs = [(source, _name(target)) for source, target in _rows(links_file, "a linked page")]
    texts: dict[str, str] = {}
    for name, text in _rows(texts_file, "its text", is_prose=True):
        texts[name] = f"{texts.get(name, '')} {text}".strip()
    linked = {name for pair in pairs for name in pair}
    if not linked & texts.keys():
        raise ValueError(f"{texts_file} names none of the pages of {links_file}.")
    names = sorted(linked | texts.keys())
    index = {name: place for place, name in enumerate(names)}

    parts = [_split(name, texts.get(name, "")) for name in names]
    targets = np.array([place for place, (_, queries) in enumerate(parts) for _ in queries])
    if not len(targets):
        raise ValueError(f"{texts_file} has no text of two sentences or more to take a query from.")
    pages, queries = [own for own, _ in parts], [query for _, each in parts for query in each]
    vectors = embed(pages, queries, embedder)

    members = list(_memberships(categories_file, index)) if categories_file else []
    numbers = {name: place for place, name in enumerate(sorted({name for name, _ in members}))}
    return Site(
        names,
        flags([(index[a], index[b]) for a, b in pairs if a != b], (len(names), len(names))),
        vectors[: len(names)],
        vectors[len(names) :],
        targets,
        flags([(numbers[name], page) for name, page in members], (len(numbers), len(names))),
        "files",
    )


def _split(name: str, text: str) -> tuple[str, list[str]]:
    """Return the page's name with the first half of its sentences, and queries from the rest."""
    sentences = re.split(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])", text)
    sentences = list(dict.fromkeys(filter(None, sentences)))  # A repeat could fall in both halves.
    half = (len(sentences) + 1) // 2
    starts = range(half, max(half + 1, len(sentences) - _QUERY_SENTENCES + 1))[:_QUERIES_PER_PAGE]
    queries = [" ".join(sentences[start : start + _QUERY_SENTENCES]) for start in starts]
    return " ".join([name, *sentences[:half]]), list(filter(None, queries))


def _memberships(path: Path, index: dict[str, int]) -> Iterator[tuple[str, int]]:
    for name, category in _rows(path, "a category"):
        levels = category.removeprefix("subject.").split(".")
        if name in index:
            yield from ((".".join(levels[:depth]), index[name]) for depth in (1, 2))


def _name(text: str) -> str:
    return unquote(text).replace("_", " ")


def _field(text: str) -> str:
    """Undo a spreadsheet's quoting. A CSV reader would let prose's own quotes swallow lines."""
    quoted = re.fullmatch(r'"((?:[^"]|"")*+)"', text := text.strip())
    return quoted[1].replace('""', '"') if quoted else text


def _rows(path: Path, second: str, is_prose: bool = False) -> Iterator[tuple[str, str]]:
    """Yield the page's name and the second column of each line that is not blank or a comment."""
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise ValueError(f"Cannot read {path} as UTF-8 text: {error}.") from None
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"{path} is larger than the limit of 1 GB.")
    is_empty = True
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip() or line.startswith("#"):
            continue
        name, tab, rest = line.partition("\t")
        name, rest, is_empty = _field(name), _field(rest), False
        if not (name and tab and (is_prose or (rest and "\t" not in rest))):
            raise ValueError(f"{path}, line {number}: expected a page's name, a tab and {second}.")
        yield _name(name), rest
    if is_empty:
        raise ValueError(f"{path} is empty.")
