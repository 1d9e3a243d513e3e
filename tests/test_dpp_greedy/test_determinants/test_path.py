import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import dpp_greedy as dg
from tests.test_dpp_greedy.test_determinants.matrices import METHODS, covers, grid, laplacian
from tests.test_dpp_greedy.test_determinants.test_fitting import lattice

GRID, POINTS = grid(16)[0], np.random.default_rng(0).random((256, 2))
SHIFTS = np.array([3.0, -0.05, 0, 0.5, 0.5, 40, 1e6, 0.1, 0.2, 7])
MATRICES = {
    "sparse": GRID,
    "dense": GRID.toarray(),
    "operator": aslinearoperator(GRID),
    "rbf": dg.RBFKernel(POINTS, 0.1, ridge=0.5),
    "linear": dg.LinearKernel(POINTS, ridge=0.5),
    "qualities": dg.RBFKernel(POINTS, 0.1, ridge=0.5, quality=1 + POINTS[:, 0]),
}


def truths(matrix, shifts):
    spectrum = np.linalg.eigvalsh(matrix @ np.eye(matrix.shape[0]))
    return np.log(np.add.outer(shifts, spectrum)).sum(axis=1)


@pytest.mark.parametrize(("method", "count"), [("exact", 3), *((each, 10) for each in METHODS)])
@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_each_shift_has_a_true_error_within_the_tolerance(matrix, method, count):
    path = dg.logdet_path(matrix, SHIFTS[:count], method=method, atol=8, rng=0)
    for estimate, truth in zip(path, truths(matrix, SHIFTS[:count]), strict=True):
        assert abs(estimate.value - truth) <= estimate.error + 1e-9
        assert estimate.error <= 8


@pytest.mark.parametrize(("n", "spread"), [(1, 0), (33, 3), (64, 6), (101, 2), (101, 100)])
def test_many_exact_shifts_agree_with_one_factorisation_each(n, spread):
    scales = np.logspace(0, spread / 2, n)
    matrix, shifts = MATRICES["rbf"].block()[:n, :n] * np.outer(scales, scales), abs(SHIFTS)
    for estimate, t in zip(dg.logdet_path(matrix, shifts, method="exact"), shifts, strict=True):
        truth = 2 * np.log(np.linalg.cholesky(matrix + t * np.eye(n)).diagonal()).sum()
        assert abs(estimate.value - truth) <= estimate.error < 1e-5


def test_the_errors_hold_over_seeds():
    paths = [dg.logdet_path(GRID, SHIFTS, method="chebyshev", rtol=0.01, rng=s) for s in range(20)]
    expected = truths(GRID, SHIFTS)
    assert np.mean([[*map(covers, path, expected)] for path in paths], axis=0).min() >= 0.9


def test_a_path_takes_the_products_of_one_call_and_needs_no_definite_matrix():
    (W, truth), rhos = lattice(150), np.linspace(0.1, 0.9, 40)
    path = dg.logdet_path(-W, 1 / rhos, rtol=1e-3, rng=0)
    for estimate, rho in zip(path, rhos, strict=True):
        assert covers(estimate, truth(rho) - 150**2 * np.log(rho))
    hardest = dg.logdet(sp.eye_array(150**2) / 0.9 - W, method="chebyshev", rng=0)
    assert path[0].matvecs <= 1.5 * hardest.matvecs


def test_a_smooth_kernel_s_path_comes_from_one_low_rank_factor():
    points = np.random.default_rng(1).random((1500, 2))
    shifts = np.logspace(-3, 1, 12)
    path = dg.logdet_path(dg.RBFKernel(points, 0.3), shifts)
    assert (path[0].method, path[0].matvecs) == ("lanczos", 0)
    assert all(map(covers, path, truths(dg.RBFKernel(points, 0.3).block(), shifts)))


def test_bounds_are_those_of_the_matrix_itself():
    (W, truth), options = lattice(20), {"method": "chebyshev", "rtol": 0.05, "rng": 0}
    (estimate, _) = dg.logdet_path(-W, [2, 3], bounds=(-1, 1), **options)
    assert covers(estimate, truth(0.5) + 400 * np.log(2))
    with pytest.raises(ValueError, match="leaves the interval"):
        dg.logdet_path(-W, [2, 3], bounds=(-1, 0.2), **options)


@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        ([1, 0], "A is singular"),
        ([1, -0.01], "A - 0.01 I is indefinite"),
        ([1, np.nan], "shifts.*NaN"),
        (2.0, "shifts must be a 1-D"),
    ],
)
def test_a_bad_shift_is_named(shifts, message):
    assert dg.logdet_path(GRID, []) == []
    with pytest.raises(ValueError, match=message):
        dg.logdet_path(laplacian(8), shifts)
