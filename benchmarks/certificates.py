"""How tight the proven bounds are after swaps, and what they cost.

python -m benchmarks.certificates [log_det] [coverage]
"""

import sys
from functools import partial

import numpy as np

import dpp_greedy as dg
import submodular as sm
from benchmarks.harness import best_time, format_seconds, print_header, print_row, real_embeddings
from benchmarks.objectives import words
from benchmarks.selection import airports


def timed(call):
    """Return the certified result, the refined selection's time, and what the bound adds to it."""
    refined = best_time(partial(call, refine=True), 0).seconds
    seconds, result = best_time(partial(call, refine=True, certify=True), 0)
    return result, format_seconds(refined), f"{max(seconds / refined - 1, 0):.1f}×"


def log_det():
    rng = np.random.default_rng(0)
    places, sentences = rng.permutation(airports())[:3000], rng.permutation(real_embeddings())
    print_header("input", "k", "gap, nats a pick", "refined selection", "the bound adds")
    for name, X, k, options in (
        ("random, 20,000 × 17", rng.normal(size=(20_000, 17)), 50, {"kernel": "linear"}),
        ("3,000 airports, RBF of 30°", places, 100, {"kernel": "rbf", "length_scale": 30}),
        ("3,000 airports, RBF of 20°", places, 100, {"kernel": "rbf", "length_scale": 20}),
        ("3,000 airports, default RBF", places, 100, {"kernel": "rbf"}),
        *(("2,000 sentences", sentences[:2000], k, {}) for k in (600, 300, 100)),
    ):
        result, *costs = timed(partial(dg.select, X, k, **options))
        print_row([name, k, f"{(result.upper_bound - result.value) / k:.3f}", *costs])


def coverage():
    X = real_embeddings()
    facility, topics = sm.FacilityLocation(X[::8]), sm.SetCover(words())
    print_header("input", "k", "share of the bound", "refined selection", "the bound adds")
    for name, call, sizes in (
        ("`cover`, 2,963 sentences", partial(dg.cover, X[::8]), [20, 200]),
        ("`FacilityLocation`, the same", partial(sm.maximize, facility), [20, 200]),
        ("`cover`, 23,700 sentences", partial(dg.cover, X), [300]),
        ("`SetCover`, their words", partial(sm.maximize, topics), [200]),
    ):
        for k in sizes:
            result, *costs = timed(partial(call, k))
            print_row([name, k, f"{result.value / result.upper_bound:.4f}", *costs])


if __name__ == "__main__":
    for table in log_det, coverage:
        if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            table()
