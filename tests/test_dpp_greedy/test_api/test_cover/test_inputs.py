import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from submodular.core import memory
from tests.test_dpp_greedy.test_api.test_cover import definitions as defined
from tests.test_dpp_greedy.test_api.test_cover.definitions import ROUTES, clusters, cover

both_routes = pytest.mark.parametrize("route", ROUTES)
WHOLE = np.rint(8 * clusters(200)[0])


@both_routes
@pytest.mark.parametrize(
    ("n", "k", "reason"),
    [(5, 9, "exhausted"), (5, 5, "size"), (5, 0, "size"), (0, 3, "exhausted"), (1, 3, "exhausted")],
)
@pytest.mark.parametrize("kernel", ["cosine", "linear", "rbf"])
def test_any_size_gives_as_many_rows_as_there_are(route, n, k, reason, kernel):
    result = cover(WHOLE[:n], k, kernel=kernel, route=route, refine=True, certify=True)
    assert sorted(result.indices) == list(range(min(n, k)))
    assert (result.indices.dtype, result.stop_reason) == (np.int64, reason)
    assert result.value <= result.upper_bound


@both_routes
def test_nothing_is_picked_when_all_rows_are_excluded(route):
    result = cover(WHOLE, 3, exclude=range(200), route=route, refine=True, certify=True)
    assert (len(result), result.value, result.upper_bound) == (0, 0, 0)


@both_routes
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.int8),
        lambda X: X * 1e9,
        lambda X: X * 1e-9,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        sparse.csc_matrix,
    ],
)
def test_the_form_of_the_values_does_not_matter(route, convert):
    X = convert(WHOLE.copy())
    before = pickle.dumps(X)
    picks = cover(X, 10, route=route).indices
    assert picks.tolist() == cover(WHOLE, 10, route=route).indices.tolist()
    assert pickle.dumps(X) == before


@both_routes
@pytest.mark.parametrize("shift", [1e4, 1e12])
def test_rows_far_from_the_origin_keep_their_distances(route, shift):
    options = {"kernel": "rbf", "length_scale": 10}
    expected = cover(WHOLE, 10, route=route, **options)
    wide = sparse.hstack([sparse.csr_array(WHOLE + shift), sparse.csr_array((200, 2**31))])
    for X in WHOLE + shift, wide:
        result = cover(X, 10, route=route, **options)
        assert result.indices.tolist() == expected.indices.tolist()
        assert result.value == pytest.approx(expected.value, 1e-9)


@both_routes
def test_targets_that_all_weigh_nothing_still_give_k_picks(route):
    result = cover(WHOLE, 3, targets=WHOLE[:2], weights=[0, 0], route=route)
    assert (len(set(result.indices)), result.value) == (3, 0)


@both_routes
def test_copies_and_zero_rows_come_last(route):
    X = np.vstack([np.zeros((2, 12)), WHOLE[:3].repeat(4, axis=0)])
    picks = cover(X, 3, route=route).indices
    assert sorted((picks - 2) // 4) == [0, 1, 2]


@both_routes
@pytest.mark.parametrize("kernel", ["cosine", "linear", "rbf"])
@pytest.mark.parametrize("X", [np.zeros((300, 12)), np.ones((300, 12)), sparse.csr_array((300, 9))])
def test_equal_rows_still_give_k_picks(route, kernel, X):
    result = cover(X, 4, kernel=kernel, route=route, refine=True, certify=True)
    K = defined.clipped(sparse.csr_array(X).toarray(), **defined.kernel_options(kernel))
    assert len(set(result.indices)) == 4
    assert result.value == pytest.approx(defined.value(K, [0]))


@both_routes
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": -1}, ValueError, "k must be at least 0"),
        ({"k": 2.5}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"k": None}, TypeError, "unless a budget"),
        ({"kernel": "gaussian"}, ValueError, "kernel must be one of"),
        ({"kernel": "euclidean"}, ValueError, "pass kernel='rbf'"),
        ({"length_scale": 2}, ValueError, "length_scale applies to"),
        ({"route": "fast"}, ValueError, "route must be one of"),
        ({"refine": "no"}, TypeError, "refine"),
        ({"progress": "no", "k": 0}, TypeError, "progress"),
        ({"device": "cuda"}, RuntimeError, "GPU"),
        ({"costs": [1, 2], "budget": 3}, ValueError, "costs must have one value"),
        ({"X": WHOLE * 1j}, ValueError, "complex"),
        ({"X": np.where(np.arange(200)[:, None] == 7, np.nan, WHOLE)}, ValueError, "row 7"),
    ],
)
def test_bad_input_is_named(route, options, error, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(error, match=message):
        cover(**{"X": WHOLE, "k": 3, "route": route} | options)


def test_an_exact_job_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"8,000\.0 GB.*route='sampled'"):
        cover(np.ones((1_000_000, 1)), 3, route="exact")


def test_a_sampled_job_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match=r"500,000 of 1,000,000 rows needs 0\.7 GB.*lower k"):
        cover(np.ones((1_000_000, 1)), 500_000)


def test_a_seed_fixes_the_result_whatever_the_threads():
    X = clusters(9000, noise=1)[0]
    with threadpool_limits(1):
        expected = pickle.loads(pickle.dumps(cover(X, 80)))
    assert expected.route == "sampled"
    with ThreadPoolExecutor(8) as pool:
        *same, other = pool.map(lambda rng: cover(X, 80, rng=rng), [0] * 7 + [1])
    for result in same:
        assert np.array_equal(result.indices, expected.indices)
        assert np.array_equal(result.gains, expected.gains)
    assert not np.array_equal(other.indices, expected.indices)
