"""Exact greedy beside its baselines and peers: python -m benchmarks.selection [TABLE ...]."""

import csv
import sys
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.contest import LOOPS, Case
from benchmarks.harness import (
    best_time,
    data_folder,
    format_seconds,
    noisy_mixtures,
    print_header,
    print_row,
    real_embeddings,
    timed_once,
)


def airports():
    with open(data_folder() / "spatial" / "airports.csv", encoding="utf-8") as file:
        return np.array([(float(row["lat"]), float(row["lon"])) for row in csv.DictReader(file)])


def headline_cases():
    yield "1,000,000 × 384 float32 blends, k = 100", Case(noisy_mixtures(1_000_000), 100)
    yield "CLINC150, 23,700 × 384 float32, k = 300", Case(real_embeddings(), 300)
    yield "airports, RBF of length 5°, k = 1,000", Case(airports(), 1000, "rbf", 5.0)
    yield "`greedy_map`, dense 10,000 × 10,000, k = 50", Case(gram(10_000), 50, "matrix")


def gram(n, dtype=np.float64):
    features = real_embeddings()[:n].astype(float)
    matrix = features @ features.T
    matrix.flat[:: n + 1] += np.random.default_rng(0).uniform(0.1, 0.11, n)
    return matrix.astype(dtype, copy=False)


def headline():
    print_header("input", "ours", *LOOPS, "ratio")
    for name, case in headline_cases():
        ours = best_time(case.ours)
        for rival in LOOPS.values():  # Compile, so that a slow rival need run only once.
            rival(replace(case, k=2))
        others = [_quickest(partial(rival, case)) for rival in LOOPS.values()]
        if not all(case.agrees(ours.result, other.result) for other in others):
            sys.exit(f"The answers disagree on {name}")
        times = [format_seconds(timing.seconds) for timing in (ours, *others)]
        print_row([name, *times, f"{min(other.seconds for other in others) / ours.seconds:.1f}×"])


def _quickest(run):
    first = timed_once(run)
    return first if first.seconds > 2 else best_time(run, 0.5)


def peers():
    """Pyversity and submodlib, on an input that both can hold."""
    import pyversity
    from submodlib import LogDeterminantFunction

    case = Case(real_embeddings()[::8].copy(), 100)
    X, k, n = case.X, case.k, len(case.X)

    def submodlib():
        f = LogDeterminantFunction(n, "dense", 1e-3, sijs=X @ X.T)
        return [item for item, _ in f.maximize(k, "LazyGreedy", show_progress=False)]

    print_header(f"{n:,} CLINC150 rows, k = {k}", "time", "ratio", "log det")
    ours = best_time(case.ours)
    for name, (seconds, picks) in {
        "ours": ours,
        "pyversity": best_time(lambda: pyversity.diversify(X, np.ones(n), k, "dpp", 1.0).indices),
        "submodlib": best_time(submodlib),
    }.items():
        ratio = f"{seconds / ours.seconds:.1f}×"
        print_row([name, format_seconds(seconds), ratio, f"{case.value(np.array(picks)):.2f}"])


TABLES = {table.__name__: table for table in (headline, peers)}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
        print()
