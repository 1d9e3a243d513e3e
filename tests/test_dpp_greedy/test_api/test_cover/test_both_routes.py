from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.reference import KERNEL_NAMES
from tests.test_dpp_greedy.test_api.test_cover import definitions as defined
from tests.test_dpp_greedy.test_api.test_cover.definitions import (
    ROUTES,
    clusters,
    cover,
    kernel_options,
)

both_routes = pytest.mark.parametrize("route", ROUTES)
seeds = st.integers(0, 2**32 - 1)


def sparse_topics(n):
    """Rows that hold a few of their topic's 40 words."""
    rng = np.random.default_rng(0)
    words = 30 * rng.integers(12, size=(n, 1)) + rng.integers(40, size=(n, 12))
    entries = rng.random(words.size), (np.arange(n).repeat(12), words.ravel())
    return sparse.coo_array(entries, shape=(n, 400))


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_every_kernel_gives_greedys_picks_or_as_good_ones_and_the_true_gains(kernel, is_sparse):
    X, options = sparse_topics(500) if is_sparse else clusters(500)[0], kernel_options(kernel)
    K = defined.clipped(X.toarray() if is_sparse else X, **options)
    exact = cover(X, 20, given=[3], **options)
    sampled = cover(X, 20, given=[3], route="sampled", **options)
    assert (exact.route, sampled.route) == ("exact", "sampled")
    assert exact.indices.tolist() == defined.greedy(K, 20, [3])
    assert sampled.value >= exact.value * (1 - 1e-6)
    for result in exact, sampled:
        assert result.gains == pytest.approx(defined.gains_in_order(K, result.indices, [3]), 1e-8)
        assert result.value == pytest.approx(result.gains.sum(), 1e-12)
        assert (result.stop_reason, result.upper_bound) == ("size", None)


def test_exact_ties_go_to_the_lowest_index_and_pages_agree():
    X = np.random.default_rng(0).normal(size=(60, 12))
    whole = cover(X, 50).indices
    assert whole.tolist() == defined.greedy(defined.clipped(X), 50)
    assert cover(X, 45, given=whole[:5]).indices.tolist() == whole[5:].tolist()


@both_routes
@settings(max_examples=15)
@given(seeds, st.sampled_from([None, 3, 8]), st.booleans())
def test_all_constraints_hold_together_and_nothing_more_fits(route, seed, k, refine):
    X, (options, allows) = clusters(80, seed=seed)[0], defined.random_constraints(80, seed)
    result = cover(X, k, route=route, refine=refine, **options)
    picks, K = result.indices.tolist(), defined.clipped(X)
    assert allows(picks)
    assert result.gains == pytest.approx(defined.gains_in_order(K, picks, options["given"]))
    if len(picks) == k:
        assert result.stop_reason == "size"
    else:
        assert not any(allows([*picks, item]) for item in range(80))
        assert result.stop_reason == "budget"


@both_routes
@settings(max_examples=10)
@given(seeds, st.sampled_from(["cosine", "linear", "rbf"]), st.booleans())
def test_no_swap_helps_a_refined_set(route, seed, kernel, constrained):
    X, options = clusters(150, seed=seed, noise=1)[0], kernel_options(kernel)
    K, held, allows = defined.clipped(X, **options), [], lambda picks: True
    if constrained:
        limits, allows = defined.random_constraints(150, seed)
        options, held = options | limits, limits["given"]
    result = cover(X, 6, route=route, refine=True, **options)
    assert result.value >= cover(X, 6, route=route, **options).value
    picks = result.indices.tolist()
    reached = defined.value(K, [*held, *picks])
    for kept in combinations(picks, len(picks) - 1):
        values = np.maximum(K, K[[*held, *kept]].max(axis=0)).sum(axis=1)
        assert not any(
            allows([*kept, item]) for item in np.flatnonzero(values > reached * 1.000001)
        )


@both_routes
@settings(max_examples=25)
@given(seeds, st.integers(0, 3), st.sampled_from(KERNEL_NAMES), st.booleans())
def test_the_certificate_is_at_least_the_optimum(route, seed, k, kernel, constrained):
    X, options = clusters(14, count=4, seed=seed)[0], kernel_options(kernel)
    K, held, allows = defined.clipped(X, **options), [], lambda picks: True
    if constrained:
        limits, allows = defined.random_constraints(14, seed)
        options, held = options | limits, limits["given"]
    sets = [S for size in range(k + 1) for S in combinations(range(14), size) if allows(S)]
    optimum = max(defined.value(K, [*held, *S]) for S in sets) - defined.value(K, held)
    bound = cover(X, k, route=route, certify=True, **options).upper_bound
    assert optimum * (1 - 1e-10) <= bound <= 2 * optimum + 0.01


@both_routes
def test_one_valuable_row_beats_a_cheap_one_with_a_better_rate(route):
    X = np.diag([2, 10]) ** 0.5
    result = cover(X, None, kernel="linear", costs=[1, 10], budget=10, route=route)
    assert result.indices.tolist() == [1]
    assert result.value == pytest.approx(10)


@both_routes
def test_without_a_k_it_stops_when_nothing_gains(route):
    X = np.eye(3).repeat(4, axis=0)
    result = cover(X, None, costs=np.ones(12), budget=10, route=route)
    assert (len(result), result.value, result.stop_reason) == (3, 12, "no_gain")


@both_routes
def test_progress_can_be_forced_on_and_off(route, capsys):
    X = clusters(100)[0]
    cover(X, 5, route=route, progress=False)
    assert not capsys.readouterr().err
    cover(X, 5, route=route, progress=True)
    assert "100%" in capsys.readouterr().err
