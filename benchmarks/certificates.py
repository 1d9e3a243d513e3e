"""How tight the proven bounds are after swaps, and what they cost.

python -m benchmarks.certificates
"""

from functools import partial

import numpy as np

import dpp_greedy as dg
from benchmarks.harness import best_time, format_seconds, print_header, print_row, real_embeddings
from benchmarks.selection import airports


def main():
    rng, sentences = np.random.default_rng(0), real_embeddings()
    places, table = rng.permutation(airports())[:3000], rng.normal(size=(20_000, 17))
    some = rng.permutation(sentences)[:2000]
    print_header("input", "k", "proven", "refined selection", "the bound adds")
    for name, call, k in (
        ("`select`, linear, 20,000 × 17", partial(dg.select, table, kernel="linear"), 50),
        (
            "`select`, RBF, 3,000 airports",
            partial(dg.select, places, kernel="rbf", length_scale=30),
            100,
        ),
        ("`select`, 2,000 sentences", partial(dg.select, some), 600),
        ("`select`, 2,000 sentences", partial(dg.select, some), 100),
        ("`cover`, 2,963 sentences", partial(dg.cover, sentences[::8]), 20),
        ("`cover`, 2,963 sentences", partial(dg.cover, sentences[::8]), 200),
    ):
        refined = best_time(partial(call, k, refine=True), 0).seconds
        seconds, result = best_time(partial(call, k, refine=True, certify=True), 0)
        proven = result.certificate.removesuffix(" of the best possible")
        print_row(
            [name, k, proven, format_seconds(refined), f"{max(seconds / refined - 1, 0):.1f}×"]
        )


if __name__ == "__main__":
    main()
