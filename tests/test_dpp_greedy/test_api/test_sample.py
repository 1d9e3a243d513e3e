"""`sample` and `marginals`, against enumeration."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import chisquare

import dpp_greedy as dg
from tests.reference import log_det

RNG = np.random.default_rng(0)
X, QUALITY = RNG.normal(size=(7, 4)), RNG.lognormal(0, 0.5, 7)
CONDITIONS = {"given": [2], "exclude": [5]}
KERNELS = {
    "matrix": dg.RBFKernel(X, 2.0, quality=QUALITY).block(),
    "features": dg.CosineKernel(X, quality=QUALITY),
    "features and a ridge": dg.LinearKernel(X[:, :2], quality=QUALITY, ridge=0.3),
}


@pytest.fixture(autouse=True)
def ridge_in_feature_space(monkeypatch):
    monkeypatch.setattr("dpp_greedy.sampling.process._MOST_FOR_MATRIX", 0)


def whole(kernel):
    return kernel.block() if isinstance(kernel, dg.Kernel) else kernel


def chances(L, k=None, given=(), exclude=()):
    items = [item for item in range(len(L)) if item not in [*given, *exclude]]
    sizes = range(len(items) + 1) if k is None else [k]
    sets = [S for size in sizes for S in combinations(items, size)]
    logs = np.array([log_det(L, [*given, *S]) for S in sets])
    weights = np.exp(logs - logs.max())
    return dict(zip(sets, weights / weights.sum(), strict=True))


def assert_follows(draws, law):
    seen = Counter(tuple(sorted(draw)) for draw in draws)
    assert all(law[S] > 1e-9 for S in seen)
    common = [S for S in law if law[S] * len(draws) > 5]
    counts = np.array([[seen[S], law[S] * len(draws)] for S in common])
    rare = len(draws) - counts.sum(axis=0)
    assert chisquare(*np.vstack([counts, rare + 1]).T).pvalue > 1e-3


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("k", "options"), [(None, {}), (3, {}), (2, CONDITIONS)])
def test_draws_follow_the_determinants(name, k, options):
    draws, L = dg.sample(KERNELS[name], k, size=800, rng=0, **options), whole(KERNELS[name])
    assert_follows(draws, chances(L, k, **options))
    given = options.get("given", [])
    for draw in draws[:20]:
        values = [log_det(L, [*given, *draw.indices[:end]]) for end in range(len(draw) + 1)]
        np.testing.assert_allclose(draw.gains, np.diff(values), atol=1e-9)
        assert draw.stop_reason == ("drawn" if k is None else "size")


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("options", [{}, CONDITIONS])
def test_marginals_add_up_the_sets_that_hold_each_item(name, options):
    expected = np.zeros(7)
    for S, chance in chances(whole(KERNELS[name]), **options).items():
        expected[[*options.get("given", []), *S]] += chance
    np.testing.assert_allclose(dg.marginals(KERNELS[name], **options), expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_kernels_units_do_not_matter_with_k(scale):
    for build in lambda c: c * X @ X.T, lambda c: dg.LinearKernel(np.sqrt(c) * X):
        usual, scaled = (dg.sample(build(c), 3, size=9, rng=1) for c in (1, scale))
        assert [list(draw) for draw in usual] == [list(draw) for draw in scaled]
        assert scaled[0].value == pytest.approx(usual[0].value + 3 * np.log(scale))
        assert len(dg.sample(build(scale), rng=0)) == (4 if scale > 1 else 0)


def test_eigenvalues_from_one_to_1e_minus_14():
    basis = np.linalg.qr(np.random.default_rng(1).normal(size=(60, 60)))[0]
    F = basis * np.geomspace(1, 1e-7, 60)
    for k in 30, 60:
        assert len(set(dg.sample(F @ F.T, k, rng=0))) == k
    draws = dg.sample(dg.LinearKernel(X * np.geomspace(1, 1e-9, 4) @ X[:4]), 4, size=600, rng=0)
    assert_follows(draws, chances(X @ X.T, 4))


def test_items_of_very_low_quality_are_drawn_when_k_needs_them():
    kernel = dg.RBFKernel(X, 2.0, quality=[1, 1, *[1e-10] * 5])
    law = {(0, 1, *S): p for S, p in chances(kernel.unweighted().block(), 2, [0, 1]).items()}
    assert_follows(dg.sample(kernel, 4, size=600, rng=0), law)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_k_is_lowered_to_the_rank_or_to_the_items(dtype):
    F = np.random.default_rng(2).normal(size=(200, 3)).astype(dtype)
    for L in F @ F.T, dg.LinearKernel(sparse.csr_array(np.hstack([F, F]))):
        result = dg.sample(L, 10, rng=0)
        assert (len(result), result.stop_reason) == (3, "rank")
        assert all(len(dg.sample(L, 10, given=[i, i + 1], rng=0)) == 1 for i in range(0, 40, 2))
    assert dg.sample(np.eye(3), 10).stop_reason == "exhausted"
    assert len(dg.sample(np.eye(3), 0)) == len(dg.sample(np.empty((0, 0)), 2)) == 0
    assert len(dg.sample(np.zeros((2, 2)))) == len(dg.sample(np.eye(3), size=0)) == 0


@pytest.mark.parametrize("ridge", [0, 1e-3])
def test_many_rows_need_no_matrix_and_a_further_draw_reads_few(ridge, monkeypatch):
    kernel = dg.CosineKernel(np.random.default_rng(3).normal(size=(100_000, 8)), ridge=ridge)
    read, take = [], kernel.data.take
    monkeypatch.setattr(kernel.data, "take", lambda items: read.append(len(items)) or take(items))
    dg.sample(kernel, 6, rng=0)
    for_one = sum(read)
    assert {len(set(draw)) for draw in dg.sample(kernel, 6, size=21, rng=0)} == {6}
    assert sum(read) - 2 * for_one < 20 * 2000


@pytest.mark.parametrize(
    ("L", "options", "message"),
    [
        ([[1, 0.7, 0.7], [0.7, 1, -0.7], [0.7, -0.7, 1]], {}, "not positive semidefinite"),
        ([[1, 0.5], [0.1, 1]], {}, "not symmetric"),
        (dg.CallableKernel([1, 1], [[1, 0.5], [0.1, 1]].__getitem__), {}, "not symmetric"),
        (np.ones((3, 3)), {"given": [0, 1]}, "linearly dependent"),
        (np.eye(2), {"size": -1}, "size must be at least 0"),
        (np.eye(2), {"refine": True}, "refine"),
    ],
)
def test_bad_input_is_refused(L, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dg.sample(L, 1, **options)


def test_a_kernel_too_large_to_decompose_is_refused_with_an_alternative():
    with pytest.raises(MemoryError, match=r"300,000 × 300,000 kernel.*pivoted_cholesky"):
        dg.sample(dg.RBFKernel(np.arange(3e5)[:, None], 1.0), 5)
