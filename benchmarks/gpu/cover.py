"""Facility location and `cover`, beside a plain CuPy loop that finds every gain at every step."""

from functools import partial

import numpy as np

import dpp_greedy as dg
import submodular as sm
from benchmarks.gpu.jobs import Job
from submodular.core.gpu.runtime import cupy

COLUMNS, SAMPLE, BLOCK = 384, 20_000, 100_000


def embeddings(n):
    """Return clustered float32 rows of unit length, on the GPU."""
    cp, rng = cupy(), np.random.default_rng(0)
    centres = rng.standard_normal((10 + n // 500, COLUMNS), np.float32)
    X = cp.empty((n, COLUMNS), np.float32)
    for start in range(0, n, BLOCK):
        rows = centres[rng.integers(len(centres), size=min(BLOCK, n - start))]
        rows += rng.standard_normal(rows.shape, np.float32)
        X[start : start + BLOCK] = cp.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return X


def plain_greedy(S, k):
    """Return the picks and their value. Nothing comes back to the host until the end."""
    cp = cupy()
    best, picks = cp.zeros(S.shape[1], S.dtype), cp.empty(k, np.int64)
    for step in range(k):
        picks[step] = cp.maximum(S - best, 0).sum(axis=1).argmax()
        best = cp.maximum(best, S[picks[step : step + 1]][0])
    return picks, float(best.sum(dtype=np.float64))


def plain_cover(X, k, size):
    """Run greedy on a sample of rows, and add up the value over all of them."""
    sample = X[:size]  # The rows are in random order.
    picks = plain_greedy(sample @ sample.T, k)[0]
    blocks = (X[start : start + BLOCK] @ X[picks].T for start in range(0, len(X), BLOCK))
    return picks, float(sum(block.max(axis=1).clip(0, None).sum() for block in blocks))


def is_as_good(ours, rival):
    """The rival's float32 sums settle close calls differently, so the values are compared."""
    return len(ours) == len(rival[0]) and ours.value >= 0.995 * rival[1]


def facility_location(S, k):
    return sm.maximize(sm.FacilityLocation(S, "precomputed"), k)


def jobs(scale=1.0):
    def scaled(size, least):
        return max(least, int(size * scale))

    n, k = scaled(20_000, 60), scaled(500, 4)
    X = embeddings(n)
    S = X @ X.T
    yield Job(
        f"facility location, {n:,} × {n:,} float32, k = {k:,}",
        partial(facility_location, S, k),
        {"plain loop": partial(plain_greedy, S, k)},
        is_as_good,
        least_bytes=S.nbytes,
        operations=3 * n * n,  # The first step's. Laziness makes the rest depend on the data.
    )
    del S
    for route, n, k in (
        ("exact", scaled(8_000, 60), scaled(300, 4)),
        ("sampled", scaled(1_000_000, 120), scaled(1_000, 4)),
    ):
        X, size = embeddings(n), n if route == "exact" else scaled(SAMPLE, 60)
        yield Job(
            f"cover, {route}, {n:,} × {COLUMNS} float32, k = {k:,}",
            partial(dg.cover, X, k, route=route),
            {f"plain loop on {size:,} rows": partial(plain_cover, X, k, size)},
            is_as_good,
            least_bytes=X.nbytes,
            # The similarities, or the one pass that the true value needs.
            operations=2 * n * COLUMNS * (n if route == "exact" else k),
        )
