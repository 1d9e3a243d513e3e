"""Draw what four functions pick from the same points: python -m examples.draw_verbs OUT.png."""

import argparse

import numpy as np
from matplotlib.figure import Figure

import dpp_greedy as dg

PICKS = 16


def clustered_points() -> np.ndarray:
    """Three clusters of unequal size, and a few strays."""
    rng = np.random.default_rng(4)
    clusters = [([0, 0], 0.8, 900), ([3.6, 2.6], 0.5, 400), ([-0.4, 3.8], 0.35, 150)]
    points = [rng.normal(centre, width, (size, 2)) for centre, width, size in clusters]
    return np.vstack([*points, rng.uniform([-3, -2.5], [5.5, 5.5], (25, 2))])


def draw(path: str) -> None:
    X = clustered_points()
    choices = {
        "cover: typical": dg.cover(X, PICKS),
        "select: unusual": dg.select(X, PICKS),
        "spread: far apart": dg.spread(X, PICKS),
        "sample: random, yet apart": dg.sample(dg.RBFKernel(X, 0.4), PICKS, rng=0),
    }
    figure = Figure(figsize=(10, 2.7), layout="constrained")
    for axes, (title, picks) in zip(figure.subplots(1, 4), choices.items(), strict=True):
        axes.scatter(*X.T, s=4, color="0.72", linewidths=0)
        axes.scatter(*X[picks].T, s=36, color="C3", edgecolors="white")
        axes.set(title=title, xticks=[], yticks=[], aspect="equal")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="verbs.png")
    draw(parser.parse_args().picture)
