import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.sparse.linalg import aslinearoperator

import dpp_greedy as dg
from dpp_greedy.determinants import cholesky
from dpp_greedy.determinants.gpu_operators import GpuProbes
from tests.reference import similarity
from tests.test_dpp_greedy.test_determinants.matrices import (
    ESTIMATORS,
    METHODS,
    coverage,
    covers,
    grid,
    laplacian,
    slogdet,
    with_spectrum,
)
from tests.test_dpp_greedy.test_determinants.test_logdet import BAD, GRID, TRUTH
from tests.test_gpu.emulation.arrays import cupy as stand_in
from tests.test_gpu.emulation.arrays import ndarray

RNG = np.random.default_rng(0)
POINTS, QUALITY, FEATURES = (
    RNG.random((150, 2)),
    RNG.uniform(0.1, 10, 150),
    RNG.normal(size=(150, 30)),
)
RBF = similarity(POINTS, "rbf", 0.1)
KERNELS = {
    "rbf": (lambda data, **given: dg.RBFKernel(data, 0.1, **given), POINTS, RBF),
    "linear": (dg.LinearKernel, FEATURES, FEATURES @ FEATURES.T),
    "cosine": (dg.CosineKernel, FEATURES, similarity(FEATURES)),
    "dense": (dg.MatrixKernel, RBF, RBF),
}
both_forms = pytest.mark.parametrize(
    "form", [sp.csr_array, sp.csr_array.toarray], ids=["csr", "dense"]
)


def upload(cp, matrix):
    from cupyx.scipy.sparse import csr_matrix

    return csr_matrix(sp.csr_matrix(matrix)) if sp.issparse(matrix) else cp.asarray(matrix)


@both_forms
@pytest.mark.parametrize("method", METHODS)
def test_a_matrix_gives_one_covered_value_wherever_it_starts(cp, form, method):
    matrix, options = form(GRID), {"method": method, "rtol": 0.01, "rng": 0}
    there = upload(cp, matrix)
    estimate = dg.logdet(there, **options)
    assert covers(estimate, TRUTH)
    assert estimate.error <= 0.01 * TRUTH
    assert estimate.method == ("exact" if method == "auto" else method)
    assert dg.logdet(matrix, device="cuda", **options) == estimate
    assert dg.logdet(there, device="cpu", **options) == dg.logdet(matrix, **options)
    assert abs(there.get() - matrix).max() == 0


@both_forms
@pytest.mark.parametrize("method", ESTIMATORS)
@pytest.mark.parametrize("count", [1, 3, 21])
def test_the_same_probes_give_the_value_that_the_cpu_gives(cp, monkeypatch, form, method, count):
    options = {"method": method, "n_probes": count, "degree": 12, "rng": 0}
    expected = dg.logdet(form(GRID), **options)
    for name in "signs", "gaussians", "_permutation":
        on_host = getattr(GpuProbes.__base__, name)
        monkeypatch.setattr(GpuProbes, name, lambda *given, f=on_host: cp.asarray(f(*given)))
    estimate = dg.logdet(form(GRID), device="cuda", **options)
    assert (estimate.value, estimate.error) == pytest.approx(
        (expected.value, expected.error), abs=0.01
    )


def test_probes_have_their_distributions(cp):
    probes = GpuProbes(np.random.default_rng(0), 2000)
    signs = np.hstack([probes.signs(16).get(), probes.signs(16).get()]).astype(float)
    assert set(signs.ravel()) == {-1, 1}
    assert abs(signs.T @ signs / 2000 - np.eye(32)).max() < 0.1
    assert abs((signs[1:] * signs[:-1]).mean()) < 0.02
    assert stats.kstest(probes.gaussians(5).get().ravel(), "norm").pvalue > 0.01
    squares = probes.paired(2).get() ** 2
    np.testing.assert_allclose(squares.mean(axis=0), 1)
    np.testing.assert_allclose(squares.mean(axis=1), 1)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_error_bars_hold_over_seeds(cp, method):
    assert coverage(TRUTH, upload(cp, GRID), method=method, rtol=0.01) >= 0.9


@pytest.mark.parametrize("method", ["exact", "lanczos"])
@pytest.mark.parametrize(("matrix", "cause"), BAD.values(), ids=BAD)
def test_bad_matrices_get_an_error_that_says_which(cp, matrix, cause, method):
    with pytest.raises(ValueError, match=cause):
        dg.logdet(upload(cp, matrix), method=method, rng=0)


@pytest.mark.parametrize(
    "matrix",
    [np.diag([1.0, 0]), np.diag([1, np.inf]), 2 - np.eye(2), 1j * np.eye(2), np.ones((2, 3))],
)
def test_a_bad_sparse_matrix_is_refused_in_the_words_of_the_cpu(cp, matrix):
    with pytest.raises(ValueError, match=r"^A ") as on_host:
        dg.logdet(sp.csr_array(matrix))
    with pytest.raises(ValueError, match=r"^A ") as on_gpu:
        dg.logdet(upload(cp, sp.csr_array(matrix)), n_probes=1, degree=1)
    assert str(on_gpu.value) == str(on_host.value)


def test_repeated_and_unsorted_entries_are_summed_in_a_copy(cp):
    arrays = np.array([1.0, 2, 2, 3, 1]), np.array([1, 0, 0, 1, 0]), np.array([0, 3, 5])
    matrix = upload(cp, sp.csr_matrix(arrays))
    assert dg.logdet(matrix).value == pytest.approx(np.log(11))
    assert matrix.indices.tolist() == [1, 0, 0, 1, 0]


@both_forms
@pytest.mark.parametrize("method", METHODS)
def test_the_smallest_and_most_extreme_matrices(cp, form, method):
    (matrix, truth), options = grid(6), {"method": method, "rng": 0}
    assert dg.logdet(upload(cp, form(sp.csr_array((0, 0)))), **options).value == 0
    assert float(dg.logdet(upload(cp, form(sp.csr_array([[2.0]]))), **options)) == pytest.approx(
        np.log(2)
    )
    for scale in 1e-300, 1e300:
        estimate = dg.logdet(upload(cp, form(scale * matrix)), **options)
        assert covers(estimate, truth + 36 * np.log(scale))


@both_forms
def test_a_factorisation_in_several_panels_and_tiles(cp, monkeypatch, form):
    monkeypatch.setattr(cholesky, "PANEL", 96)
    estimate = dg.logdet(upload(cp, form(GRID)), method="exact")
    assert covers(estimate, TRUTH)
    assert estimate.error == pytest.approx(dg.logdet(GRID.toarray()).error)


def test_weak_dominance_spares_the_search_only_in_a_connected_matrix(cp):
    matrix, truth = grid(10, shift=0)
    options = {"method": "lanczos", "n_probes": 16, "degree": 20, "rng": 0}
    estimate = dg.logdet(upload(cp, matrix), **options)
    assert (covers(estimate, truth), estimate.matvecs) == (True, 16 * 20)
    with pytest.raises(ValueError, match="singular"):
        dg.logdet(upload(cp, sp.block_diag([matrix, laplacian(2)])), **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("build", "data", "matrix"), KERNELS.values(), ids=KERNELS)
def test_every_kernel_with_a_ridge_and_qualities(cp, build, data, matrix, method):
    L = (matrix + 0.01 * np.eye(150)) * np.outer(QUALITY, QUALITY)
    kernel = build(cp.asarray(data), ridge=0.01, quality=QUALITY)
    estimate = dg.logdet(kernel, method=method, atol=1, rng=0)
    assert abs(estimate.value - slogdet(L)) <= estimate.error + 1e-9
    assert estimate.matvecs < 1000  # Thanks to the preconditioner.


def test_a_kernel_with_bounds_is_not_preconditioned(cp):
    quality = np.linspace(1, 2, 150)
    kernel = dg.RBFKernel(POINTS, 0.1, ridge=0.5, quality=quality)
    estimate = dg.logdet(kernel, n_probes=16, degree=30, bounds=(0.5, 60), device="cuda", rng=0)
    assert covers(estimate, slogdet(kernel.block()))
    assert estimate.error < 10


@pytest.mark.parametrize("method", ["exact", "lanczos"])
def test_bad_kernels_say_what_is_wrong(cp, method):
    for kernel, cause in [
        (dg.LinearKernel(cp.asarray(POINTS)), "singular.*2 features"),
        (dg.RBFKernel(cp.asarray(POINTS[[0, 1, 2, 0]])), "singular"),
        (dg.RBFKernel(cp.asarray(POINTS), ridge=1, quality=np.arange(150)), "singular.*row 0"),
        (dg.MatrixKernel(cp.asarray(1.5 * np.eye(4) - 0.5), ridge=1e-3), "indefinite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            dg.logdet(kernel, method=method, rng=0)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_close_matrices_share_their_noise_in_any_form(cp, method):
    (matrix, base), options = grid(12, shift=1), {"method": method, "rtol": 0.01, "rng": 0}
    other = matrix + 1e-5 * sp.eye_array(144)
    truth = slogdet(other) - base
    estimate = dg.logdet_difference(other.toarray(), upload(cp, matrix), **options)
    (same,) = dg.logdet_many([other], baseline=matrix, device="cuda", **options)
    assert all(covers(each, truth) and each.error < 0.15 * truth for each in (estimate, same))


def test_close_kernels_share_their_pivots(cp):
    first, second = (dg.RBFKernel(POINTS, scale, ridge=0.01) for scale in (0.05, 0.0500001))
    truth = slogdet(first.block()) - slogdet(second.block())
    estimate = dg.logdet_difference(first, second, method="lanczos", device="cuda", rng=0)
    assert covers(estimate, truth)
    assert estimate.error < 0.1 * abs(truth)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_hard_cases_raise_with_a_true_estimate(cp, method):
    spectrum = np.logspace(-10, 0, 100)
    for matrix, truth in (GRID, TRUTH), (with_spectrum(spectrum), np.log(spectrum).sum()):
        with pytest.raises(dg.NotConvergedError, match="max_matvecs") as caught:
            dg.logdet(upload(cp, matrix), method=method, max_matvecs=300, rng=0)
        assert covers(caught.value.estimate, truth)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_true_bounds_are_used_and_false_ones_noticed(cp, method):
    low, high = np.linalg.eigvalsh(GRID.toarray())[[0, -1]]
    matrix, options = upload(cp, GRID), {"method": method, "n_probes": 16, "degree": 64, "rng": 0}
    assert covers(dg.logdet(matrix, bounds=(low, high), **options), TRUTH)
    for bounds in (3 * low, high), (low, 0.9 * high), (100, 200):
        with pytest.raises(ValueError, match="leaves the interval"):
            dg.logdet(matrix, bounds=bounds, **options)


@both_forms
@pytest.mark.parametrize("method", ["exact", "chebyshev"])
def test_a_path_of_shifts(cp, form, method):
    matrix, shifts = grid(8)[0], [0.5, 2]
    path = dg.logdet_path(upload(cp, form(matrix)), shifts, method=method, rtol=0.02, rng=0)
    assert all(map(covers, path, [slogdet(matrix + t * sp.eye_array(64)) for t in shifts]))


def test_coordinate_probes_leave_no_noise(cp):
    matrix, truth = grid(6)
    estimate = dg.logdet(upload(cp, matrix), method="chebyshev", rtol=1e-8, rng=0)
    assert covers(estimate, truth)


def test_what_has_no_gpu_path_is_refused(cp):
    for matrix, name in [
        (aslinearoperator(GRID), "LinearOperator"),
        (da.eye(3), "Dask"),
        (dg.CallableKernel([1], lambda i: [1]), "CallableKernel"),
        (dg.LinearKernel(GRID), "sparse X"),
    ]:
        with pytest.raises(RuntimeError, match=f"{name}.* has no GPU path"):
            dg.logdet(matrix, device="cuda")
    with pytest.raises(ValueError, match="A was built on a GPU"):
        dg.logdet(dg.RBFKernel(cp.asarray(POINTS)), device="cpu")


def test_what_cannot_fit_on_the_card_is_estimated_or_refused(card):
    card.free_bytes = 10**6
    assert dg.logdet(GRID, rtol=0.01, device="cuda", rng=0).method == "chebyshev"
    with pytest.raises(MemoryError, match=r"factorising A needs .* GB of GPU memory.*'cpu'"):
        dg.logdet(GRID, method="exact", device="cuda")
    with pytest.raises(MemoryError, match=r"10,000 rows needs .* GB of GPU memory"):
        dg.logdet(sp.eye_array(10_000), device="cuda")


@pytest.mark.parametrize("method", ESTIMATORS)
def test_neither_steps_nor_long_vectors_come_to_the_host(card, monkeypatch, method):
    matrix, sizes, get = upload(stand_in, grid(40)[0]), [], ndarray.get
    monkeypatch.setattr(ndarray, "get", lambda array: sizes.append(array.size) or get(array))
    dg.logdet(matrix, method=method, n_probes=16, degree=2)
    few = card.waits
    dg.logdet(matrix, method=method, n_probes=16, degree=30)
    assert card.waits == 2 * few
    assert max(sizes) < 1600
