"""`rerank` against pyversity's time, and the answers that it finds.

python -m benchmarks.rerank speed | recall
"""

import sys
from collections import defaultdict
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

SIZES = (100, 10), (1000, 10), (1000, 50), (10_000, 100)


def settings(n: int, k: int) -> dict[str, list[dict[str, object]]]:
    """Return each row's sets of options."""
    rng = np.random.default_rng(0)
    source, tokens = rng.integers(n // 5, size=n), rng.integers(50, 400, n)

    def at_both(*sets: dict[str, object]) -> list[dict[str, object]]:
        return [options | {"diversity": each} for options in sets for each in (0.5, 0.8)]

    return {
        "default": [{}],
        "`diversity=0.8`": [{"diversity": 0.8}],
        '`method="mmr"`': [{"method": "mmr", "diversity": each} for each in (0.3, 0.5, 0.8)],
        "`given`, `exclude` or a limit on groups": at_both(
            {"given": [1, 2, 3]},
            {"exclude": [1, 2, 3]},
            {"groups": source, "max_per_group": 2},
            {"groups": source % 3, "min_per_group": 2},
        ),
        "a budget": at_both({"costs": tokens, "budget": 200 * k}),
        "`window=5`": at_both({"window": 5}),
    }


def speed() -> None:
    """Each query is a real sentence, and its candidates are the nearest others, shuffled.

    A cell has its slowest setting. Pyversity has no options, and the same cost at any diversity.
    """
    from pyversity import diversify

    X, rng, rows = real_embeddings(), np.random.default_rng(0), defaultdict(list)
    for n, k in SIZES:
        queries = []
        for query in rng.integers(len(X), size=6):
            nearest = rng.permutation(np.argsort(-X @ X[query])[1 : n + 1])
            queries.append((X[nearest], X[nearest] @ X[query], k))
        theirs = {name: mean_time(diversify, queries, strategy=name) for name in ("dpp", "mmr")}
        for name, sets in settings(n, k).items():
            ours = max(mean_time(dg.rerank, queries, **options) for options in sets)
            ratio = theirs[sets[0].get("method", "dpp")] / ours
            rows[name].append(f"{format_seconds(ours)}, {ratio:.1f}×")
    print_header("candidates / k", *(f"{n:,} / {k}" for n, k in SIZES))
    for name, cells in rows.items():
        print_row([name, *cells])


def mean_time(function, queries, **options) -> float:
    best_time(lambda: None, 0)  # The last contestant's threads stop spinning.
    calls = [partial(function, *query, **options) for query in queries]
    return float(np.mean([best_time(call, 0.004, 0).seconds for call in calls]))


def recall() -> None:
    outcomes = compare(data_folder() / "retrieval")
    print_header("method", *outcomes["top-k"])
    for method, recalls in outcomes.items():
        print_row([method.strip(), *(f"{each:.3f}" for each in recalls.values())])


if __name__ == "__main__":
    {"speed": speed, "recall": recall}[sys.argv[1]]()
