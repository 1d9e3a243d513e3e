"""Copies, zeros, low rank and extreme units, which rounding must not decide."""

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import (
    assert_greedy,
    assert_greedy_by_elimination,
    by_cosine,
    clustered,
)
from tests.test_dpp_greedy.test_greedy.test_inputs import ENTRY_POINTS, everywhere

pytestmark = pytest.mark.usefixtures("each_route")


@everywhere
@pytest.mark.parametrize("copies", [4, 2000])
def test_one_of_each_point_comes_before_any_copy(choose, copies):
    X = np.repeat([[1.0, 0.2], [0.1, 1], [-1, 1]], copies, axis=0)
    result = choose(X, 5)
    assert len(set(result.indices)) == 5
    if choose is not ENTRY_POINTS["top_k"]:
        assert sorted(result.indices[:3] // copies) == [0, 1, 2]


@pytest.mark.parametrize("kernel", ["cosine", "linear", "rbf"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_quality_lets_a_copy_jump_the_queue(kernel, form):
    X = clustered(4, 30, 3)
    X[:2] = [[1, 0.0, 2], [1, -0.0, 2]]
    quality = np.r_[1e30, 1e30, np.ones(28)]
    picks = dg.select(form(X), 30, kernel=kernel, quality=quality).indices
    assert (picks[0], picks[-1]) == (0, 1)
    assert dg.select(form(X), 29, kernel=kernel, quality=quality, given=[1]).indices[-1] == 0


def test_zero_rows_come_last_under_cosine():
    X = clustered(5, 12, 3)
    X[[0, 4]] = 0
    assert by_cosine(X, 12).indices[-2:].tolist() == [0, 4]


@pytest.mark.parametrize("kernel", ["cosine", "linear", "rbf"])
def test_data_that_is_all_zero(kernel):
    assert dg.select(np.zeros((4, 2)), 3, kernel=kernel).indices.tolist() == [0, 1, 2]


def test_quality_zero_is_never_chosen():
    result = by_cosine(np.eye(4), 4, quality=[0, 1e-300, 0, 1e300])
    assert (result.indices.tolist(), result.stop_reason) == ([3, 1], "exhausted")
    assert len(by_cosine(np.eye(2), 1, quality=[0, 0])) == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [40, 1500])
@pytest.mark.parametrize("spread", [0, 2])
def test_greedy_map_stops_at_the_rank(dtype, n, spread):
    rng = np.random.default_rng(6)
    X = (
        rng.lognormal(0, spread, (n, 1)) * rng.normal(size=(n, 3)) @ rng.normal(size=(3, 20))
    ).astype(dtype)
    for L in X @ X.T, dg.LinearKernel(X), dg.CosineKernel(X):
        result = dg.greedy_map(L, 10)
        assert (len(result), result.stop_reason) == (3, "rank")
    assert by_cosine(X, 10, ridge=0).stop_reason == "rank"
    assert_greedy(by_cosine(X, 10), select_matrix(X))


@pytest.mark.parametrize("d", [80, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_in_long_float32_sums_is_not_rank(seed, d):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(700, 3)) @ rng.normal(size=(3, d))).astype(np.float32)
    assert len(dg.greedy_map(X @ X.T, 70)) == 3


def test_an_all_ones_kernel_has_rank_one():
    result = dg.greedy_map(np.ones((6, 6), int), 4)
    assert (result.indices.tolist(), result.stop_reason) == ([0], "rank")


@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
@pytest.mark.parametrize("ridge", [1e-12, 1e-18, 1e-300])
def test_any_positive_ridge_gets_past_the_rank(kernel, ridge):
    result = dg.select(clustered(7, 300, 2), 250, kernel=kernel, ridge=ridge)
    assert len(set(result.indices)) == 250
    assert np.isfinite(result.value)


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_the_kernels_units_do_not_matter(factor):
    L = select_matrix(clustered(8, 200, 2), "rbf", 0.1)
    assert dg.greedy_map(factor * L, 60).indices.tolist() == dg.greedy_map(L, 60).indices.tolist()


@pytest.mark.parametrize("factor", [1e-9, 1e9, 2.0**-120, 2.0**120])
@pytest.mark.parametrize("kernel", ["cosine", "linear", "rbf"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_datas_units_do_not_matter(factor, kernel, dtype):
    X = clustered(9, 200, 5).astype(dtype)
    expected = dg.select(X, 12, kernel=kernel).indices
    assert dg.select(X * dtype(factor), 12, kernel=kernel).indices.tolist() == expected.tolist()


def test_float32_coordinates_far_from_the_origin():
    X = (np.random.default_rng(10).random((500, 2)) + 1e4).astype(np.float32)
    result = dg.select(X, 25, kernel="rbf", length_scale=0.2)
    assert_greedy(result, select_matrix(X, "rbf", 0.2))


def test_ill_conditioned_kernels_finish():
    basis = np.linalg.qr(np.random.default_rng(11).normal(size=(80, 80)))[0]
    graded = dg.greedy_map(basis * np.logspace(0, -14, 80) @ basis.T, 80)
    assert len(graded) > 65
    assert np.isfinite(graded.value)
    L = basis[:, :5] @ basis[:, :5].T + 0.1 * np.eye(80)
    assert_greedy_by_elimination(dg.greedy_map(L, 80), L)


def test_a_tiny_diagonal_entry_is_not_rounding():
    assert dg.greedy_map(np.diag([1e-40, 1.0]), 2).indices.tolist() == [1, 0]
