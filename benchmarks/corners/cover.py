"""`cover` beside plain greedy on small inputs, and beside k-means on large ones."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.preprocessing import normalize
from superkmeans import SuperKMeans

import dpp_greedy as dg
from benchmarks.corners import Corner


def clusters(n: int, d: int, dtype: str = "f4") -> np.ndarray:
    """Rows around 200 centres, of very unequal popularity."""
    rng = np.random.default_rng(n + d)
    centres = rng.standard_normal((200, d))
    noise = rng.standard_normal((n, d), np.float32) * (0.1 if d < 8 else 0.7)
    return (centres[(200 * rng.random(n) ** 2).astype(int)] + noise).astype(dtype)


def in_order(n: int, d: int) -> np.ndarray:
    X = clusters(n, d)
    return np.asfortranarray(X[np.argsort(X[:, 0])])


def copies(n: int, d: int) -> np.ndarray:
    return clusters(500, d)[np.random.default_rng(0).integers(500, size=n)]


def words(n: int, d: int) -> Any:
    rng = np.random.default_rng(0)
    columns = (d * rng.random(20 * n) ** 4).astype(np.int32)
    rows = np.arange(n, dtype=np.int32).repeat(20)
    return sparse.csr_array((rng.random(20 * n), (rows, columns)), shape=(n, d))


def similarities(X: Any, Y: Any, kernel: str) -> np.ndarray:
    return cosine_similarity(X, Y).clip(0) if kernel == "cosine" else rbf_kernel(X, Y, gamma=0.5)


def plain_greedy(X: Any, k: int, kernel: str) -> np.ndarray:
    """Lazy greedy on the whole matrix."""
    K = similarities(X, X, kernel)
    covered, bounds, picks = np.zeros(len(K), K.dtype), K.sum(axis=1), []
    while len(picks) < k:
        item = bounds.argmax()
        bounds[item] = np.maximum(K[item] - covered, 0).sum()
        if bounds[item] >= bounds.max():
            covered, bounds[item] = np.maximum(covered, K[item]), -1
            picks.append(item)
    return np.array(picks)


def kmeans_rows(X: Any, k: int, kernel: str) -> np.ndarray:
    X = normalize(X) if kernel == "cosine" else X
    rows = np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, np.float32)
    centres = SuperKMeans(k, X.shape[1]).train(rows)
    return pairwise_distances_argmin(centres, X)


def is_as_good(X: Any, ours: dg.Cover, theirs: np.ndarray, kernel: str) -> bool:
    parts = (X[start : start + 20_000] for start in range(0, X.shape[0], 20_000))
    value = sum(similarities(p, X[theirs], kernel).max(axis=1).sum(dtype=float) for p in parts)
    return ours.value >= 0.997 * value


def corners() -> Iterator[Corner]:
    for make, n, d, k, kernel in [
        (clusters, 20, 8, 5, "cosine"),
        (clusters, 300, 384, 20, "cosine"),
        (clusters, 2000, 2, 50, "rbf"),
        (clusters, 2000, 4096, 50, "cosine"),
        (clusters, 7000, 64, 1, "cosine"),
        (clusters, 7000, 64, 300, "cosine"),
        (clusters, 10_000, 32, 10, "cosine"),
        (clusters, 24_000, 384, 10, "cosine"),
        (clusters, 24_000, 384, 300, "cosine"),
        (clusters, 30_000, 2, 200, "rbf"),
        (clusters, 500_000, 3, 20, "rbf"),
        (clusters, 200_000, 16, 1000, "cosine"),
        (in_order, 100_000, 64, 100, "cosine"),
        (copies, 100_000, 64, 100, "cosine"),
        (words, 30_000, 2000, 100, "cosine"),
    ]:
        name, rival = ("lazy greedy", plain_greedy) if n <= 8000 else ("SuperKMeans", kmeans_rows)
        scale = 1.0 if kernel == "rbf" else None
        yield Corner(
            f"{make.__name__.replace('_', ' ')}, {n:,} × {d:,}, k = {k:,}, {kernel}",
            partial(make, n, d),
            partial(dg.cover, k=k, kernel=kernel, length_scale=scale),
            {name: partial(rival, k=k, kernel=kernel)},
            partial(is_as_good, kernel=kernel),
        )
