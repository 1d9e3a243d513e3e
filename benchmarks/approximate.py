"""Han et al.'s claims, and the tuned solvers beside exact greedy and the plain loop.

python -m benchmarks.approximate paper [--plot FILE]
python -m benchmarks.approximate probes
python -m benchmarks.approximate tuned
"""

import argparse
import heapq
import time
from functools import partial
from pathlib import Path

import numpy as np

import dpp_greedy as dg
from benchmarks.baselines import one_row_per_pick
from benchmarks.harness import (
    Timing,
    best_time,
    format_seconds,
    han_kernel,
    print_header,
    print_row,
    real_embeddings,
)
from dpp_greedy.approximate.first_order import conjugate_gradients
from dpp_greedy.determinants.chebyshev import chebyshev_samples
from dpp_greedy.determinants.probes import sign_probes

BASELINE, RIDGE = "lazy greedy with CG", 1e-3
# Without a parameter, the tuned methods leave a stored matrix or embeddings to exact greedy.
APPROXIMATE = {"partitioned": dg.Partitioned(reserve=300), "batch": dg.Batch(reserve=300)}
METHODS = {
    "Algorithm 1": dg.Partitioned.published(),
    "Algorithm 2": dg.Batch.published(),
    **{f"tuned {name}, reserve=300": method for name, method in APPROXIMATE.items()},
    "exact greedy": "exact",
}
SIZES, PROBES = (300, 600, 1200, 2400), (5, 10, 20, 40, 80)


def lazy_greedy_with_cg(L):
    """The paper's baseline: one solve for each gain, by Algorithm 1's compiled routine."""
    heap = sorted((-variance, item, 0) for item, variance in enumerate(L.diagonal().tolist()))
    picks, method = [], METHODS["Algorithm 1"]
    while heap and -heap[0][0] > 1:
        _, item, seen = heapq.heappop(heap)
        if seen == len(picks):
            picks.append(item)
            chosen = np.array(picks)
            between = L[np.ix_(chosen, chosen)]
        else:
            target = L[item].take(chosen)
            explained = target @ conjugate_gradients(between, target[None], method)[0]
            heapq.heappush(heap, (explained - L[item, item], item, len(picks)))
    return picks


def log_det(kernel, picks):
    return np.linalg.slogdet(kernel.block(picks, picks))[1]


def timed(run):
    """A call of over a second is not repeated."""
    start, result = time.perf_counter(), run()
    seconds = time.perf_counter() - start
    return Timing(seconds, result) if seconds > 1 else best_time(run, 0.1)


def on_the_papers_kernel():
    """Return each solver's seconds and share of exact greedy's log det, for each size."""
    solvers = {BASELINE: lazy_greedy_with_cg}
    solvers |= {name: partial(dg.greedy_map, method=m, rng=0) for name, m in METHODS.items()}
    for solver in solvers.values():
        solver(han_kernel(300))  # To compile.
    results = {name: [] for name in solvers}
    for L in map(han_kernel, SIZES):
        best = dg.greedy_map(L).value
        for name, solver in solvers.items():
            seconds, picks = timed(partial(solver, L))
            results[name].append((seconds, log_det(dg.MatrixKernel(L), list(picks)) / best))
    sizes = (f"n = {n:,}" for n in SIZES[1:])
    print_header("method", *sizes, "speed-up, largest n", "share of exact greedy's log det")
    for name, runs in results.items():
        seconds, share = runs[-1]
        speed_up = f"{results[BASELINE][-1][0] / seconds:.1f}×"
        print_row([name, *(format_seconds(run[0]) for run in runs[1:]), speed_up, f"{share:.3f}"])
    return results


def errors_of_a_difference(seeds=30):
    """Two sets of 210 items that differ in one: the kind of pair that Algorithm 2 has to rank."""
    L, rng = han_kernel(1000), np.random.default_rng(0)
    pair = np.array([L[np.ix_(*[np.append(np.arange(209), last)] * 2)] for last in (209, 210)])
    truth, interval = -np.diff(np.linalg.slogdet(pair)[1]), (RIDGE, np.linalg.eigvalsh(pair).max())

    def error(count, draws):
        probes = np.array([sign_probes(rng, 210, count) for _ in range(draws)]) * np.ones((2, 1, 1))
        return (
            -np.diff(chebyshev_samples(pair.__matmul__, probes, interval, 15).mean(axis=1)) - truth
        )

    return {
        name: [np.sqrt(np.mean([error(m, draws) ** 2 for _ in range(seeds)])) for m in PROBES]
        for name, draws in (("shared probes", 1), ("separate probes", 2))
    }


def plot(path, results, errors):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    times, shares, differences = figure.subplots(1, 3)
    for (name, runs), marker in zip(results.items(), "Dv^sxo", strict=True):
        times.loglog(SIZES, [run[0] for run in runs], marker=marker, label=name)
        shares.semilogx(SIZES, [run[1] for run in runs], marker=marker)
    for (name, row), style in zip(errors.items(), ("ko-", "ko--"), strict=True):
        differences.loglog(PROBES, row, style, label=name)
    labels = "seconds", "share of exact greedy's log det", "RMS error of a difference, in nats"
    for axes, label, ticks in zip(figure.axes, labels, (SIZES, SIZES, PROBES), strict=True):
        axes.set(ylabel=label, xlabel="n" if ticks is SIZES else "probes")
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.set_xticks([], minor=True)
    differences.set_yticks(ticks := [0.2, 0.5, 1, 2, 5], map(str, ticks))
    differences.set_yticks([], minor=True)
    differences.legend()
    figure.legend(*times.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=90)


def compare(name, kernel, k, rival_name, rival):
    """Print each tuned method's time, its speed-up, and its share of the rival's lead on chance."""
    seconds, picks = best_time(rival, 0.3)
    chance = log_det(kernel, np.random.default_rng(0).choice(kernel.n, k, replace=False))
    lead, cells = log_det(kernel, list(picks)) - chance, []
    for method in "partitioned", "batch", APPROXIMATE["partitioned"]:
        ours, result = best_time(partial(dg.greedy_map, kernel, k, method=method, rng=0), 0.3)
        share = (result.value - chance) / lead
        cells.append(f"{format_seconds(ours)}, {seconds / ours:.1f}×, {share:.2f}")
    print_row([f"{name}, k = {k:,}", f"{rival_name}, {format_seconds(seconds)}", *cells])


def tuned():
    print_header("case", "rival", '`"partitioned"`', '`"batch"`', "`Partitioned(reserve=300)`")
    points = np.random.default_rng(0).random((200_000, 3))
    kernel = dg.RBFKernel(points, 0.1, ridge=RIDGE)
    compare("RBF on 200,000 × 3", kernel, 2000, "exact", partial(dg.greedy_map, kernel, 2000))
    cases = [
        ("RBF on 50,000 × 3", dg.RBFKernel, "rbf", points[:50_000], 600, {"length_scale": 0.1}),
        ("12,000 embeddings", dg.CosineKernel, "cosine", real_embeddings()[:12_000], 300, {}),
        ("Han's kernel, n = 2,000", dg.MatrixKernel, "matrix", han_kernel(2000), 405, {}),
        ("Han's kernel, n = 5,000", dg.MatrixKernel, "matrix", han_kernel(5000), 1000, {}),
    ]
    for name, build, kind, data, k, options in cases:
        loop = partial(one_row_per_pick, data, kind, k, RIDGE, **options)
        compare(name, build(data, ridge=RIDGE, **options), k, "plain loop", loop)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["paper", "probes", "tuned"])
    parser.add_argument("--plot", type=Path, help="where to write the picture")
    arguments = parser.parse_args()
    if arguments.part == "tuned":
        tuned()
    elif arguments.part == "probes":
        print_header("RMS error of a difference", *(f"{count} probes" for count in PROBES))
        for name, row in errors_of_a_difference().items():
            print_row([name, *(f"{each:.2f}" for each in row)])
    else:
        results = on_the_papers_kernel()
        if arguments.plot:
            plot(arguments.plot, results, errors_of_a_difference())


if __name__ == "__main__":
    main()
