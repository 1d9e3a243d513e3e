"""Draws from a DPP against DPPy, pivots for a low-rank factor, and designs against Fedorov.

python -m benchmarks.sampling draws | pivots | designs
"""

import sys
import time
from contextlib import redirect_stdout
from functools import partial
from itertools import combinations, product

import numpy as np

import dpp_greedy as dg
from benchmarks.harness import best_time, format_seconds, print_header, print_row, real_embeddings
from benchmarks.selection import airports


def draws():
    from dppy.finite_dpps import FiniteDPP

    X = real_embeddings()[:20_000].astype(np.float64)
    print_header("20,000 × 384, k = 100", "ours", "DPPy", "ratio")
    start = time.perf_counter()
    with redirect_stdout(None):  # It announces what it has computed.
        dpp, made, theirs = FiniteDPP("likelihood", L_gram_factor=X.T), 0, {}
    for size in 1, 20:
        for made in range(made + 1, size + 1):  # noqa: B020
            dpp.sample_exact_k_dpp(100, random_state=made)
        theirs[size] = time.perf_counter() - start
    for size, seconds in theirs.items():
        ours = best_time(lambda size=size: dg.sample(dg.LinearKernel(X), 100, size=size)).seconds
        times = format_seconds(ours), format_seconds(seconds)
        print_row(["one draw" if size == 1 else f"{size} draws", *times, f"{seconds / ours:.0f}×"])


def pivots():
    print_header("input", "pivots", "share of the trace left", "time")
    for name, kernel, k in (
        ("airports, RBF of length 10°, k = 100", dg.RBFKernel(airports(), 10), 100),
        ("airports, RBF of length 3°, k = 500", dg.RBFKernel(airports(), 3), 500),
    ):
        for kind in "greedy", "random":
            timing = best_time(partial(dg.pivoted_cholesky, kernel, k, pivots=kind, rng=0), 0)
            left = timing.result.variances.mean()
            print_row([name, kind, f"{left:.3f}", format_seconds(timing.seconds)])


def fedorov(F, size, rng):
    runs = rng.integers(len(F), size=size)
    while True:
        solved = F @ np.linalg.inv(F[runs].T @ F[runs] + 1e-9 * np.eye(F.shape[1]))
        variance = (solved * F).sum(axis=1)
        ratios = np.outer(1 - variance[runs], 1 + variance) + (solved[runs] @ F.T) ** 2
        if ratios.max() < 1 + 1e-4:
            return np.linalg.slogdet(F[runs].T @ F[runs])[1]
        place, candidate = np.unravel_index(ratios.argmax(), ratios.shape)
        runs[place] = candidate


def designs():
    two, three = (
        np.array(list(product(*[np.linspace(-1, 1, n)] * f))) for n, f in [(2, 11), (3, 6)]
    )
    pairs = [a * b for a, b in combinations(three.T, 2)]
    rng = np.random.default_rng(0)
    print_header(
        "candidates", "runs", "time", "20 Fedorov starts", "efficiency against them", "proven"
    )
    for name, F, runs in (
        ("2¹¹, main effects", np.column_stack([np.ones(2**11), two]), 16),
        ("3⁶, quadratic", np.column_stack([np.ones(3**6), three, three**2, *pairs]), 28),
        ("random, 20,000 × 17", rng.normal(size=(20_000, 17)), 50),
    ):
        timing = best_time(partial(dg.design, F, runs, certify=True), 0)
        result, start = timing.result, time.perf_counter()
        theirs = max(fedorov(F, runs, rng) for _ in range(20))
        times = format_seconds(timing.seconds), format_seconds(time.perf_counter() - start)
        shares = np.exp((result.value - np.array([theirs, result.upper_bound])) / F.shape[1])
        print_row([name, runs, *times, *(f"{s:.3f}" for s in shares)])


if __name__ == "__main__":
    {"draws": draws, "pivots": pivots, "designs": designs}[sys.argv[1]]()
