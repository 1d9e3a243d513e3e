import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import submodular as sm
from tests.test_submodular import definitions
from tests.test_submodular.definitions import CASE_NAMES, N, cases, plain_greedy

METHODS = ["auto", "greedy", "lazy", "stochastic", "random", "double", "pareto", "two_round"]


def facility(S):
    return sm.FacilityLocation(np.array(S, np.float64), "precomputed")


@pytest.mark.parametrize("name", CASE_NAMES)
def test_greedy_makes_the_plain_picks(name, engine):
    f, value = cases()[name]
    picks, gains = plain_greedy(value, np.setdiff1d(range(N), f.reserved), 2)
    result = sm.maximize(f, 2, method="greedy")
    assert result.gains == pytest.approx(gains)
    assert result.value == pytest.approx(value(picks)) == pytest.approx(value(result.indices))


@pytest.mark.parametrize("name", ["facility-sparse", "cut-directed", "information"])
def test_lazy_greedy_gains_what_plain_greedy_does(name, engine):
    f = cases()[name][0]
    plain = sm.maximize(f, 5, method="greedy")
    assert sm.maximize(f, 5, method="lazy").gains == pytest.approx(plain.gains)


def test_a_problem_large_enough_for_threads(engine):
    f = sm.FacilityLocation(np.random.default_rng(0).normal(size=(2200, 10)))
    options = {"given": [5], "groups": np.arange(2200) % 7, "max_per_group": 6}
    result = sm.maximize(f, 40, **options)
    plain = sm.maximize(f, 40, method="greedy", **options)
    assert result.indices.tolist() == plain.indices.tolist()
    assert result.value == pytest.approx(f([5, *result.indices]) - f([5]))


def test_forward_regression_passes_over_columns_that_add_nothing(engine):
    rng = np.random.default_rng(3)
    A = rng.normal(size=(40, 4))
    near = A[:, 1] + 1e-5 * rng.normal(size=40)
    X = np.column_stack([A, near, np.ones(40), A[:, 2], 3 * A[:, 0] + 1])
    y = A @ [4, 3, 2, 1] + rng.normal(size=40)
    result = sm.maximize(sm.RegressionR2(X, y), 8)
    fits = [np.linalg.lstsq(X[:, [5, *result.indices[:m]]], y, None)[1][0] for m in range(6)]
    assert (sorted(result), result.stop_reason) == ([0, 1, 2, 3, 4], "no_gain")
    assert result.gains == pytest.approx(-np.diff(fits) / fits[0], rel=1e-6)


def test_many_items_with_cheap_gains(engine):
    f = sm.FeatureBased(np.random.default_rng(6).random((60_000, 8)))
    plain = sm.maximize(f, 30, method="greedy", exclude=range(9000))
    assert sm.maximize(f, 30, exclude=range(9000)).indices.tolist() == plain.indices.tolist()


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize("limits", [{}, {"groups": np.arange(3000) // 50, "max_per_group": 1}])
def test_a_heap_of_leaders_changes_no_pick(copies, limits):
    P = np.random.default_rng(8).random((3000 // copies, 12)).repeat(copies, 0)
    f = sm.FeatureBased(P)
    plain = sm.maximize(f, 70, method="greedy", **limits)
    assert sm.maximize(f, 70, **limits).indices.tolist() == plain.indices.tolist()


@pytest.mark.parametrize("method", ["greedy", "lazy"])
def test_a_loss_is_ranked_by_its_cost_too(method):
    f = sm.SetFunction(lambda A: -len(A), 4, submodular=True)
    result = sm.maximize(f, 3, method=method, costs=[3, 1, 1, 1], budget=3, exact_size=True)
    assert result.indices.tolist() == [1, 2, 3]


def test_laziness_saves_calls_and_is_refused_where_it_is_not_valid():
    value = definitions.facility_location(np.random.default_rng(1).random((40, 40)) ** 8)
    calls = []
    counted = sm.SetFunction(lambda A: calls.append(A) or value(A), 40, submodular=True)
    assert sm.maximize(counted, 10).indices.tolist() == plain_greedy(value, range(40), 10)[0]
    assert len(calls) < 250
    for f in sm.SetFunction(value, 40), cases()["regression"][0]:
        with pytest.raises(ValueError, match="only for a submodular objective"):
            sm.maximize(f, 2, method="lazy")


@pytest.mark.parametrize("method", ["auto", "greedy", "lazy"])
def test_copies_tie_to_the_lowest_index(method, engine):
    f = sm.FacilityLocation(np.tile(np.eye(3), (4, 1)))
    assert sm.maximize(f, 5, method=method, exact_size=True).indices.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("method", METHODS)
def test_it_stops_once_every_gain_is_zero_unless_told_to_pad(method):
    X = np.random.default_rng(0).normal(size=(12, 3))
    f = sm.FacilityLocation(X, targets=X[[9, 4]])
    result = sm.maximize(f, 6, method=method, rng=0, refine=True)
    assert {4, 9} <= {*result}
    assert (result.value, result.stop_reason) == (pytest.approx(2), "no_gain")
    assert (sm.maximize(f, 6, method=method, rng=0).gains > 0).all()
    padded = sm.maximize(f, 6, method=method, rng=0, exact_size=True)
    assert (len(padded), padded.stop_reason) == (6, "size")


def test_a_gain_of_zero_is_kept_only_if_later_gains_need_it():
    f = sm.SetFunction(lambda A: float({0, 1} <= {*A}), 4, monotone=True)
    result = sm.maximize(f, 4)
    assert (result.indices.tolist(), result.stop_reason) == ([0, 1], "no_gain")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "k"), [(0, 0), (0, 3), (1, 1), (1, 4), (5, 0), (5, 5), (5, 9)])
def test_edge_sizes(method, n, k):
    f = facility(np.eye(n, 5))
    result = sm.maximize(f, k, method=method, rng=0, refine=True, certify=True)
    assert sorted(result.indices) == list(range(min(n, k)))
    assert result.indices.dtype == np.int64
    assert result.stop_reason == ("size" if k <= n else "exhausted")
    assert result.upper_bound == pytest.approx(result.value)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_units_do_not_matter(scale):
    S = np.random.default_rng(2).random((30, 30))
    for build in facility, lambda S: sm.GraphCut(S, "precomputed"):
        expected = sm.maximize(build(S), 25).indices
        assert sm.maximize(build(scale * S), 25).indices.tolist() == expected.tolist()


@pytest.mark.parametrize("method", ["greedy", "lazy"])
def test_where_greedy_stops(method):
    f = sm.SetFunction(lambda A: np.array([2, 0, -1, -np.inf])[A].sum(), 4, submodular=True)
    for options, size, reason in [
        ({"k": None}, 1, "no_gain"),
        ({"k": 4}, 1, "no_gain"),
        ({"k": 3, "exact_size": True}, 3, "size"),
        ({"k": 4, "exact_size": True}, 3, "rank"),
    ]:
        result = sm.maximize(f, method=method, **options)
        assert (result.indices.tolist(), result.stop_reason) == (list(range(size)), reason)


def test_a_loss_is_kept_only_if_later_gains_repay_it():
    f = sm.SetFunction(lambda A: [5, 4, 9, 1][len(A)], 3)
    result = sm.maximize(f, 3)
    assert (result.gains.tolist(), result.value) == ([-1, 5], 9)
    assert sm.maximize(f, 1, given=[0]).value == 5


def test_two_pages_equal_one():
    f = sm.FacilityLocation(np.random.default_rng(3).normal(size=(60, 5)))
    first = sm.maximize(f, 5)
    second = sm.maximize(f, 5, given=first.indices)
    both = sm.maximize(f, 10)
    assert [*first.indices, *second.indices] == both.indices.tolist()
    assert first.value + second.value == pytest.approx(both.value)
    conditioned = sm.maximize(2 * sm.ConditionalGain(f, first.indices), 5)
    assert conditioned.gains == pytest.approx(2 * second.gains)


@pytest.mark.parametrize("items", [[], [1]])
def test_a_conditional_gain_leaves_out_the_value_of_the_empty_set(items):
    f = 2 * sm.ConditionalGain(sm.SetFunction(lambda A: 7 + A.sum(), 4, monotone=True), items)
    result = sm.maximize(f, 2, certify=True)
    assert result.value == f([2, 3]) == 10
    assert result.upper_bound == pytest.approx(f(range(4)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": -1}, ValueError, "k must be at least 0"),
        ({"k": 2.5}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"method": "best"}, ValueError, "'two_round'"),
        ({"epsilon": 0.1}, ValueError, "epsilon applies to method='stochastic'"),
        ({"method": "stochastic", "epsilon": 1}, ValueError, "between 0 and 1"),
        ({"method": "random", "k": None}, ValueError, "needs a k or a budget"),
        ({"method": "pareto", "executor": 4}, TypeError, "Executor"),
        ({"method": "two_round", "restarts": 2}, ValueError, "only with inner='pareto'"),
        ({"costs": [1, 2], "budget": 1}, ValueError, "each of the 7 items"),
        ({"rng": "seed"}, TypeError, "rng"),
        ({"refine": "no"}, TypeError, "refine"),
        ({"certify": True}, ValueError, "needs a monotone objective"),
        ({"device": "cuda"}, RuntimeError, "GPU"),
        ({"f": len}, TypeError, "SetFunction"),
    ],
)
def test_bad_options_name_their_cause(options, error, message):
    with pytest.raises(error, match=message):
        sm.maximize(**{"f": cases()["function"][0], "k": 2, **options})


@pytest.mark.parametrize("method", METHODS)
def test_progress_is_shown_on_request(method, capsys):
    sm.maximize(cases()["facility"][0], 2, method=method, progress=True)
    assert "100%" in capsys.readouterr().err


def test_calls_from_many_threads_agree_and_results_pickle():
    f = sm.FacilityLocation(np.random.default_rng(4).normal(size=(800, 5)))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: sm.maximize(f, 20), range(8)))
    assert len({tuple(pickle.loads(pickle.dumps(one)).indices) for one in results}) == 1


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_long_search():
    f = cases()["regression"][0]
    sm.maximize(f, 3, method="pareto")
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    started = time.process_time()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        sm.maximize(f, 3, method="pareto", max_evaluations=10**9, restarts=2)
    assert time.process_time() - started < 10
