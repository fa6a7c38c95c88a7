import gzip
import re
import unicodedata

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from nodeq_envs.planning.web.embedding import embed
from nodeq_envs.planning.web.env import WebNav
from nodeq_envs.planning.web.files import read_site
from nodeq_envs.planning.web.site import FAR

LINKS = "# From, to\nCaf%C3%A9\tNew_York\nNew York\tTea\nTea\tCafé\nTea\tTea\nTea\tCafé\n"
TEXTS = (
    "Café\tIt serves coffee. People sit. Coffee is brewed. Cups clink.\n"
    "New_York\tA city with towers. Towers fill the city.\n"
    "Tea\tLeaves in water. Water steeps leaves.\n"
)
EMBEDDED = []


def record(texts):
    EMBEDDED.append(texts)
    return np.eye(len(texts))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    EMBEDDED.clear()


def quoted(table):
    return re.sub(r"(?m)^([^#\n].*)\t(.*)$", r'"\1"\t"\2"', table)


def site_of(folder, links=LINKS, texts=TEXTS, embedder=None):
    for name, content in (("links.tsv", links), ("texts.tsv", texts)):
        if content is not None:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_site(folder, embedder)


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), str.strip, quoted]
)
def test_files_as_users_save_them_give_the_same_site(tmp_path, save):
    site = site_of(tmp_path, save(LINKS), save(TEXTS))
    assert site.names == ["Café", "New York", "Tea"]
    assert site.links.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert (site.queries @ site.embeddings.T).argmax(axis=1).tolist() == site.targets.tolist()


def with_header(header, table, extra=""):
    rows = [row + extra for row in table.splitlines() if row[0] != "#"]
    return "\n".join([header, *rows])


def reversed_columns(table):
    return re.sub(r"(?m)^(.*)\t(.*)$", r"\2\t\1", table)


@pytest.mark.parametrize(
    ("links", "texts"),
    [
        (with_header("Source\tTarget", LINKS), with_header("page\ttext\tlanguage", TEXTS, "\ten")),
        (with_header("Seite\tZiel", LINKS), with_header("Seite\tInhalt", TEXTS)),
        (LINKS.replace("\n", "\t1\n"), TEXTS.replace("\n", "\ten\n")),
        (reversed_columns(with_header("from\tto", LINKS)), TEXTS),
        (LINKS.replace("New York", "NEW\xa0YORK"), unicodedata.normalize("NFD", TEXTS)),
        (LINKS.replace("\t", ";"), TEXTS.replace("\t", ";")),
        (LINKS.replace("\t", ","), quoted(TEXTS).replace("\t", ",").replace(". ", ".\n")),
        (LINKS, quoted(TEXTS).replace(". ", ".\n\n")),
    ],
)
def test_headers_other_columns_and_spellings_change_nothing(tmp_path, links, texts):
    (tmp_path / "clean").mkdir()
    clean = site_of(tmp_path / "clean", embedder=f"{__name__}:record")
    site = site_of(tmp_path, links, texts, embedder=f"{__name__}:record")
    assert site.names == clean.names
    assert (site.links != clean.links).nnz == 0
    assert len(EMBEDDED) == 1  # The same texts were found in the cache.


def test_categories_that_match_no_page_are_named(tmp_path):
    (tmp_path / "Categories.csv").write_text("page,category\nMilk,Food.Drink\n")
    with pytest.raises(ValueError, match="line 2: the site has no page 'Milk'"):
        site_of(tmp_path)
    (tmp_path / "Categories.csv").write_text("Milk,Food.Drink\ntea,Food.Drink\n")
    with pytest.warns(UserWarning, match="1 of the 2 rows match no page"):
        assert site_of(tmp_path).categories.toarray().tolist() == [[0, 0, 1]] * 2


def test_a_table_may_be_gzipped(tmp_path):
    (tmp_path / "links.tsv.gz").write_bytes(gzip.compress(LINKS.encode()))
    assert site_of(tmp_path, links=None).links.nnz == 3


def test_no_sentence_of_a_query_is_in_its_pages_embedding(tmp_path):
    site_of(tmp_path, embedder=f"{__name__}:record")
    [[cafe, _, _, query, *_]] = EMBEDDED
    assert (cafe, query) == ("Café It serves coffee. People sit.", "Coffee is brewed. Cups clink.")


def test_embeddings_are_cached_by_their_texts():
    for query in ("a", "a", "b"):
        embed(["page"], [query], f"{__name__}:record")
    assert EMBEDDED == [["page", "a"], ["page", "b"]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"links": None}, "links.tsv does not exist"),
        ({"texts": None}, "texts.tsv does not exist"),
        ({"links": "# nothing\n"}, "links.tsv is empty"),
        (
            {"links": "Tea\tCafé\nTea,Café\n"},
            "links.tsv, line 2: expected",
        ),
        ({"links": LINKS.encode("latin-1")}, "links.tsv as UTF-8"),
        ({"links": "0\tTea\tCafé\n1\tCafé\tTea\n"}, "none of the source pages"),
        ({"texts": "page\ttext\nTea\tOne.\nTwo.\n"}, "line 3: .*line break must be in quotes"),
        ({"texts": "Other\tOne. Two.\n"}, "texts.tsv names none"),
        ({"texts": "Tea\tOne sentence.\n"}, "texts.tsv has no text of two sentences"),
        (
            {"texts": "Tea\t. !\n", "links": "Tea\tX\nX\tTea\n", "embedder": "no:such"},
            "embedder 'no:such'",
        ),
    ],
)
def test_a_bad_file_is_named(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        site_of(tmp_path, **files)


def test_the_expert_is_a_shortest_path_and_the_splits_share_no_target():
    targets = {"train": set(), "test": set()}
    for split, found in targets.items():
        env = WebNav(pages=200, split=split)
        lengths = shortest_path(env.site.links, unweighted=True)
        for seed in range(100):
            env.reset(seed=seed)
            found.add(target := env.expert_path[-1])
            expected = np.where(lengths[:, target] <= 4, lengths[:, target], FAR)
            np.testing.assert_array_equal(env.hops, expected)
            for page in env.expert_path[1:]:
                _, reward, ended, *_ = env.step(list(env.links(env.path[-1])).index(page))
            assert (reward, ended, len(env.path) - 1) == (1, True, expected[env.path[0]])
    assert targets["train"].isdisjoint(targets["test"])
