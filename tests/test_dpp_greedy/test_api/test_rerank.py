import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from langchain_core.vectorstores.utils import maximal_marginal_relevance
from scipy import sparse

import dpp_greedy as dg
from tests.reference import log_det_gains, select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy, clustered

pytestmark = pytest.mark.usefixtures("engine")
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


@settings(max_examples=15)
@given(seeds, st.integers(1, 14), st.floats(0.3, 1), st.integers(0, 5), st.booleans())
def test_a_window_compares_with_the_last_picks_only(seed, window, diversity, earlier, is_sparse):
    X, scores = candidates(seed, 60)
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


def with_copies(seed, n, d):
    """Candidates among which some are equal, and some nearly so."""
    (X, scores), rng = candidates(seed, n, d), np.random.default_rng(seed)
    X[rng.integers(n, size=n // 4)] = X[:2][rng.integers(min(n, 2), size=n // 4)]
    X[::3] = X[-1] + 0.05 * rng.normal(size=X[::3].shape)
    return X, scores


def cosines(X):
    return select_matrix(X) - 1e-3 * np.eye(len(X))


@pytest.mark.parametrize("way", ["dpp", "mmr", "window"])
@settings(max_examples=15)
@example(seed=0, n=30, limit=-0.5, given=[], cap=None)
@given(
    seeds,
    st.sampled_from([6, 30, 200]),
    st.sampled_from(["auto", 0.9, 0.3, -0.5, 1.0]),
    st.sampled_from([[], [4, 1]]),
    st.sampled_from([None, 1, 9]),
)
def test_near_copies_wait_and_equal_rows_wait_longer(way, seed, n, limit, given, cap):
    (X, scores), groups = with_copies(seed, n, 12), np.arange(n) % 5
    scores[1] = -np.inf
    options = {"window": 3} if way == "window" else {"method": way}
    options |= {"groups": groups, "max_per_group": cap} if cap else {}
    result = dg.rerank(X, scores, 25, max_similarity=limit, given=given, **options)
    K, L, is_kept, chosen = cosines(X), select_matrix(X), scores > -np.inf, list(given)
    if limit == "auto":
        pairs = K[np.ix_(is_kept, is_kept)][np.triu_indices(n - 1, 1)]
        limit = 2 if way == "mmr" else 1 - 0.3 * np.mean(1 - pairs)
    z = (scores - scores[is_kept].mean()) / scores[is_kept].std()
    for step in range(25):
        is_open = is_kept & (np.bincount(groups[chosen], minlength=5)[groups] < (cap or n))
        is_open[chosen] = False
        if not is_open.any():
            break
        is_near = (K[:, chosen] > limit + 1e-12).any(axis=1)
        is_equal = (X[:, None] == X[chosen]).all(axis=2).any(axis=1) & (way != "mmr")
        tier = np.where(is_open, np.maximum(is_near, 2 * is_equal), 3)
        if way == "mmr":
            gains = (scores - (K[:, chosen].max(axis=1) if chosen else 0)) / 2
        else:
            gains = (z + log_det_gains(L, chosen[-2:] if way == "window" else chosen)) / 2
        chosen.append(item := result.indices[step])
        assert tier[item] == tier.min()
        assert result.gains[step] == pytest.approx(gains[item], abs=1e-8)
        assert result.gains[step] == pytest.approx(gains[tier == tier.min()].max(), abs=1e-8)
    assert len(result) == len(chosen) - len(given)


@pytest.mark.parametrize("n", [20, 100, 1000])
@pytest.mark.parametrize("shared", [0, 2], ids=["MiniLM", "all cosines high"])
def test_five_versions_of_one_hit_keep_one(real_data, n, shared):
    rng, folder = np.random.default_rng(0), real_data / "retrieval"
    chunks = np.load(folder / "chunks_docs.npy")[::2].astype(np.float32)
    offset = shared * rng.normal(size=384) / 384**0.5
    for query in np.load(folder / "chunks_queries.npy")[::40].astype(np.float32):
        X = chunks[np.argsort(-chunks @ query)[:n]]
        X[:5] = X[0] + 0.2 * rng.normal(size=(5, 384)) / 384**0.5
        scores = X @ query + 0.2 * (np.arange(n) < 5)
        assert sum(dg.rerank((X + offset).astype(np.float32), scores, 5).indices < 5) == 1


@given(seeds, st.sampled_from([1, 40, 400]), st.sampled_from([0, 0.3, 0.5, 1]), st.booleans())
def test_mmr_makes_the_picks_of_langchain(seed, n, diversity, is_narrow):
    X, query = np.split(candidates(seed, n + 1, 24)[0].astype(np.float64), [n])
    scores = X @ query[0] / np.linalg.norm(X, axis=1) / np.linalg.norm(query)
    data = X.astype(np.float32) if is_narrow else X
    result = dg.rerank(data, scores, 12, method="mmr", diversity=diversity)
    assert list(result) == maximal_marginal_relevance(query, X, 1 - diversity, 12)


@pytest.mark.parametrize("method", ["dpp", "mmr"])
@pytest.mark.parametrize("diversity", [0, 0.5])
def test_minimums_and_a_budget_hold_and_only_bind_when_they_must(method, diversity):
    X, scores = candidates(10, 60, 40)
    groups, costs = np.where(np.argsort(scores).argsort() < 4, "rare", "usual"), np.ones(60)
    options = {"method": method, "diversity": diversity}
    limits = {"groups": groups, "min_per_group": {"rare": 2}}
    plain, result = dg.rerank(X, scores, 5, **options), dg.rerank(X, scores, 5, **options, **limits)
    assert list(result)[:3] == list(plain)[:3]
    assert groups[result].tolist() == ["usual"] * 3 + ["rare"] * 2
    assert list(dg.rerank(X, scores, None, costs=costs, budget=5, **options)) == list(plain)
    (many,) = dg.rerank_many([X], [scores], 5, **options, **limits | {"groups": [groups]})
    assert list(many) == list(result)
    with pytest.raises(ValueError, match="rare"):
        dg.rerank(X, np.where(groups == "rare", -np.inf, scores), 5, **options, **limits)


def test_labelled_rows_must_be_aligned():
    frame = pd.DataFrame(np.eye(3), index=[2, 0, 1])
    for name, call in {
        "scores": lambda other: dg.rerank(frame, other, 2),
        "costs": lambda other: dg.rerank(np.eye(3), frame[0], 2, costs=other, budget=9),
        "groups": lambda other: dg.rerank_many(
            [frame], [[1, 2, 3]], 2, groups=[other], min_per_group=0
        ),
    }.items():
        with pytest.raises(ValueError, match=f"{name} and .* different indexes"):
            call(pd.Series([1.0, 2, 3]))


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


@pytest.mark.parametrize("n", [50, 700])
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
        ([1, 2, 3], {"method": "msd"}, "method must be one of 'dpp', 'mmr'"),
        ([1, 2, 3], {"max_similarity": 95}, r"max_similarity must be in \[-1, 1\]"),
        ([1, 2, 3], {"max_similarity": "high"}, "max_similarity must be 'auto', a cosine or None"),
        ([1, 2, 3], {"method": "mmr", "window": 2}, "window applies to method='dpp'"),
        ([1, 2, 3], {"method": "mmr", "refine": True}, "refine and certify need"),
        ([1, np.nan, 3], {"method": "mmr"}, "scores .* row 1 is nan"),
        ([1, 2, 1e300], {"method": "mmr"}, "adds scores to cosines, but row 2"),
        ([1, 2, 3], {"window": 0}, "window must be at least 1"),
        ([1, 2, 3], {"window": 2, "refine": True}, "window"),
        ([1, 2, 3], {"window": 9, "certify": True}, "window"),
    ],
)
def test_bad_arguments_are_named(scores, options, message):
    with pytest.raises(ValueError, match=message):
        dg.rerank(np.eye(3), scores, 2, **options)


@pytest.mark.parametrize("shape", [(260, 8, 3), (5, 600, 200)])
def test_many_queries_get_the_answers_of_single_ones(shape):
    rng = np.random.default_rng(8)
    X, scores = rng.standard_normal(shape, np.float32), rng.normal(size=shape[:2])
    results = dg.rerank_many(X, scores, 3, diversity=0.8)
    expected = [dg.rerank(*query, 3, diversity=0.8) for query in zip(X, scores, strict=True)]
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


def test_a_given_row_that_has_left_the_window_still_makes_its_twin_wait():
    X, scores = candidates(9, 40)
    X[20:] = X[:20]
    result = dg.rerank(X, scores, 20, window=2, given=range(10), max_similarity=None)
    assert set(result.indices[:10] % 20) == set(range(10, 20))


@pytest.mark.parametrize("side", [-1e-9, 1e-9])
def test_the_limit_for_near_copies_is_exact_to_float64(side):
    """Two rows have the cosine c, the third none: 1 − c = 0.3 · (3 − c) / 3."""
    c = 7 / 9 + side
    X = [[1, 0, 0], [c, (1 - c * c) ** 0.5, 0], [0, 0, 1]]
    assert list(dg.rerank(X, [3, 2.9, 0], 2)) == [0, 2 if side > 0 else 1]
