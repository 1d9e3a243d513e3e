"""Exact DPP selection in memory, on many shapes."""

from functools import cache, partial

import numpy as np

from benchmarks.contest import LOOPS, LOOPS_AND_LAPACK, Case
from benchmarks.corners import Corner
from benchmarks.harness import real_embeddings

text = cache(real_embeddings)


def corner(name, data, k, kernel="cosine", rivals=LOOPS, **options):
    return Corner(
        f"{name}, k = {k:,}",
        lambda: Case(data(), k, kernel, **options),
        Case.ours,
        rivals,
        Case.agrees,
    )


def normal(n, d, dtype=np.float32):
    return np.random.default_rng(0).standard_normal((n, d), dtype)


def gram(n):
    features = text()[:n].astype(float)
    return features @ features.T + np.diag(np.random.default_rng(0).uniform(0.1, 0.11, n))


def corners():
    for n, d, k in (1000, 8, 5), (20_000, 2, 50), (500_000, 8, 5), (100_000, 32, 100):
        yield corner(f"normal {n:,} × {d:,}", partial(normal, n, d), k)
    for n, k in (100, 10), (1000, 10), (1000, 100), (1000, 900):
        yield corner(f"matrix {n:,} × {n:,}", partial(gram, n), k, "matrix", LOOPS_AND_LAPACK)
