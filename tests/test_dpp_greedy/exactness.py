"""Hold a selection against brute-force greedy, step by step."""

import numpy as np
import pytest

import dpp_greedy as dg
from tests.reference import log_det_gains


def assert_greedy(result, L, *, given=(), allowed=None, bonus=0.0, scale=1.0, tolerance=1e-8):
    """Each pick's gain is the best among `allowed(chosen)`, and is the gain that was reported."""
    chosen = list(given)
    for item, reported in zip(result.indices.tolist(), result.gains, strict=True):
        gains = bonus + scale * log_det_gains(L, chosen)
        if allowed is not None:
            gains[~allowed(chosen)] = -np.inf
        assert gains[item] >= gains.max() - tolerance
        assert reported == pytest.approx(gains[item], abs=tolerance)
        chosen.append(item)
    assert result.value == pytest.approx(result.gains.sum())


def assert_greedy_by_elimination(result, L, tolerance=1e-8):
    """The same by Gaussian elimination, for runs too long for a determinant per item."""
    columns, residual = np.empty((len(result.indices), len(L))), L.diagonal().copy()
    for step, item in enumerate(result.indices):
        assert np.log(residual[item] / residual.max()) >= -tolerance
        assert result.gains[step] == pytest.approx(np.log(residual[item]), abs=tolerance)
        columns[step] = (L[item] - columns[:step, item] @ columns[:step]) / np.sqrt(residual[item])
        residual -= columns[step] ** 2
        residual[item] = -np.inf


def by_cosine(X, k, **options):
    return dg.select(X, k, kernel="cosine", **options)


def clustered(seed, n, d):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(7, d))[rng.integers(7, size=n)] + 0.4 * rng.normal(size=(n, d))
