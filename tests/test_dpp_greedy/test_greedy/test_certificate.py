"""`certify=True` for log det, against enumeration."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dpp_greedy as dg
import submodular as sm
from dpp_greedy.greedy import certificate
from tests.reference import log_det, select_matrix, similarity
from tests.test_dpp_greedy.exactness import clustered
from tests.test_dpp_greedy.test_greedy.test_constraints import instance, kernels, seeds
from tests.test_dpp_greedy.test_greedy.test_swaps import COUNTER_EXAMPLE


@given(seeds, st.integers(1, 8), st.integers(2, 12))
def test_the_certificate_is_never_looser_than_the_eigenvalues(seed, k, d):
    X = np.random.default_rng(seed).normal(1, size=(9, d))
    L = X @ X.T + 0.1 * np.eye(9)
    spectral = np.log(np.linalg.eigvalsh(L)[-k:]).sum()
    assert dg.greedy_map(L, k, certify=True).upper_bound <= spectral + 1e-7


def optimum(L, sizes, given=(), allowed=lambda S: True):
    items = [item for item in range(len(L)) if item not in given]
    sets = (S for size in sizes for S in combinations(items, size) if allowed([*given, *S]))
    return max(log_det(L, [*given, *S]) for S in sets) - log_det(L, given)


@pytest.fixture(params=["every bound", "factorisation alone", "working sets, one step each"])
def each_bound(request, monkeypatch):
    if request.param != "every bound":
        monkeypatch.setattr(certificate, "_MOST_FOR_EXCHANGE", 0)
    if request.param.startswith("working"):
        small = {"_LEAST_WORKING": 4, "_WORKING_PER_PICK": 0, "_SPARE_RANK": 1, "_STEPS": 4}
        for name, value in small.items():
            monkeypatch.setattr(certificate, name, value)


@pytest.mark.usefixtures("each_bound")
@given(seeds, kernels, st.integers(1, 5), st.sampled_from([(), (2,)]), st.booleans())
def test_the_certificate_is_at_least_the_optimum(seed, kernel, k, given, capped):
    X, options, L = instance(seed, 9, kernel, d=3)
    groups = np.arange(9) % 3
    options |= {"groups": groups, "max_per_group": 2} if capped else {}
    result = dg.select(X, k, given=given, certify=True, **options)
    best = optimum(L, [k], given, lambda S: not capped or np.bincount(groups[S]).max() <= 2)
    hadamard = np.sort(np.log(L.diagonal()))[-k:].sum()
    assert best - 1e-10 <= result.upper_bound <= hadamard + 1e-7


@pytest.mark.usefixtures("each_bound")
@given(seeds, st.integers(2, 9), st.floats(0.1, 2))
def test_without_k_the_certificate_covers_every_size(seed, rank, scale):
    X = scale * np.random.default_rng(seed).normal(size=(7, rank))
    result = dg.greedy_map(X @ X.T, certify=True)
    assert result.upper_bound >= optimum(X @ X.T, range(8)) - 1e-10


@pytest.mark.usefixtures("each_bound")
@pytest.mark.parametrize("k", [None, 2])
def test_the_certificate_survives_the_case_that_breaks_the_tempting_bounds(k):
    assert dg.greedy_map(COUNTER_EXAMPLE, k, certify=True).upper_bound >= 2 * np.log(1.9)


@pytest.mark.parametrize("diversity", [0, 0.7])
def test_the_certificate_of_rerank_is_in_its_own_units(diversity):
    X, scores = clustered(1, 9, 4), np.random.default_rng(1).normal(size=9)
    z, L = (scores - scores.mean()) / scores.std(), select_matrix(X)
    best = max(
        (1 - diversity) * z[list(S)].sum() + diversity * log_det(L, S)
        for S in combinations(range(9), 3)
    )
    bound = dg.rerank(X, scores, 3, diversity=diversity, certify=True).upper_bound
    assert best <= bound <= (1 - diversity) * np.sort(z)[-3:].sum() + 0.01


@pytest.mark.usefixtures("each_bound")
def test_the_certificate_covers_k_items_when_greedy_stops_short():
    result = dg.greedy_map(np.diag(np.exp([12, 7, 7])), 2, costs=[6, 5, 5], budget=10, certify=True)
    assert result.upper_bound >= 14
    L = [[101, 0, 101], [0, 100, 0], [101, 0, 101]]
    result = dg.greedy_map(L, 2, groups=list("aab"), max_per_group=1, certify=True)
    assert result.upper_bound >= np.log(100 * 101)


@pytest.mark.usefixtures("each_bound")
@given(seeds, st.integers(2, 5), st.sampled_from([0, 1e-6, 0.3]), st.sampled_from([1e-30, 1, 1e30]))
def test_the_certificate_honours_exclusions_and_minimums_at_any_scale(seed, k, ridge, scale):
    X, groups = clustered(seed, 10, 2 if ridge else 6), np.arange(10) // 7
    L = scale * (X @ X.T + ridge * np.eye(10))
    kernel = dg.LinearKernel(np.sqrt(scale) * X, ridge=scale * ridge)
    options = {"given": [0], "exclude": [1], "groups": groups, "min_per_group": {1: 2}}
    bound = dg.greedy_map(kernel, k, certify=True, **options).upper_bound
    assert bound >= optimum(L, [k], [0], lambda S: 1 not in S and groups[S].sum() >= 2) - 1e-7


@pytest.mark.parametrize(
    ("shape", "k", "options", "most"),
    [
        ((20_000, 17), 50, {"kernel": "linear"}, 0.01),
        ((3000, 2), 60, {"kernel": "rbf", "length_scale": 0.25}, 0.05),
        ((500, 48), 100, {"kernel": "cosine"}, 0.05),
        ((3000, 6), 30, {"kernel": "linear", "given": range(20)}, 0.01),
        ((3000, 6), 30, {"kernel": "linear", "max_per_group": {0: 4}}, 0.01),
        ((3000, 6), 30, {"kernel": "linear", "min_per_group": {1: 25}}, 0.01),
    ],
)
def test_past_the_dimension_the_certificate_is_tight(shape, k, options, most):
    X = np.random.default_rng(0).random(shape) - 0.5
    if any(name.endswith("per_group") for name in options):
        options = options | {"groups": (np.abs(X).sum(axis=1) < 1.2).astype(int)}
    result = dg.select(X, k, refine=True, certify=True, **options)
    assert 0 < result.upper_bound - result.value < most * k


def test_rounding_in_a_float32_matrix_does_not_break_the_proof():
    points = np.linspace(0, 1, 12)[:, None]
    L = similarity(points, "rbf", 0.5).astype(np.float32)
    result = dg.greedy_map(L, 5, certify=True)
    assert result.upper_bound >= optimum(L.astype(float), [len(result)])


def test_the_objective_has_the_same_certificate_and_both_say_it_in_words():
    kernel = dg.LinearKernel(clustered(2, 200, 4), ridge=0.01)
    results = (
        dg.greedy_map(kernel, 9, certify=True),
        sm.maximize(dg.LogDet(kernel), 9, certify=True),
    )
    assert results[0].upper_bound == pytest.approx(results[1].upper_bound)
    assert all("nats a pick of the best possible" in str(result) for result in results)
