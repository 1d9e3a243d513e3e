"""`select` from files and on Dask: python -m benchmarks.scaling FOLDER [PART ...].

The parts are large, formats, growth and dask. FOLDER gets 18 GB of data, once.
"""

import multiprocessing
import pickle
import resource
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import dpp_greedy as dg
from benchmarks.harness import best_time, format_seconds, noisy_mixtures, print_header, print_row

MILLION, D = 10**6, 384


def mixtures(folder, millions):
    """Return the first rows of a memory-mapped file of 20 million float16 embeddings."""
    path = folder / "mixtures.npy"
    if not path.exists():
        draft = folder / "draft.npy"
        rows = np.lib.format.open_memmap(draft, "w+", np.float16, (20 * MILLION, D))
        for seed in range(20):
            rows[seed * MILLION :][:MILLION] = noisy_mixtures(MILLION, seed)
        draft.rename(path)
    return np.load(path, mmap_mode="r")[: int(millions * MILLION)]


def peak_megabytes(run):
    """NumPy's allocations are traced. Arrow's have a counter of their own."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    arrow = sys.modules.get("pyarrow")
    return f"{(peak + (arrow.default_memory_pool().max_memory() if arrow else 0)) / 1e6:,.0f} MB"


def in_new_process(function, folder):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, folder).result()


def capped(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    return best_time(partial(dg.select, mixtures(folder, 20), 100), 0)


def large(folder):
    print_header("rows", "where", "time", "per row", "passes")
    runs = [(20, "file, 2 GB cap", in_new_process(capped, folder))]
    # A plain view of the cached map takes the route for arrays in memory, without a second copy.
    for millions, form in (20, np.asarray), (1, np.array):
        rows = form(mixtures(folder, millions))
        runs.append((millions, "memory", best_time(partial(dg.select, rows, 100), 0)))
    assert list(runs[0][2].result) == list(runs[1][2].result)
    for millions, where, (seconds, result) in runs:
        per_row = format_seconds(seconds / millions / MILLION)
        print_row([f"{millions}M", where, format_seconds(seconds), per_row, result.passes or "–"])


def write_formats(folder):
    import h5py
    import pyarrow as pa
    import zarr
    from pyarrow import parquet

    rows = np.array(mixtures(folder, 1))
    zarr.create_array(folder / "rows.zarr", data=rows, chunks=(8192, D), overwrite=True)
    with h5py.File(folder / "rows.h5", "w") as file:
        file["rows"] = rows
    column = pa.FixedSizeListArray.from_arrays(rows.ravel(), D)
    parquet.write_table(pa.table({"embedding": column}), folder / "rows.parquet")


def formats(folder):
    import h5py
    import zarr

    if not (folder / "rows.parquet").exists():
        in_new_process(write_formats, folder)  # Writing would count toward Arrow's peak.
    rows = np.array(mixtures(folder, 1))
    print_header("source", "time", "passes", "extra memory")
    expected = list(dg.select(rows, 100))
    for name, source in {
        "array": rows,
        "memory map": mixtures(folder, 1),
        "HDF5": h5py.File(folder / "rows.h5")["rows"],
        "Zarr, zstd": zarr.open_array(folder / "rows.zarr"),
        "Parquet": folder / "rows.parquet",
    }.items():
        run = partial(dg.select, source, 100)
        memory, start = peak_megabytes(run), time.perf_counter()
        result = run()
        seconds = format_seconds(time.perf_counter() - start)
        assert list(result) == expected
        print_row([name, seconds, result.passes or "–", memory])


def growth(folder):
    print_header("kernel", "n", "k", "time", "per n · k", "passes", "extra memory")
    points = np.lib.format.open_memmap(folder / "points.npy", "w+", float, (3 * MILLION, 16))
    points[:] = np.random.default_rng(0).standard_normal(points.shape)
    sizes = (0.2, 100), (2, 100), (20, 100), (0.2, 1000), (2, 1000), (0.2, 10_000)
    jobs = [("cosine", mixtures(folder, millions), k) for millions, k in sizes]
    jobs += [
        ("rbf", points[:n], k) for n, k in ((300_000, 100), (3 * MILLION, 100), (300_000, 1000))
    ]
    for kernel, rows, k in jobs:
        run = partial(dg.select, rows, k, kernel=kernel)
        memory, start = peak_megabytes(run), time.perf_counter()
        result = run()
        seconds = time.perf_counter() - start
        each = f"{seconds / len(rows) / k * 1e9:.1f} ns"
        print_row(
            [kernel, f"{len(rows):,}", k, format_seconds(seconds), each, result.passes, memory]
        )


@contextmanager
def metered():
    """Count the pickled bytes that go each way, and time the tasks that read all the rows."""
    from dpp_greedy.greedy.sharded.cluster import ClusterShards

    meter, run = dict.fromkeys(["out", "back", "sweeping", "counting"], 0), ClusterShards._run

    def counted(self, task, residents, chunks, *arguments):
        start = time.perf_counter()
        answers = run(self, task, residents, chunks, *arguments)
        middle = time.perf_counter()
        meter["out"] += sum(len(pickle.dumps(each)) for each in zip(*arguments, strict=True))
        meter["back"] += len(pickle.dumps(answers))
        meter["sweeping"] += 0 if task.__name__ == "gather" else middle - start
        meter["counting"] += time.perf_counter() - middle
        return answers

    with patch.object(ClusterShards, "_run", counted):
        yield meter


@contextmanager
def local_client():
    from distributed import Client, LocalCluster

    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(2, threads_per_worker=1, **addresses) as cluster, Client(cluster) as client:
        yield client


def on_dask(folder):
    import dask.array as da
    from distributed import wait

    def block(start):
        return np.array(mixtures(folder, 20)[start[0] : start[0] + 50_000])

    print_header("n", "k", "time", "rounds", "out, each", "back, each", "driver's share")
    with local_client():
        for millions, k in (0.05, 10), (0.5, 100), (5, 100), (0.5, 1000):
            starts = da.arange(0, int(millions * MILLION), 50_000, chunks=1)
            chunks = (50_000,) * len(starts), (D,)
            rows = starts.map_blocks(block, chunks=chunks, new_axis=1, dtype=np.float16).persist()
            wait(rows)
            with metered() as meter:
                start = time.perf_counter()
                rounds = dg.select(rows, k).passes - 1
                seconds = time.perf_counter() - start - meter["counting"]
            sent = [f"{meter[way] / rounds / 1e6:.2f} MB" for way in ("out", "back")]
            share = f"{1 - meter['sweeping'] / seconds:.0%}"
            if k > 10:  # The first job loads the compiled code.
                print_row([f"{len(rows):,}", k, format_seconds(seconds), rounds, *sent, share])


PARTS = {"large": large, "formats": formats, "growth": growth, "dask": on_dask}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](folder)
