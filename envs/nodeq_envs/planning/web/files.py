"""A site from tables, such as Wikispeedia's (West and Leskovec, 2012)."""

import collections
import functools
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from nodeq_envs.planning.web.embedding import embed
from nodeq_envs.planning.web.site import Site, flags
from nodeq_envs.tables import plain_name, read_chunks

_MAX_BYTES = 2**30
_QUERY_SENTENCES, _QUERIES_PER_PAGE = 4, 4
_STEMS = (("links",), ("texts", "article_leads"), ("categories",))
_SUFFIXES = (".tsv", ".tsv.gz", ".csv", ".csv.gz", ".parquet")
# The names that a header may give each column.
_PAGE = ("page", "name", "title", "article", "url")
_SOURCE = ("source", "from", "src", "linksource", *_PAGE)
_TARGET = ("target", "to", "dst", "destination", "linktarget", "link")
_TEXT = ("text", "body", "content", "lead", "abstract", "summary", "description")
_CATEGORY = ("category", "subject", "topic")


class _Row(NamedTuple):
    page: str
    value: str
    line: int


def read_site(folder: Path, embedder: str | None) -> Site:
    """Read the files that `WebNav` describes. Copies of a task share the result."""
    paths = [_find(folder.absolute(), stems) for stems in _STEMS]
    links, texts, categories = paths
    if links is None or texts is None:
        missing = folder / ("texts.tsv" if links else "links.tsv")
        raise ValueError(f"{missing} does not exist, nor a .csv or .parquet file of that name.")
    versions = tuple(path.stat().st_mtime_ns for path in paths if path)
    return _read(links, texts, categories, embedder, versions)


def _find(folder: Path, stems: tuple[str, ...]) -> Path | None:
    files = {path.name.lower(): path for path in sorted(folder.glob("*")) if path.is_file()}
    names = (stem + suffix for stem in stems for suffix in _SUFFIXES)
    return next((files[name] for name in names if name in files), None)


@functools.lru_cache(maxsize=2)
def _read(
    links_file: Path,
    texts_file: Path,
    categories_file: Path | None,
    embedder: str | None,
    _versions: tuple[int, ...],
) -> Site:
    pairs, texts = _links_and_texts(links_file, texts_file)
    names = sorted({name for pair in pairs for name in pair} | texts.keys())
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


def _links_and_texts(
    links_file: Path, texts_file: Path
) -> tuple[list[tuple[str, str]], dict[str, str]]:
    pairs = [(row.page, _name(row.value)) for row in _rows(links_file, _SOURCE, _TARGET)]
    rows = list(_rows(texts_file, _PAGE, _TEXT))
    # A header in unknown words was read as a row. Unlike a row, it names no known page.
    named = {_loosely(name) for pair in pairs[1:] for name in pair}
    is_label = re.fullmatch(r"[\w ()/-]{0,30}", rows[0].value)
    if is_label and _loosely(rows[0].page) not in named:
        del rows[0]
    named |= {_loosely(row.page) for row in rows}
    if named.isdisjoint(map(_loosely, pairs[0])):
        del pairs[0]

    texts: dict[str, str] = {}
    for page, text, _ in rows:
        texts[page] = f"{texts.get(page, '')} {plain_name(text)}".strip()
    spelt = _speller(texts)
    pairs = [(spelt(source), spelt(target)) for source, target in pairs]
    for side, column in enumerate(("source", "target")):
        if texts.keys().isdisjoint(pair[side] for pair in pairs):
            raise ValueError(
                f"{texts_file} names none of the {column} pages of {links_file}. If the columns "
                "are in another order, head them page and text, and source and target."
            )
    return pairs, texts


def _memberships(path: Path, index: dict[str, int]) -> Iterator[tuple[str, int]]:
    spelt = _speller(index)
    rows = [row._replace(page=spelt(row.page)) for row in _rows(path, _PAGE, _CATEGORY)]
    if strays := [row for row in rows if row.page not in index]:
        fault = (
            f"{path}, line {strays[0].line}: the site has no page {strays[0].page!r}. "
            f"{len(strays):,} of the {len(rows):,} rows match no page"
        )
        if len(strays) == len(rows):
            raise ValueError(f"{fault}.")
        warnings.warn(f"{fault}, and are left out.", stacklevel=1)
    for page, category, _ in rows:
        levels = plain_name(category).removeprefix("subject.").split(".")
        if page in index:
            yield from ((".".join(levels[:depth]), index[page]) for depth in (1, 2))


def _speller(pages: Iterable[str]) -> Callable[[str], str]:
    """Return a function that mends a name's case or width, if just one of `pages` can be meant."""
    spellings = collections.defaultdict(list)
    for page in pages:
        spellings[_loosely(page)].append(page)
    only = {key: each[0] for key, each in spellings.items() if len(each) == 1}
    return lambda name: only.get(_loosely(name), name)


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _name(text: str) -> str:
    return plain_name(unquote(text).replace("_", " "))


def _rows(path: Path, page: tuple[str, ...], value: tuple[str, ...]) -> Iterator[_Row]:
    size = 0
    for chunk in read_chunks(path, [page, value], plain=True):
        size += chunk.cells.nbytes
        if max(size, path.stat().st_size) > _MAX_BYTES:
            raise ValueError(f"{path} is larger than the limit of 1 GB.")
        values = chunk.texts(value[0], optional=value is _TEXT)
        yield from map(_Row, map(_name, chunk.texts(page[0])), values, chunk.lines.tolist())
