"""Exact greedy on many shapes, worst ratio first: python -m benchmarks.shapes [WORD]."""

import sys

import numpy as np
from scipy import sparse

from benchmarks.contest import COLUMNS, Case, contest
from benchmarks.harness import data_folder, print_header, print_row, real_embeddings


def cases():
    rng, text = np.random.default_rng(0), real_embeddings()

    def normal(n, d, dtype=np.float32):
        return rng.standard_normal((n, d), dtype)

    for n, k in (50, 5), (500, 2), (500, 20), (2000, 10), (2000, 100), (23_700, 2), (23_700, 10):
        yield Case(f"text {n:,} × 384, k = {k}", rng.permutation(text)[:n].copy(), "cosine", k)
    yield Case("text 5,000 × 384, k = 1,000", text[:5000], "cosine", 1000)
    yield Case("text in float64, k = 50", text.astype(float), "cosine", 50)
    yield Case("text in float16, k = 50", text.astype(np.float16), "cosine", 50)
    yield Case("text in Fortran order, k = 10", np.asfortranarray(text), "cosine", 10)
    for spread in 0.1, 2:
        quality = rng.lognormal(0, spread, len(text))
        yield Case(f"text, log quality ± {spread}, k = 50", text, "cosine", 50, quality=quality)
    for n, d, k in (
        (1000, 8, 5),
        (20_000, 2, 50),
        (500_000, 8, 5),
        (100_000, 32, 100),
        (1000, 4096, 200),
    ):
        yield Case(f"normal {n:,} × {d:,}, k = {k}", normal(n, d), "cosine", k)
    yield Case("copies: 200 rows × 250, k = 100", np.tile(normal(200, 64), (250, 1)), "cosine", 100)
    pictures = np.load(data_folder() / "features" / "fashion_mnist_test.npz")["X"]
    yield Case("pictures 10,000 × 784 uint8, k = 100", pictures, "cosine", 100)
    yield Case("rbf on pictures, k = 100", pictures, "rbf", 100, length_scale=3000.0)
    yield Case("rbf on text, k = 10", text, "rbf", 10, length_scale=1.0)
    for n, d, k in (200, 2, 10), (5000, 3, 10), (5000, 3, 200), (300_000, 2, 5), (100_000, 16, 100):
        points = normal(n, d, np.float64)
        yield Case(f"rbf {n:,} × {d}, k = {k}", points, "rbf", k, length_scale=d**0.5)
    for n, k in (100, 10), (1000, 10), (1000, 100), (1000, 900), (5000, 10), (5000, 300):
        features = text[:n].astype(float)
        gram = features @ features.T + np.diag(rng.uniform(0.1, 0.11, n))
        yield Case(f"matrix {n:,} × {n:,}, k = {k}", gram, "matrix", k)
    yield Case("matrix 5,000 × 5,000 float32, k = 300", gram.astype(np.float32), "matrix", 300)
    for n, d, k in (1200, 25_000, 1000), (50_000, 20_000, 200):
        words = np.minimum(rng.zipf(1.2, (n, 60)) - 1, rng.integers(d, size=(n, 60)))
        counts = sparse.csr_array(
            (rng.random(words.size), (np.arange(n).repeat(60), words.ravel())), (n, d)
        )
        yield Case(f"sparse {n:,} × {d:,}, k = {k:,}", counts, "cosine", k)
    edges = sparse.random_array((50_000, 50_000), density=1e-4, rng=rng, format="csr")
    yield Case(
        "sparse matrix of 50,000, k = 300",
        (edges @ edges.T).tocsr().sorted_indices(),
        "matrix",
        300,
    )


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    chosen = (case for case in cases() if any(word in case.name for word in words))
    outcomes = [contest(case, seconds=0.25, pause=0.15) for case in chosen]
    print_header(*COLUMNS)
    for outcome in sorted(outcomes):
        print_row(outcome.cells)
