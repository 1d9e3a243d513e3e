import pickle

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
import submodular as sm
from submodular.core.gpu.runtime import BFLOAT16
from tests.reference import KERNEL_NAMES, similarity
from tests.test_dpp_greedy.test_api.test_cover import definitions as defined

X = defined.clusters(90, noise=1)[0]
K = defined.clipped(X)


class Bfloat16:
    """An array of a dtype that only other libraries have."""

    dtype, is_cuda = "bfloat16", True

    def __init__(self, cp, values):
        self.bits = cp.asarray((values.astype(np.float32).view(np.uint32) >> 16).astype(BFLOAT16))
        self.values = (self.bits.get().astype(np.uint32) << 16).view(np.float32)

    def view(self, dtype):
        return self.bits.view(dtype)


def assert_is_greedy(result, K, given=(), rel=1e-10):
    picks = defined.greedy(K, len(result), given)
    assert result.indices.tolist() == picks
    assert result.gains == pytest.approx(defined.gains_in_order(K, picks, given), rel)


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_every_kernel_gives_greedys_picks_from_either_side(cp, kernel):
    options = defined.kernel_options(kernel)
    for result in (
        sm.maximize(sm.FacilityLocation(cp.asarray(X), **options), 8),
        sm.maximize(sm.FacilityLocation(X, **options), 8, device="cuda"),
        sm.maximize(sm.FacilityLocation(X, **options, device="cuda"), 8, method="greedy"),
        sm.maximize(sm.FacilityLocation(cp.asarray(X), **options), 8, device="cpu"),
        sm.maximize(sm.FacilityLocation(cp.asarray(X), **options, device="cpu"), 8),
    ):
        assert len(result) == 8
        assert_is_greedy(result, defined.clipped(X, **options))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_features_and_similarities(cp, dtype):
    def stored(values):
        data = Bfloat16(cp, values) if dtype == "bfloat16" else cp.asarray(values.astype(dtype))
        return data, (data.values if dtype == "bfloat16" else data.get()).astype(float)

    data, values = stored(X)
    f = sm.FacilityLocation(data)
    assert f.matrix.dtype == np.float32
    assert_is_greedy(sm.maximize(f, 8), defined.clipped(values), rel=1e-5)
    data, values = stored(similarity(X)[:70])
    for device in None, "cpu":
        result = sm.maximize(sm.FacilityLocation(data, "precomputed"), 8, device=device)
        assert_is_greedy(result, np.maximum(values, 0))


def test_targets_and_kernel_objects(cp):
    joint = defined.clipped(X, kernel="rbf", length_scale=3)
    f = sm.FacilityLocation(X[:40], "rbf", length_scale=3, targets=cp.asarray(X[40:]))
    assert_is_greedy(sm.maximize(f, 5), joint[:40, 40:])
    assert f([3, 7, 3]) == pytest.approx(defined.value(joint[:40, 40:], [3, 7]))
    quality = np.linspace(1, 2, 90)
    L = np.outer(quality, quality) * (K + 0.5 * np.eye(90))
    for kind, data in (dg.CosineKernel, X), (dg.MatrixKernel, similarity(X)):
        kernel = kind(cp.asarray(data), quality=quality, ridge=0.5)
        assert_is_greedy(sm.maximize(sm.FacilityLocation(kernel), 5), L)


def test_rows_that_several_warps_share(cp):
    wide = np.random.default_rng(0).random((40, 1700))
    assert_is_greedy(sm.maximize(sm.FacilityLocation(cp.asarray(wide), "precomputed"), 6), wide)


def test_equal_rows_tie_and_then_gain_nothing(cp):
    rng = np.random.default_rng(0)
    kinds = rng.integers(9, size=75)
    f = sm.FacilityLocation(cp.asarray(rng.normal(size=(9, 101))[kinds]))
    firsts = np.unique(kinds, return_index=True)[1]
    assert np.array_equal(f.matrix.get(), f.matrix.get()[np.ix_(firsts[kinds], firsts[kinds])])
    assert sorted(sm.maximize(f, None).indices) == sorted(firsts)
    result = sm.maximize(f, 75, exact_size=True)
    assert result.indices[9:].tolist() == np.delete(np.arange(75), firsts).tolist()
    assert not result.gains[9:].any()


@pytest.mark.parametrize(("seed", "k"), [(0, None), (1, 3), (2, 8), (3, 0)])
def test_all_constraints_together_give_the_hosts_result(cp, seed, k):
    options, allows = defined.random_constraints(90, seed)
    ours = sm.maximize(sm.FacilityLocation(cp.asarray(X)), k, certify=True, **options)
    host = sm.maximize(sm.FacilityLocation(X), k, certify=True, **options)
    assert allows(ours.indices.tolist())
    assert (ours.indices.tolist(), ours.stop_reason) == (host.indices.tolist(), host.stop_reason)
    assert ours.gains == pytest.approx(defined.gains_in_order(K, ours.indices, options["given"]))
    assert ours.upper_bound == pytest.approx(host.upper_bound)


def test_no_swap_helps_a_refined_set(cp):
    f = sm.FacilityLocation(cp.asarray(X))
    result = sm.maximize(f, 12, refine=True)
    assert result.value == pytest.approx(defined.value(K, result.indices))
    assert result.value > sm.maximize(f, 12).value
    for place in range(12):
        values = np.maximum(K, K[np.delete(result.indices, place)].max(axis=0)).sum(axis=1)
        assert values.max() <= result.value * (1 + 1e-9)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)])
def test_empty_matrices(cp, shape):
    result = sm.maximize(sm.FacilityLocation(cp.zeros(shape), "precomputed"), 2)
    assert (len(result), result.value) == (0, 0)


def test_picks_come_back_in_batches(card):
    f = sm.FacilityLocation(X, device="cuda")
    card.waits = 0
    assert len(sm.maximize(f, 80)) == 80
    assert card.waits <= 4


def test_similarities_are_made_in_blocks_and_must_fit(card):
    card.free_bytes = K.nbytes + 100
    assert_is_greedy(sm.maximize(sm.FacilityLocation(X, device="cuda"), 5), K)
    assert_is_greedy(sm.maximize(sm.FacilityLocation(X), 5, device="cuda"), K)
    card.free_bytes = K.nbytes - 100
    with pytest.raises(MemoryError, match=r"90 × 90 similarity matrix needs .* dpp_greedy.cover"):
        sm.maximize(sm.FacilityLocation(X), 5, device="cuda")


def test_bad_data_is_named(cp):
    broken = np.where(np.arange(90)[:, None] == 41, -np.inf, X)
    for data, options, message in (
        (broken, {"kernel": "precomputed"}, "X has a NaN or infinite value in row 41"),
        (X, {"targets": broken}, "targets has a NaN or infinite value in row 41"),
        (X, {"targets": X[:, :3]}, "the 12 columns of X"),
        (X, {"kernel": "precomputed", "length_scale": 1}, "does not apply"),
        (np.full((3, 4), 1e308), {"kernel": "precomputed"}, "too large to add up"),
    ):
        with pytest.raises(ValueError, match=message):
            sm.FacilityLocation(cp.asarray(data), **options)


def test_nothing_falls_back_to_the_cpu(cp):
    data = cp.asarray(X)
    f = sm.FacilityLocation(data)
    for call in (
        *(lambda m=m: sm.maximize(f, 3, method=m) for m in ("stochastic", "double", "pareto")),
        lambda: sm.maximize(2 * f, 3),
        lambda: sm.maximize(f + sm.Modular(X[:, 0]), 3),
        lambda: f.values(np.eye(90, dtype=bool)),
        lambda: sm.maximize(sm.GraphCut(X), 3, device="cuda"),
        lambda: sm.maximize(sm.FacilityLocation(X, n_neighbors=3), 3, device="cuda"),
        lambda: sm.FacilityLocation(data, n_neighbors=3),
        lambda: sm.FacilityLocation(sparse.csr_array(X), device="cuda"),
        lambda: sm.GraphCut(data),
        lambda: sm.GraphCut(dg.CosineKernel(data)),
    ):
        with pytest.raises(RuntimeError, match="no GPU path"):
            call()


def test_an_objective_on_the_host_still_pickles():
    assert pickle.loads(pickle.dumps(sm.FacilityLocation(X)))([1]) == pytest.approx(K[1].sum())
