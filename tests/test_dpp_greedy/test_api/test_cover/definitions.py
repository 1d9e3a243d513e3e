"""Facility location written plainly, and data to try it on."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import dpp_greedy as dg
from tests.reference import similarity

ROUTES = ["exact", "sampled"]
cover = partial(dg.cover, kernel="cosine")  # Short rows would get a distance by default.


def clusters(n, d=12, count=15, seed=0, noise=0.4):
    rng = np.random.default_rng(seed)
    labels = rng.integers(count, size=n)
    return rng.normal(size=(count, d))[labels] + noise * rng.normal(size=(n, d)), labels


def kernel_options(kernel):
    return {"kernel": kernel, "length_scale": None if kernel in ("cosine", "linear") else 2.5}


def clipped(X, **options):
    return np.maximum(similarity(X, **options), 0)


def cosines(X, items):
    """The rows of `clipped(X)` for a few items."""
    return np.maximum(1 - cdist(X[items], X, "cosine"), 0)


def value(K, items):
    return K[list(items)].max(axis=0, initial=0).sum()


def gains_in_order(K, picks, given=()):
    return np.diff([value(K, [*given, *picks[:size]]) for size in range(len(picks) + 1)])


def greedy(K, k, given=()):
    chosen = list(given)
    for _ in range(k):
        values = np.maximum(K, K[chosen].max(axis=0, initial=0)).sum(axis=1)
        values[chosen] = -1
        chosen.append(int(np.argmax(values > values.max() * (1 - 1e-12))))
    return chosen[len(given) :]


def random_constraints(n, seed):
    """Every constraint at once, and a function that says whether a set of picks meets them."""
    rng = np.random.default_rng(seed)
    given, exclude = np.split(rng.permutation(n)[: 2 + n // 4], [2])
    groups, costs = rng.integers(4, size=n), rng.integers(0, 10, n) / 10
    options = {"given": given, "exclude": exclude, "costs": costs, "budget": 1.75}
    options |= {"groups": groups, "max_per_group": {0: 2, 1: 3}}

    def allows(picks):
        counts = np.bincount(groups[[*given, *picks]], minlength=2)
        within_limits = counts[0] <= 2 and counts[1] <= 3 and costs[list(picks)].sum() <= 1.75
        fresh = set(picks).difference(given, exclude)
        return within_limits and len(fresh) == len(picks)

    return options, allows
