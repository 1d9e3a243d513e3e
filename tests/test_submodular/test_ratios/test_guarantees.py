"""Every guarantee against the optimum from brute force."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import submodular as sm
from submodular.core.constraints import parse_constraints
from submodular.optimisers.archive import Archive, compiled_admit, compiled_breed
from tests.test_submodular.test_ratios.definitions import (
    Table,
    monotone_tables,
    seeds,
    subsets,
    tables,
    tabulate,
)
from tests.test_submodular.test_ratios.test_spectral import correlated_problem, r_squared

sizes, part_counts = st.integers(1, 4), st.integers(1, 3)


@given(monotone_tables(), sizes)
def test_greedy_meets_das_and_kempes_bound_and_bians(F, k):
    f = F.objective(monotone=True)
    greedy = sm.maximize(f, k)
    das_kempe = sm.greedy_guarantee(sm.gamma_ratio(f, greedy.indices, k))
    bian = sm.greedy_guarantee(sm.gamma_ratio(f, range(F.n), F.n), sm.curvature(f))
    assert F(greedy.indices) >= max(das_kempe, bian) * F.optimum(k) - 1e-9


def test_the_formulas_at_known_points():
    assert sm.greedy_guarantee(1) == pytest.approx(1 - 1 / math.e)
    assert sm.greedy_guarantee(0.5, 0.4) == pytest.approx((1 - math.exp(-0.2)) / 0.4)
    assert sm.greedy_guarantee(0.7, 0) == pytest.approx(sm.greedy_guarantee(0.7, 1e-14)) == 0.7
    assert sm.partition_guarantee(0.1, 0.9, 4, 3) == pytest.approx(0.3)
    assert sm.two_round_guarantee(0.8, 0.9, 0.5, 2, 9) == pytest.approx(0.4 - 0.4 * math.exp(-0.5))
    assert sm.two_round_iterations(5, 2, 3) == pytest.approx(3 * (2 + (30 * math.e - 1) * 1.5))
    for iterations in 0, 2, 3, 500:
        expected = binom.cdf(2, iterations, 1 / (2 * math.e * 3 * 10))
        assert sm.pareto_miss_probability(10, 3, iterations) == pytest.approx(expected)


@given(tables(), sizes, part_counts, seeds)
def test_some_part_holds_the_promised_share(F, k, count, seed):
    parts = np.array_split(np.random.default_rng(seed).permutation(F.n), count)
    share = sm.partition_guarantee(
        sm.alpha_ratio(F.values), sm.gamma_ratio(F.values, [], k), count, k
    )
    assert max(F.optimum(k, part) for part in parts) >= share * F.optimum(k) - 1e-9


def test_the_partition_bound_needs_a_non_negative_empty_set():
    F = Table([-1, 0, 0, 1])
    share = sm.partition_guarantee(sm.alpha_ratio(F.values), sm.gamma_ratio(F.values, [], 2), 2, 2)
    assert max(F([0]), F([1])) < share * F.optimum(2)


@given(monotone_tables(), sizes, part_counts, seeds)
def test_two_greedy_rounds_meet_their_bound(F, k, count, seed):
    f = F.objective(monotone=True)
    result = sm.maximize(f, k, method="two_round", parts=count, rng=seed)
    ratios = sm.alpha_ratio(f), sm.gamma_ratio(f, [], k), sm.least_gamma_ratio(f, result.parts, k)
    assert F(result.indices) >= sm.two_round_guarantee(*ratios, count, k) * F.optimum(k) - 1e-9


@settings(max_examples=10)
@given(monotone_tables(), st.integers(1, 3))
def test_pareto_search_from_the_empty_set_misses_no_more_often_than_promised(F, k):
    # `maximize` starts from greedy's sets, which meet the bound already.
    iterations, runs = math.ceil(4 * math.e * k**2 * F.n), 10
    goal = sm.greedy_guarantee(sm.least_gamma_ratio(F.values, [range(F.n)], k)) * F.optimum(k)
    misses = 0
    for seed in range(runs):
        archive = Archive.empty(parse_constraints(F.n, k), False, F([]), 1, seed)
        for _ in range(iterations):
            compiled_breed(archive, 1)
            archive.worth[1] = F(archive.sets[1, : archive.sizes[1]])
            compiled_admit(archive, 1)
        misses += F(archive.best_set()[0]) < goal - 1e-9
    assert misses <= binom.ppf(0.999, runs, sm.pareto_miss_probability(F.n, k, iterations))


@given(monotone_tables(), sizes, seeds)
def test_gains_over_gamma_bound_the_optimum_from_any_set(F, k, seed):
    S = np.flatnonzero(np.random.default_rng(seed).random(F.n) < 0.4)
    top = sum(sorted(F.gain(v, S) for v in range(F.n))[-k:])
    assert sm.gamma_ratio(F.values, S, k).value * (F.optimum(k) - F(S)) <= top + 1e-9


@given(monotone_tables(), sizes, seeds, st.sets(st.sampled_from(["given", "groups", "budget"])))
def test_a_certificate_is_at_least_the_constrained_optimum(F, k, seed, used):
    rng = np.random.default_rng(seed)
    groups, costs, options = rng.integers(2, size=F.n), rng.integers(0, 4, F.n), {}
    held, allowed = [], subsets(range(F.n), k)
    if "given" in used:
        options |= {"given": (held := [0]), "exclude": [1]}
        allowed = [S for S in allowed if not {0, 1} & set(S)]
    if "groups" in used:
        options |= {"groups": groups, "max_per_group": 2}
        allowed = [S for S in allowed if np.bincount(groups[[*held, *S]], minlength=1).max() <= 2]
    if "budget" in used:
        options |= {"costs": costs, "budget": 4}
        allowed = [S for S in allowed if costs[list(S)].sum() <= 4]
    f = F.objective(monotone=True, submodular=sm.alpha_ratio(F.values).value == 1)
    optimum = max(F([*held, *S]) for S in allowed) - (F(held) if held else 0)
    assert sm.maximize(f, k, certify=True, **options).upper_bound >= optimum - 1e-9


@given(seeds, sizes)
def test_a_regression_certificate_is_at_least_the_optimum(seed, k):
    X, y = correlated_problem(seed)
    optimum = tabulate(lambda S: r_squared(X[:, S], y), 5).optimum(k)
    assert sm.maximize(sm.RegressionR2(X, y), k, certify=True).upper_bound >= optimum - 1e-9


@pytest.mark.parametrize(
    "guarantee",
    [
        sm.greedy_guarantee,
        lambda ratio: sm.greedy_guarantee(1, ratio),
        lambda ratio: sm.partition_guarantee(ratio, 1, 2, 2),
        lambda ratio: sm.partition_guarantee(1, ratio, 2, 2),
        lambda ratio: sm.two_round_guarantee(1, 1, ratio, 2, 2),
    ],
)
def test_a_sampled_ratio_never_yields_a_guarantee(guarantee):
    with pytest.raises(ValueError, match="was sampled"):
        guarantee(sm.alpha_ratio(sm.SetFunction(len, 30), samples=5))


def test_ratios_out_of_range_are_refused():
    with pytest.raises(ValueError, match="not monotone"):
        sm.greedy_guarantee(sm.gamma_ratio([0, -1, -1, 4], [], 2))
    with pytest.raises(ValueError, match="gamma must be in"):
        sm.greedy_guarantee(1.5)
