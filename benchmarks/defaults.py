"""How good the picks are under the default kernel and length scale. Nothing is timed."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import dpp_greedy as dg
from benchmarks.harness import data_folder, print_header, print_row


def farthest_points(X: np.ndarray, k: int) -> list[int]:
    picks, nearest = [0], np.full(len(X), np.inf)
    while len(picks) < k:
        nearest = np.minimum(nearest, ((X - X[picks[-1]]) ** 2).sum(axis=1))
        picks.append(int(nearest.argmax()))
    return picks


def gaps(X: np.ndarray, picks) -> np.ndarray:
    """Each row's distance to its nearest pick."""
    return KDTree(X[picks]).query(X)[0]


def main() -> None:
    rng = np.random.default_rng(0)
    airports = np.loadtxt(
        data_folder() / "spatial" / "airports.csv",
        delimiter=",",
        quotechar='"',
        comments=None,
        skiprows=1,
        usecols=(3, 4),
        encoding="utf-8",
    )
    points = {
        "square": rng.random((20_000, 2)),
        "cube": rng.random((20_000, 3)),
        "airports": airports,
    }
    # The first two are for `select`, against farthest-point selection. The last is for `cover`.
    print_header("points", "k", "closest pair", "largest hole", "mean distance, against random")
    for name, X in points.items():
        for k in 100, 500:
            picks, farthest = dg.select(X, k).indices, farthest_points(X, k)
            closest = pdist(X[picks]).min() / pdist(X[farthest]).min()
            hole = gaps(X, picks).max() / gaps(X, farthest).max()
            random = np.mean([gaps(X, rng.choice(len(X), k, False)).mean() for _ in range(5)])
            mean = gaps(X, dg.cover(X, k).indices).mean() / random
            print_row([name, k, f"{closest:.2f}", f"{hole:.2f}", f"{mean:.2f}"])


if __name__ == "__main__":
    main()
