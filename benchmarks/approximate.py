"""The partitioned and batch solvers beside exact greedy and Han et al.'s own baseline.

python -m benchmarks.approximate [--cache FOLDER] [--plot FILE]
"""

import argparse
import heapq
import math
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import dpp_greedy as dg
from benchmarks.harness import (
    Timing,
    best_time,
    format_seconds,
    han_kernel,
    print_header,
    print_row,
    real_embeddings,
)
from dpp_greedy.approximate.bounds import conjugate_gradients

METHODS = "exact", "partitioned", "batch"
BASELINE = "lazy greedy with CG"
SIZES = 1000, 2000, 5000, 10_000
# The baseline is stopped after so many seconds.
BASELINE_LIMIT = 20.0


def lazy_greedy_with_cg(L: np.ndarray, limit: float) -> tuple[list[int], bool]:
    """Return the picks, and whether they were all made within `limit` seconds.

    Each gain takes one solve, by the compiled routine and the settings that our solvers use.
    """
    deadline, settings = time.perf_counter() + limit, dg.Partitioned()
    heap = sorted((-variance, item, 0) for item, variance in enumerate(L.diagonal().tolist()))
    picks: list[int] = []
    while heap and -heap[0][0] > 1:
        if time.perf_counter() > deadline:
            return picks, False
        _, item, seen = heapq.heappop(heap)
        if seen == len(picks):
            picks.append(item)
            chosen = np.array(picks)
            between = L[np.ix_(chosen, chosen)]
        else:
            target = L[item, chosen][None]
            explained = conjugate_gradients(
                between, target, settings.cg_steps, settings.cg_tolerance
            )[1][0]
            heapq.heappush(heap, (explained - L[item, item], item, len(picks)))
    return picks, True


def time_methods(L: object, k: int | None) -> dict[str, Timing]:
    return {
        method: best_time(partial(dg.greedy_map, L, k, method=method, rng=0), 0.3)
        for method in METHODS
    }


def synthetic_kernel(n: int, cache: Path | None) -> np.ndarray:
    if cache is None:
        return han_kernel(n)
    path = cache / f"han_{n}.npy"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, han_kernel(n))
    return np.load(path)


def compare_on_synthetic(cache: Path | None) -> tuple[dict, dict]:
    """Print the table. Return each size's timings, and the baseline's seconds and success."""
    print_header("n", "exact's picks", *METHODS, BASELINE)
    lazy_greedy_with_cg(han_kernel(50), math.inf)
    timings, baseline = {}, {}
    for n in SIZES:
        L = synthetic_kernel(n, cache)
        runs = timings[n] = time_methods(L, None)
        exact, start = runs["exact"].result, time.perf_counter()
        picks, finished = lazy_greedy_with_cg(L, BASELINE_LIMIT)
        baseline[n] = time.perf_counter() - start, finished
        assert picks == exact.indices[: len(picks)].tolist()
        last = format_seconds(baseline[n][0])
        last = last if finished else f"stopped after {last}, at pick {len(picks):,}"
        shares = [
            f"{format_seconds(seconds)}, {result.value / exact.value:.3f}"
            for seconds, result in list(runs.values())[1:]
        ]
        print_row(
            [f"{n:,}", f"{len(exact):,}", format_seconds(runs["exact"].seconds), *shares, last]
        )
        del L
    return timings, baseline


def compare_on_kernel(name: str, kernel: dg.Kernel, sizes: tuple[int, ...]) -> dict:
    timings = {k: time_methods(kernel, k) for k in sizes}
    for k, runs in timings.items():
        drawn = np.random.default_rng(0).choice(kernel.n, k, replace=False)
        cells = [
            f"{format_seconds(seconds)}, {result.value:,.1f}" for seconds, result in runs.values()
        ]
        print_row(
            [name, f"{k:,}", *cells, f"{np.linalg.slogdet(kernel.block(drawn, drawn))[1]:,.1f}"]
        )
    return timings


def peak_megabytes(kernel: dg.Kernel, k: int, method: str) -> float:
    tracemalloc.start()
    dg.greedy_map(kernel, k, method=method, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def plot(path: Path, panels: list[tuple[str, str, dict]], baseline: dict) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    grid = figure.subplots(2, len(panels), sharex="col")
    for (title, unit, timings), top, bottom in zip(panels, *grid, strict=True):
        for method, marker in zip(METHODS, "os^", strict=True):
            runs = [(row[method], row["exact"].result) for row in timings.values()]
            top.loglog(list(timings), [run.seconds for run, _ in runs], marker=marker, label=method)
            losses = [(exact.value - run.result.value) / len(exact) for run, exact in runs]
            bottom.plot(list(timings), losses, marker=marker)
        top.set_title(title, fontsize=10)
        bottom.set_xlabel(unit)
        bottom.set_xticks(list(timings), [f"{size:,}" for size in timings], fontsize=8)
        bottom.set_xticks([], minor=True)
    for finished, style, label in (True, "kD-", BASELINE), (False, "k2", "the same, stopped"):
        sizes = [n for n in baseline if baseline[n][1] == finished]
        grid[0, 0].plot(sizes, [baseline[n][0] for n in sizes], style, label=label)
    grid[0, 0].set_ylabel("seconds")
    grid[1, 0].set_ylabel("log det below exact's, per pick")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder to keep the synthetic kernels in")
    parser.add_argument("--plot", type=Path, help="where to write the picture")
    arguments = parser.parse_args()

    embeddings = dg.CosineKernel(real_embeddings(), ridge=1e-3)
    points = dg.RBFKernel(np.random.default_rng(0).random((200_000, 3)), 0.1, ridge=1e-3)
    synthetic, baseline = compare_on_synthetic(arguments.cache)
    print()
    print_header("kernel", "k", *METHODS, "random picks")
    panels = [
        ("The paper's synthetic kernel, no k", "n", synthetic),
        ("CLINC150, cosine", "k", compare_on_kernel("CLINC150", embeddings, (30, 100, 300, 1000))),
        ("200,000 points, RBF", "k", compare_on_kernel("points", points, (100, 300, 1000, 2000))),
    ]
    peaks = (f"{method} {peak_megabytes(points, 2000, method):,.0f} MB" for method in METHODS)
    print("\nPeak memory for 2,000 of the points:", ", ".join(peaks))
    if arguments.plot:
        plot(arguments.plot, panels, baseline)


if __name__ == "__main__":
    main()
