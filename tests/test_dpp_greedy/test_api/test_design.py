"""`design`, against enumeration and Fedorov's exchange."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpp_greedy as dg
from benchmarks.sampling import fedorov


def grid(levels, factors):
    return np.array(list(product(np.linspace(-1, 1, levels), repeat=factors)))


def model(X, degree):
    """An intercept, and every product of up to `degree` factors."""
    terms = (t for d in range(degree + 1) for t in combinations_with_replacement(X.T, d))
    return np.column_stack([np.prod([np.ones(len(X)), *term], axis=0) for term in terms])


def mixture_model(parts, steps):
    X = np.array([x for x in product(range(steps + 1), repeat=parts) if sum(x) == steps]) / steps
    X = X[(X.max(axis=1) <= 0.7) & (X[:, 0] >= 0.1)]
    return np.column_stack([*X.T, *(a * b for a, b in combinations(X.T, 2))])


def information(F, runs):
    sign, value = np.linalg.slogdet(F[list(runs)].T @ F[list(runs)])
    return value if sign > 0 else -np.inf


@pytest.mark.parametrize(
    ("F", "runs"),
    [
        pytest.param(model(grid(2, 8), 1), 9, id="factorial, saturated"),
        pytest.param(model(grid(2, 9), 1), 12, id="factorial"),
        pytest.param(model(grid(3, 4), 2), 15, id="response surface, saturated"),
        pytest.param(model(grid(5, 3), 2), 14, id="response surface"),
        pytest.param(mixture_model(4, 10), 10, id="mixture, saturated"),
        pytest.param(mixture_model(3, 20), 40, id="mixture"),
        pytest.param(np.random.default_rng(0).normal(size=(2200, 5)), 5, id="random, saturated"),
        pytest.param(np.random.default_rng(1).normal(size=(200, 10)), 15, id="random"),
    ],
)
def test_a_design_is_as_efficient_as_twenty_starts_of_fedorovs_exchange(F, runs):
    rng, result = np.random.default_rng(0), dg.design(F, runs, certify=True)
    best = max(fedorov(F, runs, rng) for _ in range(20))
    assert (len(result), result.stop_reason) == (runs, "size")
    assert result.value == pytest.approx(information(F, result))
    assert result.gains.sum() == pytest.approx(result.value)
    assert np.exp((result.value - best) / F.shape[1]) >= 0.995
    assert result.upper_bound >= best


def test_the_search_leaves_local_optima_for_an_orthogonal_design():
    assert dg.design(model(grid(2, 11), 1), 16).value == pytest.approx(12 * np.log(16))


def test_units_and_offsets_change_nothing():
    coded = grid(3, 3)
    expected = dg.design(model(coded, 2), 12).indices.tolist()
    natural = model(coded * [25, 0.002, 5e4] + [175, 0.01, 2e5], 2)
    assert (
        dg.design(pd.DataFrame(natural * np.geomspace(1e-99, 1e99, 10)), 12).indices.tolist()
        == expected
    )


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1), st.booleans(), st.sampled_from([[], [2, 2], [2, 3, 4, 4]]))
def test_the_best_design_is_found_and_bounded(seed, replicates, done):
    F = np.random.default_rng(seed).normal(size=(9, 3))
    result = dg.design(F, 4, replicates=replicates, given=done, exclude=[0], certify=True)
    if replicates:
        designs = list(combinations_with_replacement(range(1, 9), 4))
    else:
        designs = list(combinations(sorted(set(range(1, 9)) - set(done)), 4))
    before = information(F, done) if len(set(done)) == 3 else 0
    best = max(information(F, [*done, *each]) for each in designs) - before
    assert tuple(sorted(result)) in designs
    assert result.value == pytest.approx(information(F, [*done, *result]) - before)
    assert best + 3 * np.log(0.995) <= result.value <= best + 1e-9 <= result.upper_bound


@pytest.mark.parametrize(
    ("pilot", "terms", "runs"),
    [
        ([0.314098559595669, 0.3057627473743168, 0.30371619522381194], 5, 2),
        ([0, 0.01, 0.02, 0.03, 0.04], 4, 4),
        ([0.6993, 0.7348, 0.6978, 0.7324, 0.7375, 0.6962], 5, 1),
        ([0.2343, 0.2301, 0.2361, 0.2328, 0.2356], 4, 1),
        ([0.8126, 0.8145, 0.8157, 0.8116], 5, 3),
    ],
)
def test_given_runs_from_a_small_region_count_in_full(pilot, terms, runs):
    F, done = np.vander([*pilot, *np.linspace(0, 1, 8)], terms), list(range(len(pilot)))
    result = dg.design(F, runs, given=done, exclude=done, certify=True)

    def gain(new):
        return 2 * np.log(np.linalg.svdvals(F[[*done, *new]])).sum() - before

    before = 2 * np.log(np.linalg.svdvals(F[done])).sum() if len(done) >= terms else 0
    best = max(map(gain, combinations(range(len(done), len(F)), runs)))
    assert result.value == pytest.approx(gain(result))
    assert best - 0.02 <= result.value <= result.upper_bound


def test_gains_on_top_of_faint_given_runs_are_true():
    F, done = np.vander(np.linspace(0, 1, 21), 4), [0, 1, 2, 3]
    result = dg.design(F, 4, given=done)
    values = [information(F, [*done, *result.indices[:count]]) for count in range(5)]
    assert result.gains == pytest.approx(np.diff(values), abs=1e-5)


def test_the_certificate_is_a_d_efficiency():
    result = dg.design(model(grid(21, 1), 2), 9, certify=True)
    assert sorted(result) == [0, 0, 0, 10, 10, 10, 20, 20, 20]
    assert "D-efficiency at least 99.9% of the best possible" in str(result)


def test_without_replicates_the_candidates_can_run_out():
    result = dg.design(np.eye(3), 5, replicates=False)
    assert (sorted(result), result.stop_reason) == ([0, 1, 2], "exhausted")
    assert len(dg.design(np.eye(3), 0, given=[0, 1, 2])) == 0


WITH_INTERCEPT = np.column_stack([mixture_model(3, 9), np.ones(len(mixture_model(3, 9)))])


@pytest.mark.parametrize(
    ("F", "runs", "options", "message"),
    [
        (WITH_INTERCEPT, 9, {}, r"rank 6 but 7 columns.*columns \[0, 1, 2, 6\]"),
        (WITH_INTERCEPT.astype(np.float32), 9, {}, "rank 6 but 7 columns"),
        (np.eye(3), 3, {"exclude": [1]}, r"rank 2 but 3 columns.*columns \[1\]"),
        (np.eye(3), 3, {"exclude": [0, 1, 2]}, "rank 0"),
        (np.eye(3), 2, {}, "runs must be at least 3"),
        (np.eye(3), 1, {"given": [0, 0]}, "runs must be at least 2"),
        (np.eye(3), 3.0, {}, "runs must be an integer"),
        ([[1, 0], [np.nan, 1]], 2, {}, "NaN or infinite value in row 1"),
        (np.eye(3), 3, {"budget": 2}, "budget"),
    ],
)
def test_bad_input_is_refused(F, runs, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dg.design(F, runs, **options)
