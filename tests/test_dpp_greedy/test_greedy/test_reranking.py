"""The compiled re-ranking loop, against the driver on arrays."""

import numpy as np
import pytest

import dpp_greedy as dg
from tests.test_dpp_greedy.test_api.test_rerank import candidates, with_copies

BUDGET = {"costs": np.arange(2100) % 7, "budget": 30}


def assert_as_on_arrays(monkeypatch, *query, **options):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    result = dg.rerank(*query, **options)
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    expected = dg.rerank(*query, **options)
    assert (list(result), result.stop_reason) == (list(expected), expected.stop_reason)
    np.testing.assert_allclose(result.gains, expected.gains, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"method": "mmr"}, {"window": 4}, BUDGET, BUDGET | {"method": "mmr"}]
)
def test_a_long_query_goes_in_steps_on_threads(options, monkeypatch):
    X, scores = with_copies(11, 2100, 24)
    monkeypatch.setattr("dpp_greedy.greedy.reranking.compiled._WORK_PER_CALL", 8 * X.size)
    monkeypatch.setattr("dpp_greedy.greedy.reranking.compiled._LEAST_SHARED_WORK", 0)
    monkeypatch.setattr("submodular.core.native.teams._LEAST_CALL", 0)
    monkeypatch.setattr("submodular.core.native.teams._LEAST_PART", 1)
    assert_as_on_arrays(monkeypatch, X, scores, 30, diversity=0.8, progress=True, **options)


@pytest.mark.parametrize(
    "options", [{}, {"method": "mmr", "max_similarity": 0.9}, {"diversity": 1, "given": [3]}]
)
def test_the_compiled_driver_takes_what_is_too_large(options, by_sweeps, monkeypatch):
    assert_as_on_arrays(monkeypatch, *with_copies(12, 700, 24), 25, **options)


@pytest.mark.parametrize("options", [{}, {"method": "mmr"}, {"window": 3}])
def test_gains_that_the_screen_cannot_tell_apart_are_ranked_right(options, monkeypatch):
    X, scores = candidates(13, 20, 40)
    rng = np.random.default_rng(0)
    rows = X.repeat(10, axis=0) + 1e-7 * rng.normal(size=(200, 40))
    options = options | {"max_similarity": None}
    assert_as_on_arrays(monkeypatch, rows, scores.repeat(10), 12, **options)


@pytest.mark.parametrize("d", [1, 33])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("options", [{}, {"method": "mmr"}, {"window": 4, "ridge": 0.1}])
def test_rows_of_zeros_and_of_any_length_are_ranked_right(options, dtype, d, monkeypatch):
    X, scores = candidates(14, 300, d)
    X *= np.geomspace(0.01, 100, 300)[:, None]
    X[scores.argsort()[[-1, -4]]] = 0
    assert_as_on_arrays(monkeypatch, X.astype(dtype), scores, 20, diversity=0.7, **options)


@pytest.mark.parametrize(("most", "fewest"), [(0, None), (2, None), (None, 1), (3, 2)])
def test_one_limit_for_all_groups_is_that_limit_for_each(most, fewest):
    (X, scores), groups = candidates(15, 80), np.arange(80) // 10 * 3
    scores += groups / 3

    def picks(as_limit):
        limits = {"max_per_group": most, "min_per_group": fewest}
        limits = {name: as_limit(each) for name, each in limits.items() if each is not None}
        result = dg.rerank(X, scores, 15, given=[79, 0], groups=groups, **limits)
        return list(result), result.stop_reason

    assert picks(int) == picks(lambda limit: dict.fromkeys(groups.tolist(), limit))


def test_without_a_ridge_nearly_dependent_picks_get_true_gains(monkeypatch):
    # No row is close to the span of the earlier ones, yet together they are nearly dependent.
    chain = 0.1 * np.eye(8, 12) + np.eye(8, 12, -1)
    rng = np.random.default_rng(0)
    X = np.vstack([chain @ np.linalg.qr(rng.normal(size=(12, 12)))[0], rng.normal(size=(2, 12))])
    scores = -np.arange(10.0)
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    result = dg.rerank(X, scores, 10, ridge=0, diversity=0.01, max_similarity=None)
    rows = (X / np.linalg.norm(X, axis=1, keepdims=True))[result.indices]
    log_det = 2 * np.log(np.linalg.svd(rows, compute_uv=False)).sum()
    assert result.value == pytest.approx(0.01 * log_det, rel=1e-6)


def test_masses_of_ties_go_to_the_driver(monkeypatch):
    """Looking through them for each copy that must wait would take quadratic time."""
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    monkeypatch.setattr("dpp_greedy.api.rerank.solve_query", lambda *_: "driver")
    assert dg.rerank(np.zeros((5000, 2)), np.arange(5000.0), 2, diversity=1) == "driver"
