"""Awkward and bad input, at every entry point."""

import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import dpp_greedy as dg
from submodular.core.native.compiling import jit
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import (
    assert_greedy,
    assert_greedy_by_elimination,
    by_cosine,
    clustered,
)

pytestmark = pytest.mark.usefixtures("each_route")
ENTRY_POINTS = {
    "select": dg.select,
    "cosine": by_cosine,
    "rbf": lambda X, k, **options: dg.select(X, k, kernel="rbf", **options),
    "greedy_map": lambda X, k, **options: dg.greedy_map(
        dg.CosineKernel(X, ridge=1e-3), k, **options
    ),
    "rerank": lambda X, k, **options: dg.rerank(X, np.arange(len(X)), k, **options),
    "top_k": lambda X, k, **options: dg.rerank(X, np.arange(len(X)), k, diversity=0, **options),
    "window": lambda X, k, **options: dg.rerank(X, np.arange(len(X)), k, window=2, **options),
    "many": lambda X, k, **options: dg.rerank_many([X], [np.arange(len(X))], k, **options)[0],
}
everywhere = pytest.mark.parametrize("choose", ENTRY_POINTS.values(), ids=ENTRY_POINTS)


@everywhere
@pytest.mark.parametrize(("n", "k"), [(5, 9), (5, 5), (5, 0), (0, 3), (0, 0), (1, 1), (1, 10**30)])
def test_edge_sizes_give_as_many_as_there_are(choose, n, k):
    result = choose(clustered(0, n, 3), k)
    assert len(set(result.indices.tolist()) & set(range(n))) == len(result.gains) == min(n, k)
    assert (result.indices.dtype, result.gains.dtype) == (np.int64, np.float64)
    assert result.stop_reason == ("size" if k <= n else "exhausted")
    assert result.upper_bound is None


@everywhere
@pytest.mark.parametrize("k", [-1, 2.5, True, "3"])
def test_k_must_be_a_count(choose, k):
    with pytest.raises((TypeError, ValueError), match="k must be"):
        choose(np.eye(3), k)


@everywhere
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n", [20, 3000])
def test_the_first_row_that_is_not_finite_is_named(choose, value, n):
    X = clustered(1, n, 40)
    X[[17, 19], 2] = value
    with pytest.raises(ValueError, match=r"(X|embeddings) has a NaN or infinite value in row 17"):
        choose(X, 1)


@everywhere
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.eye(3, dtype=complex), "complex"),
        (np.ones(3), "must be 2-D"),
        (np.ones((3, 0)), "at least one column"),
        ([[1, 2], [3]], "rectangular"),
        ([["1", "2"]], "text"),
        ([[1, 2], [3, None]], "row 1"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": pd.array([1, None], "Int64")}), "row 1"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "masked value in row 1"),
    ],
)
def test_data_that_is_no_table_of_real_numbers_is_refused(choose, X, message):
    with pytest.raises(ValueError, match=message):
        choose(X, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gaussian"}, "kernel must be one of 'auto', 'cosine'"),
        ({"kernal": "rbf"}, "kernal"),
        ({"kernel": "cosine", "length_scale": 2}, "length_scale applies to"),
        ({"kernel": "rbf", "length_scale": 0}, "length_scale must be positive"),
        ({"ridge": -1}, "ridge must be"),
        ({"ridge": np.nan}, "ridge must be finite"),
        ({"quality": [1, 2]}, "quality must have one value for each of the 3"),
        ({"quality": [1, np.nan, 1]}, "quality .* row 1"),
        ({"quality": [1, 1, -1]}, "quality .* row 2"),
        ({"given": [3]}, "given holds index 3"),
        ({"exclude": [-1]}, "exclude holds index -1"),
        ({"exclude": [True, False, True]}, "flatnonzero"),
        ({"given": [0.5]}, "given must hold integer"),
        ({"progress": "yes"}, "progress must be"),
        ({"refine": "no"}, "refine must be"),
        ({"device": "tpu"}, "device must be one of"),
        ({"groups": [0, 1, 2]}, "passed together"),
        ({"groups": [0, None, 2], "max_per_group": 1}, "missing label in row 1"),
        ({"costs": [1, 1, 1], "budget": 2, "ridge": 0}, "budget needs ridge"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dg.select(np.eye(3), 2, **options)


def test_an_unknown_method_lists_the_choices():
    with pytest.raises(ValueError, match="method must be one of 'exact'"):
        dg.greedy_map(np.eye(2), method="fast")


@everywhere
def test_asking_for_a_gpu_never_falls_back(choose, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="cuda"):
        choose(np.eye(3), 1, device="cuda")


def unsorted_with_duplicates(X):
    rows, columns = np.nonzero(X[:, ::-1])
    halves = X[:, ::-1][rows, columns].repeat(2) / 2
    starts = 2 * np.searchsorted(rows, np.arange(len(X) + 1))
    return sparse.csr_matrix((halves, (X.shape[1] - 1 - columns).repeat(2), starts), X.shape)


def snapshot(data):
    return pickle.dumps(data if sparse.issparse(data) else np.asarray(data).tolist())


def frozen(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        frozen,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.uint16),
        lambda X: X.astype(np.longdouble),
        lambda X: X.astype(int).tolist(),
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "Int64"}),
        lambda X: pd.Series(list(X)),
        lambda X: pl.DataFrame(X, orient="row"),
        sparse.coo_matrix,
        sparse.csc_array,
        sparse.lil_array,
        sparse.dok_array,
        sparse.bsr_array,
        unsorted_with_duplicates,
    ],
)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_container_gives_the_picks_of_its_values(convert, kernel):
    X = np.random.default_rng(2).integers(0, 9, (60, 7)).astype(float)
    data = convert(X)
    before = snapshot(data)
    result = dg.select(data, 12, kernel=kernel)
    assert result.indices.tolist() == dg.select(X, 12, kernel=kernel).indices.tolist()
    assert snapshot(data) == before


def test_booleans_count_as_zero_and_one():
    X = np.random.default_rng(3).random((60, 25)) < 0.4
    assert_greedy(by_cosine(X, 12), select_matrix(X))


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    X = torch.randn(50, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    for tensor in X, X.bfloat16():
        assert_greedy(by_cosine(tensor, 8), select_matrix(tensor.detach().double().numpy()))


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
@pytest.mark.parametrize("seed", range(10))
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


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("k", [None, 0, 1, 2])
@pytest.mark.parametrize(
    ("L", "message"),
    [
        ([[1, 2], [2, 1]], "not positive semidefinite"),
        ([[1, 0], [0, -1]], "diagonal is negative in row 1"),
        ([[1, 0, 0], [0, 1, 0]], "must be a square matrix"),
        ([[2, 1], [0, 2]], "not symmetric"),
        ([[2, 0], [np.nan, 2]], "NaN or infinite value in row 1"),
        ([[2, 0], [0, np.inf]], "NaN or infinite value in row 1"),
        ([[1, 1j], [-1j, 1]], "complex"),
    ],
)
def test_a_matrix_that_is_no_kernel_is_refused(L, message, k, form):
    with pytest.raises(ValueError, match=message):
        dg.greedy_map(form(np.array(L)), k)


@pytest.mark.parametrize("solver", [dg.greedy_map, dg.pivoted_cholesky])
def test_a_negative_variance_is_refused(solver):
    L = np.array([[1, 0.7, 0.7], [0.7, 1, -0.7], [0.7, -0.7, 1]])
    with pytest.raises(ValueError, match="not positive semidefinite: row 2"):
        solver(L, 3 if solver is dg.greedy_map else 2)


@pytest.mark.parametrize(
    "wrap", [np.asarray, lambda K: dg.CallableKernel(K.diagonal(), K.__getitem__)]
)
def test_the_rows_of_a_large_kernels_picks_are_checked(wrap):
    L = select_matrix(clustered(12, 1500, 40))
    first, second = dg.greedy_map(L, 2).indices
    broken = L.copy()
    broken[first, 1400] = broken[1400, first] = np.nan
    with pytest.raises(ValueError, match=f"NaN or infinite value in row {first}"):
        dg.greedy_map(wrap(broken), 30)
    L[second, first] += 0.01
    with pytest.raises(ValueError, match="not symmetric"):
        dg.greedy_map(wrap(L), 30)


def test_a_float32_gram_matrix_is_valid_even_when_widened():
    X = np.random.default_rng(13).normal(size=(600, 50)).astype(np.float32)
    gram = X @ X.T
    assert np.linalg.eigvalsh(gram.astype(float))[0] < 0
    assert len(dg.greedy_map(gram, 100)) == 50
    assert (
        len(dg.greedy_map(dg.CallableKernel(gram.diagonal().astype(float), gram.__getitem__), 100))
        == 50
    )
    assert (
        dg.greedy_map(gram.astype(float), 100).indices[:50].tolist()
        == dg.greedy_map(gram, 50).indices.tolist()
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (lambda i: np.ones(2), r"row\(0\) must have one value for each"),
        (lambda i: np.full(3, 0.5), "but diagonal gives"),
    ],
)
def test_a_callback_that_contradicts_its_diagonal_is_refused(row, message):
    with pytest.raises(ValueError, match=message):
        dg.greedy_map(dg.CallableKernel(np.ones(3), row), 2)


def peak_memory(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sparse_text_features_stay_sparse():
    X = sparse.random_array((1200, 25_000), density=0.002, rng=0, format="csr")
    assert peak_memory(lambda: by_cosine(X, 1000)) < 30e6
    unit = sparse.diags_array(1 / sparse.linalg.norm(X, axis=1)) @ X
    L = (unit @ unit.T).toarray() + 1e-3 * np.eye(1200)
    assert_greedy_by_elimination(by_cosine(X, 1000), L)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_cosine_selection_neither_copies_the_data_nor_stores_a_factor(dtype, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    X = np.random.default_rng(14).standard_normal((40_000, 128), np.float32).astype(dtype)
    assert peak_memory(lambda: by_cosine(X, 100)) < 130 * len(X)


def test_a_factor_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"1,000,000 × 900,000 .* 7,200.0 GB.*lower k"):
        dg.pivoted_cholesky(dg.RBFKernel(np.arange(1e6)[:, None]), 900_000)
    with pytest.raises(MemoryError, match=r"900,000 × 900,000 .* 12,960.0 GB.*lower k"):
        dg.select(np.arange(1e6)[:, None], 900_000, kernel="rbf")


def test_a_posterior_covariance_with_rounding_at_its_observed_points_is_valid():
    result = dg.pivoted_cholesky([[1, 1e-17], [1e-17, 0]], 1)
    assert result.variances.tolist() == [0, 0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_hot_rows_get_distinct_fingerprints(form):
    codes = np.unique(np.random.default_rng(15).integers(5, size=(3000, 10)), axis=0)
    rows = dg.LinearKernel(form(np.eye(5)[codes].reshape(len(codes), -1))).rows
    fingerprint = jit(lambda rows, item: rows.fingerprint(item))
    assert len({fingerprint(rows, item) for item in range(len(codes))}) == len(codes)


@pytest.mark.parametrize(
    "change",
    [[(3, 17, -1)], [(3, 17, 0.5)], [(3, 17, -1), (4, 16, -1)], [(1, 2, 2), (2, 3, 2), (3, 1, 2)]],
)
def test_a_small_matrix_is_checked_whole(change):
    L = 0.25 + np.eye(20)
    for row, column, factor in change:
        L[row, column] *= factor
    with pytest.raises(ValueError, match="not symmetric"):
        dg.greedy_map(L, 1)
