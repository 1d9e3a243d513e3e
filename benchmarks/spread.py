"""`spread` beside the usual farthest-point pickers: python -m benchmarks.spread [JOB ...]"""

import sys

import numpy as np

import dpp_greedy as dg
from benchmarks.harness import best_time, format_seconds, noisy_mixtures, print_header, print_row


def embeddings():
    """The k-center loop, tuned to one matrix-vector product for each pick."""
    X = noisy_mixtures(200_000)

    def loop(first):
        norms, nearest, picks = np.einsum("ij,ij->i", X, X), np.full(len(X), np.inf, "f"), [first]
        while len(picks) < 500:
            np.minimum(nearest, norms + norms[picks[-1]] - 2 * (X @ X[picks[-1]]), out=nearest)
            picks.append(nearest.argmax())
        return picks

    return "200,000 × 384, k = 500", X, 500, "euclidean", "the NumPy loop", loop


def fingerprints():
    """Families of 2,048-bit rows with about 50 bits set, as Morgan fingerprints have."""
    from rdkit import DataStructs
    from rdkit.SimDivFilters.rdSimDivPickers import MaxMinPicker

    rng, n = np.random.default_rng(0), 100_000
    popularity = 1 / (10 + np.arange(2048))
    scaffolds = rng.choice(2048, (2000, 30), p=popularity / popularity.sum())
    own = rng.choice(2048, (n, 25), p=popularity / popularity.sum())
    bits = np.zeros((n, 2048), bool)
    np.put_along_axis(bits, np.hstack([scaffolds[rng.integers(2000, size=n)], own]), True, axis=1)
    X = np.packbits(bits, axis=1)
    vectors = [DataStructs.CreateFromBinaryText(row.tobytes()) for row in X]

    def rdkit(first):
        return list(MaxMinPicker().LazyBitVectorPick(vectors, n, 1000, [first]))

    return "100,000 fingerprints, k = 1,000", X, 1000, "tanimoto", "RDKit", rdkit


def points():
    import fpsample

    X = np.random.default_rng(0).random((1_000_000, 3), np.float32)

    def buckets(first):
        return fpsample.bucket_fps_kdline_sampling(X, 4096, h=9, start_idx=first)

    return "1,000,000 points in 3-D, k = 4,096", X, 4096, "euclidean", "fpsample", buckets


def compare(name, X, k, metric, peer, run):
    ours = best_time(lambda: dg.spread(X, k, metric=metric))
    theirs = best_time(lambda: run(int(ours.result.indices[0])), 0.5)
    # The peers break ties and round in their own ways, so the sets are compared by their spacing.
    spacing = dg.spread(X[np.asarray(theirs.result, np.int64)], k, metric=metric).value
    times = map(format_seconds, (ours.seconds, theirs.seconds))
    ratios = f"{theirs.seconds / ours.seconds:.1f}×", f"{ours.result.value / spacing:.3f}"
    print_row([name, peer, *times, *ratios])


JOBS = {job.__name__: job for job in (embeddings, fingerprints, points)}

if __name__ == "__main__":
    dg.warm_up(dg.spread)
    print_header("input", "peer", "ours", "its time", "ratio", "our least distance ÷ its")
    for job in sys.argv[1:] or JOBS:
        compare(*JOBS[job]())
