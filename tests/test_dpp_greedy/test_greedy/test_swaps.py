"""`refine=True` for log det."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpp_greedy as dg
from tests.reference import log_det, log_det_gains
from tests.test_dpp_greedy.exactness import clustered
from tests.test_dpp_greedy.test_greedy.test_constraints import instance, kernels, seeds

COUNTER_EXAMPLE = np.array([[2, 1.35, 1.35], [1.35, 1.9, 0], [1.35, 0, 1.9]])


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


@pytest.mark.parametrize(("setting", "value"), [("_ENTRIES_PER_BLOCK", 0), ("PANEL", 7)])
def test_swaps_and_bounds_do_not_depend_on_blocks(setting, value, monkeypatch):
    X = np.random.default_rng(3).normal(size=(600, 40))
    run = partial(dg.select, X, 30, given=[0], refine=True, certify=True)
    usual = run()
    monkeypatch.setattr(f"dpp_greedy.greedy.conditioning.{setting}", value)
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


def test_without_k_a_pick_that_the_later_ones_explain_is_dropped():
    L = 4 * np.eye(5)
    L[0, 0], L[0, 1:], L[1:, 0] = 4.05, 1.78, 1.78
    assert len(dg.greedy_map(L)) == 5
    assert sorted(dg.greedy_map(L, refine=True)) == [1, 2, 3, 4]


@given(seeds)
def test_without_k_no_single_addition_removal_or_swap_helps(seed):
    X = np.random.default_rng(seed).normal(0, 0.4, size=(30, 30))
    L, picks = X @ X.T, set(dg.greedy_map(X @ X.T, refine=True))
    leaving, entering = ([(), *zip(each)] for each in (picks, set(range(30)) - picks))
    best = max(log_det(L, picks.difference(a).union(b)) for a in leaving for b in entering)
    assert best <= log_det(L, picks) + 1e-8


def test_no_swap_brings_in_a_repeat_of_a_pick_that_stays():
    X = np.repeat(clustered(4, 12, 3), 2, axis=0)
    quality = np.where(np.arange(24) < 2, 100.0, 1.0)
    result = dg.select(X, 6, kernel="cosine", quality=quality, refine=True)
    assert len(set(result.indices // 2)) == 6


def test_both_engines_make_the_same_swaps(monkeypatch):
    X, results = np.random.default_rng(5).normal(size=(200, 24)), []
    for engine in "compiled", "array":
        monkeypatch.setenv("DPP_GREEDY_ENGINE", engine)
        results.append(dg.select(X, 12, kernel="cosine", refine=True, certify=True))
    assert results[0].indices.tolist() == results[1].indices.tolist()
    assert results[0].upper_bound == pytest.approx(results[1].upper_bound)
