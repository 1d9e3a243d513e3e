"""Awkward and bad input must fare as it does with the exact method."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dpp_greedy as dg
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import clustered
from tests.test_dpp_greedy.test_approximate.cases import (
    all_four,
    assert_true_gains,
    both,
    both_types,
    by_callback,
)


@all_four
@pytest.mark.parametrize(
    ("n", "k"), [(5, 9), (5, 5), (5, 0), (0, 3), (0, None), (1, 1), (1, 10**30), (150, 150)]
)
def test_edge_sizes_give_as_many_as_there_are(method, n, k):
    result = dg.greedy_map(dg.CosineKernel(clustered(0, n, 3), ridge=1e-3), k, method=method)
    assert len(set(result.indices.tolist()) & set(range(n))) == min(n, k or 0)
    assert (result.indices.dtype, result.gains.dtype) == (np.int64, np.float64)
    assert result.stop_reason == ("size" if k is not None and k <= n else "exhausted")


@all_four
@pytest.mark.parametrize(("form", "k"), [(np.array, None), (np.array, 0), (sparse.csr_array, 3)])
@pytest.mark.parametrize(
    "L",
    [
        [[1, 2], [2, 1]],
        [[1, 0], [0, -1]],
        [[1, 0, 0], [0, 1, 0]],
        [[2, 1], [0, 2]],
        [[2, 0], [np.nan, 2]],
        [[2, np.inf], [np.inf, 2]],
        [[1, 1j], [-1j, 1]],
    ],
)
def test_a_bad_matrix_gets_the_exact_methods_error(method, form, k, L):
    assert_same_error(form(np.array(L)), k, method)


def assert_same_error(L, k, method):
    with pytest.raises(ValueError, match=r"L |callable") as exact:
        dg.greedy_map(L, k)
    with pytest.raises(ValueError, match=re.escape(str(exact.value))):
        dg.greedy_map(L, k, method=method, rng=0)


@all_four
@pytest.mark.parametrize("wrap", [np.asarray, by_callback])
def test_a_negative_variance_is_refused(method, wrap):
    L = np.eye(400)
    L[:3, :3] = 9 * np.array([[1, 0.7, 0.7], [0.7, 1, -0.7], [0.7, -0.7, 1]])
    assert_same_error(wrap(L), 30, method)


@both
@pytest.mark.parametrize("wrap", [np.asarray, by_callback])
@pytest.mark.parametrize("value", [np.nan, np.inf, 3.0])
def test_a_bad_entry_in_a_picks_row_is_named(method, wrap, value):
    L = select_matrix(clustered(1, 600, 40))
    L[0, 0] = 2
    L[0, 500] = L[500, 0] = value
    assert_same_error(wrap(L), 40, method)


@both
@pytest.mark.parametrize("wrap", [np.asarray, by_callback])
def test_asymmetry_between_picks_is_named(method, wrap):
    L = select_matrix(clustered(1, 600, 40))
    L[0, 0], L[500, 500] = 3, 2
    L[500, 0] += 0.01
    assert_same_error(wrap(L), 40, method)


@all_four
@pytest.mark.parametrize(
    ("dtype", "n", "rank", "spread"),
    [
        ("f8", 40, 3, 2),
        ("f4", 40, 3, 0),
        ("f8", 1200, 3, 0),
        ("f4", 600, 40, 2),
        ("f8", 600, 40, 2),
    ],
)
def test_picks_stop_at_the_rank(method, dtype, n, rank, spread):
    rng = np.random.default_rng(2)
    X = rng.lognormal(0, spread, (n, 1)) * rng.normal(size=(n, rank)) @ rng.normal(size=(rank, 80))
    gram = (X @ X.T).astype(dtype)
    widened = dg.CallableKernel(gram.diagonal().astype(float), gram.__getitem__)
    for L in gram, widened, dg.LinearKernel(X.astype(dtype).astype(float)):
        result = dg.greedy_map(L, 70, method=method, rng=0)
        assert (len(result), result.stop_reason) == (rank, "rank")


@all_four
def test_an_all_ones_kernel_has_rank_one_and_a_zero_kernel_none(method):
    result = dg.greedy_map(np.ones((500, 500)), 4, method=method)
    assert (result.indices.tolist(), result.stop_reason) == ([0], "rank")
    assert dg.greedy_map(np.zeros((5, 5)), 4, method=method).indices.size == 0


@both
@pytest.mark.parametrize("ridge", [0, 1e-3])
@pytest.mark.parametrize(("points", "copies"), [(3, 4), (3, 2000), (40, 200)])
def test_one_of_each_point_comes_before_any_copy(method, ridge, points, copies):
    X = np.repeat(np.random.default_rng(3).normal(size=(points, 200)), copies, axis=0)
    result = dg.greedy_map(dg.CosineKernel(X, ridge=ridge), points, method=method, rng=0)
    assert sorted(result.indices // copies) == list(range(points))


@all_four
def test_zero_rows_come_last_and_quality_zero_never(method):
    X = clustered(4, 12, 3)
    X[[0, 4]] = 0
    picks = dg.greedy_map(dg.CosineKernel(X, ridge=1e-3), 12, method=method).indices
    assert picks[-2:].tolist() == [0, 4]
    kernel = dg.MatrixKernel(np.eye(4), quality=[0, 1e-300, 0, 1e300])
    assert dg.greedy_map(kernel, 4, method=method).indices.tolist() == [3, 1]


@all_four
@pytest.mark.parametrize("factor", [1e-250, 1e250])
def test_the_kernels_units_do_not_matter(method, factor):
    L = select_matrix(clustered(5, 800, 4), "rbf", 0.5)
    expected = dg.greedy_map(L, 80, method=method, rng=0).indices
    assert dg.greedy_map(factor * L, 80, method=method, rng=0).indices.tolist() == expected.tolist()


@all_four
def test_ill_conditioned_kernels_finish(method):
    basis = np.linalg.qr(np.random.default_rng(6).normal(size=(200, 200)))[0]
    graded = dg.greedy_map(basis * np.logspace(0, -14, 200) @ basis.T, 200, method=method, rng=0)
    assert len(graded) > 160
    assert np.isfinite(graded.value)
    L = basis[:, :5] @ basis[:, :5].T + 0.1 * np.eye(200)
    assert_true_gains(dg.greedy_map(L, 200, method=method, rng=0), L)


@both
@pytest.mark.parametrize("ridge", [1e-12, 1e-300])
def test_any_positive_ridge_gets_past_the_rank(method, ridge):
    kernel = dg.RBFKernel(clustered(7, 300, 2), ridge=ridge)
    result = dg.greedy_map(kernel, 250, method=method, rng=0)
    assert len(set(result.indices)) == 250
    assert np.isfinite(result.value)


@both
@pytest.mark.parametrize(
    "convert", [np.asfortranarray, pd.DataFrame, sparse.coo_matrix, lambda L: L.astype(np.float32)]
)
def test_every_container_gives_the_picks_of_its_values(method, convert):
    X = np.random.default_rng(8).integers(-9, 9, (200, 90)).astype(float)
    expected = dg.greedy_map(X @ X.T, 40, method=method, rng=0).indices.tolist()
    assert dg.greedy_map(convert(X @ X.T), 40, method=method, rng=0).indices.tolist() == expected


@pytest.mark.parametrize("method", ["partitioned", "batch"])
def test_a_budget_is_refused_by_name(method):
    with pytest.raises(ValueError, match=f"method='{method}' does not take costs and a budget"):
        dg.greedy_map(np.eye(3), 2, method=method, costs=[1, 1, 1], budget=2)


@both
def test_picks_that_cannot_fit_are_refused_with_their_size(method):
    kernel = dg.RBFKernel(np.arange(1e6)[:, None], 1.0, ridge=1e-3)
    with pytest.raises(MemoryError, match=r"900,000 picks needs 12,960.0 GB.*lower k"):
        dg.greedy_map(kernel, 900_000, method=method)


@both_types
@pytest.mark.parametrize(
    "options",
    [
        {"partitions": 0},
        {"leaders": 2.5},
        {"reserve": True},
        {"redeal": -1},
        {"max_loss": np.nan},
        {"cg_tolerance": "small"},
        {"group_count": 5},
    ],
)
def test_a_bad_parameter_is_named(make, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        make(**options)


def test_a_batch_must_fit_its_shortlist_and_that_the_reserve():
    with pytest.raises(ValueError, match=r"size \(21\) must be at most leaders \(20\)"):
        dg.Batch(size=21)
    with pytest.raises(ValueError, match=r"leaders \(20\) must be at most reserve \(10\)"):
        dg.Batch(reserve=10)


@pytest.mark.parametrize("method", ["fast", dg.Batch, None])
def test_an_unknown_method_lists_the_choices(method):
    with pytest.raises(ValueError, match="'exact', 'partitioned', 'batch'"):
        dg.greedy_map(np.eye(2), method=method)


@both_types
@pytest.mark.parametrize("options", [{"reserve": 30}, {"max_loss": 1}, {"redeal": 1}])
def test_a_published_method_refuses_our_own_parameters(make, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is not a parameter"):
        make.published(**options)
