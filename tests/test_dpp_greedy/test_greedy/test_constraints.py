"""Group caps, budgets, swaps and certificates for log det."""

from collections import defaultdict
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpp_greedy as dg
from tests.reference import log_det, log_det_gains, select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy, clustered

pytestmark = pytest.mark.usefixtures("each_route")
seeds = st.integers(0, 2**32 - 1)
kernels = st.sampled_from(["cosine", "rbf"])
COUNTER_EXAMPLE = np.array([[2, 1.35, 1.35], [1.35, 1.9, 0], [1.35, 0, 1.9]])


def instance(seed, n, kernel, d=5):
    X, quality = clustered(seed, n, d), np.random.default_rng(seed).lognormal(0, 0.3, n)
    options = {
        "kernel": kernel,
        "length_scale": 2.0 if kernel == "rbf" else None,
        "quality": quality,
    }
    return X, options, select_matrix(X, kernel, 2.0, quality)


@settings(max_examples=12)
@given(seeds, kernels, st.sampled_from([30, 1500]))
def test_group_caps_count_given_items(seed, kernel, n):
    X, options, L = instance(seed, n, kernel)
    groups = np.array(list("abc"))[np.arange(n) % 3]
    caps = {"a": 2, "b": 5, "c": 3}
    result = dg.select(X, 12, groups=groups, max_per_group=caps, given=[0, 1], **options)

    def allowed(chosen):
        return np.isin(groups, [g for g in caps if np.sum(groups[chosen] == g) < caps[g]])

    assert (len(result), result.stop_reason) == (8, "exhausted")
    assert_greedy(result, L, given=[0, 1], allowed=allowed)


def fill_budget(L, costs, budget, floor, by_cost):
    chosen = []
    while True:
        gains = log_det_gains(L, chosen) - floor
        gains[costs > budget - costs[chosen].sum()] = -np.inf
        if gains.max() == -np.inf:
            return chosen
        chosen.append(int(np.argmax(gains / costs if by_cost else gains)))


@settings(max_examples=12)
@given(seeds, kernels, st.sampled_from([25, 1300]))
def test_a_budget_takes_the_better_of_gain_and_gain_per_cost(seed, kernel, n):
    X, options, L = instance(seed, n, kernel)
    costs = np.random.default_rng(seed + 1).integers(3, 20, n)
    floor = np.log(1e-3 * options["quality"].min() ** 2)
    runs = [fill_budget(L, costs, 40, floor, by_cost) for by_cost in (False, True)]
    result = dg.select(X, None, costs=costs, budget=40, **options)
    assert result.indices.tolist() == max(runs, key=lambda S: log_det(L, S) - floor * len(S))
    assert result.value == pytest.approx(log_det(L, result.indices))
    assert result.stop_reason == "budget"


@pytest.mark.parametrize("k", [None, 2])
def test_one_valuable_item_beats_a_cheap_one(k):
    result = dg.greedy_map(np.diag(np.exp([2, 10])), k, costs=[1, 10], budget=10)
    assert (result.indices.tolist(), result.value) == ([1], pytest.approx(10))


def test_free_items_fit_an_empty_budget():
    result = dg.select(np.eye(3), None, costs=[1, 0, 0], budget=0)
    assert (result.indices.tolist(), result.stop_reason) == ([1, 2], "budget")


@pytest.mark.parametrize("options", [{}, {"window": 3}, {"diversity": 0}, {"refine": True}])
def test_rerank_keeps_a_token_budget_and_a_cap_per_source(options):
    rng = np.random.default_rng(0)
    tokens, source = rng.integers(20, 300, 200), rng.integers(8, size=200)
    result = dg.rerank(
        clustered(0, 200, 16),
        rng.normal(size=200),
        None,
        costs=tokens,
        budget=1000,
        groups=source,
        max_per_group=3,
        **options,
    )
    counts, left = (
        np.bincount(source[result.indices], minlength=8),
        1000 - tokens[result.indices].sum(),
    )
    assert left >= 0
    assert counts.max() <= 3
    assert not np.delete((tokens <= left) & (counts[source] < 3), result.indices).any()


@settings(max_examples=25)
@given(seeds, kernels, st.sampled_from([12, 400]), st.booleans(), st.booleans())
def test_after_refining_no_allowed_swap_helps(seed, kernel, n, capped, budgeted):
    X, options, L = instance(seed, n, kernel)
    groups, costs = np.arange(n) % 4, 1.0 + np.arange(n) % 3
    options |= {"given": [0], "exclude": [1]}
    options |= {"groups": groups, "max_per_group": 2} if capped else {}
    options |= {"costs": costs, "budget": 13} if budgeted else {}
    greedy, result = dg.select(X, 6, **options), dg.select(X, 6, refine=True, **options)
    picks = result.indices.tolist()
    assert len(picks) > len(greedy) or result.value >= greedy.value - 1e-12
    assert result.value == pytest.approx(log_det(L, [0, *picks]) - log_det(L, [0]))
    for place, pick in enumerate(picks):
        rest = picks[:place] + picks[place + 1 :]
        gains = log_det_gains(L, [0, *rest])
        gains[1] = -np.inf
        if capped:
            gains[np.bincount(groups[[0, *rest]], minlength=4)[groups] >= 2] = -np.inf
        if budgeted:
            gains[costs + costs[rest].sum() > 13] = -np.inf
        assert gains[pick] >= gains.max() - 1e-8


@pytest.mark.parametrize("setting", ["_ENTRIES_PER_BLOCK", "_MOST_WITHOUT_BLAS"])
def test_swaps_and_bounds_do_not_depend_on_blocks_or_blas(setting, monkeypatch):
    X = np.random.default_rng(3).normal(size=(600, 40))
    run = partial(dg.select, X, 30, given=[0], refine=True, certify=True)
    usual = run()
    monkeypatch.setattr(f"dpp_greedy.greedy.conditioning.{setting}", 0)
    other = run()
    assert usual.value > dg.select(X, 30, given=[0]).value
    assert other.indices.tolist() == usual.indices.tolist()
    assert other.upper_bound == pytest.approx(usual.upper_bound)


def test_a_swap_mends_greedys_classic_mistake():
    assert sorted(dg.greedy_map(COUNTER_EXAMPLE, 2, refine=True).indices) == [1, 2]


def test_refining_at_the_numerical_rank_does_no_harm():
    kernel = dg.RBFKernel(np.linspace(0, 1, 200)[:, None], 0.3)
    greedy, result = dg.greedy_map(kernel, 50), dg.greedy_map(kernel, 50, refine=True, certify=True)
    assert len(result) >= len(greedy)
    assert np.isfinite([result.value, result.upper_bound]).all()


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


@pytest.fixture(params=[0, 512], ids=["shrunken Hadamard alone", "every bound"])
def dense_bounds(request, monkeypatch):
    monkeypatch.setattr("dpp_greedy.greedy.certificate._MOST_FOR_DENSE_BOUNDS", request.param)


@pytest.mark.usefixtures("dense_bounds")
@given(seeds, kernels, st.integers(1, 5), st.sampled_from([(), (2,)]), st.booleans())
def test_the_certificate_is_at_least_the_optimum(seed, kernel, k, given, capped):
    X, options, L = instance(seed, 9, kernel, d=3)
    groups = np.arange(9) % 3
    options |= {"groups": groups, "max_per_group": 2} if capped else {}
    result = dg.select(X, k, given=given, certify=True, **options)
    best = optimum(L, [k], given, lambda S: not capped or np.bincount(groups[S]).max() <= 2)
    hadamard = np.sort(np.log(L.diagonal()))[-k:].sum()
    assert best - 1e-10 <= result.upper_bound <= hadamard + 1e-7


@pytest.mark.usefixtures("dense_bounds")
@given(seeds, st.integers(2, 9), st.floats(0.1, 2))
def test_without_k_the_certificate_covers_every_size(seed, rank, scale):
    X = scale * np.random.default_rng(seed).normal(size=(7, rank))
    result = dg.greedy_map(X @ X.T, certify=True)
    assert result.upper_bound >= optimum(X @ X.T, range(8)) - 1e-10


@pytest.mark.usefixtures("dense_bounds")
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


@pytest.mark.usefixtures("dense_bounds")
def test_the_certificate_covers_k_items_when_greedy_stops_short():
    result = dg.greedy_map(np.diag(np.exp([12, 7, 7])), 2, costs=[6, 5, 5], budget=10, certify=True)
    assert result.upper_bound >= 14
    L = [[101, 0, 101], [0, 100, 0], [101, 0, 101]]
    result = dg.greedy_map(L, 2, groups=list("aab"), max_per_group=1, certify=True)
    assert result.upper_bound >= np.log(100 * 101)


@given(seeds, st.sampled_from([1e-30, 1e30]))
def test_with_k_and_a_budget_the_kernels_units_do_not_matter(seed, factor):
    L, options = instance(seed, 12, "rbf")[2], {"costs": 1 + np.arange(12) % 4, "budget": 7}
    expected = dg.greedy_map(L, 5, **options).indices
    assert dg.greedy_map(factor * L, 5, **options).indices.tolist() == expected.tolist()


DAYS = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"] * 2)).astype("datetime64[ns]")


@pytest.mark.parametrize(
    ("groups", "caps"), [(DAYS, dict.fromkeys(DAYS, 1)), (list("abab"), defaultdict(lambda: 1))]
)
def test_caps_apply_to_dates_and_through_a_default(groups, caps):
    before = dict(caps)
    assert dg.select(np.eye(4), 4, groups=groups, max_per_group=caps).indices.tolist() == [0, 1]
    assert caps == before


def test_caps_that_can_match_no_label_are_refused():
    with pytest.raises(TypeError, match="keys like '1', which cannot match labels like 1"):
        dg.select(np.eye(2), 2, groups=[1, 2], max_per_group={"1": 1})
