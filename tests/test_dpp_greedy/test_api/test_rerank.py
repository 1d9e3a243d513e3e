import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import dpp_greedy as dg
from submodular.core.kernels.pairs import pair_buffer
from tests.reference import log_det_gains, select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy, clustered

pytestmark = pytest.mark.usefixtures("each_route", "engine")
seeds = st.integers(0, 2**32 - 1)


def candidates(seed, n, d=9):
    return clustered(seed, n, d).astype(np.float32), np.random.default_rng(seed).normal(size=n)


def standardised(scores):
    return (scores - scores.mean()) / scores.std()


@given(seeds, st.sampled_from([2, 100, 700]), st.floats(0.01, 1), st.sampled_from([9, 40]))
def test_picks_maximise_the_stated_objective(seed, n, diversity, d):
    X, scores = candidates(seed, n, d)
    result = dg.rerank(X, scores, 12, diversity=diversity, max_similarity=None)
    bonus = (1 - diversity) * standardised(scores)
    assert len(result) == min(n, 12)
    assert_greedy(result, select_matrix(X), bonus=bonus, scale=diversity)


@given(seeds, st.integers(1, 14), st.floats(0.3, 1), st.integers(0, 5), st.booleans())
def test_a_window_compares_with_the_last_picks_only(seed, window, diversity, earlier, is_sparse):
    X, scores = candidates(seed, 120)
    chosen = list(range(50, 50 - earlier, -1))
    data = sparse.csr_array(X) if is_sparse else X
    options = {"window": window, "given": chosen, "exclude": [3], "max_similarity": None}
    result = dg.rerank(data, scores, 30, diversity=diversity, **options)
    L = select_matrix(X)
    assert len(result) == 30
    for item, reported in zip(result.indices, result.gains, strict=True):
        recent = chosen[max(0, len(chosen) - window + 1) :]
        gains = (1 - diversity) * standardised(scores) + diversity * log_det_gains(L, recent)
        gains[[3, *chosen]] = -np.inf
        assert reported == pytest.approx(gains[item], abs=1e-8)
        assert reported == pytest.approx(gains.max(), abs=1e-8)
        chosen.append(item)
    assert result.value == pytest.approx(result.gains.sum())


def test_a_window_without_a_ridge_stops_when_it_spans_the_space():
    X, scores = candidates(0, 50, 3)
    assert len(dg.rerank(X, scores, 20, window=3, ridge=0)) == 20
    assert dg.rerank(X, scores, 20, window=4, ridge=0).stop_reason == "rank"
    with pytest.raises(ValueError, match="given item 3 depends linearly"):
        dg.rerank(X, scores, 20, window=6, ridge=0, given=[0, 1, 2, 3])


@pytest.mark.parametrize("diversity", [0, 1e-300, 1e-6])
@pytest.mark.parametrize("n", [100, 5000])
def test_no_diversity_is_top_k(diversity, n):
    X, scores = candidates(1, n)
    result = dg.rerank(X, scores, 30, diversity=diversity)
    assert result.indices.tolist() == np.argsort(-scores)[:30].tolist()
    np.testing.assert_allclose(result.gains, standardised(scores)[result.indices], atol=1e-4)


def test_top_k_keeps_equal_rows_and_resolves_scores_that_z_cannot():
    scores = [1, 1 + 1e-15, 1e12, 1]
    assert dg.rerank(np.ones((4, 2)), scores, 4, diversity=0, ridge=0).indices.tolist() == [
        2,
        1,
        0,
        3,
    ]


@pytest.mark.parametrize("n", [50, 3000])
@pytest.mark.parametrize("window", [None, 3])
def test_full_diversity_uses_scores_to_break_ties(n, window):
    scores = np.random.default_rng(2).normal(size=n)
    result = dg.rerank(sparse.eye_array(n), scores, 20, diversity=1, window=window)
    assert result.indices.tolist() == np.argsort(-scores)[:20].tolist()
    result = dg.rerank(np.eye(n, dtype=np.float32), scores, 20, diversity=1, window=window)
    assert result.indices.tolist() == np.argsort(-scores)[:20].tolist()


@pytest.mark.parametrize(
    "transform",
    [lambda s: s - 100, lambda s: 1.7e9 + s, lambda s: s * 1e-9, lambda s: (s - 25) * 7e306],
)
def test_only_standardised_scores_matter(transform):
    X, _ = candidates(3, 50)
    scores = np.random.default_rng(3).permutation(50).astype(float)
    result, expected = dg.rerank(X, transform(scores), 10), dg.rerank(X, scores, 10)
    assert result.indices.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(result.gains, expected.gains, atol=1e-12)


def test_one_huge_score_among_equal_ones():
    X, _ = candidates(4, 200)
    scores = np.where(np.arange(200) == 77, 1e6, 1.0)
    result = dg.rerank(X, scores, 8, max_similarity=None)
    assert_greedy(result, select_matrix(X), bonus=standardised(scores) / 2, scale=0.5)


def test_equal_scores_leave_only_diversity():
    X, _ = candidates(5, 60)
    result = dg.rerank(X, np.full(60, 0.1), 8, max_similarity=None)
    expected = dg.select(X, 8, kernel="cosine")
    assert result.indices.tolist() == expected.indices.tolist()
    assert result.value == pytest.approx(expected.value / 2)


@pytest.mark.parametrize("options", [{}, {"window": 3}, {"diversity": 0}, {"diversity": 1}])
def test_a_score_of_minus_infinity_removes_its_item(options):
    X, scores = candidates(6, 20)
    scores[:5] = -np.inf
    result, expected = (
        dg.rerank(X, scores, 20, **options),
        dg.rerank(X[5:], scores[5:], 20, **options),
    )
    assert result.indices.tolist() == (expected.indices + 5).tolist()
    assert result.value == pytest.approx(expected.value)
    assert len(dg.rerank(X[:5], scores[:5], 3, **options)) == 0


@pytest.mark.parametrize("options", [{}, {"window": 2}, {"diversity": 1e-6}, {"refine": True}])
def test_of_two_equal_rows_far_ahead_only_one_is_returned(options):
    X, scores = candidates(7, 1002)
    X[900], scores[[4, 900]] = X[4], 1e3
    picks = dg.rerank(X, scores, 10, **options).indices.tolist()
    assert picks[0] == 4
    assert 900 not in picks


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ([1, np.nan, 3], {}, "scores .* row 1 is nan"),
        ([1, 2, np.inf], {}, "scores .* row 2 is inf"),
        ([1, 2], {}, "scores must have one value for each of the 3"),
        ([1, 2, 3], {"diversity": 1.5}, r"diversity must be in \[0, 1\]"),
        ([1, 2, 3], {"window": 0}, "window must be at least 1"),
        ([1, 2, 3], {"window": 2, "refine": True}, "window"),
        ([1, 2, 3], {"window": 9, "certify": True}, "window"),
    ],
)
def test_bad_arguments_are_named(scores, options, message):
    with pytest.raises(ValueError, match=message):
        dg.rerank(np.eye(3), scores, 2, **options)


@pytest.mark.parametrize("shape", [(300, 20, 9), (5, 600, 200)])
def test_many_queries_get_the_answers_of_single_ones(shape):
    rng = np.random.default_rng(8)
    X, scores = rng.standard_normal(shape, np.float32), rng.normal(size=shape[:2])
    results = dg.rerank_many(X, scores, 6, diversity=0.8)
    expected = [dg.rerank(*query, 6, diversity=0.8) for query in zip(X, scores, strict=True)]
    assert [r.indices.tolist() for r in results] == [r.indices.tolist() for r in expected]


def test_ragged_queries_take_their_own_options():
    X = [np.eye(3), np.empty((0, 3)), np.eye(2)]
    results = dg.rerank_many(X, [[1, 2, 3], [], [2, 1]], 2, exclude=[[2], None, [0]])
    assert [result.indices.tolist() for result in results] == [[1, 0], [], [1]]
    assert dg.rerank_many([], [], 2) == []


def test_an_error_names_its_query():
    with pytest.raises(ValueError, match=r"query 1: scores .* row 0"):
        dg.rerank_many([np.eye(2)] * 2, [[1, 2], [np.nan, 1]], 1)
    with pytest.raises(ValueError, match="scores must have one entry for each of the 2 queries"):
        dg.rerank_many([np.eye(2)] * 2, [[1, 2]], 1)


@pytest.mark.parametrize("n", [21, 25, 101])
def test_a_window_writes_only_inside_its_buffer(n, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    guards = []

    def guarded(others, items):
        rows, width = pair_buffer(others, items).shape
        memory = np.full((rows + 1, width), 7.0)
        guards.append(memory[-1])
        return memory[:-1]

    monkeypatch.setattr("dpp_greedy.greedy.window.pair_buffer", guarded)
    dg.rerank(*candidates(9, n), 10, window=3, diversity=1)
    assert set(guards[0]) == {7.0}
