"""Over seeds, the stated error must hold the truth at least nine times in ten."""

import json

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.io import mmread
from scipy.sparse.linalg import LinearOperator

import dpp_greedy as dg
from dpp_greedy.determinants.tolerances import noise_factor
from tests.reference import similarity
from tests.test_dpp_greedy.test_determinants.matrices import (
    ESTIMATORS,
    FORMS,
    PAIRS,
    coverage,
    covers,
    grid,
    slogdet,
    with_spectrum,
)

HARD = {
    "wide diagonal": np.diag(np.logspace(-8, 0, 200)),
    "rbf": similarity(np.random.default_rng(0).random((300, 2)), "rbf", 0.3) + 1e-6 * np.eye(300),
    "multiple of I": 3 * np.eye(100),
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
estimators = pytest.mark.parametrize("method", ESTIMATORS)


@pytest.fixture(params=["1138_bus", "bcspwr10_laplacian_plus_identity", "bcsstk16"])
def real_matrix(request, real_data):
    folder, name = real_data / "matrices", f"{request.param}.mtx"
    truth = json.loads((folder / "reference.json").read_text())[name]["logdet_cholesky"]
    return sp.csr_array(mmread(folder / name, spmatrix=False)), truth


@forms
def test_real_matrices_under_the_defaults(real_matrix, form):
    matrix, truth = real_matrix
    estimate = dg.logdet(form(matrix), rng=0)
    assert covers(estimate, truth)
    assert estimate.error <= 1e-3 * abs(estimate.value)


@pytest.mark.parametrize(("form", "method"), PAIRS)
def test_real_matrices_over_seeds(real_matrix, form, method):
    matrix, truth = real_matrix
    assert coverage(truth, form(matrix), method=method, rtol=2e-2, seeds=10) >= 0.9


@forms
@pytest.mark.parametrize("name", HARD)
def test_hard_cases_come_out_right_under_the_defaults(name, form):
    estimate, truth = dg.logdet(form(HARD[name])), slogdet(HARD[name])
    assert covers(estimate, truth)
    assert estimate.error < 1e-8 * abs(truth)


@pytest.mark.parametrize(("form", "method"), [*zip(FORMS.values(), ESTIMATORS[::-1], strict=True)])
@pytest.mark.parametrize("name", HARD)
def test_hard_cases_over_seeds(name, form, method):
    options = {"method": method, "rtol": 0.1, "max_matvecs": 1500, "seeds": 10}
    assert coverage(slogdet(HARD[name]), form(HARD[name]), **options) >= 0.9


def test_lanczos_resolves_a_spectrum_that_chebyshev_cannot():
    estimate = dg.logdet(HARD["rbf"], method="lanczos", rtol=0.01, rng=0)
    assert covers(estimate, slogdet(HARD["rbf"]))
    with pytest.raises(dg.NotConvergedError, match="lanczos"):
        dg.logdet(HARD["rbf"], method="chebyshev", rtol=0.01, max_matvecs=estimate.matvecs, rng=0)


@pytest.mark.parametrize(("form", "method"), PAIRS)
@pytest.mark.parametrize("shift", [0.1, 0])
def test_grids_meet_the_tolerance(form, method, shift):
    matrix, truth = grid(30, shift)
    estimates = [dg.logdet(form(matrix), method=method, rtol=1e-2, rng=seed) for seed in range(20)]
    assert np.mean([covers(estimate, truth) for estimate in estimates]) >= 0.9
    assert all(each.error <= 1e-2 * each.value and each.method == method for each in estimates)


@estimators
@pytest.mark.parametrize("degree", [1, 5])
def test_the_error_covers_the_bias_of_too_low_a_degree(method, degree):
    matrix = with_spectrum(np.logspace(-4, 0, 100))
    options = {"method": method, "n_probes": 64, "degree": degree, "bounds": (1e-4, 1)}
    assert coverage(slogdet(matrix), matrix, seeds=10, **options) == 1


@estimators
def test_a_false_lower_bound_that_goes_unnoticed_is_still_covered(method):
    matrix, truth = grid(150, shift=1e-3)  # Dominant, so nothing searches for its spectrum's end.
    estimate = dg.logdet(matrix, method=method, bounds=(0.02, 12), n_probes=512, degree=10, rng=0)
    assert covers(estimate, truth)
    with pytest.raises(ValueError, match="leaves the interval"):
        dg.logdet(grid(150, shift=0)[0], method=method, bounds=(0.02, 12), rng=0)


def test_a_high_degree_on_a_clustered_spectrum():
    matrix = sp.block_diag([sp.coo_array([[2.0, 1], [1, 2]])] * 100)
    for bounds in None, (1, 3):
        estimate = dg.logdet(
            matrix, method="chebyshev", n_probes=16, degree=3000, bounds=bounds, rng=0
        )
        assert covers(estimate, 100 * np.log(3))


@pytest.mark.parametrize("atol", [8, 3])
def test_one_dominant_eigenvalue_makes_skewed_samples_and_is_covered(atol):
    direction = np.random.default_rng(0).standard_normal((1000, 1))
    direction /= np.linalg.norm(direction)

    def product(block):
        return block - 0.999 * direction @ (direction.T @ block)

    operator = LinearOperator((1000, 1000), product, matmat=product, dtype=float)
    assert coverage(np.log(1e-3), operator, method="lanczos", atol=atol, seeds=100) >= 0.9


def test_probes_that_agree_by_chance_are_not_taken_for_certainty():
    matrix = np.eye(10)
    matrix[:3, :3] -= 0.33  # Three sign probes in four give the same value.
    estimates = [dg.logdet(matrix, method="lanczos", atol=9, rng=seed) for seed in range(300)]
    assert all(abs(each.value - np.log(0.01)) < 10 * each.error for each in estimates)


@pytest.mark.parametrize("n_probes", [2, 4])
@pytest.mark.parametrize(("linked", "n"), [(2, 2), (2, 30), (3, 30)])
def test_a_few_probes_on_a_few_linked_rows_are_covered(linked, n, n_probes):
    matrix = np.eye(n) / 10
    matrix[:linked, :linked] += 1
    options = {"method": "lanczos", "n_probes": n_probes, "degree": 4, "bounds": (0.05, 4)}
    assert coverage(slogdet(matrix), matrix, seeds=150, **options) >= 0.92


@pytest.mark.parametrize("tolerance", [2, 0.6, 0.4, 0.3, 0.2])
def test_stopping_as_soon_as_the_error_is_met_keeps_the_coverage(tolerance):
    samples = (np.random.default_rng(0).standard_normal((2000, 400)) ** 2 - 1) / np.sqrt(2)
    counts = range(16, 401, 16)
    errors = np.array([samples[:, :m].std(axis=1, ddof=1) * noise_factor(m) for m in counts])
    hits = np.abs([samples[:, :m].mean(axis=1) for m in counts]) <= errors
    assert hits[(errors <= tolerance).argmax(axis=0), range(2000)].mean() >= 0.93


@estimators
def test_known_traces_cut_the_noise_and_add_no_bias(method):
    matrix, truth = grid(20, shift=1)
    options = {"method": method, "n_probes": 16, "degree": 24}
    errors = [dg.logdet(matrix, rng=seed, **options).value - truth for seed in range(100)]
    plain = dg.logdet(FORMS["operator"](matrix), rng=0, **options)
    assert abs(np.mean(errors)) < 0.3 * np.std(errors)
    assert dg.logdet(matrix, rng=0, **options).error < plain.error / 4


@estimators
def test_a_log_det_that_cancels_converges(method):
    matrix, truth = grid(40)
    estimate = dg.logdet(matrix * np.exp(-truth / 1600), method=method, rng=0)
    assert abs(estimate.value) <= estimate.error < 1e-3 * truth


@estimators
def test_a_tight_tolerance_is_met_by_summing_the_diagonal(method):
    matrix, truth = grid(13)
    estimate = dg.logdet(matrix, method=method, rtol=1e-10, rng=0)
    assert covers(estimate, truth)
    assert estimate.error <= 1e-10 * truth


def test_an_operator_that_computes_in_float32():
    matrix, truth = grid(30)
    narrow = matrix.astype(np.float32)
    operator = LinearOperator(matrix.shape, lambda v: narrow @ v.astype(np.float32), dtype=float)
    for method in ESTIMATORS:
        assert covers(dg.logdet(operator, method=method, rtol=1e-2, rng=0), truth)
