"""Place sensors: a Gaussian process's variance, beside random and k-means."""

import argparse

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.datasets import load_diabetes
from sklearn.metrics.pairwise import rbf_kernel

import dpp_greedy as dg
from examples.common import nearest_to_centres, print_table, random_rows, read_column

NOISE = 1e-3
EARTH_RADIUS_KM = 6371


def posterior_variance(X: np.ndarray, picks: np.ndarray, length_scale: float) -> np.ndarray:
    """Return each row's variance, from a prior of 1, once the picks have been measured."""
    between = rbf_kernel(X[picks], X, gamma=0.5 / length_scale**2)
    factor = np.linalg.cholesky(between[:, picks] + NOISE * np.eye(len(picks)))
    return 1 - (solve_triangular(factor, between, lower=True) ** 2).sum(axis=0)


def compare(X: np.ndarray, k: int, length_scale: float, seeds: int = 3) -> dict[str, np.ndarray]:
    def outcome(picks: np.ndarray) -> list[float]:
        variance = posterior_variance(X, picks, length_scale)
        return [variance.mean(), variance.max()]

    kernel = {"kernel": "rbf", "length_scale": length_scale}
    runs = {
        "random": [random_rows(X, k, seed) for seed in range(seeds)],
        "k-means": [nearest_to_centres(X, k, seed) for seed in range(seeds)],
        "select": [dg.select(X, k, ridge=NOISE, **kernel)],
        "cover": [dg.cover(X, k, rng=seed, **kernel) for seed in range(seeds)],
    }
    return {name: np.mean(list(map(outcome, each)), axis=0) for name, each in runs.items()}


def read_places(path: str) -> np.ndarray:
    """Return points on the globe, in kilometres."""
    lat, lon = (np.radians(np.array(read_column(path, name), float)) for name in ("lat", "lon"))
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return EARTH_RADIUS_KM * np.column_stack(directions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV with 'lat' and 'lon' (the diabetes data)")
    parser.add_argument("-k", type=int, default=100)
    parser.add_argument("--length-scale", type=float, help="(1,000 km, or 0.2 without a file)")
    options = parser.parse_args()
    points = read_places(options.file) if options.file else load_diabetes().data
    length = options.length_scale or (1000 if options.file else 0.2)
    print_table(["mean variance", "worst variance"], compare(points, options.k, length))
