from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dpp_greedy as dg
import garsdc
import submodular as sm


def optimum(f, items, sizes):
    return max(f(list(subset)) for size in sizes for subset in combinations(items, size))


def root_of_sum(n, **declared):
    weights = np.random.default_rng(0).random((n, 5))
    return sm.SetFunction(lambda indices: np.sqrt(weights[indices].sum(0)).sum(), n, **declared)


def test_sonar_averages_097_of_the_optimum(real_data):
    table = np.loadtxt(real_data / "regression" / "sonar.csv", delimiter=",", skiprows=1)
    f = sm.RegressionR2(table[:, :-1], table[:, -1])
    values = [garsdc.select_subset(f, 8, rng=seed).value for seed in range(10)]
    assert 0.97 <= np.mean(values) / 0.438258 <= 1 + 1e-5


@given(budget=st.integers(5, 400), k=st.integers(0, 5), seed=st.integers(0, 99))
def test_evaluations_are_the_calls_made_and_within_the_budget(budget, k, seed):
    inner, calls = root_of_sum(12), []
    f = sm.SetFunction(lambda x: calls.append(x) or inner.func(x), 12, monotone=True)
    result = garsdc.select_subset(f, k, max_evaluations=budget, rng=seed)
    assert result.evaluations == len(calls) <= budget
    assert len(result) <= k
    assert result.value == pytest.approx(inner(result.indices))


def test_an_executor_does_not_change_the_result():
    f = root_of_sum(20)
    alone = garsdc.select_subset(f, 4, max_evaluations=500, rng=3)
    with ThreadPoolExecutor(3) as executor:
        pooled = garsdc.select_subset(f, 4, max_evaluations=500, executor=executor, rng=3)
    assert pooled.indices.tolist() == alone.indices.tolist()


def test_a_log_determinant_gets_exactly_k_items_and_no_guarantee():
    rows = np.random.default_rng(0).standard_normal((10, 6)) / 4
    kernel = rows @ rows.T
    result = garsdc.select_subset(dg.LogDet(kernel), 3, parts=1, rng=0)
    best = optimum(lambda s: np.linalg.slogdet(kernel[np.ix_(s, s)])[1], range(10), [3])
    assert result.value == pytest.approx(best)
    assert (len(result), result.partition_bound, result.guarantee) == (3, None, None)


@given(seed=st.integers(0, 999), k=st.integers(1, 3), parts=st.integers(1, 3))
def test_the_bounds_hold_against_brute_force(seed, k, parts):
    rng = np.random.default_rng(seed)
    f = sm.RegressionR2(rng.standard_normal((12, 6)), rng.standard_normal(12))
    options = {"parts": parts, "max_evaluations": 3 * k * (6 + parts), "rng": seed}
    proven = garsdc.select_subset(f, k, **options)
    measured = garsdc.select_subset(f, k, measure_ratios=True, **options)
    best, best_in_a_part = (
        max(optimum(f, part, range(k + 1)) for part in split)
        for split in ([range(6)], measured.parts)
    )
    assert 0 < proven.guarantee <= measured.guarantee <= measured.value / best
    assert measured.partition_bound <= best_in_a_part / best + 1e-9


@given(n=st.integers(1, 13), k=st.integers(1, 5), parts=st.integers(1, 5), seed=st.integers(0, 99))
def test_the_least_budget_with_a_guarantee_runs_greedy_on_every_part(n, k, parts, seed):
    value, seen = root_of_sum(n).func, []
    f = sm.SetFunction(lambda x: seen.append(set(x)) or value(x), n, monotone=True, submodular=True)
    budget = 3 * k * (n + min(parts, n))
    result = garsdc.select_subset(f, k, parts=parts, max_evaluations=budget, rng=seed)
    assert result.guarantee > 0
    for part in result.parts:
        picks = []
        for _ in range(min(k, len(part))):
            picks.append(max((value([*picks, x]), x) for x in part if x not in picks)[1])
        assert set(picks) in seen
        assert result.value >= value(picks) - 1e-9


def test_a_guarantee_is_claimed_only_under_its_conditions():
    def guarantee(f, budget=400):
        return garsdc.select_subset(f, 3, parts=2, max_evaluations=budget, rng=0).guarantee

    known = root_of_sum(8, monotone=True, submodular=True)
    below_zero = sm.SetFunction(lambda x: len(x) - 1, 8, monotone=True, submodular=True)
    assert guarantee(known) == pytest.approx((1 - 1 / np.e) / 2)
    assert guarantee(known, budget=10) is None
    assert guarantee(root_of_sum(8)) is None
    assert guarantee(root_of_sum(8, submodular=True)) is None
    assert guarantee(below_zero) is None


def test_measuring_too_many_items_is_refused_before_the_search():
    with pytest.raises(ValueError, match="at most 20 items"):
        garsdc.select_subset(sm.SetFunction(pytest.fail, 21), 2, measure_ratios=True)
