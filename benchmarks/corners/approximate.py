"""Han et al.'s two solvers beside the plain loop, which is exact."""

from functools import partial

import numpy as np
import scipy.sparse as sp

import dpp_greedy as dg
from benchmarks.baselines import one_row_per_pick
from benchmarks.corners import Corner
from benchmarks.harness import han_kernel, real_embeddings

RIDGE = 1e-3
KERNELS = {"matrix": dg.MatrixKernel, "cosine": dg.CosineKernel, "rbf": dg.RBFKernel}


def pair(name, build, kernel, k, **options):
    def ours(method, X):
        return dg.greedy_map(KERNELS[kernel](X, ridge=RIDGE, **options), k, method=method, rng=0)

    def is_close(X, found, picks):
        """They may lose a fifth of a nat for each pick."""
        block = KERNELS[kernel](X, ridge=RIDGE, **options).block(picks, picks)
        return len(found) == k and found.value >= np.linalg.slogdet(block)[1] - 0.2 * k

    rivals = {"plain loop": lambda X: one_row_per_pick(X, kernel, k, RIDGE, **options)}
    for method in "partitioned", "batch":
        yield Corner(f"{method}, {name}, k = {k:,}", build, partial(ours, method), rivals, is_close)


def uniform(n, d):
    return np.random.default_rng(0).random((n, d))


def words(n, length):
    """Word counts with Zipf's frequencies, weighted by rarity."""
    columns = np.random.default_rng(0).zipf(1.2, n * length) % 50_000
    entries = np.log(2.0 + columns), (np.arange(n).repeat(length), columns)
    return sp.csr_array(entries, shape=(n, 50_000))


def copies():
    return real_embeddings()[np.random.default_rng(0).integers(300, size=20_000)]


def corners():
    yield from pair("matrix 100 × 100", partial(han_kernel, 100), "matrix", 10)
    yield from pair("matrix 3,000 × 3,000", partial(han_kernel, 3000), "matrix", 600)
    yield from pair("embeddings 23,700 × 384", real_embeddings, "cosine", 200)
    yield from pair("mostly copies 20,000 × 384", copies, "cosine", 100)
    yield from pair("sparse words 20,000", partial(words, 20_000, 60), "cosine", 200)
    yield from pair("sparse words 1,200", partial(words, 1200, 200), "cosine", 1000)
    for n, d, k, length in (5000, 2, 100, 0.1), (100_000, 8, 20, 0.5), (50_000, 3, 600, 0.1):
        build = partial(uniform, n, d)
        yield from pair(f"RBF on {n:,} × {d}", build, "rbf", k, length_scale=length)
