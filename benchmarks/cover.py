"""`cover`: labels, a million rows, nearness to exact greedy, swaps and certificates, and files.

Name the tables to print, or none for all: labels million nearness extras formats.
"""

import csv
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sklearn.cluster import MiniBatchKMeans
from sklearn.feature_extraction.text import TfidfVectorizer

import dpp_greedy as dg
import submodular as sm
from benchmarks.harness import (
    Timing,
    best_time,
    data_folder,
    format_seconds,
    noisy_mixtures,
    print_header,
    print_row,
    real_embeddings,
)

BLOCK = 8192


def column(path: str, *names: str) -> np.ndarray:
    with open(data_folder() / path, newline="", encoding="utf-8") as file:
        return np.array([[row[name] for name in names] for row in csv.DictReader(file)]).squeeze()


def once(run: Any) -> Timing:
    start = time.perf_counter()
    result = run()
    return Timing(time.perf_counter() - start, result)


def mean_similarity(X: np.ndarray, picks: np.ndarray) -> float:
    """The facility-location value for each of the unit-length rows."""
    blocks = np.array_split(X, 1 + len(X) // BLOCK)
    return sum((b @ X[picks].T).max(axis=1, initial=0).sum(dtype=float) for b in blocks) / len(X)


def kmeans_rows(X: np.ndarray, k: int, **options: Any) -> np.ndarray:
    """The row nearest each centre, found by float32 products since those are the fastest way."""
    kmeans = MiniBatchKMeans(k, compute_labels=False, random_state=0, **options).fit(X)
    best, rows = np.full(k, -np.inf), np.zeros(k, np.int64)
    for start in range(0, len(X), BLOCK):
        products = kmeans.cluster_centers_ @ X[start : start + BLOCK].T
        nearest = products.argmax(axis=1)
        values = products[np.arange(k), nearest]
        rows, best = np.where(values > best, start + nearest, rows), np.maximum(values, best)
    return rows


def labels() -> None:
    X, classes = real_embeddings(), column("text/clinc150.csv", "label")

    def accuracy(picks: np.ndarray) -> float:
        return float(np.mean(classes[picks][(X @ X[picks].T).argmax(axis=1)] == classes))

    print_header("300 picks", "time", "classes, of 151", "accuracy", "mean similarity")
    for name, run in {
        "`cover`": lambda: dg.cover(X, 300).indices,
        "exact greedy, `sm.maximize`": lambda: sm.maximize(sm.FacilityLocation(X), 300).indices,
        "MiniBatchKMeans, nearest rows": lambda: kmeans_rows(X, 300),
        "`select`": lambda: dg.select(X, 300).indices,
        "random": lambda: np.random.default_rng(0).choice(len(X), 300, replace=False),
    }.items():
        seconds, picks = best_time(run, seconds=0)
        scores = f"{accuracy(picks):.3f}", f"{mean_similarity(X, picks):.4f}"
        print_row([name, format_seconds(seconds), len(set(classes[picks])), *scores])
    by_seed = [accuracy(dg.cover(X, 300, rng=seed).indices) for seed in range(10)]
    print(f"\n`cover`'s accuracy over ten seeds: {min(by_seed):.3f} to {max(by_seed):.3f}")


def separate_clusters(n: int, d: int = 384) -> np.ndarray:
    """Unit-length rows around 1,000 random centres."""
    rng = np.random.default_rng(0)
    X, centres = np.empty((n, d), np.float32), rng.standard_normal((1000, d), np.float32)
    for block in np.array_split(X, 1 + n // BLOCK):
        block[:] = rng.choice(centres, len(block)) + rng.standard_normal(block.shape, np.float32)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return X


def million() -> None:
    print_header("1,000,000 × 384, k = 1,000", "method", "time", "mean similarity")
    for data, make in ("blended embeddings", noisy_mixtures), ("clusters", separate_clusters):
        X = make(1_000_000)
        dg.cover(X[:60_000], 10)  # Compile.
        for name, run in {
            "`cover`": lambda X: dg.cover(X, 1000).indices,
            "MiniBatchKMeans, nearest rows": partial(kmeans_rows, k=1000),
            "the same, one epoch at most": partial(kmeans_rows, k=1000, max_iter=1),
        }.items():
            seconds, picks = once(partial(run, X))
            print_row([data, name, format_seconds(seconds), f"{mean_similarity(X, picks):.4f}"])
    tracemalloc.start()
    dg.cover(X, 1000)
    print(
        f"\n`cover`'s extra memory at its peak: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
    )
    tracemalloc.stop()


def real_cases() -> dict[str, tuple[Any, int | None, dict[str, Any]]]:
    """Every other sentence and airport, so that the exact route needs under 2 GB."""
    sentences, rng = real_embeddings()[::2].copy(), np.random.default_rng(0)
    texts = column("text/clinc150.csv", "text")[::2]
    images = np.load(data_folder() / "features" / "fashion_mnist_test.npz")["X"]
    airports = column("spatial/airports.csv", "lat", "lon")[::2].astype(float)
    caps = {"groups": rng.integers(100, size=len(texts)), "max_per_group": 1}
    words = {"costs": [len(text.split()) for text in texts], "budget": 1000}
    return {
        "sentences, k = 10": (sentences, 10, {}),
        "sentences, k = 300": (sentences, 300, {}),
        "sentences, k = 3,000": (sentences, 3000, {}),
        "sentences, one from each of 100 random groups": (sentences, 100, caps),
        "sentences, a budget of 1,000 words": (sentences, None, words),
        "sentences, k = 50 after 500 given": (sentences, 50, {"given": range(0, 11_500, 23)}),
        "sparse TF-IDF, k = 200": (TfidfVectorizer().fit_transform(texts), 200, {}),
        "images, RBF, k = 100": (images, 100, {"kernel": "rbf"}),
        "images, linear, k = 100": (images, 100, {"kernel": "linear"}),
        "airports, Matérn, k = 200": (airports, 200, {"kernel": "matern32", "length_scale": 2}),
    }


def nearness() -> None:
    print_header("case", "rows", "exact", "sampled", "sampled value ÷ exact")
    for name, (X, k, options) in real_cases().items():
        exact, sampled = (
            best_time(partial(dg.cover, X, k, route=route, **options), seconds=0)
            for route in ("exact", "sampled")
        )
        times = format_seconds(exact.seconds), format_seconds(sampled.seconds)
        ratio = sampled.result.value / exact.result.value
        print_row([name, f"{X.shape[0]:,}", *times, f"{ratio:.3f}"])


def extras() -> None:
    print_header("case", "route", "swaps add", "time with swaps", "refined value ÷ bound")
    cases = real_cases()
    for name in "sentences, k = 10", "sentences, k = 300", "images, RBF, k = 100":
        X, k, options = cases[name]
        for route in "exact", "sampled":
            run = partial(dg.cover, k=k, route=route, **options)
            run(X[:3000], refine=True)  # Compile.
            seconds, refined = once(partial(run, X, refine=True))
            gain = refined.value / run(X).value - 1
            share = refined.value / run(X, refine=True, certify=True).upper_bound
            print_row([name, route, f"{gain:.2%}", format_seconds(seconds), f"{share:.3f}"])


def stored_forms(folder: Path) -> dict[str, Callable[[], Any]]:
    """Save a million clustered rows of 128 float16 in each format, and say how to open them."""
    import h5py
    import pyarrow as pa
    import zarr
    from pyarrow.parquet import write_table

    X = separate_clusters(1_000_000, 128).astype(np.float16)
    np.save(folder / "X.npy", X)
    for name, count in ("few", 10), ("many", 4000):
        (folder / name).mkdir()
        for number, part in enumerate(np.split(X, count)):
            np.save(folder / name / f"{number}.npy", part)
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), 128)})
    for rows in 10_000, len(X):
        write_table(table, folder / f"{rows}.parquet", rows, use_dictionary=False)
    zarr.create_array(folder / "X.zarr", data=X)
    with h5py.File(folder / "X.h5", "w") as file:
        file["X"] = X
    return {
        "in memory": partial(np.load, folder / "X.npy"),
        "one `.npy`": partial(Path, folder, "X.npy"),
        "10 `.npy` shards": partial(Path, folder, "few"),
        "4,000 `.npy` shards": partial(Path, folder, "many"),
        "Parquet, 100 row groups": partial(Path, folder, "10000.parquet"),
        "Parquet, one row group": partial(Path, folder, "1000000.parquet"),
        "Zarr, default chunks": partial(zarr.open, folder / "X.zarr"),
        "HDF5": partial(hdf5_rows, folder / "X.h5"),
    }


def hdf5_rows(path: Path) -> Any:
    import h5py

    return h5py.File(path)["X"]


def watched_cover(open_rows: Callable[[], Any]) -> tuple[Timing, float]:
    """Return the time, and the most memory beside mapped files that the process gained."""
    X, process = open_rows(), psutil.Process()
    dg.cover(separate_clusters(10_000, 128).astype(np.float16), 2)  # Load the compiled code.

    def own_memory() -> int:
        return (info := process.memory_info()).rss - info.shared

    with ThreadPoolExecutor(1) as pool:
        sizes, job = [own_memory()], pool.submit(once, partial(dg.cover, X, 300))
        while wait([job], 0.01).not_done:
            sizes.append(own_memory())
    return job.result(), max(sizes) - sizes[0]


def formats() -> None:
    print_header("1,000,000 × 128 float16, k = 300", "time", "extra memory", "the same picks")
    with tempfile.TemporaryDirectory() as folder:
        picks = []
        for name, open_rows in stored_forms(Path(folder)).items():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                (seconds, result), peak = pool.submit(watched_cover, open_rows).result()
            picks.append(list(result))
            size = f"{peak / 1e6:.0f} MB"
            print_row([name, format_seconds(seconds), size, picks[-1] == picks[0]])


if __name__ == "__main__":
    tables = {table.__name__: table for table in (labels, million, nearness, extras, formats)}
    for name in sys.argv[1:] or tables:
        tables[name]()
        print()
