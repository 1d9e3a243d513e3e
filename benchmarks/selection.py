"""Exact greedy beside its baselines and peers: python -m benchmarks.selection [TABLE ...]."""

import csv
import math
import sys
import tracemalloc
from functools import partial
from unittest.mock import patch

import numpy as np

import dpp_greedy as dg
from benchmarks.contest import LOOPS, LOOPS_AND_LAPACK, Case
from benchmarks.harness import (
    best_time,
    data_folder,
    format_seconds,
    han_kernel,
    noisy_mixtures,
    print_header,
    print_row,
    real_embeddings,
)
from dpp_greedy.greedy.in_memory import InMemory


def airports():
    with open(data_folder() / "spatial" / "airports.csv", encoding="utf-8") as file:
        return np.array([(float(row["lat"]), float(row["lon"])) for row in csv.DictReader(file)])


def headline_cases():
    yield "1,000,000 × 384 float32, k = 100", Case(noisy_mixtures(1_000_000), 100)
    yield "CLINC150, 23,700 × 384 float32, k = 300", Case(real_embeddings(), 300)
    yield "airports, RBF of length 5°, k = 1,000", Case(airports(), 1000, "rbf", 5.0)
    yield "airports, RBF of length 60°, k = 1,000", Case(airports(), 1000, "rbf", 60.0)
    yield "Han et al.'s kernel, n = 10,000, k = 3,000", Case(han_kernel(10_000), 3000, "matrix")


def headline():
    print_header("input", "ours", *LOOPS_AND_LAPACK, "ratio", "answers")
    for name, case in headline_cases():
        ours = best_time(case.ours, 2)
        rivals = LOOPS_AND_LAPACK if case.kernel == "matrix" else LOOPS
        others = [best_time(partial(rival, case), 2) for rival in rivals.values()]
        if not all(case.agrees(ours.result, other.result) for other in others):
            sys.exit(f"The answers disagree on {name}")
        times = [format_seconds(timing.seconds) for timing in (ours, *others)]
        ratio = min(other.seconds for other in others) / ours.seconds
        is_same = all(np.array_equal(ours.result, other.result) for other in others)
        answers = "same picks" if is_same else "part at a tie"
        print_row([name, *times, *["–"] * (4 - len(times)), f"{ratio:.1f}×", answers])


def floors():
    """Set each time beside what its memory traffic and its arithmetic would take alone."""
    print_header(
        "input",
        "ours",
        "passes",
        "their time",
        "arithmetic",
        "its time",
        "ours ÷ floor",
        "extra memory",
    )
    for name, case in headline_cases():
        seconds = best_time(case.ours).seconds
        read, flops = _count_work(case)
        data = case.X if case.kernel == "cosine" else np.ones((len(case.X), case.k))
        ones = np.ones(data.shape[1], data.dtype)
        passes = read / data.size
        reading = passes * best_time(lambda data=data, ones=ones: data @ ones, 0.2).seconds
        square = np.ones((2000, 2000), data.dtype)
        computing = flops / 16e9 * best_time(lambda square=square: square @ square, 0.2).seconds
        tracemalloc.start()
        case.ours()
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(
            [
                name,
                format_seconds(seconds),
                f"{passes:.1f}",
                format_seconds(reading),
                f"{flops / 1e9:.3g} GFLOP",
                format_seconds(computing),
                f"{seconds / max(reading, computing):.1f}",
                f"{memory / 1e6:.0f} MB",
            ]
        )


def _count_work(case):
    """Return how many numbers the sweeps read, and how many operations they do."""
    totals, update = np.zeros(2), InMemory.update

    def counted(self, items, *bar):
        seen = self.run.state.seen[items]
        seen = seen[seen < self.made]
        length = case.X.shape[1] if case.kernel == "cosine" else (seen + self.made) / 2
        totals[:] += np.sum(length * np.ones_like(seen)), 2 * np.sum(length * (self.made - seen))
        update(self, items, *bar)

    with patch.object(InMemory, "update", counted):
        case.ours()
    return totals + np.array([case.X.size if case.kernel == "cosine" else 0, 0])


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


def certificates():
    """What swaps gain, and how far the proven bound lies above them."""
    print_header("input", "greedy", "refined", "upper bound", "gap per pick, as a factor", "time")
    for name, X, k, options in (
        ("CLINC150, k = 10", real_embeddings(), 10, {}),
        ("CLINC150, k = 100", real_embeddings(), 100, {}),
        ("CLINC150, k = 300", real_embeddings(), 300, {}),
        (
            "airports, RBF of length 20°, k = 100",
            airports(),
            100,
            {"kernel": "rbf", "length_scale": 20},
        ),
    ):
        greedy = dg.select(X, k, **options)
        timing = best_time(partial(dg.select, X, k, refine=True, certify=True, **options), 0)
        best, seconds = timing.result, format_seconds(timing.seconds)
        values = (f"{value:.2f}" for value in (greedy.value, best.value, best.upper_bound))
        print_row([name, *values, f"{math.exp((best.upper_bound - best.value) / k):.2f}", seconds])


TABLES = {table.__name__: table for table in (headline, floors, peers, certificates)}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
        print()
