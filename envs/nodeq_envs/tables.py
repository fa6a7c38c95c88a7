"""Tables as people save them: CSV, TSV or Parquet, with each row's place for error messages.

Python's `csv` splits text, because it alone tells on which line a row starts. Arrow does the rest.
"""

import csv
import dataclasses
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

#: A column's name, or several that it may go by. It is then known by the first.
Name = str | tuple[str, ...]
_Record = tuple[int, list[str]]

_SEPARATORS = "\t;,"
_HEAD_LINES = 200  # The header, the separator and the decimal mark are sought in these.
_MAX_CELL_CHARACTERS = 2**26
_MISSING = ("", "nan", "na", "n/a", "null")
_TRUE, _FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_FRACTION = r"^[-+]?\d*[{}]\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


class TableError(ValueError):
    """A table that cannot be used. The message names the place and the cause."""


def column_key(name: str) -> str:
    """Return the spelling under which names are compared: `Observation 0` is `observation_0`."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def plain_name(text: str) -> str:
    """Return `text` in one Unicode form and with plain spaces: what looks equal then is."""
    return " ".join(unicodedata.normalize("NFC", text.strip("\0")).split())


@dataclasses.dataclass(frozen=True)
class Table:
    """N consecutive rows of a file. A column is found by any spelling with its `column_key`.

    Attributes:
        path: The file.
        cells: The columns. Those of a text file are strings with no space around them.
        lines: [N] the line on which each row starts or, in Parquet, its number; from 1.
        decimal_marks: Those of `.` and `,` that the file's first rows show to be decimal marks.
    """

    path: Path
    cells: pa.Table
    lines: NDArray[np.int64]
    decimal_marks: str = "."

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self.columns

    @property
    def columns(self) -> list[str]:
        """The `column_key` of each column."""
        return [column_key(name) for name in self.cells.column_names]

    def error(self, row: int, column: str, problem: str) -> TableError:
        """Return an error that names the file, the line of `row` and the column."""
        unit = "row" if _is_parquet(self.path) else "line"
        return TableError(f"{self.path}, {unit} {self.lines[row]}, column {column}: {problem}")

    def texts(self, column: str, optional: bool = False) -> list[str]:
        """Return [N] strings. An empty one is an error, unless the column is `optional`."""
        texts = self._strings(column).to_pylist()
        if not optional and "" in texts:
            raise self.error(texts.index(""), column, "the value is missing.")
        return texts

    def names(self, column: str) -> list[str]:
        """Return [N] `plain_name`s: texts that identify something, such as an episode."""
        return [plain_name(text) for text in self.texts(column)]

    def numbers(self, column: str, optional: bool = False) -> NDArray[np.float64]:
        """Return [N] finite numbers. A missing one is an error, or NaN if `optional`."""
        cells = self._column(column)
        if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
            cells = self._with_decimal_points(self._strings(column), column)
        numbers = np.array(cells.cast(pa.float64(), safe=False))
        self._refuse(np.isinf(numbers), column, "is not a finite number.")
        if not optional and (missing := np.isnan(numbers)).any():
            raise self.error(int(missing.argmax()), column, "the value is missing.")
        return numbers

    def flags(self, column: str) -> NDArray[np.bool_]:
        """Return [N] flags, from true and false, yes and no, or 1 and 0."""
        words = pc.utf8_lower(self._strings(column))
        true, false = (
            np.array(pc.match_substring_regex(words, f"^({'|'.join(names)}|{digit}([.,]0*)?)$"))
            for names, digit in ((_TRUE, 1), (_FALSE, 0))
        )
        self._refuse(~(true | false), column, "is none of true, false, 1 and 0.")
        return true

    def _column(self, column: str) -> pa.ChunkedArray:
        key = column_key(column)
        places = self.cells.schema.get_all_field_indices(column) or [
            place for place, other in enumerate(self.columns) if other == key
        ]
        if len(places) != 1:
            problem = f"{len(places)} columns named" if places else "no column"
            names = ", ".join(self.cells.column_names)
            raise TableError(f"{self.path} has {problem} {column}. Its columns are: {names}.")
        return self.cells.column(places[0])

    def _strings(self, column: str) -> pa.ChunkedArray:
        cells = self._column(column)
        try:
            return pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))
        except pa.ArrowException:
            raise TableError(
                f"{self.path}, column {column}: expected one value a row, not {cells.type}."
            ) from None

    def _with_decimal_points(self, texts: pa.ChunkedArray, column: str) -> pa.ChunkedArray:
        """Return the texts as Arrow spells numbers, with null for a missing one."""
        texts = pc.utf8_lower(pc.replace_substring(texts, "\N{MINUS SIGN}", "-"))
        for mark in ".,":
            if self.decimal_marks == mark or not pc.any(pc.match_substring(texts, mark)).as_py():
                continue
            if _decimal_marks(texts) != mark:
                doubtful = pc.and_(
                    pc.match_substring_regex(texts, _THOUSANDS), pc.match_substring(texts, mark)
                )
                advice = "Save the table with one decimal mark and no thousands separators."
                self._refuse(doubtful, column, f"may be a fraction or thousands. {advice}")
        missing = pc.is_in(texts, pa.array(_MISSING, texts.type))
        texts = pc.if_else(missing, None, pc.replace_substring(texts, ",", "."))
        faulty = pc.invert(pc.match_substring_regex(texts, _NUMBER).fill_null(True))
        self._refuse(faulty, column, "is not a plain, finite number.")
        return texts

    def _refuse(self, faulty: NDArray[np.bool_], column: str, problem: str) -> None:
        if len(rows := np.flatnonzero(faulty)):
            value = self._strings(column)[rows[0]].as_py()
            raise self.error(rows[0], column, f"{value[:60]!r} {problem}")


def read_table(path: Path, required: Sequence[Name], *, plain: bool = False) -> Table:
    """Return all of a file's rows. The arguments are those of `read_chunks`."""
    chunks = list(read_chunks(path, required, plain=plain))
    cells = pa.concat_tables(chunk.cells for chunk in chunks)
    lines = np.concatenate([chunk.lines for chunk in chunks])
    return dataclasses.replace(chunks[0], cells=cells, lines=lines)


def read_chunks(
    path: Path, required: Sequence[Name], *, plain: bool = False, rows: int = 16_384
) -> Iterator[Table]:
    """Yield a file's rows in order, without empty ones. Memory holds one chunk at a time.

    Args:
        path: A `.parquet` file, or UTF-8 text with tabs, semicolons or commas, perhaps compressed.
        required: The header is the first line that names all of these. What is above is skipped.
        plain: Whether text may be a plain list, in which `#` starts a comment and the header
            is optional. Without one, the first columns are the `required` ones.
        rows: The most rows in a chunk.

    Raises:
        TableError: If the file is unreadable, has no such header or no rows, or a row is malformed.
    """
    if not path.is_file():
        raise TableError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    wanted = [(name,) if isinstance(name, str) else name for name in required]
    if _is_parquet(path):
        chunks = _parquet_chunks(path, wanted, rows)
    else:
        chunks = _text_chunks(path, wanted, plain, rows)
    is_empty = True
    try:
        for chunk in chunks:
            is_empty = False
            yield chunk
    except UnicodeError:
        raise TableError(f"Cannot read {path} as UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise TableError(f"Cannot read {path}: {error}") from None
    if is_empty:
        raise TableError(f"{path} is empty: it has no rows.")


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _parquet_chunks(path: Path, wanted: list[tuple[str, ...]], rows: int) -> Iterator[Table]:
    import pyarrow.parquet as pq  # Slow to import.

    with pq.ParquetFile(path) as file:
        header, first = file.schema_arrow.names, 1
        if lacking := _lacking(header, wanted):
            raise _no_header(path, header, lacking)
        for batch in file.iter_batches(rows):
            cells = pa.table(batch).rename_columns(_renamed(header, wanted))
            filled = np.any([pc.is_valid(column) for column in cells.columns], axis=0)
            if filled.any():
                yield Table(path, cells.filter(filled), first + np.flatnonzero(filled))
            first += len(cells)


def _text_chunks(
    path: Path, wanted: list[tuple[str, ...]], plain: bool, rows: int
) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as file:
        lines = iter(functools.partial(file.readline, 2 * _MAX_CELL_CHARACTERS), "")
        head = list(itertools.islice(lines, _HEAD_LINES))
        if not "".join(head).strip():
            return
        above, separator = _find_header(path, head, wanted, plain)
        if above is not None:
            head[above] = head[above].lstrip("# ")  # As NumPy writes a header.
        text = itertools.chain(head[above:], lines)
        records = _records(path, text, 1 + (above or 0), separator, comments=plain)
        if above is None:
            names, records = _unnamed_columns(path, records, wanted)
        else:
            _, header = next(records)
            names = _renamed(header, wanted)
            records = (record for record in records if record[1] != header)  # Joined files.
        marks = None
        while chunk := list(itertools.islice(records, rows)):
            cells = _columns(path, chunk, names, least=len(wanted) if plain else 0)
            if marks is None:
                first = pa.chunked_array(c.chunk(0) for c in cells[:_HEAD_LINES].columns)
                marks = _decimal_marks(first) or ("," if separator == ";" else ".")
            yield Table(path, cells, np.array([line for line, _ in chunk]), marks)


def _find_header(
    path: Path, head: list[str], wanted: list[tuple[str, ...]], plain: bool
) -> tuple[int | None, str]:
    """Return how many lines are above the header, if there is one, and the separator."""
    unquoted = re.sub(r'"[^"]*"', "", "".join(line for line in head if line[0] != "#"))
    usual = max(_SEPARATORS, key=lambda mark: sum(mark in row for row in unquoted.split("\n")))
    candidates = []
    for above, line in enumerate(head):
        if plain and line[0] == "#":
            continue
        splits = {mark: next(csv.reader([line], **_dialect(mark))) for mark in _SEPARATORS}
        for separator, cells in splits.items():
            if not (lacking := _lacking(cells, wanted)):
                return above, separator
            candidates.append((cells, lacking))
        if plain and sum(bool(cell.strip()) for cell in splits[usual]) > 1:
            break  # The rows have begun.
    if plain:
        return None, usual
    raise _no_header(path, *min(candidates, key=lambda each: (len(each[1]), -len(each[0]))))


def _dialect(separator: str) -> dict:
    return {"delimiter": separator, "skipinitialspace": True}


def _lacking(header: Sequence[str], wanted: list[tuple[str, ...]]) -> list[str]:
    keys = {column_key(name) for name in header}
    return [names[0] for names in wanted if keys.isdisjoint(map(column_key, names))]


def _no_header(path: Path, header: Sequence[str], lacking: list[str]) -> TableError:
    found = ", ".join(name.strip() for name in header)[:300]
    return TableError(
        f"{path} has no column {' or '.join(lacking)}. Its header seems to be: {found}"
    )


def _renamed(header: Sequence[str], wanted: list[tuple[str, ...]]) -> list[str]:
    """Return the header, in which each wanted column goes by its first name."""
    keys = [column_key(name) for name in header]
    known = {
        next(key for key in map(column_key, names) if key in keys): names[0] for names in wanted
    }
    return [known.get(key, name.strip()) for key, name in zip(keys, header, strict=True)]


def _records(
    path: Path, lines: Iterator[str], number: int, separator: str, comments: bool
) -> Iterator[_Record]:
    """Yield each row that is not empty, after the number of its first line."""
    taken: list[str] = []

    def noted(source: Iterable[str]) -> Iterator[str]:
        for line in source:
            is_comment = comments and not taken and line[0] == "#"
            taken.append("\n" if is_comment else line.rstrip(" \n") + "\n")
            yield taken[-1]

    while True:
        try:
            for cells in csv.reader(noted(lines), strict=True, **_dialect(separator)):
                if separator == "\t" and len(taken) > 1 and _are_rows(taken, len(cells)):
                    raise TableError(
                        f"{path}, line {number}: a quote makes one text of {len(taken)} lines that "
                        "look like rows. Close the quote, or take the tabs out of the text."
                    )
                if "".join(cells).strip():
                    yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if separator != "\t" or len(taken[0]) > _MAX_CELL_CHARACTERS:
                raise TableError(f"{path}, line {number}: malformed quotes ({error}).") from None
        # Most writers of tab-separated files quote nothing, so a quote may be a text's own.
        yield number, taken[0].split("\t")
        if len(taken) > 1:
            lines = itertools.chain(taken[1:], lines)
        number += 1
        taken.clear()


def _are_rows(lines: list[str], width: int) -> bool:
    return all(line.count("\t") == width - 1 for line in lines if line.strip())


def _unnamed_columns(
    path: Path, records: Iterator[_Record], wanted: list[tuple[str, ...]]
) -> tuple[list[str], Iterator[_Record]]:
    """Name the columns by their order. With no header, only equal rows show a stray separator."""
    head = list(itertools.islice(records, _HEAD_LINES))
    widths = (len(cells) for _, cells in head if len(cells) >= len(wanted))
    width, names = next(widths, len(wanted)), [names[0] for names in wanted]

    def checked() -> Iterator[_Record]:
        for line, cells in itertools.chain(head, records):
            if len(wanted) <= len(cells) < width:
                raise _misfit(path, line, len(cells), width)
            yield line, cells

    return names + [""] * (width - len(names)), checked()


def _misfit(path: Path, line: int, found: int, width: int) -> TableError:
    return TableError(
        f"{path}, line {line}: expected {width} cells, not {found}. "
        "A value that holds the separator or a line break must be in quotes."
    )


def _columns(path: Path, records: list[_Record], names: list[str], least: int) -> pa.Table:
    """Return the rows as columns. Short rows are padded, if they have the `least` cells."""
    width = len(names)
    for line, cells in records:
        if len(cells) != width:
            if len(cells) < least or "".join(cells[width:]).strip():
                raise _misfit(path, line, len(cells), width)
            cells[:] = (cells + [""] * width)[:width]
    columns = zip(*(cells for _, cells in records), strict=True)
    arrays = [pc.utf8_trim_whitespace(pa.array(each, pa.large_string())) for each in columns]
    return pa.table(arrays, names=names)


def _decimal_marks(texts: pa.ChunkedArray) -> str:
    """Return the marks that some text uses in a way that cannot separate thousands."""
    sure = texts.filter(pc.invert(pc.match_substring_regex(texts, _THOUSANDS)))
    return "".join(
        m for m in ".," if pc.any(pc.match_substring_regex(sure, _FRACTION.format(m))).as_py()
    )
