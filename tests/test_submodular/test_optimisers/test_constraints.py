import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import submodular as sm
from tests.test_submodular import definitions
from tests.test_submodular.definitions import N, cases, constraints, is_allowed, subsets
from tests.test_submodular.test_optimisers.test_greedy import METHODS, facility


def increase(value, A, options):
    return value([*options["given"], *A]) - value(options["given"])


def allowed_sets(options):
    sets = [A for A in subsets(range(N)) if is_allowed(A, **options)]
    assume(sets)  # Minimums that cannot be met are refused before any solver runs.
    return sets


@pytest.mark.parametrize("method", METHODS)
@given(constraints(), st.sampled_from(["facility", "cut-directed"]))
def test_every_method_meets_every_constraint_and_reports_true_gains(method, options, name):
    f, value = cases()[name]
    singles = [A for A in allowed_sets(options) if len(A) <= 1]
    result = sm.maximize(f, method=method, rng=0, **options)
    assert is_allowed(result.indices, **options)
    prefixes = [increase(value, result.indices[: size + 1], options) for size in range(len(result))]
    assert result.gains.cumsum() == pytest.approx(prefixes)
    assert result.value == pytest.approx(increase(value, result.indices, options))
    if "budget" in options and [] in singles:
        assert result.value >= max(increase(value, A, options) for A in singles) - 1e-12


@pytest.mark.parametrize("method", METHODS)
def test_one_valuable_item_beats_a_cheap_one(method):
    result = sm.maximize(facility(np.diag([2, 10])), None, method=method, costs=[1, 10], budget=10)
    assert (result.value, result.stop_reason) == (10, "budget")


def test_cheap_items_beat_a_valuable_one():
    result = sm.maximize(facility(np.diag([6, 6, 10, 1])), None, costs=[5, 5, 10, 0], budget=10)
    assert result.indices.tolist() == [3, 0, 1]


def check_no_single_move_helps(f, value, options):
    sets, result = allowed_sets(options), sm.maximize(f, refine=True, **options)
    chosen = set(result.indices.tolist())
    assert is_allowed(result.indices, **options)
    assert result.value == pytest.approx(increase(value, chosen, options))
    assert result.value >= sm.maximize(f, **options).value - 1e-12
    for A in sets:
        if len(chosen - {*A}) <= 1 and len({*A} - chosen) <= 1:
            assert increase(value, A, options) <= result.value + 1e-8


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@given(constraints(), st.integers(0, 999))
def test_refined_facility_location_is_a_local_optimum(layout, options, seed):
    S = np.random.default_rng(seed).normal(size=(N, 12)).clip(0) + np.eye(N, 1) / 2
    f = sm.FacilityLocation(layout(S), "precomputed")
    check_no_single_move_helps(f, definitions.facility_location(S), options)


@given(constraints(), st.sampled_from(["regression", "cut-directed", "design"]))
def test_any_refined_objective_is_a_local_optimum(options, name):
    check_no_single_move_helps(*cases()[name], options)


@pytest.mark.parametrize("seed", range(6))
def test_screening_misses_no_swap(seed):
    S = np.random.default_rng(seed).random((50, 50)) ** 9
    f, value = sm.GraphCut(S, "precomputed"), definitions.graph_cut(S)
    result = sm.maximize(f, 18, method="random", rng=seed, refine=True)
    chosen = result.indices.tolist()
    assert result.value == pytest.approx(value(chosen))
    swapped = ([*{*chosen, new} - {old}] for old in chosen for new in range(50))
    assert max(map(value, swapped)) <= result.value + 1e-8


def test_swaps_escape_the_trap_that_greedy_falls_into():
    S = [[1, 1, 0, 1, 1, 0], [1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]
    for f in facility(S), sm.SetFunction(facility(S), 3), 1.0 * facility(S):
        assert sm.maximize(f, 2).value == 5
        assert sm.maximize(f, 2, refine=True).value == 6


@given(constraints(), st.sampled_from(["facility", "facility-sparse", "regression", "design"]))
def test_certificates_bound_the_optimum(options, name):
    f, value = cases()[name]
    best = max(increase(value, A, options) for A in allowed_sets(options))
    result = sm.maximize(f, certify=True, **options)
    assert best <= result.upper_bound + 1e-12
    if f.submodular and options.keys() == {"k", "given", "exclude"}:
        assert result.upper_bound <= result.value / (1 - 1 / np.e) + 1e-9


def test_the_quick_ceilings_are_the_value_of_everything(monkeypatch):
    monkeypatch.setattr("submodular.objectives.regression.WORK_PER_CALL", 0)
    for name in "regression", "design":
        f, value = cases()[name]
        assert f.ceiling(np.arange(1, 5)) == pytest.approx(value([1, 2, 3, 4]))


def test_certificates_use_the_caps_and_the_budget():
    f = facility(np.diag([8, 6, 3, 1]))
    assert sm.maximize(f, 2).upper_bound is None
    capped = sm.maximize(f, 2, groups=[0, 0, 1, 1], max_per_group=1, certify=True)
    assert capped.upper_bound == pytest.approx(11)
    priced = sm.maximize(f, None, costs=[2, 2, 2, 0], budget=3, certify=True)
    assert priced.upper_bound == pytest.approx(1 + 8 + 6 / 2)


def test_a_printed_result_says_what_its_bound_proves():
    f = facility(np.diag([8, 6, 3, 1]))
    options = {"costs": [2, 2, 2, 0], "budget": 3}
    assert "best possible" not in str(sm.maximize(f, None, **options))
    # Its value is 9 and its bound just above 12, which must not be rounded up to 75%.
    assert "at least 74.9% of the best possible" in str(
        sm.maximize(f, None, certify=True, **options)
    )
