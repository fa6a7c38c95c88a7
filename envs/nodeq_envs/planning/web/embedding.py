"""Texts as vectors, cached on disk."""

import contextlib
import hashlib
import json
import os
import pkgutil
import uuid
from pathlib import Path

import numpy as np

from nodeq_envs.planning.web.site import Vectors, unit

_DIMENSIONS = 512


def embed(pages: list[str], queries: list[str], embedder: str | None) -> Vectors:
    """Return [N + Q, D] unit vectors, by latent semantic analysis or by a `module:callable`."""
    key = hashlib.sha256(json.dumps([embedder or _DIMENSIONS, pages, queries]).encode()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rllib-nodeq")
    path = cache / f"{key}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path)
    vectors = unit(_call(embedder, pages + queries) if embedder else _analyse(pages, queries))
    with contextlib.suppress(OSError):  # A cache that cannot be written costs only time.
        cache.mkdir(parents=True, exist_ok=True)
        scratch = cache / f"{uuid.uuid4()}.npy"
        np.save(scratch, vectors)
        scratch.replace(path)
    return vectors


def _analyse(pages: list[str], queries: list[str]) -> Vectors:
    """Fit the vocabulary and the axes on the pages alone."""
    try:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.utils.extmath import randomized_svd
    except ImportError as error:
        raise ValueError("Embedding texts needs: pip install scikit-learn") from error
    weights = TfidfVectorizer(sublinear_tf=True, dtype=np.float32).fit(pages)
    words = weights.transform(pages + queries)
    *_, axes = randomized_svd(words[: len(pages)], _DIMENSIONS, n_iter=2, random_state=0)
    return words @ axes.T


def _call(embedder: str, texts: list[str]) -> Vectors:
    try:
        function = pkgutil.resolve_name(embedder)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot find the embedder {embedder!r}: {error}.") from None
    vectors = np.asarray(function(texts), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise ValueError(f"The embedder {embedder} must return one finite vector for each text.")
    return vectors
