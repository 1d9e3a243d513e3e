import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from submodular.core.kernels import (
    CallableKernel,
    CosineKernel,
    MaternKernel,
    MatrixKernel,
    RBFKernel,
)
from submodular.core.kernels.blocks import widened
from submodular.core.kernels.choosing import build_kernel
from tests.reference import KERNEL_NAMES, similarity


def scale_for(name):
    return None if name in ("cosine", "linear") else 3.0


@pytest.mark.parametrize("name", KERNEL_NAMES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (301, 17), (13, 1100)])
def test_blocks_and_products_match_the_definition(engine, name, form, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.6) / shape[1] ** 0.25
    quality = rng.random(len(X))
    kernel = build_kernel(form(X), name, length_scale=scale_for(name)).reweighted(quality, 0.5)
    L = (similarity(X, name, 3.0) + 0.5 * np.eye(len(X))) * np.outer(quality, quality)
    rows, columns = rng.integers(len(X), size=5), rng.integers(len(X), size=9)
    vectors = rng.normal(size=(len(X), 3))
    np.testing.assert_allclose(kernel.block(), L, atol=1e-13)
    np.testing.assert_allclose(kernel.block(rows, columns), L[np.ix_(rows, columns)], atol=1e-13)
    np.testing.assert_allclose(kernel.diagonal(), L.diagonal(), atol=1e-13)
    np.testing.assert_allclose(kernel @ vectors, L @ vectors, atol=1e-11)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(kernel)).block(), L, atol=1e-13)


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u1", "u2", "i8", "?"])
def test_every_dtype_is_read_as_its_values(engine, dtype):
    X = np.random.default_rng(1).uniform(-100, 100, (9, 4001))
    X = (X > 0 if dtype == "?" else X + 100 if dtype[0] == "u" else X).astype(dtype)
    np.testing.assert_allclose(CosineKernel(X).block(), similarity(X), atol=1e-14)


@pytest.mark.parametrize(
    "build",
    [
        MatrixKernel,
        lambda K, **options: MatrixKernel(np.asfortranarray(K), **options),
        lambda K, **options: MatrixKernel(sparse.coo_array(K), **options),
        lambda K, **options: CallableKernel(K.diagonal, K.__getitem__, **options),
    ],
)
def test_supplied_entries_take_qualities_and_a_ridge(engine, build):
    K = np.array([[2.0, 1, 0], [1, 3, -1], [0, -1, 4]])
    kernel = build(K, quality=[1, 2, 3], ridge=1)
    L = (K + np.eye(3)) * np.outer([1, 2, 3], [1, 2, 3])
    np.testing.assert_array_equal(kernel.block(), L)
    np.testing.assert_array_equal(kernel @ np.ones(3), L.sum(axis=1))


def test_the_exponential_is_accurate_over_its_whole_range():
    points = np.linspace(0, 800, 4001)
    row = MaternKernel(points[:, None], 1.0, nu=0.5).block([0])[0]
    np.testing.assert_allclose(row, np.exp(-points), rtol=2e-13, atol=1e-300)


def test_the_default_length_scale_is_the_median_distance():
    X = np.random.default_rng(2).normal(size=(3000, 4))
    assert RBFKernel(X[:60]).length_scale == pytest.approx(np.median(pdist(X[:60])))
    assert RBFKernel(X).length_scale == pytest.approx(np.median(pdist(X)), rel=0.05)


def test_the_default_length_scale_ignores_equal_rows():
    X = np.zeros((5000, 2))
    X[1234] = 3, 4
    assert RBFKernel(X).length_scale == 5
    assert RBFKernel(X[:9]).length_scale == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_cosines_survive_rows_of_any_length(engine, form):
    X = np.random.default_rng(3).normal(size=(4, 3))
    lengths = np.array([[1e-300], [1], [1e300], [0]])
    expected = similarity(X * (lengths > 0))
    np.testing.assert_allclose(CosineKernel(form(X * lengths)).block(), expected, atol=1e-14)


@pytest.mark.parametrize(("scale", "message"), [(1e200, "above 1e140"), (1e-200, "below 1e-140")])
def test_other_kernels_refuse_lengths_that_float64_cannot_square(scale, message):
    with pytest.raises(ValueError, match=message):
        RBFKernel(np.eye(3) * scale)


def test_a_block_refuses_indices_out_of_range():
    with pytest.raises(ValueError, match="columns holds an index that is out of range"):
        CosineKernel(np.eye(3)).block([0], [3])


@pytest.mark.parametrize("error", [0, 1e-12, 0.01])
def test_one_entry_of_a_large_sparse_matrix_can_make_it_asymmetric(engine, error):
    n = 100_000
    K = sparse.diags_array(
        [-np.ones(n - 1), np.full(n, 3.0), -np.ones(n - 1)], offsets=[-1, 0, 1]
    ).tocsr()
    K[70_000, 69_999] += error
    if error < 1e-6:
        assert MatrixKernel(K).n == n
    else:
        with pytest.raises(ValueError, match="not symmetric: row 69999, column 70000"):
            MatrixKernel(K)


def test_a_sparse_matrix_whose_triangles_hold_the_same_values_elsewhere_is_asymmetric():
    with pytest.raises(ValueError, match="not symmetric"):
        MatrixKernel(sparse.csr_array([[9.0, 1, 2], [2, 9, 0], [1, 0, 9]]))


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_distances_keep_their_digits_far_from_the_origin(engine, d, form):
    X = np.random.default_rng(4).normal(size=(60, d)) + np.repeat([1e4, -1e4, 0], 20)[:, None]
    X = X.astype(np.float32)
    expected = np.exp(-0.5 * squareform(pdist(X.astype(float), "sqeuclidean")) / d)
    np.testing.assert_allclose(RBFKernel(form(X), d**0.5).block(), expected, atol=1e-14)


@np.errstate(invalid="ignore")  # Some of the NaNs signal.
def test_every_half_widens_exactly():
    halves = np.sort(np.arange(2**16, dtype=np.uint16).view(np.float16))
    for values in halves, halves[np.isfinite(halves)]:
        np.testing.assert_array_equal(widened(values[:, None])[:, 0], values.astype(float))


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize(
    ("value", "message"),
    [(0.5, "not symmetric: row 2, column 5"), (np.nan, "NaN .* row"), (2, "not symmetric")],
)
def test_a_check_names_the_bad_entry_of_the_rows_it_is_given(engine, by_row, value, message):
    K = np.eye(7)
    K[2, 5] = value
    kernel = CallableKernel(np.ones(7), K.__getitem__) if by_row else MatrixKernel(K)
    kernel.check(np.array([0, 6]))
    with pytest.raises(ValueError, match=message):
        kernel.check(np.array([5, 2]))


def test_building_and_reading_a_dense_kernel_imports_no_compiler():
    script = """
import sys, numpy as np
from submodular.core.kernels.choosing import KERNEL_NAMES, build_kernel
for name in KERNEL_NAMES:
    kernel = build_kernel(np.asfortranarray(np.eye(200) + 1), name, k=3)
    kernel.block([0, 1]), kernel @ np.ones(200), kernel.check()
assert not {"numba", "scipy"} & set(sys.modules)
"""
    environment = os.environ | {"DPP_GREEDY_ENGINE": "array"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
