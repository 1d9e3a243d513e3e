"""A matrix or callback that is no kernel is refused."""

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import (
    clustered,
)

pytestmark = pytest.mark.usefixtures("engine")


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


def test_a_posterior_covariance_with_rounding_at_its_observed_points_is_valid():
    result = dg.pivoted_cholesky([[1, 1e-17], [1e-17, 0]], 1)
    assert result.variances.tolist() == [0, 0]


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
