"""What a NumPy user would write in place of `submodular`.

An objective is `(n, gains, add)`, where `gains` takes an index, an index array or a slice.
An optimiser returns the value that it reached.
"""

import heapq
import itertools
import math

import numpy as np
from scipy.sparse import csr_array, issparse

EVERY = slice(None)


def cosines(X):
    if issparse(X):
        unit = csr_array(X.multiply(1 / np.sqrt(X.multiply(X).sum(axis=1)).reshape(-1, 1)))
        return (unit @ unit.T).toarray()
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    return unit @ unit.T


def rbf(X, length_scale):
    X = (X - X.mean(axis=0)) / length_scale
    half_squares, S = (X * X).sum(axis=1) / 2, X @ X.T
    S -= half_squares
    S -= half_squares[:, None]
    return np.exp(S, out=S)


def by_columns(X, rise, combine):
    """A sum over columns, each of which keeps one number."""
    held = np.zeros(X.shape[1], X.dtype if X.dtype.kind == "f" else float)
    if not issparse(X):
        return (
            len(X),
            lambda items: rise(X[items], held).sum(axis=-1),
            lambda item: combine(held, X[item], out=held),
        )

    def row(item):
        span = slice(X.indptr[item], X.indptr[item + 1])
        return X.data[span], X.indices[span]

    def gains(item):
        if item is EVERY:
            return csr_array((rise(X.data, held[X.indices]), X.indices, X.indptr)).sum(axis=1)
        values, columns = row(item)
        return rise(values, held[columns]).sum()

    def add(item):
        values, columns = row(item)
        held[columns] = combine(held[columns], values)

    return X.shape[0], gains, add


def facility(S):
    return by_columns(S, lambda rows, best: np.maximum(rows - best, 0), np.maximum)


def features(X):
    return by_columns(X, lambda rows, totals: np.sqrt(totals + rows) - np.sqrt(totals), np.add)


def chances(P):
    missing = np.ones(P.shape[1], P.dtype)
    return (
        len(P),
        lambda items: P[items] @ missing,
        lambda item: np.multiply(missing, 1 - P[item], out=missing),
    )


def sets(covers):
    covered = set()
    return (
        len(covers),
        lambda item: list(map(len, covers)) if item is EVERY else len(covers[item] - covered),
        lambda item: covered.update(covers[item]),
    )


def cut(S, penalty=1):
    """For symmetric similarities that are not negative."""
    gains = S.sum(axis=1) - penalty * S.diagonal()

    def add(item):
        if issparse(S):
            span = slice(S.indptr[item], S.indptr[item + 1])
            gains[S.indices[span]] -= 2 * penalty * S.data[span]
        else:
            gains[:] -= 2 * penalty * S[item]

    return len(gains), gains.__getitem__, add


def regression(X, y):
    X, y = X - X.mean(axis=0), y - y.mean()
    left, products, basis = np.einsum("ij,ij->j", X, X), y @ X / np.linalg.norm(y), []

    def add(item):
        row = X[:, item] @ X
        if basis:
            earlier = np.array(basis)
            row -= earlier[:, item] @ earlier
        basis.append(row / math.sqrt(left[item]))
        products[:] -= products[item] / math.sqrt(left[item]) * basis[-1]
        left[:] = np.maximum(left - basis[-1] ** 2, 1e-12)

    return len(left), lambda items: products[items] ** 2 / left[items], add


def design(X):
    covariance, variances = np.eye(X.shape[1]), np.einsum("ij,ij->i", X, X)
    numerators = variances.copy()

    def add(item):
        u = covariance @ X[item] / math.sqrt(1 + variances[item])
        along = X @ u
        numerators[:] -= along * (X @ (2 * covariance @ u - (u @ u) * u))
        variances[:] -= along**2
        covariance[:] -= np.outer(u, u)

    return len(X), lambda items: numerators[items] / (1 + variances[items]), add


def log_det(L, k, scores=0):
    residuals, factor, steps = L.diagonal().copy(), np.empty((k, len(L))), itertools.count()

    def add(item):
        step = next(steps)
        factor[step] = (L[item] - factor[:step, item] @ factor[:step]) / math.sqrt(residuals[item])
        residuals[:] = np.maximum(residuals - factor[step] ** 2, 1e-300)

    return len(L), lambda items: (np.log(residuals) + scores)[items], add


def greedy(objective, k, choose=None):
    n, gains, add = objective
    barred, value = np.zeros(n), 0.0
    for _ in range(k):
        current = gains(EVERY) + barred
        item = current.argmax() if choose is None else choose(current)
        value += current[item]
        barred[item] = -np.inf
        add(item)
    return value


def lazy(objective, k, costs=None, budget=math.inf):
    n, gains, add = objective
    costs = np.ones(n) if costs is None else costs
    heap = list(zip((-(gains(EVERY) / costs)).tolist(), range(n), itertools.repeat(0)))
    heapq.heapify(heap)
    size, value = 0, 0.0
    while heap and size != k:
        rank, item, step = heapq.heappop(heap)
        if costs[item] > budget:
            continue
        if step < size:
            heapq.heappush(heap, (-float(gains(item) / costs[item]), item, size))
            continue
        add(item)
        size, value, budget = size + 1, value - rank * costs[item], budget - costs[item]
    return value


def stochastic(objective, k):
    (n, gains, add), rng = objective, np.random.default_rng(0)
    free, value = np.ones(n, bool), 0.0
    for _ in range(k):
        sample = rng.integers(n, size=math.ceil(n / k * math.log(100)))
        current = np.where(free[sample], gains(sample), -np.inf)
        item = sample[current.argmax()]
        free[item], value = False, value + current.max()
        add(item)
    return value


def random_greedy(objective, k):
    rng = np.random.default_rng(0)
    return greedy(objective, k, lambda gains: np.argpartition(-gains, k)[rng.integers(k)])


def double_cut(S):
    # A cut's gain on dropping an item is its gain on adding it to the other side.
    (n, keep_gains, keep), (_, drop_gains, drop), value = cut(S), cut(S), 0.0
    for item, draw in enumerate(np.random.default_rng(0).random(n).tolist()):
        for_it, against = max(keep_gains(item), 0), max(drop_gains(item), 0)
        if draw * (for_it + against) <= for_it:
            value += keep_gains(item)
            keep(item)
        else:
            drop(item)
    return value


def bound(objective, k):
    """The least, over greedy's prefixes, of the value plus the k largest gains."""
    (_, gains, add), value, least = objective, 0.0, math.inf
    for _ in range(k + 1):
        current = gains(EVERY)
        least = min(least, value + np.partition(current, -k)[-k:].sum())
        value += current.max()
        add(current.argmax())
    return least


def features_curvature(X):
    totals = X.sum(axis=0)
    last = (np.sqrt(totals) - np.sqrt(np.maximum(totals - X, 0))).sum(axis=1)
    return 1 - (last / np.sqrt(X).sum(axis=1)).min()
