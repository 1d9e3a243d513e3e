"""Small set functions as tables, and the ratios written as their definitions."""

from itertools import combinations

import numpy as np
from hypothesis import strategies as st

import submodular as sm

seeds = st.integers(0, 2**32 - 1)


def subsets(items, most=None):
    items = list(items)
    sizes = range(len(items) + 1 if most is None else min(most, len(items)) + 1)
    return [subset for size in sizes for subset in combinations(items, size)]


class Table:
    """A set function that looks its value up by bit mask."""

    def __init__(self, values):
        self.values = np.asarray(values, float)
        self.n = len(values).bit_length() - 1

    def __call__(self, items):
        return self.values[sum(1 << int(item) for item in set(items))]

    def gain(self, item, items):
        return self([*items, item]) - self(items)

    def objective(self, **declared):
        return sm.SetFunction(self, self.n, **declared)

    def optimum(self, k, items=None):
        return max(map(self, subsets(range(self.n) if items is None else items, k)))


def tabulate(function, n):
    return Table([function([i for i in range(n) if mask >> i & 1]) for mask in range(2**n)])


@st.composite
def tables(draw, kinds=("any", "monotone", "power", "coverage"), largest=6):
    """Functions with F(∅) ≥ 0. All but "any" are monotone, and "coverage" is submodular."""
    n, rng = draw(st.integers(2, largest)), np.random.default_rng(draw(seeds))
    kind = draw(st.sampled_from(kinds))
    if kind == "any":
        return Table(rng.integers(0, 20, 2**n))
    if kind == "monotone":
        values = rng.integers(0, 4, 2**n).astype(float)
        for mask in range(1, 2**n):
            values[mask] += max(values[mask & ~(1 << i)] for i in range(n) if mask >> i & 1)
        return Table(values)
    weights = rng.integers(0, 9, (n, 5))
    if kind == "coverage":
        return tabulate(lambda items: weights[items].max(axis=0, initial=0).sum(), n)
    powers = rng.uniform(0.6, 1.4, 5)
    return tabulate(lambda items: (weights[items].sum(axis=0) ** powers).sum(), n)


def monotone_tables(largest=6):
    return tables(("monotone", "power", "coverage"), largest)


def least(quotients):
    return min((top / bottom for top, bottom in quotients if bottom > 1e-9), default=1.0)


def gamma_quotient(F, W, M):
    return sum(F.gain(v, W) for v in M), F([*W, *M]) - F(W)


def gamma(F, subset, size):
    return least(
        gamma_quotient(F, W, M)
        for W in subsets(subset)
        for M in subsets(set(range(F.n)) - set(W), size)
    )


def nested_gains(F):
    """F(v|U) and F(v|M) for every U ⊆ M and v ∉ M."""
    return [
        (F.gain(v, U), F.gain(v, M))
        for M in subsets(range(F.n))
        for U in subsets(M)
        for v in set(range(F.n)) - set(M)
    ]


def alpha(F):
    return least(nested_gains(F))


def curvature(F):
    return 1 - least(pair[::-1] for pair in nested_gains(F))
