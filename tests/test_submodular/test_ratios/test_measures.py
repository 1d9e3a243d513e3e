import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import submodular as sm
from tests.test_submodular.definitions import feature_based
from tests.test_submodular.test_ratios import definitions as defined
from tests.test_submodular.test_ratios.definitions import seeds, subsets, tables, tabulate


def assert_gamma_witness(F, ratio, subset, size):
    if ratio.witness is None:
        assert ratio.value == 1
        return
    W, M = ratio.witness
    assert set(W) <= set(subset)
    assert not set(W) & set(M)
    assert len(M) <= size
    assert np.divide(*defined.gamma_quotient(F, W, M)) == pytest.approx(ratio.value)


def assert_gain_witnesses(F, alpha, curvature):
    for ratio, quotient, order in (alpha, alpha.value, 1), (curvature, 1 - curvature.value, -1):
        if ratio.witness is None:
            assert quotient == 1
            continue
        U, M, (v,) = ratio.witness
        assert set(U) <= set(M)
        assert v not in M
        assert np.divide(*[F.gain(v, U), F.gain(v, M)][::order]) == pytest.approx(quotient)


@given(tables(), st.data())
def test_gamma_matches_its_definition(F, data):
    subset = data.draw(st.lists(st.integers(0, F.n - 1), unique=True))
    for size in range(F.n + 2):
        ratio = sm.gamma_ratio(F.values, subset, size)
        assert ratio.exact
        assert ratio.value == pytest.approx(defined.gamma(F, subset, size))
        assert_gamma_witness(F, ratio, subset, size)
        assert sm.gamma_ratio(F.objective(), subset, size) == ratio


def test_a_small_gamma_is_the_same_on_arrays(monkeypatch):
    columns = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    f = sm.RegressionR2(columns[:, :7], columns[:, 3] - columns[:, 2] + 0.1 * columns[:, 7])
    compiled = sm.gamma_ratio(f, [0, 5], 3)
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    ratio = sm.gamma_ratio(f, [0, 5], 3)
    assert ratio.value == pytest.approx(compiled.value)
    assert ratio.witness == compiled.witness
    assert ratio.value < 0.5


@given(tables())
def test_alpha_and_curvature_match_their_definitions(F):
    alpha, curvature = sm.alpha_ratio(F.objective()), sm.curvature(F.values)
    assert alpha.exact
    assert curvature.exact
    assert alpha.value == pytest.approx(defined.alpha(F))
    assert curvature.value == pytest.approx(defined.curvature(F))
    assert_gain_witnesses(F, alpha, curvature)


@given(tables(largest=5), st.integers(1, 4))
def test_least_gamma_is_the_least_over_small_sets_in_one_part(F, k):
    parts = [range(0, F.n, 2), range(1, F.n, 2)]
    expected = min(defined.gamma(F, U, k) for part in parts for U in subsets(part, k - 1))
    assert sm.least_gamma_ratio(F.values, parts, k).value == pytest.approx(expected)


@given(defined.monotone_tables())
def test_monotone_ratios_are_ordered(F):
    gamma = sm.gamma_ratio(F.values, range(F.n), F.n)
    assert 0 <= sm.alpha_ratio(F.values).value <= gamma.value + 1e-12 <= 1 + 1e-12


@given(tables(), seeds)
def test_a_sampled_ratio_is_marked_and_errs_on_one_side(F, seed):
    f, options = F.objective(), {"max_evaluations": 0, "samples": 20, "rng": seed}
    gamma = sm.gamma_ratio(f, [0, 1], 3, **options)
    alpha, curvature = sm.alpha_ratio(f, **options), sm.curvature(f, **options)
    assert [gamma.exact, alpha.exact, curvature.exact] == [False] * 3
    assert defined.gamma(F, [0, 1], 3) - 1e-9 <= gamma.value <= 1
    assert defined.alpha(F) - 1e-9 <= alpha.value <= 1
    assert 0 <= curvature.value <= defined.curvature(F) + 1e-9
    assert_gamma_witness(F, gamma, [0, 1], 3)
    assert_gain_witnesses(F, alpha, curvature)


def test_sampling_finds_the_worst_case_of_a_large_function():
    squares = sm.SetFunction(lambda items: len(items) ** 2, 100)
    assert sm.gamma_ratio(squares, range(30), 8, samples=300).value == 1 / 8
    assert sm.alpha_ratio(squares, samples=600).value < 0.007  # The least is 1 / 199.
    assert sm.alpha_ratio(squares, samples=50, rng=3) == sm.alpha_ratio(squares, samples=50, rng=3)


def test_gamma_is_exact_for_many_items_if_it_depends_on_few_sets():
    calls = []

    def with_one_synergy(items):
        calls.append(tuple(items))
        return len(items) + 6 * ({5, 41, 69} <= set(items))

    ratio = sm.gamma_ratio(sm.SetFunction(with_one_synergy, 70), [41], 2)
    assert ratio == sm.Ratio(0.25, True, ((41,), (5, 69)))
    assert len(calls) == len(set(calls))


def test_twenty_items_are_enumerated():
    values = np.bitwise_count(np.arange(2**20)) ** 2.0
    assert sm.alpha_ratio(values).value == 1 / 39
    assert sm.gamma_ratio(values, range(10), 4).value == 1 / 4


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e6)])
def test_rounding_does_not_hide_submodularity(scale, offset):
    weights = np.random.default_rng(0).random((8, 6))
    covered = tabulate(lambda items: weights[items].max(axis=0, initial=0).sum(), 8).values
    values = scale * (covered + offset) * (1 + 2e-16 * np.random.default_rng(1).normal(size=256))
    assert sm.alpha_ratio(values).value == sm.gamma_ratio(values, range(8), 8).value == 1
    modular = tabulate(lambda items: scale * (offset + weights[items].sum()), 8)
    assert sm.curvature(modular.values).value == 0


def test_a_false_claim_of_submodularity_is_exposed_where_it_can_be_enumerated():
    f = sm.SetFunction(lambda items: len(items) ** 2, 3, submodular=True)
    assert sm.alpha_ratio(f).value == 1 / 5


def test_a_large_submodular_objective_has_exact_ratios():
    weights = 1 + np.random.default_rng(0).random((40, 3))
    F = lambda items: np.sqrt(weights[items].sum(axis=0)).sum()  # noqa: E731
    f = sm.SetFunction(F, 40, monotone=True, submodular=True)
    assert sm.alpha_ratio(f) == sm.gamma_ratio(f, range(10), 10) == sm.Ratio(1.0, True, None)
    items = np.arange(40)
    least = min((F(items) - F(items[items != v])) / F([v]) for v in items)
    curvature = sm.curvature(f)
    assert curvature.exact
    assert curvature.value == pytest.approx(1 - least)


@pytest.mark.parametrize("seed", range(5))
def test_curvature_skips_no_item_that_could_attain_it(seed, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    X, items = np.random.default_rng(seed).random((30, 6)) ** 20, np.arange(30)
    X[:, :3] *= X[:, :3] > 0.2
    F = feature_based(X)
    least = min((F(items) - F(items[items != v])) / F([v]) for v in items)
    assert 1 - sm.curvature(sm.FeatureBased(X)).value == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("values", [[3.0], [2.0, 2.0, 2.0, 2.0], [3.0, 2.0, 2.0, 0.0]])
def test_an_empty_minimum_is_one(values):
    assert sm.alpha_ratio(values) == sm.gamma_ratio(values, [], 2) == sm.Ratio(1.0, True, None)
    assert sm.curvature(values).value == 0


def test_a_ratio_pickles():
    ratio = sm.alpha_ratio([0, 1, 1, 5])
    assert pickle.loads(pickle.dumps(ratio)) == ratio


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sm.alpha_ratio([0, 1, 2]), ValueError, r"2\*\*n values"),
        (lambda: sm.alpha_ratio(len), TypeError, "SetFunction"),
        (lambda: sm.alpha_ratio([0, 1, np.nan, 2]), ValueError, r"nan on the subset \[1\]"),
        (lambda: sm.curvature([0, 1, 1, -np.inf]), ValueError, r"-inf on the subset \[0, 1\]"),
        (lambda: sm.gamma_ratio([0, 1, 1, 2], [2], 2), ValueError, "subset holds index 2"),
        (lambda: sm.gamma_ratio([0, 1, 1, 2], [], 1.5), TypeError, "size"),
        (lambda: sm.alpha_ratio([0, 1], samples=0), ValueError, "samples"),
        (lambda: sm.least_gamma_ratio([0, 1], 2, 1), TypeError, "parts"),
        (
            lambda: sm.alpha_ratio(sm.SetFunction(len, 50), max_evaluations=2**50),
            MemoryError,
            "lower max_evaluations",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
