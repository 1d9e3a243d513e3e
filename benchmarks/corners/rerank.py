"""`rerank` and `rerank_many` on real queries, whose candidates are the nearest sentences."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import dpp_greedy as dg
from benchmarks import baselines, plain_options
from benchmarks.contest import RIDGE, Case
from benchmarks.corners import Corner
from benchmarks.corners.exact import embeddings, random


@dataclass
class Query:
    X: Any
    scores: Any
    k: int
    diversity: float
    options: dict[str, Any]

    def ours(self):
        options = {"diversity": self.diversity, "max_similarity": None} | self.options
        return dg.rerank(self.X, self.scores, self.k, **options).indices

    def quality(self):
        z = self.scores - self.scores.mean(axis=-1, keepdims=True)
        weight = (1 - self.diversity) / (2 * self.diversity)
        return np.exp(z * (weight / np.sqrt((z * z).mean(axis=-1, keepdims=True))))

    def row_per_pick(self):
        if "window" in self.options:
            return plain_options.windowed(self.X, self.k, RIDGE, self.quality(), **self.options)
        loop = plain_options.constrained if self.options else baselines.one_row_per_pick
        quality = self.quality()
        if self.diversity == 1:  # The scores only break the first tie.
            quality[self.scores.argmax()] = 1 + 1e-6
        return loop(self.X, "cosine", self.k, RIDGE, None, quality, **self.options)

    def agrees(self, ours, theirs):
        if "window" in self.options or not self.diversity:
            return np.array_equal(ours, theirs)
        return Case(self.X, self.k, quality=self.quality(), options=self.options).agrees(
            ours, theirs
        )


def nearest(n, seed=0):
    X, rng = embeddings(), random(seed)
    scores = X @ X[rng.integers(len(X))]
    found = rng.permutation(np.argsort(-scores)[1 : n + 1])
    return X[found], scores[found].astype(float)


def checked_top_k(query):
    if not (np.isfinite(np.vdot(query.X, query.X)) and np.isfinite(query.scores).all()):
        raise ValueError("the input is not finite")
    best = np.argpartition(-query.scores, query.k)[: query.k]
    return best[np.argsort(-query.scores[best])]


def single(name, n, k, diversity=0.5, **options):
    return Corner(
        f"rerank {n:,} / {k}, {name}",
        lambda: Query(*nearest(n), k, diversity, options),
        Query.ours,
        {"row per pick": Query.row_per_pick} if diversity else {"top k": checked_top_k},
        Query.agrees,
    )


def many(count, n, k):
    def build():
        X, scores = map(np.array, zip(*(nearest(n, seed) for seed in range(count)), strict=True))
        return Query(X, scores, k, 0.5, {})

    def each(q):
        loop = partial(baselines.one_row_per_pick, kernel="cosine", k=k, ridge=RIDGE)
        return [loop(X, quality=quality) for X, quality in zip(q.X, q.quality(), strict=True)]

    return Corner(
        f"rerank_many, {count:,} × {n:,} / {k}",
        build,
        lambda q: dg.rerank_many(q.X, q.scores, k, max_similarity=None),
        {
            "row per pick": each,
            "all at once": lambda q: plain_options.stacked(q.X, k, RIDGE, q.quality()),
        },
        lambda q, ours, theirs: all(
            Query(q.X[i], q.scores[i], k, 0.5, {}).agrees(ours[i].indices, theirs[i])
            for i in range(count)
        ),
    )


def corners():
    for n, k in (100, 10), (1000, 50), (10_000, 100):
        for diversity in 0, 0.5, 0.8, 1:
            yield single(f"diversity {diversity}", n, k, diversity)
        rng = random(1)
        yield single("given", n, k, given=np.arange(5))
        yield single("exclude", n, k, exclude=np.arange(0, n, 10))
        yield single("caps", n, k, groups=rng.integers(k, size=n), max_per_group=2)
        yield single("budget", n, k, costs=rng.uniform(50, 400, n), budget=100.0 * k)
        yield single("window 5", n, k, 0.8, window=5)
    yield many(300, 100, 10)
    yield many(30, 1000, 50)
