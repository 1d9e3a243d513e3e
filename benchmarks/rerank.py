"""`rerank` against pyversity's time, and the answers that it finds.

python -m benchmarks.rerank [speed] [recall]
"""

import sys
from functools import partial

import numpy as np

import dpp_greedy as dg
from benchmarks.harness import (
    best_time,
    data_folder,
    format_seconds,
    print_header,
    print_row,
    real_embeddings,
)
from examples.rerank_results import compare

# Pyversity's DPP at diversity d maximises what ours does at 1 / (3 − 2d), but for our ridge.
CONTESTS = {
    "default": ({}, {"strategy": "dpp", "diversity": 0.5}),
    "`max_similarity=None`": ({"max_similarity": None}, {"strategy": "dpp", "diversity": 0.5}),
    '`method="mmr"`': ({"method": "mmr"}, {"strategy": "mmr", "diversity": 0.5}),
}


def speed() -> None:
    """Each query is a real sentence, and its candidates are the nearest others, shuffled."""
    from pyversity import diversify

    dg.warm_up(dg.rerank)
    X, rng = real_embeddings(), np.random.default_rng(0)
    print_header("n / k", "options", "ours", "pyversity", "ratio", "same picks")
    for n, k in (100, 10), (1000, 10), (1000, 50), (10_000, 100):
        queries = []
        for query in rng.integers(len(X), size=8):
            nearest = rng.permutation(np.argsort(-X @ X[query])[1 : n + 1])
            queries.append((X[nearest], X[nearest] @ X[query], k))
        for name, options in CONTESTS.items():
            ours, theirs = (
                [best_time(partial(function, *query, **own), 0.01, 0) for query in queries]
                for function, own in zip((dg.rerank, diversify), options, strict=True)
            )
            pairs = zip(ours, theirs, strict=True)
            shared = np.mean([np.isin(a.result.indices, b.result.indices) for a, b in pairs])
            times = [float(np.mean([each.seconds for each in side])) for side in (ours, theirs)]
            ratio = f"{times[1] / times[0]:.1f}×"
            print_row([f"{n:,} / {k}", name, *map(format_seconds, times), ratio, f"{shared:.0%}"])


def recall() -> None:
    outcomes = compare(data_folder() / "retrieval")
    print_header("method", *outcomes["top-k"])
    for method, recalls in outcomes.items():
        print_row([method.strip(), *(f"{each:.3f}" for each in recalls.values())])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "recall"):
        {"speed": speed, "recall": recall}[part]()
