import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import dpp_greedy as dg
from dpp_greedy.greedy.in_memory import InMemory
from tests.reference import select_matrix, similarity
from tests.test_dpp_greedy.exactness import (
    assert_greedy,
    assert_greedy_by_elimination,
    by_cosine,
    clustered,
)

pytestmark = pytest.mark.usefixtures("each_route")
seeds = st.integers(0, 2**32 - 1)
FORMS = {
    "float64": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "sparse": lambda X: sparse.csr_array(X * (abs(X) > 0.2)),
}


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def length_for(kernel):
    return None if kernel in ("cosine", "linear") else 2.5


@pytest.mark.parametrize(
    ("kernel", "form"),
    [(kernel, form) for kernel in ("cosine", "rbf") for form in FORMS]
    + [
        ("linear", "float32"),
        ("linear", "sparse"),
        ("matern32", "float64"),
        ("matern52", "float32"),
    ],
)
@settings(max_examples=5)
@given(seeds, st.sampled_from([9, 150, 1500]), st.sampled_from([6, 19, 70]), st.booleans())
def test_select_makes_greedy_picks(kernel, form, seed, n, d, weighted):
    X = FORMS[form](clustered(seed, n, d))
    quality = np.random.default_rng(seed).lognormal(0, 0.1, n) if weighted else None
    result = dg.select(X, 14, kernel=kernel, length_scale=length_for(kernel), quality=quality)
    assert len(result) == min(n, 14)
    assert_greedy(result, select_matrix(dense(X), kernel, 2.5, quality))


@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
def test_the_largest_size_above_takes_several_sweeps(kernel, monkeypatch, by_sweeps):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    sweeps, sweep = [], InMemory.sweep
    monkeypatch.setattr(InMemory, "sweep", lambda self: sweeps.append(1) or sweep(self))
    dg.select(clustered(0, 1500, 19), 14, kernel=kernel, quality=np.ones(1500))
    assert len(sweeps) >= 3


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        np.asfortranarray,
        sparse.csc_array,
        lambda K: K.astype(np.float32),
        lambda K: dg.CallableKernel(K.diagonal(), K.__getitem__),
    ],
)
@settings(max_examples=5)
@given(seeds, st.sampled_from([5, 90, 1500]))
def test_greedy_map_makes_greedy_picks(wrap, seed, n):
    X = clustered(seed, n, 12)
    K = X @ X.T
    K = np.round(K * similarity(X, "rbf", 2.0) + np.eye(n), 3).astype(np.float32).astype(float)
    few, many = dg.greedy_map(wrap(K), 20), dg.greedy_map(wrap(K), 70)
    assert_greedy(few, K)
    assert_greedy_by_elimination(many, K)


def test_a_float16_matrix_is_read_as_its_values(by_sweeps):
    K = (similarity(clustered(0, 1200, 30)) + np.eye(1200)).astype(np.float16)
    assert_greedy(dg.greedy_map(K, 10), K.astype(float))


@pytest.mark.parametrize(
    ("kernel", "d", "form"),
    [
        ("cosine", 5, "float64"),
        ("cosine", 12, "float16"),
        ("linear", 40, "float32"),
        ("matern52", 2, "float32"),
    ],
)
def test_picks_stay_exact_far_past_the_rank(kernel, d, form):
    X = FORMS[form](np.random.default_rng(1).normal(size=(1600, d)))
    result = dg.select(X, 700, kernel=kernel, length_scale=length_for(kernel))
    assert len(result) == 700
    assert_greedy_by_elimination(result, select_matrix(X, kernel, 2.5))


@pytest.mark.parametrize(
    ("kernel", "form", "scale"),
    [("cosine", "float16", 1), ("cosine", "float32", 1e-20), ("linear", "float64", 1e25)],
)
def test_picks_stay_exact_when_many_long_rows_take_many_picks_at_once(kernel, form, scale):
    X = FORMS[form](scale * np.random.default_rng(3).normal(size=(1500, 405)))
    result = dg.select(X, 150, kernel=kernel)
    assert_greedy_by_elimination(result, select_matrix(X, kernel))


def test_float32_screening_tells_apart_items_closer_than_its_own_rounding():
    rng = np.random.default_rng(2)
    X = (
        rng.normal(size=(30, 600)).repeat(60, axis=0) * (1 + 2e-7 * rng.normal(size=(1800, 600)))
    ).astype(np.float32)
    result = dg.select(X, 25, kernel="linear")
    assert_greedy_by_elimination(result, select_matrix(X, "linear"), tolerance=1e-10)


@pytest.mark.parametrize(
    "wrap", [np.asarray, lambda K: dg.CallableKernel(K.diagonal(), K.__getitem__)]
)
def test_without_k_picks_go_on_while_a_gain_is_positive(wrap):
    X = np.random.default_rng(3).normal(size=(1100, 500))
    L = X @ X.T / 150
    result = dg.greedy_map(wrap(L))
    assert len(result) > 300
    assert result.stop_reason == "no_gain"
    assert result.gains.min() > 0
    assert_greedy_by_elimination(result, L)
    assert dg.greedy_map(L, len(result) + 1).gains[-1] <= 0


def test_a_gain_of_zero_is_not_positive():
    assert dg.greedy_map(np.diag([1.0, 3.0, 1.0, 0.5])).indices.tolist() == [1]
    assert dg.greedy_map(dg.CosineKernel(np.eye(3), quality=[1, 1, 1.5])).indices.tolist() == [2]


@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
@pytest.mark.parametrize("n", [40, 3000])
def test_two_pages_equal_one(kernel, n):
    X = clustered(4, n, 8)
    both = dg.select(X, 12, kernel=kernel, exclude=[0, 7])
    options = {"kernel": kernel, "length_scale": both.length_scale, "exclude": [0, 7]}
    first = dg.select(X, 5, **options)
    second = dg.select(X, 7, given=first.indices, **options)
    assert [*first.indices, *second.indices] == both.indices.tolist()
    assert first.value + second.value == pytest.approx(both.value)
    assert not {0, 7} & set(both.indices)


@pytest.mark.parametrize("form", ["float32", "sparse"])
def test_given_items_are_conditioned_on_even_when_there_are_many(form):
    X = FORMS[form](clustered(5, 400, 12))
    given = np.arange(399, 99, -1)
    result = by_cosine(X, 2, given=given)
    assert_greedy_by_elimination(result, conditional(select_matrix(dense(X)), given))


def conditional(L, given):
    return L - L[:, given] @ np.linalg.solve(L[np.ix_(given, given)], L[given])


@pytest.mark.parametrize("wrap", [dg.LinearKernel, lambda X: X @ X.T])
def test_a_given_item_that_others_explain_changes_nothing(wrap):
    X = clustered(6, 30, 8)
    X[2] = X[0] - X[1]
    result = dg.greedy_map(wrap(X), 4, given=[0, 1, 2], refine=False)
    assert_greedy(result, X @ X.T, given=[0, 1])


@pytest.mark.parametrize("n", [30, 5000])
def test_exact_ties_go_to_the_lowest_index(n):
    assert by_cosine(sparse.eye_array(n), 20).indices.tolist() == list(range(20))
    alike = dg.CallableKernel(np.ones(n), lambda i: 0.3 + 0.7 * (np.arange(n) == i))
    assert dg.greedy_map(alike, 20).indices.tolist() == list(range(20))


@pytest.mark.parametrize("kernel", ["cosine", "linear", "rbf"])
def test_of_equal_rows_the_first_is_chosen(kernel):
    X = np.tile(clustered(7, 300, 6).astype(np.float32), (8, 1))
    assert dg.select(X, 200, kernel=kernel).indices.max() < 300


@pytest.mark.parametrize("period", [8, 24, 200])
def test_data_that_repeats_with_a_period(period):
    rows = clustered(7, period, 12).astype(np.float32)
    result = by_cosine(np.tile(rows, (30_000 // period, 1)), 70)
    assert result.indices[:period].tolist() == by_cosine(rows, 70).indices.tolist()
    assert len(set(result.indices)) == 70


def test_symmetric_points_tie_although_their_rounding_differs():
    angles = 0.1 + np.arange(12) * np.pi / 6
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    assert dg.select(circle, 4, kernel="rbf", length_scale=0.7).indices.tolist() == [0, 6, 3, 9]


@pytest.mark.parametrize("kernel", [dg.LinearKernel, dg.RBFKernel, dg.MaternKernel])
def test_the_factor_and_variances_are_the_nystrom_approximation(kernel):
    quality = np.random.default_rng(8).uniform(0.5, 2, 1300)
    kernel = kernel(clustered(8, 1300, 5), quality=quality, ridge=0.01)
    result = dg.pivoted_cholesky(kernel, 37, given=[5, 3], exclude=[9])
    chosen, L = [5, 3, *result.indices], kernel.block()
    remainder = conditional(L, chosen)
    np.testing.assert_allclose(result.factor @ result.factor.T, L - remainder, atol=1e-9)
    np.testing.assert_allclose(result.variances, remainder.diagonal(), atol=1e-9)
    np.testing.assert_allclose(
        result.factor[chosen], np.linalg.cholesky(L[np.ix_(chosen, chosen)]), atol=1e-9
    )
    expected = dg.greedy_map(kernel, 37, given=[5, 3], exclude=[9])
    assert result.indices.tolist() == expected.indices.tolist()


@pytest.mark.parametrize("n", [0, 3])
def test_an_empty_factor_leaves_the_diagonal(n):
    result = dg.pivoted_cholesky(2 * np.eye(n), 0)
    assert result.factor.shape == (n, 0)
    assert result.variances.tolist() == [2] * n


def test_the_real_embeddings(real_data):
    X = np.load(real_data / "text" / "clinc150_minilm.npy")
    result = by_cosine(X, 300)
    unit = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    cross = unit[result.indices] @ unit.T
    cross[np.arange(300), result.indices] += 1e-3
    columns = np.linalg.solve(np.linalg.cholesky(cross[:, result.indices]), cross)
    residuals = 1.001 - np.cumsum(columns**2, axis=0)
    np.testing.assert_allclose(result.gains[1:], np.log(residuals[:-1].max(axis=1)), atol=1e-8)
