import gc
import os
import signal
import time

import numpy as np
import pytest

import dpp_greedy as dg
from dpp_greedy.greedy.sharded.gathered import Gathered
from tests.test_dpp_greedy.exactness import by_cosine
from tests.test_dpp_greedy.sharded_cases import GROUPS, QUALITY, X, assert_solved, each_job

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.usefixtures("cluster_client")
UNEVEN = (1, 299, 0, 5, 695, 500), 5


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr("dpp_greedy.greedy.sharded.files._LEAST_POOL", 96)


def before_each_sweep(monkeypatch, action):
    sweep, count = Gathered.sweep, iter(range(10**6))
    monkeypatch.setattr(Gathered, "sweep", lambda self: action(next(count)) or sweep(self))


def count_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


@each_job
def test_the_workers_give_greedys_picks(data, k, options):
    k = k and min(k, 300)
    assert_solved(dg.select(da.from_array(data, UNEVEN), k, **options), data, k, options)


@pytest.mark.parametrize("chunks", [-1, (37, -1), (1499, 1)])
def test_the_chunking_does_not_matter(chunks):
    options = {"quality": da.from_array(QUALITY, 100), "groups": GROUPS, "max_per_group": 1}
    result = dg.select(da.from_array(X, chunks), 20, **options)
    assert_solved(result, X, 20, options | {"quality": QUALITY})


def test_a_filtered_array_of_unknown_size_is_served():
    array = da.from_array(X, (200, -1))
    assert_solved(dg.select(array[array[:, 0] > 0], 10), X[X[:, 0] > 0], 10, {})


@pytest.mark.parametrize(("columns", "metric"), [(12, "euclidean"), (2, "haversine")])
def test_spread_makes_the_picks_that_it_makes_in_memory(columns, metric):
    rows, options = 9 * X[:, :columns], {"groups": GROUPS, "max_per_group": 2, "certify": True}
    options |= {"metric": metric, "exclude": dg.spread(rows, 1, metric=metric)}
    result, expected = (dg.spread(data, 40, **options) for data in (da.from_array(rows, 400), rows))
    assert list(result) == list(expected)
    assert result.upper_bound == pytest.approx(expected.upper_bound)


def test_bad_input_is_named():
    data = X.copy()
    data[[320, 1200], 3] = np.inf
    with pytest.raises(ValueError, match=r"infinite value in row 320$"):
        dg.select(da.from_array(data, (100, -1)), 5)
    with pytest.raises(ValueError, match=r"rows 0 to 1499 of X should be"):
        by_cosine(da.from_array(X, -1).map_blocks(lambda rows: rows[1:], dtype=float), 5)
    with pytest.raises(ValueError, match="refine and certify do not"):
        dg.select(da.from_array(X), 5, refine=True)


def test_a_checkpoint_knows_its_data_under_any_chunking(tmp_path):
    path = tmp_path / "run.json"
    first = dg.select(da.from_array(X, (400, -1)), 20, checkpoint=path)
    again = dg.select(da.from_array(X, (90, 4)), 20, checkpoint=path)
    assert (list(again), again.passes) == (list(first), 1)
    with pytest.raises(ValueError, match="other data"):
        dg.select(da.from_array(X[[1, 0, *range(2, len(X))]]), 20, checkpoint=path)


def test_the_graph_does_not_grow_and_nothing_is_left(cluster_client, monkeypatch):
    gc.collect()
    counts = []
    before_each_sweep(monkeypatch, lambda _: counts.append(count_tasks(cluster_client)))
    by_cosine(da.from_array(X, (500, -1)), 500)
    assert len(counts) > 20
    assert max(counts[10:]) <= max(counts[:10]) + 4
    deadline = time.monotonic() + 20
    while count_tasks(cluster_client) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert count_tasks(cluster_client) == 0


@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
def test_state_that_is_spilled_to_disk_goes_on(kernel, cluster_client, monkeypatch):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()

    data, options = np.tile(X[:750], (2, 1)), {"kernel": kernel, "quality": QUALITY}
    before_each_sweep(monkeypatch, lambda _: cluster_client.run(spill) and None)
    result = dg.select(da.from_array(data, (300, -1)), 40, **options)
    assert_solved(result, data, 40, options)


def test_a_worker_that_is_killed_does_not_change_the_answer(cluster_client, monkeypatch):
    killed = []

    def kill_a_holder(sweep):
        if sweep == 4:
            holder = max(cluster_client.has_what().items(), key=lambda pair: len(pair[1]))[0]
            killed.append(cluster_client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)

    options = {"groups": GROUPS, "max_per_group": 3, "exclude": [0], "quality": QUALITY**0.1}
    options["kernel"] = "cosine"
    before_each_sweep(monkeypatch, kill_a_holder)
    result = dg.select(da.from_array(X, (100, -1)), 80, **options)
    assert killed
    assert_solved(result, X, 80, options)
