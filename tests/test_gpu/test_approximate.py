import numpy as np
import pytest

import dpp_greedy as dg
from dpp_greedy.approximate.ranking import add_pairs
from submodular.core.gpu.runtime import cupy
from submodular.core.kernels import base as kernels
from tests.reference import similarity
from tests.test_dpp_greedy.test_approximate.cases import assert_true_gains, both, both_types

X = np.random.default_rng(0).normal(size=(300, 40))
L = X @ X.T / 40 + 0.1 * np.eye(300)
KERNELS = {"linear": dg.LinearKernel, "cosine": dg.CosineKernel, "rbf": dg.RBFKernel}


@both
@pytest.mark.parametrize(("name", "build"), KERNELS.items(), ids=KERNELS)
def test_feature_kernels_give_true_gains_and_the_picks_of_the_cpu(cp, method, name, build):
    # On up to 128 columns the CPU ranks by a quicker stand-in for a radial kernel's entries.
    data = np.tile(X, 4) * np.linspace(1, 2, 300)[:, None] / 2
    host, ours = (build(each, ridge=0.01) for each in (data, cp.asarray(data)))
    result = dg.greedy_map(ours, 35, method=method, given=[7], rng=0)
    K = similarity(data, name, getattr(host, "length_scale", None))
    assert_true_gains(result, K + 0.01 * np.eye(300), [7], max_loss=5)
    assert list(result) == list(dg.greedy_map(host, 35, method=method, given=[7], rng=0))


@both
def test_a_matrix_with_qualities_and_constraints(cp, method):
    quality, groups = np.linspace(0, 2, 300), np.arange(300) % 8
    options = {"groups": groups, "max_per_group": 4, "exclude": [299], "method": method, "rng": 0}
    result = dg.greedy_map(dg.MatrixKernel(cp.asarray(L), quality=quality), 40, **options)
    assert_true_gains(result, L * np.outer(quality, quality))
    assert list(result) == list(dg.greedy_map(dg.MatrixKernel(L, quality=quality), 40, **options))


@both
def test_a_host_matrix_goes_to_the_gpu_when_asked(card, method):
    result = dg.greedy_map(L, 30, method=method, device="cuda", rng=0)
    assert card.waits > 10
    assert list(result) == list(dg.greedy_map(L, 30, method=method, rng=0))


@both_types
def test_no_loss_gives_exact_greedy_and_stops_at_the_rank(cp, make):
    for kernel in dg.LinearKernel(cp.asarray(X[:, :25])), cp.asarray(X[:, :25] @ X[:, :25].T):
        result = dg.greedy_map(kernel, 40, method=make(max_loss=0), rng=0)
        assert list(result) == list(dg.greedy_map(dg.LinearKernel(X[:, :25]), 40))
        assert (len(result), result.stop_reason) == (25, "rank")


@pytest.mark.parametrize("kernel", [dg.MatrixKernel(L), dg.CosineKernel(X, ridge=0.1)])
def test_bounds_in_several_tiles_from_rows_that_stream(card, monkeypatch, kernel):
    monkeypatch.setattr(kernels, "_ENTRIES_PER_TILE", 1200)
    card.free_bytes = 150_000
    ours, there, here = kernel.on_device("cuda"), cupy().ones((2, 300)), np.ones((2, 300))
    assert ours.data.held is None
    add_pairs(ours, np.arange(9), *there)
    add_pairs(kernel, np.arange(9), *here)
    np.testing.assert_allclose(there[:, 9:].get(), here[:, 9:])
    for method in dg.Partitioned(partitions=5), dg.Batch.published():
        there, here = (
            dg.greedy_map(each, 22, method=method, given=[0], rng=0) for each in (ours, kernel)
        )
        assert list(there) == list(here)


@both
def test_bad_matrices_and_options_are_refused(cp, method):
    for matrix, cause in [
        (np.triu(L), "not symmetric"),
        (np.where(np.eye(300), L, np.nan), "NaN or infinite"),
        (np.where(np.eye(300), L, np.inf), "NaN or infinite"),
        (1.6 * np.eye(4) - 0.6, "not positive semidefinite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            dg.greedy_map(cp.asarray(matrix), 4, method=method, rng=0)
    for option in "refine", "certify":
        with pytest.raises(RuntimeError, match=f"{option} has no GPU path"):
            dg.greedy_map(cp.asarray(L), 4, method=method, **{option: True})
