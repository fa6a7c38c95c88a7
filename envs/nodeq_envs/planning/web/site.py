"""A site: pages, links, categories, and queries that describe the pages."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Vectors = NDArray[np.float32]
Pair = tuple[int, int]

#: Among numbers of hops, a page that is further from the target than a start may be.
FAR = 255


class Site(NamedTuple):
    """N pages, Q queries and C categories.

    Attributes:
        names: [N] the pages'.
        links: [N, N] flags, from the row's page to the column's. No page links to itself.
        embeddings: [N, D] unit vectors; zero for a page without text.
        queries: [Q, D] unit vectors, of other text than the pages' embeddings.
        targets: [Q] the page that each query is about.
        categories: [C, N] flags of each first- and second-level category's pages.
        origin: ``"synthetic"`` or ``"files"``.
    """

    names: list[str]
    links: csr_array
    embeddings: Vectors
    queries: Vectors
    targets: NDArray[np.int64]
    categories: csr_array
    origin: str


def flags(pairs: NDArray[np.int64] | list[Pair], shape: Pair) -> csr_array:
    """Return a matrix that is set at each of [P, 2] (row, column), however often it is named."""
    places = np.reshape(pairs, (-1, 2)).astype(np.int32).T
    return csr_array((np.ones(places.shape[1], bool), tuple(places)), shape)


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Scale [N, D] rows to length 1, leaving zeros as they are."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32)


@functools.lru_cache(maxsize=2)
def synthetic_site(pages: int) -> Site:
    """Generate pages in a tree of topics. Links favour a page's own topic, and popular pages."""
    rng, dimensions, branches, links_each, queries_each = np.random.default_rng(0), 64, 6, 8, 4

    def noise(count: int) -> NDArray[np.float64]:
        return rng.standard_normal((count, dimensions))

    subtopics = rng.integers(branches**2, size=pages)
    topics = subtopics // branches
    embeddings = unit(noise(branches)[topics] + noise(branches**2)[subtopics] + 2 * noise(pages))
    targets = np.arange(pages).repeat(queries_each)
    queries = unit(embeddings[targets] + 1.2 * unit(noise(len(targets))))

    popularity, pairs = 1 + rng.pareto(1.5, pages), []
    for subtopic in np.unique(subtopics):
        affinity = 1 + 10 * (topics == subtopic // branches) + 60 * (subtopics == subtopic)
        sources, odds = (
            np.flatnonzero(subtopics == subtopic).repeat(links_each),
            affinity * popularity,
        )
        pairs.append(np.c_[sources, rng.choice(pages, len(sources), p=odds / odds.sum())])
    links = np.concatenate(pairs)
    members = np.c_[np.r_[topics, branches + subtopics], np.tile(np.arange(pages), 2)]
    return Site(
        [f"page {index}" for index in range(pages)],
        flags(links[links[:, 0] != links[:, 1]], (pages, pages)),
        embeddings,
        queries,
        targets,
        flags(members, (branches + branches**2, pages)),
        "synthetic",
    )
