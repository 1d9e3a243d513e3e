import os
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from dpp_greedy.greedy.sharded.gathered import Gathered
from submodular.core.progress import Progress
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy_by_elimination, by_cosine, clustered
from tests.test_dpp_greedy.sharded_cases import QUALITY, X, assert_solved, each_job


@pytest.fixture
def shards(tmp_path, small_pools):
    """Save rows as uneven shards, which are then swept with a small pool however few they are."""

    def save(rows):
        paths = [tmp_path / f"part-{number}.npy" for number in range(6)]
        for path, part in zip(paths, np.split(rows, [1, 1, 300, 305, 1000]), strict=True):
            np.save(path, part)
        return paths

    return save


@each_job
def test_shards_give_greedys_picks(data, k, options, shards):
    assert_solved(dg.select(shards(data), k, **options), data, k, options)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_narrow_shards_are_exact(dtype, shards):
    data = (20 * X).astype(dtype)
    assert_greedy_by_elimination(by_cosine(shards(data), 40), select_matrix(data))


@pytest.mark.parametrize("k", [0, 1, 1500, 2000])
def test_every_size_is_served(k, shards):
    picks = by_cosine(shards(X), k).indices
    assert len(set(picks)) == len(picks) == min(k, len(X))


def test_the_first_bad_row_is_named_with_its_file(shards):
    data = X.copy()
    data[[320, 1200], 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN .* row 320 .*row 15 of .*part-4\.npy"):
        by_cosine(shards(data), 5)


class Counting:
    """A sliceable array that makes its rows up, and counts them."""

    shape, dtype, rows_read = (400_000, 128), np.dtype(np.float32), 0

    def __getitem__(self, rows):
        self.rows_read += rows.stop - rows.start
        numbers = np.arange(rows.start, rows.stop, dtype=np.float32)[:, None]
        return np.sin(numbers * np.linspace(0.3, 2.9, 128, dtype=np.float32))


def test_a_large_source_is_never_held_whole_and_its_passes_are_counted():
    by_cosine(Counting(), 2)  # Compiling takes memory too.
    source = Counting()
    tracemalloc.start()
    result = by_cosine(source, 12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 110e6  # The rows take 205 MB.
    assert 2 <= source.rows_read / source.shape[0] <= result.passes <= 12


def by_distance(rows, k):
    return dg.select(rows, k, kernel="matern32")


def by_scaled_distance(rows, k):
    return dg.select(rows, k, length_scale=np.linspace(3, 9, X.shape[1]))


@pytest.mark.parametrize("verb", [by_cosine, by_distance, by_scaled_distance, dg.spread])
def test_files_are_answered_without_a_compiler(verb, shards, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    monkeypatch.setattr(Gathered, "sweep", None)
    data = X.astype(np.float16)
    result = verb(shards(data), 30)
    assert list(result) == list(verb(data, 30))
    assert result.passes > (verb is not by_scaled_distance)  # Those rows are copied once.
    data[320, 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN .* row 320 .*row 15 of .*part-4\.npy"):
        verb(shards(data), 5)


def test_few_picks_read_a_mapped_file_in_place(tmp_path, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    monkeypatch.setattr("dpp_greedy.greedy.sharded.opening._READ_WHOLE", 0)
    monkeypatch.setattr(Gathered, "sweep", None)
    data = np.random.default_rng(0).standard_normal((40_000, 128), np.float32)
    np.save(path := tmp_path / "X.npy", data)
    expected = list(by_cosine(data, 60))
    tracemalloc.start()
    result = by_cosine(path, 60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(result) == expected
    assert peak < data.nbytes / 3
    assert 3 <= result.passes <= 8


def test_points_in_files_are_spread_in_memory_if_there_is_room(shards, monkeypatch):
    monkeypatch.setattr(Gathered, "sweep", None)
    points = X[:, :2].astype(np.float64)
    assert list(dg.spread(shards(points), 30)) == list(dg.spread(points, 30))


@pytest.mark.parametrize("refine", [False, True])
def test_a_file_that_is_cut_short_during_a_run_is_named(refine, small_pools, tmp_path, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    np.save(path := tmp_path / "X.npy", X)
    monkeypatch.setattr(Progress, "update", lambda *_: os.truncate(path, 0))
    with pytest.raises(ValueError, match=r"X\.npy changed while it was being read"):
        dg.select(path, 50, kernel="cosine", refine=refine)


@pytest.mark.parametrize("option", ["refine", "certify"])
def test_swaps_and_certificates_work_on_shards(option, shards):
    paths = shards(X)
    result, expected = (dg.select(data, 5, **{option: True}) for data in (paths, X))
    assert (list(result), result.upper_bound) == (list(expected), expected.upper_bound)


@pytest.mark.parametrize("options", [{"kernel": "cosine"}, {}, {"costs": QUALITY, "budget": 15}])
def test_a_checkpoint_resumes_from_files_or_memory(options, shards, tmp_path, monkeypatch):
    paths, sweep, sweeps = shards(X), Gathered.sweep, []
    options = options | {"checkpoint": tmp_path / "run.json"}

    def stop_at_the_fifth(self):
        sweeps.append(self.made)
        if len(sweeps) == 5:
            raise KeyboardInterrupt
        return sweep(self)

    monkeypatch.setattr(Gathered, "sweep", stop_at_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        dg.select(paths, 50, **options)
    resumed = dg.select(paths, 50, **options)
    assert sweeps[5] == sweeps[4] > 0
    assert list(resumed) == list(dg.select(X, 50, **options))
    assert list(resumed) == list(dg.select(X, 50, **options | {"checkpoint": None}))
    with pytest.raises(ValueError, match="other data"):
        dg.select(shards(X[::-1]), 50, **options)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("kernel", "d", "ridge"), [("rbf", 2, 1e-3), ("matern52", 5, 1e-5)])
def test_a_factor_that_cannot_fit_is_recomputed(form, kernel, d, ridge, monkeypatch):
    monkeypatch.setattr("dpp_greedy.greedy.rules.log_det.fits_in_memory", lambda size: False)
    monkeypatch.setattr("dpp_greedy.greedy.factors.triangular.TriangularStore", None)
    data = clustered(2, 2000, d)
    result = dg.select(form(data), 400, kernel=kernel, length_scale=1.5, ridge=ridge)
    assert len(result) == 400
    assert_greedy_by_elimination(result, select_matrix(data, kernel, 1.5, ridge=ridge))


def test_recomputing_without_a_ridge_stops_at_the_rank(shards):
    data = np.tile(X[:30, :2], (50, 1))
    result = dg.select(shards(data), 100, kernel="rbf", length_scale=0.2, ridge=0, given=[0, 30])
    assert (sorted(result.indices % 30), result.stop_reason) == (list(range(1, 30)), "rank")


def test_many_given_items_return_to_python_often_enough_for_ctrl_c(shards, monkeypatch):
    steps, pick = [], Gathered.pick
    monkeypatch.setattr(Gathered, "pick", lambda *both: (pick(*both), steps.append(both[0].made)))
    dg.select(shards(X), 1, kernel="rbf", given=np.arange(1200))
    assert np.diff(steps, prepend=0).max() <= 500
