"""Group caps and budgets for log det."""

from collections import defaultdict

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
