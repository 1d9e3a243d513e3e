import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import dpp_greedy as dg
from dpp_greedy.determinants.matrices.dense import DenseMatrix
from dpp_greedy.determinants.preconditioning import LowRank
from submodular.core.kernels import MatrixKernel
from tests.reference import similarity
from tests.test_dpp_greedy.test_determinants.matrices import (
    METHODS,
    coverage,
    covers,
    grid,
    slogdet,
)

RNG = np.random.default_rng(0)
POINTS, QUALITY = RNG.random((324, 2)), RNG.uniform(0.1, 10, 324)
FEATURES = RNG.standard_normal((324, 200))
RBF, SPARSE = similarity(POINTS, "rbf", 0.3), grid(18)[0]
KERNELS = {
    "rbf": (lambda **given: dg.RBFKernel(POINTS, 0.3, **given), RBF),
    "matern": (
        lambda **given: dg.MaternKernel(POINTS, 0.2, 1.5, **given),
        similarity(POINTS, "matern32", 0.2),
    ),
    "linear": (lambda **given: dg.LinearKernel(FEATURES, **given), FEATURES @ FEATURES.T),
    "sparse cosine": (
        lambda **given: dg.CosineKernel(sp.csr_array(FEATURES[:, :20]), **given),
        similarity(FEATURES[:, :20]),
    ),
    "dense": (lambda **given: MatrixKernel(RBF, **given), RBF),
    "sparse": (lambda **given: MatrixKernel(SPARSE, **given), SPARSE.toarray()),
    "callable": (lambda **given: dg.CallableKernel(np.ones(324), RBF.__getitem__, **given), RBF),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("build", "matrix"), KERNELS.values(), ids=KERNELS)
def test_every_kernel_with_a_ridge_and_qualities(build, matrix, method):
    truth = slogdet((matrix + 0.01 * np.eye(324)) * np.outer(QUALITY, QUALITY))
    estimate = dg.logdet(build(ridge=0.01, quality=QUALITY), method=method, atol=30, rng=0)
    assert abs(estimate.value - truth) <= estimate.error + 1e-9  # slogdet rounds too.
    assert estimate.error <= 30


def test_the_preconditioner_makes_a_tiny_ridge_easy():
    kernel, truth = dg.RBFKernel(POINTS, 0.3, ridge=1e-6), slogdet(RBF + 1e-6 * np.eye(324))
    assert coverage(truth, kernel, method="lanczos", seeds=10) >= 0.9
    assert dg.logdet(kernel, method="lanczos", rng=0).matvecs <= 200


def test_a_smooth_kernel_needs_no_products():
    points = np.random.default_rng(1).random((2400, 2))
    kernel = dg.RBFKernel(points, 0.15, ridge=1e-3)
    estimate = dg.logdet(kernel)
    assert (estimate.method, estimate.matvecs) == ("lanczos", 0)
    assert covers(estimate, dg.logdet(kernel, method="exact").value)


def test_a_flat_spectrum_is_factorised_after_one_small_trial(monkeypatch):
    sizes, extend = [], LowRank._extend
    monkeypatch.setattr(LowRank, "_extend", lambda F, new: sizes.append(len(new)) or extend(F, new))
    kernel = dg.RBFKernel(np.random.default_rng(1).standard_normal((3000, 96)), ridge=0.01)
    assert dg.logdet(kernel, rng=0).method == "exact"
    assert 0 < sum(sizes) < 450


@pytest.mark.parametrize("scales", [(0.05, 0.0500001), (0.05, 2), (1, 2)])
def test_the_difference_of_two_length_scales(scales):
    first, second = (dg.RBFKernel(POINTS, scale, ridge=0.01) for scale in scales)
    truth = slogdet(first.block()) - slogdet(second.block())
    estimate = dg.logdet_difference(first, second, method="lanczos", rng=0)
    assert covers(estimate, truth)
    assert estimate.error < 0.1 * abs(truth)
    assert dg.logdet_difference(first, second, n_probes=16, degree=50).error < 0.2 * abs(truth)


def test_repeated_rows_are_no_obstacle_with_a_ridge():
    kernel = dg.RBFKernel(np.tile(POINTS[:20], (5, 1)), 0.3, ridge=1e-4)
    assert covers(dg.logdet(kernel, method="lanczos", rng=0), slogdet(kernel.block()))


@pytest.mark.parametrize("method", ["exact", "lanczos"])
def test_bad_kernels_say_what_is_wrong(method):
    lopsided = np.triu(RBF)
    for kernel, cause in [
        (dg.LinearKernel(POINTS), "singular.*2 features"),
        (dg.RBFKernel(POINTS[[0, 1, 2, 0]]), "singular"),
        (dg.RBFKernel(POINTS, ridge=1, quality=np.arange(324)), "singular.*row 0"),
        (dg.CallableKernel(np.ones(324), lopsided.__getitem__, ridge=1), "not symmetric"),
        (MatrixKernel(1.5 * np.eye(4) - 0.5, ridge=1e-3), "indefinite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            dg.logdet(kernel, method=method, rng=0)


@pytest.mark.parametrize(("n", "d"), [(1000, 2), (1500, 40)])
def test_patchwise_products_use_every_entry_once(n, d):
    rng = np.random.default_rng(0)
    kernel = dg.RBFKernel(rng.random((n, d)), 2.0, quality=rng.random(n), ridge=0.1)
    vectors = rng.normal(size=(n, 3))
    with threadpool_limits(2):
        image = DenseMatrix(kernel, "A").product(vectors)
    assert image == pytest.approx(kernel.block() @ vectors)
