"""Random pivots, and the tolerance."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import chisquare

import dpp_greedy as dg
from tests.reference import similarity
from tests.test_dpp_greedy.exactness import clustered

each_kind = pytest.mark.parametrize("pivots", ["greedy", "random"])
POINTS = np.random.default_rng(0).random((700, 2))


def conditional(L, chosen):
    return L - L[:, chosen] @ np.linalg.solve(L[np.ix_(chosen, chosen)], L[chosen])


def test_blocks_of_random_pivots_follow_the_law_of_one_at_a_time():
    kernel = dg.RBFKernel(POINTS[:5], 0.5, quality=[1, 2, 1, 1.5, 1], ridge=0.05)
    L, rng, draws = kernel.block(), np.random.default_rng(0), 700

    def chance(order):
        left = [conditional(L, [0, *order[:step]]).diagonal()[1:] for step in range(len(order))]
        return np.prod(
            [each[item - 1] / each.sum() for each, item in zip(left, order, strict=True)]
        )

    seen = Counter(
        tuple(dg.pivoted_cholesky(kernel, 2, pivots="random", given=[0], rng=rng))
        for _ in range(draws)
    )
    orders = list(permutations(range(1, 5), 2))
    assert chisquare([seen[o] for o in orders], [draws * chance(o) for o in orders]).pvalue > 1e-3


@each_kind
@pytest.mark.parametrize(
    "wrap", [dg.MatrixKernel, lambda K, **o: dg.CallableKernel(K.diagonal(), K.__getitem__, **o)]
)
def test_the_factor_is_the_nystrom_approximation(pivots, wrap, engine):
    quality = np.random.default_rng(1).uniform(0.5, 2, 700)
    kernel = wrap(similarity(POINTS, "matern32", 0.2), quality=quality, ridge=0.01)
    result = dg.pivoted_cholesky(kernel, 150, pivots=pivots, given=[5], exclude=range(6, 99), rng=0)
    chosen, L = [5, *result], kernel.block()
    assert (len(set(chosen)), result.stop_reason) == (151, "size")
    assert not set(chosen) & set(range(6, 99))
    lower = np.linalg.cholesky(L[np.ix_(chosen, chosen)])
    np.testing.assert_allclose(result.factor, np.linalg.solve(lower, L[chosen]).T, atol=1e-9)
    np.testing.assert_allclose(result.variances, conditional(L, chosen).diagonal(), atol=1e-9)
    np.testing.assert_allclose(result.gains, 2 * np.log(lower.diagonal()[1:]), atol=1e-9)


@each_kind
@pytest.mark.parametrize("tolerance", [1, 0.1, 1e-6])
def test_the_tolerance_stops_at_the_first_pivot_that_meets_it(pivots, tolerance):
    kernel = dg.RBFKernel(POINTS, 0.1, quality=np.linspace(1e10, 3e10, 700))
    result = dg.pivoted_cholesky(kernel, pivots=pivots, tolerance=tolerance, rng=0)
    goal, left = tolerance * kernel.diagonal().sum(), result.variances.sum()
    assert (result.stop_reason, result.factor.shape[1]) == ("tolerance", len(result))
    assert left <= goal
    assert tolerance == 1 or goal < left + np.square(result.factor[:, -1]).sum()
    np.testing.assert_allclose(kernel.diagonal().sum() - np.square(result.factor).sum(), left)


@each_kind
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_without_k_the_run_stops_at_the_rank(pivots, scale):
    X = clustered(0, 400, 7)
    result = dg.pivoted_cholesky(scale * X @ X.T, pivots=pivots, rng=0)
    assert (len(result), result.stop_reason) == (7, "rank")
    np.testing.assert_allclose(result.factor @ result.factor.T / scale, X @ X.T, atol=1e-9)


@each_kind
def test_the_factor_stays_accurate_down_to_the_numerical_rank(pivots):
    result = dg.pivoted_cholesky(dg.RBFKernel(POINTS, 0.5), pivots=pivots, rng=0)
    error = result.factor @ result.factor.T - similarity(POINTS, "rbf", 0.5)
    assert np.abs(error).max() < 1e-9


@each_kind
def test_a_given_item_that_is_explained_has_a_column_of_zeros(pivots):
    X = np.array([[1.0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 1, 1]])
    result = dg.pivoted_cholesky(X @ X.T, 1, pivots=pivots, given=[0, 1, 2], rng=0)
    np.testing.assert_allclose(result.factor, np.insert(X, 1, 0, axis=1))


def test_random_pivots_are_not_drawn_to_outliers():
    rng = np.random.default_rng(0)
    kernel = dg.RBFKernel(np.vstack([POINTS, rng.uniform(5, 500, (40, 2))]), 0.3)
    greedy, random = (
        dg.pivoted_cholesky(kernel, 40, pivots=p, rng=0) for p in ("greedy", "random")
    )
    assert random.variances.sum() < 0.2 * greedy.variances.sum()


@pytest.mark.parametrize(
    ("L", "options", "message"),
    [
        (np.eye(2), {"pivots": "best"}, "pivots must be one of 'greedy', 'random'"),
        (np.eye(2), {"tolerance": -1}, "tolerance must be in"),
        ([[1, 0.7, 0.7], [0.7, 1, -0.7], [0.7, -0.7, 1]], {}, "not positive semidefinite"),
        ([[1, 0.5], [0.1, 1]], {}, "not symmetric"),
        (np.where(np.eye(300), 1, np.nan), {}, "NaN"),
    ],
)
def test_bad_input_is_refused(L, options, message):
    with pytest.raises(ValueError, match=message):
        dg.pivoted_cholesky(L, **{"pivots": "random", "rng": 0} | options)


@each_kind
def test_a_callback_is_asked_once_for_each_pivots_row(pivots):
    K, asked = similarity(POINTS, "matern32", 0.5), []
    kernel = dg.CallableKernel(K.diagonal(), lambda item: asked.append(item) or K[item])
    assert dg.pivoted_cholesky(kernel, 20, pivots=pivots).indices.tolist() == asked
    assert pivots == "random" or asked == dg.greedy_map(K, 20).indices.tolist()
