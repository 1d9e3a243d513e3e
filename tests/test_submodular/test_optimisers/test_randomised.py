import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array

import submodular as sm
from tests.reference import log_det
from tests.test_submodular import definitions
from tests.test_submodular.definitions import N, cases, subsets
from tests.test_submodular.test_optimisers.test_greedy import METHODS, facility

SEARCHES = [{"method": "pareto"}, {"method": "two_round", "inner": "pareto"}]


def trap_for_forward_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 14))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    return sm.RegressionR2(X, X[:, 1] - X[:, 0] + 0.001 * rng.normal(size=60))


def test_stochastic_greedy_samples_less_and_loses_little():
    f = sm.FacilityLocation(np.random.default_rng(1).normal(size=(400, 6)))
    calls = []
    counted = sm.SetFunction(lambda A: calls.append(A) or f(A), 400, monotone=True)
    result = sm.maximize(counted, 20, method="stochastic", epsilon=0.1, rng=0)
    assert len(calls) <= 20 * (1 + np.ceil(400 / 20 * np.log(10)))
    assert result.value > 0.97 * sm.maximize(f, 20).value


@pytest.mark.parametrize("method", ["stochastic", "random"])
def test_skipping_gains_changes_no_pick(method):
    f = facility(np.random.default_rng(2).random((600, 900)) ** 9)
    lazy = sm.maximize(f, 12, method=method, rng=5)
    f.submodular = False
    assert sm.maximize(f, 12, method=method, rng=5).indices.tolist() == lazy.indices.tolist()
    assert sm.maximize(f, 12, method=method, rng=6).indices.tolist() != lazy.indices.tolist()


def test_random_greedy_starts_with_any_of_the_k_best():
    f = facility(np.diag([1, 5, 2, 4, 3]))
    assert {sm.maximize(f, 3, method="random", rng=s).indices[0] for s in range(40)} == {1, 3, 4}


@pytest.mark.parametrize(("method", "k", "share"), [("random", 3, 1 / np.e), ("double", None, 0.5)])
def test_guarantees_for_a_cut(method, k, share):
    f, value = cases()["cut-directed"]
    mean = np.mean([sm.maximize(f, k, method=method, rng=seed).value for seed in range(50)])
    assert mean >= share * max(map(value, subsets(range(N), k)))


@pytest.mark.parametrize("has_complement", [True, False])
def test_double_greedy_follows_its_definition(has_complement):
    S, scores = np.random.default_rng(3).random((21, 21)), np.linspace(-4, 4, 21)
    cut, rng = definitions.graph_cut(S), np.random.default_rng(7)
    kept = [20]

    def value(A):
        return 2 * cut(A) + scores[A].sum()

    for item in range(2, 20):
        upper = kept + list(range(item + 1, 20))
        gain = max(value([*kept, item]) - value(kept), 0)
        relief = max(value(upper) - value([*upper, item]), 0)
        if rng.random() * (gain + relief) <= gain:
            kept.append(item)
    f = 2 * sm.GraphCut(S, "precomputed") + sm.Modular(scores)
    f = f if has_complement else sm.SetFunction(value, 21)
    result = sm.maximize(f, None, method="double", rng=7, given=[20], exclude=[0, 1])
    assert result.indices.tolist() == kept[1:]


def test_pareto_search_finds_what_greedy_misses():
    f = trap_for_forward_regression()
    assert sm.maximize(f, 2).value < 0.5
    assert sorted(sm.maximize(f, 2, method="pareto", rng=0).indices) == [0, 1]


def test_pareto_search_finds_the_optimum_under_a_budget():
    f, value = cases()["regression"]
    costs = np.array([3, 1, 4, 1, 5, 2, 2])
    best = max(value(A) for A in subsets(range(N)) if costs[A].sum() <= 7)
    result = sm.maximize(f, None, method="pareto", costs=costs, budget=7, rng=0)
    assert result.value == pytest.approx(best)


def test_pareto_search_solves_sonar(real_data):
    folder = real_data / "regression"
    table = np.loadtxt(folder / "sonar.csv", delimiter=",", skiprows=1)
    known = json.loads((folder / "reference.json").read_text())["sonar.csv"]
    f = sm.RegressionR2(table[:, :-1], table[:, -1])
    assert sm.maximize(f, 8).indices.tolist() == known["forward_order"]
    assert sorted(sm.maximize(f, 8, method="pareto", rng=0)) == known["optimal_columns"]


@pytest.mark.parametrize("options", [*SEARCHES, {"method": "auto", "refine": True}])
def test_sets_of_exactly_k_are_compared_when_values_fall_with_size(options):
    L = np.array([[2, 1.35, 1.35], [1.35, 1.9, 0], [1.35, 0, 1.9]]) / 10
    f = sm.SetFunction(lambda A: log_det(L, A), 3, exact_size=True)
    assert sorted(sm.maximize(f, 2, rng=0, **options).indices) == [1, 2]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("k", "size", "reason"), [(3, 3, "size"), (6, 4, "rank")])
def test_an_exact_size_is_filled_up_to_the_rank(method, k, size, reason):
    f = sm.SetFunction(
        lambda A: -A.sum() if len(A) <= 4 else -np.inf, 8, submodular=True, exact_size=True
    )
    limits = {"max_evaluations": 300} if method == "pareto" else {}
    result = sm.maximize(f, k, method=method, rng=0, **limits)
    assert (len(result), result.stop_reason) == (size, reason)


@pytest.mark.parametrize("options", SEARCHES)
@pytest.mark.parametrize("limit", [5, 23, 100, 700])
@pytest.mark.parametrize("priced", [{}, {"costs": np.arange(14), "budget": 20, "given": [3]}])
def test_the_count_is_exact_and_within_the_budget(options, limit, priced):
    f, calls = trap_for_forward_regression(), []
    counted = sm.SetFunction(lambda A: calls.append(A) or f(A), f.n, monotone=True)
    result = sm.maximize(counted, 3, max_evaluations=limit, rng=0, **options, **priced)
    assert limit - 10 <= len(calls) == result.evaluations <= limit
    start = priced.get("given", [])
    assert result.value == pytest.approx(f([*start, *result.indices]) - f(start))


@pytest.fixture(scope="module")
def executors():
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1, spawn) as processes:
        yield None, threads, processes


@pytest.mark.parametrize("options", [*SEARCHES, {"method": "two_round"}])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_seed_fixes_the_result_whatever_the_executor(options, wrapped, executors):
    f = trap_for_forward_regression()
    f = sm.SetFunction(f, f.n) if wrapped else f
    limits = {"max_evaluations": 300, "restarts": 2} if options in SEARCHES else {}
    results = [sm.maximize(f, 4, rng=1, executor=one, **options, **limits) for one in executors]
    assert len({(*one.indices, one.value, one.evaluations) for one in results}) == 1


def test_two_rounds_follow_their_definition():
    S = np.random.default_rng(4).random((40, 40)) ** 6
    value = definitions.facility_location(S)
    result = sm.maximize(facility(S), 4, method="two_round", parts=3, exclude=[0], rng=0)
    assert sorted(np.concatenate(result.parts)) == list(range(1, 40))
    answers = [definitions.plain_greedy(value, part, 4)[0] for part in result.parts]
    answers.append(definitions.plain_greedy(value, np.concatenate(answers), 4)[0])
    assert result.indices.tolist() == max(answers, key=value)


@pytest.mark.parametrize("options", SEARCHES)
def test_an_exact_size_goes_on_to_k_through_gains_of_zero(options):
    for seed in range(20):
        X = np.random.default_rng(seed).random((8, 30))
        X[5:] = 0
        result = sm.maximize(
            facility(X), 7, rng=0, max_evaluations=2000, exact_size=True, **options
        )
        assert (len(result), result.stop_reason) == (7, "size")
        assert result.value == pytest.approx(X.max(axis=0).sum())


def test_a_better_and_smaller_set_is_filled_up_and_counted():
    f, calls = sm.SetCover([{1, 2, 3, 4}, {1, 2, 5}, {3, 4, 6}, set()]), []
    # Greedy spends the budget on the first set, and then has to leave a topic out.
    counted = sm.SetFunction(lambda A: calls.append(A) or f(A), 4, monotone=True)
    options = {"costs": [1, 1, 1, 0], "budget": 2, "max_evaluations": 300, "exact_size": True}
    result = sm.maximize(counted, 3, method="pareto", rng=0, **options)
    assert (sorted(result.indices), result.value) == ([1, 2, 3], 6)
    assert result.evaluations == len(calls) <= 300


@pytest.mark.parametrize(
    ("build", "least_work"),
    [
        (lambda: sm.GraphCut(np.ones((600, 600)), "precomputed"), 5 * 600),
        (lambda: sm.AOptimalDesign(np.eye(100)), 5 * 100**2),
        (lambda: sm.FacilityLocation(csr_array(np.eye(50, 40_000)), "precomputed"), 40_000),
    ],
)
def test_the_default_effort_allows_for_all_the_work_in_a_value(build, least_work, monkeypatch):
    monkeypatch.setattr("submodular.optimisers.pareto._DEFAULT_WORK", 1e8)
    monkeypatch.setattr("submodular.optimisers.pareto._complete", lambda *_: [(np.arange(0), 0.0)])
    f = build()
    searched = sm.maximize(f, 5, method="pareto", rng=0).evaluations - 5 * (f.n + 2)
    assert 0 < searched <= 1e8 / least_work


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("stochastic", "features-log"),
        ("random", "sum"),
        ("random", "cut-sparse"),
        ("double", "cut-sparse"),
        ("two_round", "conditional"),
    ],
)
def test_a_seed_gives_the_same_picks_on_either_engine(method, name, monkeypatch):
    def picks(engine, rng):
        monkeypatch.setenv("DPP_GREEDY_ENGINE", engine)
        return sm.maximize(cases()[name][0], 3, method=method, rng=rng).indices.tolist()

    for seed in range(5):
        assert picks("array", seed) == picks("compiled", seed)


def test_an_abandoned_attempt_leaves_the_draws_as_they_were(monkeypatch):
    f = sm.FeatureBased(np.random.default_rng(0).random((200, 5)))
    expected = sm.maximize(f, 9, method="random", rng=np.random.default_rng(1))
    monkeypatch.setattr(
        "submodular.objectives.base.either", lambda one, other, _: one() and other()
    )
    result = sm.maximize(f, 9, method="random", rng=np.random.default_rng(1))
    assert result.indices.tolist() == expected.indices.tolist()
