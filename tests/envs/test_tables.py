import csv
import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeq_envs.tables import TableError, read_chunks, read_table

LOG = "episode,observation_0,reward,terminated\na,0.5,1.234,false\nb,-2,1e-3,true\n"
REQUIRED = ["episode", "reward"]


def table_of(folder, text, name="log.csv", required=REQUIRED, **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(folder / name, required, **options)


def contents(table):
    numbers = [table.numbers(name).tolist() for name in ("observation_0", "reward")]
    return table.texts("episode"), *numbers, table.flags("terminated").tolist()


EXPECTED = (["a", "b"], [0.5, -2], [1.234, 0.001], [False, True])


@pytest.mark.parametrize(
    "saved",
    [
        LOG,
        LOG.replace(",", ";").replace(".", ","),
        LOG.replace(",", "\t").replace(".", ","),
        "sep=;\n" + LOG.replace(",", ";"),
        LOG.replace("0.5", '"0,5"').replace("1.234", '"1,234"'),
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r").strip(),
        LOG.replace("episode,observation_0", "EPISODE ,Observation 0").replace("true", "TRUE"),
        LOG.replace("\n", "\n\n,,,\n"),
        'Plant "7", reward log\n\n# Exported today\n' + LOG,
        "# " + LOG,
        LOG.replace("\n", ',"two\nlines" \n'),
        LOG.replace("\n", ",\n").replace(",", ", "),
        LOG.replace("\nb", "\n" + LOG.split()[0] + "\nb"),
        LOG.replace("-2", "\N{MINUS SIGN}2").replace("true", "1.0").replace("false", "0"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert contents(table_of(tmp_path, saved)) == EXPECTED


def test_text_may_be_compressed(tmp_path):
    assert contents(table_of(tmp_path, gzip.compress(LOG.encode()), "log.csv.gz")) == EXPECTED


def test_parquet_reads_as_text_does(tmp_path):
    columns = dict(zip(LOG.split()[0].title().split(","), EXPECTED, strict=True))
    columns |= {"gaps": [1, None], "lists": [[1], [2]]}
    pq.write_table(pa.table(columns), path := tmp_path / "log.parquet")
    table = read_table(path, REQUIRED)
    assert contents(table) == EXPECTED
    assert [chunk.lines.tolist() for chunk in read_chunks(path, REQUIRED, rows=1)] == [[1], [2]]
    with pytest.raises(TableError, match="row 2, column gaps: the value is missing"):
        table.numbers("gaps")
    with pytest.raises(TableError, match="column lists: expected one value a row"):
        table.numbers("lists")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (LOG.replace("-2", ""), "line 3, column observation_0: the value is missing"),
        ("Title\n\n" + LOG.replace("-2", "NaN"), "line 5, column observation_0: the value is"),
        (LOG.replace("-2", "2 kg"), "line 3, column observation_0: '2 kg' is not"),
        (LOG.replace("-2", "1e999"), "line 3.*not a finite number"),
        (LOG.replace("1.234", '"1,234"'), "line 2, column reward: '1,234' may be"),
        (LOG.replace(",", ";").replace("0.5", "0,5"), "'1.234' may be a fraction or thousands"),
        (LOG.replace("0.5", "0,5"), "line 2: expected 4 cells, not 5"),
        (LOG.replace("true", "maybe"), "line 3, column terminated: 'maybe'"),
        (LOG.replace("\nb", '\n"b'), "line 3: malformed quotes"),
        (LOG.replace("reward", "gain"), "no column reward.*episode, observation_0, gain"),
        (LOG.replace("terminated", "Reward"), "2 columns named reward"),
        (LOG.split()[0], "has no rows"),
        ("", "is empty"),
        (LOG.encode("utf-16"), "as UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, saved, message):
    with pytest.raises(TableError, match=message):
        contents(table_of(tmp_path, saved))


def test_names_that_look_equal_are_equal(tmp_path):
    table = table_of(tmp_path, "episode,reward\nCafé 1,0\nCafe\u0301\xa01,0\n")
    assert table.names("episode") == ["Café 1", "Café 1"]


def test_an_optional_number_may_be_missing(tmp_path):
    table = table_of(tmp_path, LOG.replace("-2", ""))
    np.testing.assert_array_equal(table.numbers("observation_0", optional=True), [0.5, np.nan])


def test_a_plain_list_needs_no_header_and_keeps_its_own_quotes(tmp_path):
    options = {"required": [("page", "name"), "text"], "plain": True}
    text = '# Page, text, "\na\t"Open, never closed\nb\t"Hey" is a song\nc\t"Two\nlines"\nd\tEnd\n'
    table = table_of(tmp_path, text, **options)
    assert table.texts("text") == ['"Open, never closed', '"Hey" is a song', "Two\nlines", "End"]
    assert table.lines.tolist() == [2, 3, 4, 6]
    assert table_of(tmp_path, "Text;Name\nx;a\n", **options).texts("page") == ["a"]
    with pytest.raises(TableError, match="line 1: a quote makes one text of 2 lines"):
        table_of(tmp_path, 'a\t"Open\nb\tSix feet 2"\nc\tx\n', **options)
    with pytest.raises(TableError, match="line 2: expected 3 cells, not 2"):
        table_of(tmp_path, "a,One, two\nb,Three\n", **options)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.text('aé,;"# \n'), st.floats(-1e9, 1e9)), min_size=1, max_size=9),
    st.sampled_from("\t;,"),
    st.integers(1, 4),
)
def test_what_was_written_is_read_in_chunks_with_its_lines(tmp_path_factory, rows, separator, size):
    path = tmp_path_factory.mktemp("table") / "log.csv"
    rows = [("\n".join(map(str.strip, text.strip().split("\n"))), x) for text, x in rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([REQUIRED, (".", 0.5), *rows])
    found = [
        row
        for chunk in read_chunks(path, REQUIRED, rows=size)
        for row in zip(
            chunk.texts("episode", True), chunk.numbers("reward"), chunk.lines, strict=True
        )
    ]
    lines = np.cumsum([3] + [1 + text.count("\n") for text, _ in rows])
    assert found[1:] == [(*row, line) for row, line in zip(rows, lines, strict=False)]
