"""`cover`: beside k-means and exact greedy, from files, and `deduplicate`.

Name the tables to print, or none for all: labels kmeans shares nearness huge duplicates.
"""

import csv
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from superkmeans import SuperKMeans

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
    """The true facility-location value for each of up to about 20,000 unit-length rows."""
    some, chosen = X[:: max(1, len(X) // min(20_000, 10**9 // len(picks)))], X[picks]
    blocks = np.array_split(some, 1 + len(some) * len(picks) // 2**24)
    return sum((b @ chosen.T).max(axis=1, initial=0).sum(dtype=float) for b in blocks) / len(some)


def kmeans_centres(X: np.ndarray, k: int) -> tuple[SuperKMeans, np.ndarray]:
    model = SuperKMeans(k, X.shape[1])
    return model, model.train(X)


def nearest_rows(X: np.ndarray, model: SuperKMeans, centres: np.ndarray) -> np.ndarray:
    """The row nearest each centre, among those that the model assigns to it."""
    owners = model.assign_training_points(X, centres).astype(np.int64)
    spans = (slice(start, start + BLOCK) for start in range(0, len(X), BLOCK))
    products = np.concatenate([np.einsum("ij,ij->i", X[s], centres[owners[s]]) for s in spans])
    best = np.full(len(centres), -np.inf, np.float32)
    np.maximum.at(best, owners, products)
    rows = np.flatnonzero(products == best[owners])
    return rows[np.unique(owners[rows], return_index=True)[1]]


def kmeans_rows(X: np.ndarray, k: int) -> np.ndarray:
    return nearest_rows(X, *kmeans_centres(X, k))


def labels() -> None:
    X, classes = real_embeddings(), column("text/clinc150.csv", "label")

    def accuracy(picks: np.ndarray) -> float:
        return float(np.mean(classes[picks][(X @ X[picks].T).argmax(axis=1)] == classes))

    print_header("300 picks", "time", "classes, of 151", "accuracy", "mean similarity")
    for name, run in {
        "`cover`": lambda: dg.cover(X, 300).indices,
        "exact greedy, `sm.maximize`": lambda: sm.maximize(sm.FacilityLocation(X), 300).indices,
        "SuperKMeans, nearest rows": lambda: kmeans_rows(X, 300),
        "`select`": lambda: dg.select(X, 300).indices,
        "random": lambda: np.random.default_rng(0).choice(len(X), 300, replace=False),
    }.items():
        seconds, picks = best_time(run, seconds=0)
        scores = f"{accuracy(picks):.3f}", f"{mean_similarity(X, picks):.4f}"
        print_row([name, format_seconds(seconds), len(set(classes[picks])), *scores])


def kmeans() -> None:
    """SuperKMeans is timed with and without the search for the row nearest each centre."""
    times = "`cover`", "SuperKMeans, centres only", "speed-up", "SuperKMeans, with nearest rows"
    print_header("rows × 384; k", *times, "mean similarity: `cover`", "SuperKMeans")
    dg.cover(real_embeddings(), 2000)  # Compile.
    rows, million = noisy_mixtures(1_000_000), [(1_000_000, k) for k in (1000, 10_000, 300_000)]
    for n, k in (100_000, 100), (200_000, 20_000), *million:
        X, timer = rows[:n], partial(best_time, seconds=0) if n <= 200_000 else once
        seconds, ours = timer(partial(dg.cover, X, k))
        cells = [format_seconds(seconds), "", "", "", f"{mean_similarity(X, ours.indices):.4f}", ""]
        if k <= 20_000:  # Beyond, SuperKMeans takes minutes.
            training, fitted = timer(partial(kmeans_centres, X, k))
            finding, theirs = once(partial(nearest_rows, X, *fitted))
            cells[1:3] = format_seconds(training), f"{training / seconds:.1f}×"
            cells[3::2] = format_seconds(training + finding), f"{mean_similarity(X, theirs):.4f}"
        print_row([f"{n:,}; {k:,}", *cells])


def shares() -> None:
    """Classes of 100 down to 5 training sentences, and a balanced test set."""
    X, rng = real_embeddings(), np.random.default_rng(0)
    classes = np.unique(column("text/clinc150.csv", "label"), return_inverse=True)[1]
    sizes = rng.permutation(np.geomspace(100, 5, 150).astype(int))
    rows = np.flatnonzero(np.arange(15_000) % 100 < sizes.repeat(100))
    pool, groups, test = X[rows], classes[rows], slice(18_000, 22_500)
    members = [np.flatnonzero(groups == label) for label in np.unique(groups)]
    each = [rng.choice(own, 2, False) for own in members]
    print_header("300 picks from long-tailed classes", "accuracy")
    for name, picks in {
        "`cover`": dg.cover(pool, 300).indices,
        "random": rng.choice(len(pool), 300, False),
        "random, two of each class": np.concatenate(each),
        '`cover`, `shares="equal"`': dg.cover(pool, 300, groups=groups, shares="equal").indices,
        "`cover` on each class": np.concatenate([own[dg.cover(pool[own], 2)] for own in members]),
    }.items():
        guesses = groups[picks][(X[test] @ pool[picks].T).argmax(axis=1)]
        print_row([name, f"{np.mean(guesses == classes[test]):.3f}"])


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


def capped_cover(path: Path, k: int, cap: float) -> Timing:
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
    dg.cover(np.load(path, mmap_mode="r")[:20_000].copy(), 2000)  # Compile.
    return once(lambda: dg.cover(path, k).value)


def huge() -> None:
    """Rows of 128 float16 from a file, in a process that may allocate only 2 GB."""
    print_header("rows", "file", "k", "time", "value for each row")
    with tempfile.TemporaryDirectory() as folder:
        path, base = Path(folder, "X.npy"), real_embeddings()[:, :128]
        for n in 1_000_000, 10_000_000:
            X = np.lib.format.open_memmap(path, "w+", np.float16, (n, 128))
            for seed, block in enumerate(np.array_split(X, n // 50_000)):
                first, second = np.random.default_rng(seed).choice(base, (2, len(block)))
                block[:] = first + 0.7 * second
            del X, block
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, value = pool.submit(capped_cover, path, n // 1000, 2e9).result()
            cells = f"{n * 256 / 1e9:.2f} GB", f"{n // 1000:,}", format_seconds(seconds)
            print_row([f"{n:,}", *cells, f"{value / n:.3f}"])


def semhash_rows(X: np.ndarray) -> list[int]:
    """The rows that SemHash keeps, from embeddings that are ready."""
    from semhash import SemHash

    encoder = SimpleNamespace(encode=lambda names, **_: X[[int(name) for name in names]])
    index = SemHash.from_embeddings(X, [str(row) for row in range(len(X))], encoder)
    return [int(name) for name in index.self_deduplicate(0.95).selected]


def duplicates() -> None:
    """One row in twenty gets a copy whose cosine to it is 0.955, just above the threshold."""
    found = "planted pairs found: `deduplicate`", "SemHash"
    print_header("rows × 384", "`deduplicate`", "SemHash", "speed-up", *found)
    for n in 100_000, 1_000_000:
        X, rng = noisy_mixtures(n), np.random.default_rng(0)
        first, second = pairs = rng.choice(n, (2, n // 20), False)
        away = rng.standard_normal((len(first), X.shape[1]), np.float32)
        away -= np.einsum("ij,ij->i", away, X[first])[:, None] * X[first]
        X[second] = 0.955 * X[first] + 0.2966 * away / np.linalg.norm(away, axis=1, keepdims=True)
        dg.deduplicate(X[:50_000])  # Compile.
        runs = [once(partial(dg.deduplicate, X))]
        runs += [once(partial(semhash_rows, X))] if n <= 100_000 else []
        times = [format_seconds(run.seconds) for run in runs]
        shares = [f"{1 - np.isin(pairs, run.result).all(axis=0).mean():.2%}" for run in runs]
        ratio = [f"{runs[1].seconds / runs[0].seconds:.0f}×"] if len(runs) > 1 else ["", ""]
        print_row([f"{n:,}", *times, *ratio, *[*shares, ""][:2]])


if __name__ == "__main__":
    tables = labels, kmeans, shares, nearness, huge, duplicates
    for table in (table for table in tables if table.__name__ in sys.argv[1:] or not sys.argv[1:]):
        table()
