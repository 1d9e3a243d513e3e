"""The data and the k-means baseline that the examples share."""

import argparse
import csv
from itertools import zip_longest

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances_argmin


def labelled_data_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "files",
        nargs="*",
        help="a .npz with X and y, or a .npy and a CSV with a column 'label' (the digits)",
    )
    return parser


def load_labelled(files: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled rows of unit length, and their labels."""
    if not files:
        X, y = load_digits(return_X_y=True)
    elif len(files) == 1:
        with np.load(files[0]) as archive:
            X, y = archive["X"], archive["y"]
    else:
        X, y = np.load(files[0]), np.array(read_column(files[1], "label"))
    order = np.random.default_rng(0).permutation(len(X))
    X = X[order].astype(np.float64)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y[order]


def read_column(path: str, name: str) -> list[str]:
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [record[name] for record in csv.DictReader(file)]


def nearest_to_centres(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run k-means, and return the row nearest to each centre."""
    return pairwise_distances_argmin(KMeans(k, random_state=seed).fit(X).cluster_centers_, X)


def random_rows(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).choice(len(X), k, replace=False)


def print_table(header: list[str], rows: dict[str, np.ndarray]) -> None:
    """Print a Markdown table whose columns line up."""
    cells = [["", *header], ["---"] * (1 + len(header))]
    cells += [[name.strip(), *(f"{value:.3f}" for value in row)] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
