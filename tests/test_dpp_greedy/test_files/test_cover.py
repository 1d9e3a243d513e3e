import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from dpp_greedy import coreset_weights, cover
from submodular.facility import solver
from tests.test_dpp_greedy.test_files.stores import STORES, Recorded, npy_shards

X = np.random.default_rng(0).normal(size=(1000, 12)).astype(np.float32)

pytestmark = pytest.mark.usefixtures("small_blocks")


def assert_same(stored, data, k=7, **options):
    found, expected = cover(stored, k, **options), cover(data, k, **options)
    assert list(found) == list(expected)
    assert found.gains == pytest.approx(expected.gains, rel=1e-12)
    assert found.upper_bound == pytest.approx(expected.upper_bound)


@pytest.mark.parametrize(
    "store", ["parquet columns", "npy", "npy by columns", "npy shards", "hdf5"]
)
def test_every_kind_of_store_gives_the_picks_in_memory(store, tmp_path):
    assert_same(STORES[store](X, tmp_path), X, route="sampled")


@pytest.mark.parametrize("route", ["exact", "sampled"])
@pytest.mark.parametrize("kernel", ["cosine", "linear", "rbf"])
def test_every_option_works_on_shards(kernel, route, tmp_path):
    data = X[:300] * np.linspace(0, 9, 300, dtype=np.float32)[:, None]
    limits = {"given": [5], "exclude": range(9, 99), "costs": 1 + np.arange(300) % 3, "budget": 11}
    limits |= {"groups": np.arange(300) % 5, "max_per_group": 2, "refine": True, "certify": True}
    assert_same(npy_shards(data, tmp_path), data, kernel=kernel, route=route, **limits)


@pytest.mark.parametrize("store", ["npy", "npy shards"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X[:, :4] * [1, 10, 100, 1000], {}),
        (20 * X[:, :2], {"metric": "haversine"}),
        (X > 0, {"kernel": "tanimoto"}),
    ],
)
def test_other_rows_are_scaled_or_packed_as_stored_ones_are(store, data, options, tmp_path):
    data, others = data[:900], data[900:]
    stored, picks = STORES[store](data, tmp_path), cover(data, 7, **options)
    assert_same(stored, data, targets=others, route="sampled", **options)
    assert np.array_equal(picks.assign(stored, others), picks.assign(data, others))


@pytest.mark.parametrize("n", [0, 1])
def test_shards_of_next_to_nothing(n, tmp_path):
    assert_same(npy_shards(X[:n], tmp_path), X[:n], kernel="rbf")


def test_an_array_that_is_not_mapped_is_read_once():
    array = Recorded(X)
    cover(array, 7, kernel="rbf", route="sampled", refine=True)
    assert sum(stop - start for start, stop in array.reads) == len(X)


def test_a_nan_is_named_with_its_shard(tmp_path):
    data = X.copy()
    data[750, 3] = np.inf
    with pytest.raises(ValueError, match=r"in row 750 \(row 50 of .*part-7\.npy\)"):
        cover(npy_shards(data, tmp_path, 10), 3)


@pytest.mark.parametrize("store", ["npy shards", "own class"])
def test_the_estimator_and_the_weights_take_stored_rows(store, tmp_path):
    from dpp_greedy import DiverseSelector

    stored, labels, picks = STORES[store](X, tmp_path), np.arange(len(X)), cover(X, 5, kernel="rbf")
    selector = DiverseSelector(5, method="cover", kernel="rbf")
    rows, chosen = selector.fit_resample(stored, labels)
    assert (list(chosen), selector.n_features_in_) == (list(picks), 12)
    assert np.array_equal(rows, X[picks])
    assert np.array_equal(coreset_weights(stored, picks), coreset_weights(X, picks))


def test_a_copy_that_cannot_fit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    array = Recorded(X)
    with pytest.raises(OSError, match="set TMPDIR"):
        cover(array, 3, route="sampled")
    assert not array.reads


@pytest.mark.parametrize("route", ["exact", "sampled"])
@pytest.mark.parametrize("new", [X[::-1], X[:10]])
def test_a_file_that_is_rewritten_meanwhile_is_named(route, new, tmp_path, monkeypatch):
    np.save(path := tmp_path / "X.npy", X)
    name = "cover_exactly" if route == "exact" else "cover_by_search"
    solve = getattr(solver, name)

    def rewrite_and_solve(*arguments):
        np.save(path, new)
        os.utime(path, ns=(0, 0))  # A coarse clock may not have moved yet.
        return solve(*arguments)

    monkeypatch.setattr(solver, name, rewrite_and_solve)
    with pytest.raises(ValueError, match=r"X\.npy changed while it was being read"):
        cover(path, 5, route=route)
