import os
import subprocess
import sys
import time
from collections.abc import Mapping

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

import dpp_greedy as dg
from dpp_greedy.determinants.matrices import dask_array
from tests.test_dpp_greedy.test_determinants.matrices import (
    covers,
    grid,
    laplacian,
    slogdet,
    with_spectrum,
)

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.usefixtures("cluster_client")

A = with_spectrum(np.linspace(1, 1.5, 600))
TRUTH = slogdet(A)
QUICK = {"method": "lanczos", "rtol": 0.02, "rng": 0}


def chunked(matrix, chunks):
    return da.from_array(matrix, chunks, asarray=False)


@pytest.fixture
def round_trips(cluster_client, monkeypatch):
    """Record the tasks that each round trip sends, and the numbers that it brings back."""
    trips, get = [], type(cluster_client).get

    def count(value):
        return sum(map(count, value)) if isinstance(value, list | tuple) else np.size(value)

    def recording(client, graph, keys, **options):
        results = get(client, graph, keys, **options)
        tasks = graph if isinstance(graph, Mapping) else graph.__dask_graph__()
        trips.append((len(tasks), count(results)))
        return results

    monkeypatch.setattr(type(cluster_client), "get", recording)
    return trips


@pytest.mark.parametrize("method", ["auto", "lanczos"])
def test_chunking_does_not_change_the_value(method):
    first, *others = (
        dg.logdet(chunked(A, chunks), **{**QUICK, "method": method})
        for chunks in [-1, (130, 250), ((1, 0, 599), (600,))]
    )
    assert covers(first, TRUTH)
    assert [other.value for other in others] == pytest.approx([first.value] * 2, rel=1e-12)


@pytest.mark.parametrize("method", ["exact", "lanczos"])
def test_sparse_chunks_and_differences(method):
    (first, truth), (second, other) = grid(20, 2.0), grid(20, 2.1)
    change = dg.logdet_difference(
        chunked(first, 150), chunked(sp.csc_matrix(second), (400, 99)), method=method, rng=0
    )
    assert covers(change, truth - other)
    assert change.error < 0.02 * (other - truth)


@pytest.mark.parametrize(("method", "form"), [("exact", np.array), ("chebyshev", sp.csr_array)])
def test_a_path_of_shifts(method, form):
    path = dg.logdet_path(chunked(form(A), 300), [-0.5, 2], **{**QUICK, "method": method})
    assert all(map(covers, path, [slogdet(A + t * np.eye(600)) for t in (-0.5, 2)]))


@pytest.mark.parametrize("dtype", ["f2", ">f4", "i4"])
def test_narrow_entries_count_as_their_values(dtype):
    matrix = (100 * (A + A.T)).astype(dtype)
    product = dask_array.DaskMatrix(chunked(matrix, 300), "A").product(A[:, :3].copy())
    assert product == pytest.approx(matrix.astype(float) @ A[:, :3])


def test_an_ill_conditioned_kernel_is_right_by_default():
    matrix = dg.RBFKernel(np.random.default_rng(0).random((300, 2)), 0.3, ridge=1e-6).block()
    assert dg.logdet(chunked(matrix, 77)).value == pytest.approx(slogdet(matrix), rel=1e-8)


@pytest.mark.parametrize(("method", "most_trips"), [("exact", 3), ("lanczos", 40)])
def test_only_probes_come_back_in_few_round_trips(method, most_trips, round_trips):
    dg.logdet(chunked(A, 100), **{**QUICK, "method": method})
    assert 0 < len(round_trips) <= most_trips
    assert max(numbers for _, numbers in round_trips) <= 64 * len(A)


def test_the_graph_and_the_workers_data_do_not_grow(cluster_client, round_trips):
    def tasks_held():
        return cluster_client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    kernel, held = dask_array.DaskMatrix(chunked(A, 100), "A"), []
    for _ in range(10):
        kernel.product(A[:, :16])
        held.append(tasks_held())
    assert len({tasks for tasks, _ in round_trips[-10:]}) == 1
    assert min(held[-5:]) <= min(held[:5]) + 3  # The last product may not have gone yet.
    kernel.bands.clear()
    with pytest.raises(dg.NotConvergedError) as _kept_with_its_traceback:
        dg.logdet(chunked(A, 100), n_probes=2, rtol=1e-9, max_matvecs=60, rng=0)
    deadline = time.monotonic() + 20
    while tasks_held() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert tasks_held() == 0


def changed(entries):
    matrix = A.copy()
    for place, value in entries.items():
        matrix[place] = value
    return matrix


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (changed({(410, 7): np.nan}), "NaN or infinite value in row 410"),
        (changed({(410, 7): np.inf, (500, 2): np.nan}), "NaN or infinite value in row 410"),
        (changed({(9, 9): np.inf}), "NaN or infinite value in row 9"),
        (changed({(410, 7): A[7, 410] + 1e-3}), "not symmetric: row (7|410), column (410|7)"),
        (changed({(410, 7): 9, (7, 410): 9}), "indefinite.*row 7, column 410"),
        (changed({(5, 5): -1}), "indefinite.*row 5"),
        (changed({(5, 5): 0}), "singular.*row 5"),
        (A - 1.1 * np.eye(600), "indefinite"),
        (laplacian(12).toarray(), "singular"),
        (A[:, :599], "square"),
        (A.astype(complex), "real numbers"),
    ],
)
def test_bad_matrices_are_refused_by_name(matrix, message, sparse):
    with pytest.raises(ValueError, match=message):
        dg.logdet(chunked(sp.csr_array(matrix) if sparse else matrix, 350), rng=0)


@pytest.mark.parametrize("method", ["exact", "lanczos"])
@pytest.mark.parametrize(("least", "message"), [(0, "singular"), (-0.5, "indefinite")])
def test_one_bad_eigenvalue_is_found(method, least, message):
    matrix = with_spectrum(np.r_[least, np.linspace(1, 1.2, 299)])
    with pytest.raises(ValueError, match=message):
        dg.logdet(chunked(matrix, 150), method=method, rng=0)


def test_empty_unknown_and_oversized_shapes(monkeypatch):
    assert dg.logdet(da.zeros((0, 0))).value == 0
    assert dg.logdet(da.full((1, 1), 3.0)).value == pytest.approx(np.log(3))
    rows = chunked(A, 300)
    assert dg.logdet(rows[rows[:, 0] < 99]).value == pytest.approx(TRUTH)
    monkeypatch.setattr(dask_array, "workers_memory", lambda: 1e6)
    with pytest.raises(MemoryError, match="the workers have only"):
        dg.logdet(rows, method="exact")


@pytest.mark.parametrize("products", [["matvec"], ["matvec", "matmat"]])
def test_an_operator_on_a_dask_array_is_not_written_out(products, round_trips):
    remote = chunked(A, -1).persist()
    lazy = LinearOperator(A.shape, dtype=float, **dict.fromkeys(products, remote.__matmul__))
    local = LinearOperator(A.shape, dtype=float, **dict.fromkeys(products, A.__matmul__))
    estimate = dg.logdet(lazy, rtol=0.02, rng=0)
    assert estimate.matvecs < len(A)
    assert len(round_trips) <= 40
    assert covers(estimate, TRUTH)
    assert estimate.value == pytest.approx(dg.logdet(local, **QUICK).value, rel=1e-10)


def test_without_a_client_dask_runs_it_here():
    script = """
import dask.array as da, dpp_greedy as dg
from dpp_greedy.determinants.matrices import dask_array
for room in 1e9, 1e3:
    dask_array.available_memory = lambda: room
    print(dg.logdet(da.eye(99, chunks=40) + 1, rtol=1e-7).value)"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert [*map(float, printed.split())] == pytest.approx([np.log(100)] * 2)


def test_a_killed_worker_does_not_change_the_value(cluster_client, monkeypatch):
    expected, product, calls = (
        dg.logdet(chunked(A, 100), **QUICK),
        dask_array.DaskMatrix.on_bands,
        [],
    )

    def interrupted(kernel, *arguments):
        calls.append(arguments)
        if len(calls) == 4:
            holders = cluster_client.who_has()[kernel.bands[0][1].key]
            psutil.Process(cluster_client.run(os.getpid)[holders[0]]).kill()
        return product(kernel, *arguments)

    monkeypatch.setattr(dask_array.DaskMatrix, "on_bands", interrupted)
    assert dg.logdet(chunked(A, 100), **QUICK) == expected
    assert len(calls) > 4
