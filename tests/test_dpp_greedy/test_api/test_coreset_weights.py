import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dpp_greedy as dg

X = np.random.default_rng(0).normal(size=(300, 3))
PICKS = [17, 3, 250, 99]


@pytest.mark.parametrize(("kernel", "metric"), [("cosine", "cosine"), ("rbf", "euclidean")])
def test_weights_count_the_rows_nearest_each_pick(kernel, metric):
    expected = np.bincount(cdist(X, X[PICKS], metric).argmin(axis=1))
    assert np.array_equal(dg.coreset_weights(X, PICKS, kernel=kernel), expected)


def test_close_calls_among_many_long_rows_are_exact():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(10, 64))[np.arange(4000) % 10] + 1e-4 * rng.normal(size=(4000, 64))
    expected = np.bincount(cdist(rows, rows[:50], "cosine").argmin(axis=1))
    assert np.array_equal(dg.coreset_weights(rows, range(50)), expected)


def test_a_far_row_goes_to_its_nearest_pick():
    line = np.append(np.linspace(0, 1, 20), 1e6)[:, None]
    assert dg.coreset_weights(line, [0, 19], kernel="rbf").tolist() == [10, 11]


def test_each_pick_stands_for_itself():
    assert dg.coreset_weights(np.ones((5, 2)), [3, 1]).tolist() == [4, 1]
    assert dg.coreset_weights(X, []).tolist() == []
    with pytest.raises(ValueError, match="distinct"):
        dg.coreset_weights(X, [1, 1])


def test_the_kernel_comes_from_the_result():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(5, 0.1, (90, 40)), rng.normal(10, 0.1, (10, 40))])
    assert dg.coreset_weights(rows, dg.cover(rows, 2, kernel="rbf")).tolist() == [90, 10]
    by_cosine = dg.cover(X, 4, kernel="cosine")
    expected = np.bincount(cdist(X, X[by_cosine], "cosine").argmin(axis=1))
    assert np.array_equal(dg.coreset_weights(X, by_cosine), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "tanimoto", "precomputed"])
def test_the_metric_comes_from_a_result_of_spread(metric, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    rows = np.random.default_rng(0).normal(size=(300, 64)) * np.linspace(1, 3, 300)[:, None]
    distances = cdist(rows, rows, "cosine" if metric == "cosine" else "euclidean")
    if metric == "tanimoto":
        rows, distances = np.packbits(rows > 1, axis=1), cdist(rows > 1, rows > 1, "jaccard")
    data = distances if metric == "precomputed" else rows
    result = dg.spread(data, 5, metric=metric)
    expected = np.bincount(distances[result.indices].round(12).argmin(axis=0))
    assert np.array_equal(dg.coreset_weights(data, result), expected)


def test_a_kept_row_stands_for_its_copies():
    result = dg.deduplicate([[0.0], [0.9], [1.1], [5.0]], min_distance=1)
    assert dg.coreset_weights([[0.0], [0.9], [1.1], [5.0]], result).tolist() == [2, 1, 1]
