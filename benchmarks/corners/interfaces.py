"""The feature selector, the compressor, coreset weights and plots."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores.utils import maximal_marginal_relevance
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_argmin

import dpp_greedy as dg
from benchmarks.corners import Corner
from benchmarks.corners.cover import clusters


def plain_loop(X: np.ndarray, k: int) -> list[int]:
    """What a user would write instead."""
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    factor, residuals, picks = np.empty((k, len(X)), X.dtype), np.full(len(X), 1.001), []
    for step in range(k):
        picks.append(item := int(residuals.argmax()))
        column = X @ X[item] - factor[:step, item] @ factor[:step]
        factor[step] = column / residuals[item] ** 0.5
        residuals -= factor[step] ** 2
        residuals[item] = -np.inf
    return picks


def start_alike(_: Any, ours: Any, theirs: Any) -> bool:
    """A loop in float32 drifts from exact greedy at the first near tie."""
    return len(ours) == len(theirs) and ours[0] == theirs[0]


class Stored(Embeddings):
    def __init__(self, n: int, d: int) -> None:
        self.query, *self.vectors = clusters(n + 1, d).tolist()
        self.documents = [Document(str(i)) for i in range(n)]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.vectors

    def embed_query(self, text: str) -> list[float]:
        return self.query


def compress(store: Stored, k: int) -> list[int]:
    kept = dg.DiverseCompressor(embeddings=store, k=k).compress_documents(store.documents, "")
    return [int(document.page_content) for document in kept]


def mmr(store: Stored, k: int) -> list[int]:
    return maximal_marginal_relevance(np.array(store.query), store.vectors, k=k)


def nearest_counts(X: np.ndarray, k: int, kernel: str) -> np.ndarray:
    if kernel == "rbf":
        return np.bincount(pairwise_distances_argmin(X, X[:k]))
    picks = X[:k] / np.linalg.norm(X[:k], axis=1, keepdims=True)
    return np.bincount((X @ picks.T).argmax(axis=1))


def drawn(ax: Any) -> int:
    from matplotlib import pyplot

    ax.figure.savefig(io.BytesIO())
    pyplot.close(ax.figure)
    return len(ax.collections[1].get_offsets())


def pca_scatter(X: np.ndarray) -> Any:
    from matplotlib import pyplot

    points, ax = PCA(2).fit_transform(X), pyplot.subplots(layout="constrained")[1]
    ax.scatter(*points.T, s=5)
    ax.scatter(*points[:10].T)
    return ax


def corners() -> Iterator[Corner]:
    yield Corner(
        "DiverseFeatureSelector, 5,000 × 2,000, k = 50",
        partial(clusters, 5000, 2000),
        lambda X: dg.DiverseFeatureSelector(50).fit(X).indices_,
        {"plain loop": lambda X: plain_loop((X - X.mean(axis=0)).T, 50)},
        lambda _, ours, theirs: len(ours) == len(theirs),
    )
    for n, d, k in (20, 1536, 4), (200, 384, 20):
        yield Corner(
            f"DiverseCompressor, {n} × {d:,}, k = {k}",
            partial(Stored, n, d),
            partial(compress, k=k),
            {"LangChain's MMR": partial(mmr, k=k)},
            start_alike,
        )
    for n, d, k, kernel in (
        (500, 16, 10, "cosine"),
        (100_000, 384, 300, "cosine"),
        (300_000, 2, 100, "rbf"),
    ):
        yield Corner(
            f"coreset_weights, {n:,} × {d}, k = {k}, {kernel}",
            partial(clusters, n, d),
            partial(dg.coreset_weights, picks=range(k), kernel=kernel),
            {"argmax": partial(nearest_counts, k=k, kernel=kernel)},
            lambda X, ours, theirs: abs(ours - theirs).sum() <= 1e-3 * len(X),
        )
    for n, d in (1000, 64), (200_000, 384):
        yield Corner(
            f"plot_picks, {n:,} × {d}",
            partial(clusters, n, d),
            lambda X: drawn(dg.plot_picks(X, range(10))),
            {"PCA and scatter": lambda X: drawn(pca_scatter(X))},
            lambda _, ours, theirs: ours == theirs,
        )
