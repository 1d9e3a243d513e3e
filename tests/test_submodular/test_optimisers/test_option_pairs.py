"""Any two options together either both take effect, or one is refused by name."""

import functools
import itertools
from concurrent.futures import Executor, Future

import numpy as np
import pytest

import submodular as sm
from tests.test_submodular.definitions import N, cases, is_allowed, subsets
from tests.test_submodular.test_optimisers.test_greedy import METHODS

K = 3
CONSTRAINTS = {
    "given": {"given": [0]},
    "exclude": {"exclude": [2, 5]},
    "groups": {"groups": np.arange(N) // 3, "max_per_group": 1},
    "costs": {"costs": np.array([3, 1, 4, 1, 5, 2, 2]), "budget": 5},
}
ANY_METHOD = {"exact_size": True, "refine": True, "certify": True, "device": "cpu"}
BY_METHOD = {
    "epsilon": (0.9, {"stochastic"}),
    "max_evaluations": (90, {"pareto", "two_round"}),
    "restarts": (1, {"pareto", "two_round"}),
    "batch_size": (2, {"pareto", "two_round"}),
    "parts": (2, {"two_round"}),
    "inner": ("pareto", {"two_round"}),
    "executor": (None, {"pareto", "two_round"}),
}
SEARCH_OPTIONS = {"max_evaluations", "restarts", "batch_size"}


class CountingExecutor(Executor):
    tasks = 0

    def submit(self, task, *arguments):
        self.tasks += 1
        future = Future()
        future.set_result(task(*arguments))
        return future


def refusable(f, method, pair):
    names = {name for name in pair if name in BY_METHOD and method not in BY_METHOD[name][1]}
    if method == "two_round" and "inner" not in pair:
        names |= SEARCH_OPTIONS & {*pair}
    if "certify" in pair and not f.monotone:
        names.add("certify")
    return names | ({"lazy"} if method == "lazy" and not f.submodular else set())


def check_effects(result, value, pair, limits, options):
    chosen = set(result.indices.tolist())
    allowed = [{*A} for A in subsets(range(N), K) if is_allowed(A, K, **limits)]
    assert chosen in allowed
    assert len(chosen) == len(result)
    assert result.value == pytest.approx(value(frozenset(chosen)))
    if "exact_size" in pair:
        assert not any(chosen < A for A in allowed)
        allowed = [A for A in allowed if len(A) == len(chosen)]
    if "refine" in pair:
        near = [A for A in allowed if len(A - chosen) <= 1 and len(chosen - A) <= 1]
        assert max(value(frozenset(A)) for A in near) <= result.value + 1e-8
    assert (result.upper_bound is not None) == ("certify" in pair)
    if "certify" in pair:
        assert max(value(frozenset(A)) for A in allowed) <= result.upper_bound + 1e-12
    assert "max_evaluations" not in pair or result.evaluations <= 90
    assert "restarts" not in pair or result.evaluations < 1500
    assert "parts" not in pair or len(result.parts) == 2
    assert "inner" not in pair or result.evaluations > 0
    assert "executor" not in pair or options["executor"].tasks > 0


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *(("facility", method) for method in METHODS),
        *(("cut-directed", method) for method in ("auto", "random", "double", "two_round")),
        *(("regression", method) for method in ("lazy", "stochastic", "pareto")),
    ],
)
def test_every_pair_of_options_works_or_is_refused_by_name(name, method):
    f, definition = cases()[name]
    whole = functools.cache(lambda A: definition(sorted(A)))
    values = ANY_METHOD | {option: value for option, (value, _) in BY_METHOD.items()}
    for pair in itertools.combinations([*CONSTRAINTS, *values], 2):
        limits = {key: x for option in pair for key, x in CONSTRAINTS.get(option, {}).items()}
        values["executor"] = CountingExecutor()
        options = {option: values[option] for option in pair if option in values}
        call = functools.partial(sm.maximize, f, K, method=method, rng=0, **limits, **options)
        if names := refusable(f, method, pair):
            with pytest.raises(ValueError, match="|".join(names)):
                call()
            continue
        given = frozenset(limits.get("given", ()))
        check_effects(call(), lambda A, P=given: whole(A | P) - whole(P), pair, limits, options)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "stochastic", "epsilon": 0.9},
        {"method": "pareto", "batch_size": 1},
        {"method": "two_round", "inner": "pareto", "batch_size": 1},
    ],
)
def test_options_that_leave_no_mark_on_the_result_change_the_search(options):
    def calls(**options):
        seen = []
        limit = {} if options["method"] == "stochastic" else {"max_evaluations": 200}
        f = sm.SetFunction(lambda A: seen.append(A.tolist()) or len(A), N)
        sm.maximize(f, K, rng=0, **options, **limit)
        return seen

    assert calls(**options) != calls(**dict(list(options.items())[:-1]))
