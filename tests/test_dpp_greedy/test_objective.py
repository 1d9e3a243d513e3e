import pickle
from itertools import combinations, product

import numpy as np
import pytest

import dpp_greedy as dg
import submodular as sm
from tests.reference import log_det, select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy, clustered

L = select_matrix(clustered(0, 9, 4), "rbf", 2.0, np.linspace(0.5, 2, 9))
FORMS = {"matrix": L, "callbacks": dg.CallableKernel(L.diagonal(), L.__getitem__)}


@pytest.mark.parametrize("form", FORMS)
def test_values_match_the_definition_on_all_subsets(form):
    masks = np.array(list(product([False, True], repeat=9)))
    expected = [log_det(L, np.flatnonzero(mask)) for mask in masks]
    np.testing.assert_allclose(dg.LogDet(FORMS[form]).values(masks), expected, atol=1e-10)


def test_a_singular_or_worthless_set_has_value_minus_infinity(engine):
    f = dg.LogDet(dg.MatrixKernel(np.ones((3, 3)), quality=[2, 1, 0]))
    assert f([0]) == pytest.approx(np.log(4))
    assert f([0, 1]) == f([2]) == f([2, 0]) == -np.inf


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["auto", "greedy", "lazy"])
def test_every_exact_method_makes_greedy_picks(form, method, engine):
    result = sm.maximize(dg.LogDet(FORMS[form]), 6, method=method, given=[2])
    assert len(result) == 6
    assert_greedy(result, L, given=[2])


@pytest.mark.parametrize("form", FORMS)
def test_a_sum_with_it_meets_minimums_and_no_swap_helps(form, engine):
    X, groups = np.random.default_rng(0).random((9, 4)), np.arange(9) // 7

    def value(items):
        return log_det(L, items) + np.sqrt(X[list(items)].sum(axis=0)).sum()

    f = dg.LogDet(FORMS[form]) + sm.FeatureBased(X)
    result = sm.maximize(f, 4, groups=groups, min_per_group={0: 3}, refine=True)
    assert result.value == pytest.approx(value(result.indices))
    allowed = [A for A in combinations(range(9), 4) if groups[list(A)].sum() <= 1]
    assert tuple(sorted(result)) in allowed
    assert max(value(A) for A in allowed if len({*A} & {*result}) >= 3) <= result.value + 1e-9


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_lazy_greedy_stops_at_the_rank(scale, engine):
    X = np.random.default_rng(0).normal(size=(40, 3))
    result = sm.maximize(dg.LogDet(scale * X @ X.T), 10, method="lazy")
    assert (len(result), result.stop_reason) == (3, "rank")


def test_minimums_are_met_through_losses_and_the_bound_is_a_gap():
    options = {"groups": [0, 0, 1, 1], "min_per_group": 1, "certify": True, "refine": True}
    result = sm.maximize(dg.LogDet(np.diag([3, 2, 0.1, 0.5])), None, **options)
    assert (result.indices.tolist(), result.stop_reason) == ([0, 1, 3], "no_gain")
    assert "nats a pick of the best possible" in str(result)


def test_swaps_and_the_certificate_bracket_the_optimum():
    f = pickle.loads(pickle.dumps(dg.LogDet(L)))
    result = sm.maximize(f, 4, refine=True, certify=True)
    best = max(log_det(L, items) for items in combinations(range(9), 4))
    assert dg.greedy_map(L, 4).value <= result.value + 1e-12
    assert result.value - 1e-12 <= best <= result.upper_bound


@pytest.mark.parametrize("k", [4, None])
@pytest.mark.parametrize("method", ["auto", "greedy"])
def test_added_scores_act_as_qualities(k, method, engine):
    scores = np.linspace(2, -1, 9)
    f = 0.5 * sm.Modular(scores) + 2 * dg.LogDet(dg.MatrixKernel(L, quality=np.full(9, 1.5)))
    quality = 1.5 * np.exp(scores / 8)
    expected = dg.greedy_map(L * np.outer(quality, quality), k)
    result = sm.maximize(f, k, method=method, certify=True)
    assert result.indices.tolist() == expected.indices.tolist()
    assert result.value == pytest.approx(2 * expected.value) == pytest.approx(f(result.indices))


@pytest.mark.parametrize("method", ["auto", "greedy", "double", "pareto"])
def test_a_score_of_minus_infinity_removes_its_item(method):
    scores = np.where(np.arange(9) % 3, -np.inf, 1.0)
    for f in dg.LogDet(L) + sm.Modular(scores), sm.Modular(scores):
        result = sm.maximize(f, 5, method=method, rng=0, refine=True, certify=True)
        assert (sorted(result.indices), result.stop_reason) == ([0, 3, 6], "exhausted")
        assert result.value == pytest.approx(f([0, 3, 6]))
        assert f([0, 1]) == -np.inf


def test_without_a_k_refining_drops_what_has_become_a_burden():
    for seed in range(30):
        X = np.random.default_rng(seed).normal(size=(24, 4))
        f = dg.LogDet(X @ X.T + 0.3 * np.eye(24))
        result = sm.maximize(f, None, method="double", refine=True, rng=seed)
        assert all(f(list({*result} - {item})) <= result.value + 1e-8 for item in result)


def test_an_indefinite_kernel_is_refused(engine):
    f = dg.LogDet([[1, 0.7, 0.7], [0.7, 1, -0.7], [0.7, -0.7, 1]])
    with pytest.raises(ValueError, match="not positive semidefinite"):
        f([0, 1, 2])
