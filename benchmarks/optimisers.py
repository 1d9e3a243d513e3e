"""What the optimisers, swaps and certificates achieve on real data, and what they cost.

Run `python -m benchmarks.optimisers`.
"""

import json
import statistics
from functools import partial

import numpy as np

import submodular as sm
from benchmarks.harness import best_time, data_folder, format_seconds, print_header, print_row
from benchmarks.objectives import embeddings, once, pixels, words

SEEDS = 20
twice = partial(best_time, seconds=0, pause=0)


def sonar() -> sm.Objective:
    table = np.loadtxt(data_folder() / "regression" / "sonar.csv", delimiter=",", skiprows=1)
    return sm.RegressionR2(table[:, :-1], table[:, -1])


def pareto_on_sonar() -> None:
    f = sonar()
    known = json.loads((data_folder() / "regression" / "reference.json").read_text())["sonar.csv"]
    runs = [once(partial(sm.maximize, f, 8, method="pareto", rng=seed)) for seed in range(SEEDS)]
    found = sum(sorted(run.result.indices) == known["optimal_columns"] for run in runs)
    median = format_seconds(statistics.median(run.seconds for run in runs))
    print(f"Pareto search found sonar's optimum for {found} of {SEEDS} seeds, in {median} each.\n")


def swaps_and_certificates() -> None:
    print_header("objective", "k", "greedy", "with swaps", "swaps gain", "greedy ÷ upper bound")
    for name, f, k in [
        ("facility location, 10,000 embeddings", sm.FacilityLocation(embeddings(10_000)), 200),
        ("feature-based, Fashion-MNIST", sm.FeatureBased(pixels()), 100),
        ("set cover, CLINC150 words", sm.SetCover(words()), 200),
        ("A-optimal design, 2,000 embeddings", sm.AOptimalDesign(embeddings(2000)), 30),
        ("R², sonar", sonar(), 8),
    ]:
        greedy = twice(partial(sm.maximize, f, k))
        refined = twice(partial(sm.maximize, f, k, refine=True))
        bound, value = sm.maximize(f, k, certify=True).upper_bound, greedy.result.value
        times = format_seconds(greedy.seconds), format_seconds(refined.seconds)
        print_row(
            [name, k, *times, f"{refined.result.value / value - 1:.2%}", f"{value / bound:.3f}"]
        )
    print()


def methods() -> None:
    X, k = pixels(), 100
    f = sm.FeatureBased(X)
    best = sm.maximize(f, k).value
    runs = {
        method: partial(sm.maximize, f, k, method=method, rng=0)
        for method in ("greedy", "lazy", "stochastic", "random", "two_round")
    }
    runs["sieve streaming"] = lambda: sm.SieveStreaming(sm.FeatureBased, k).update(X).result()
    print_header("method", "time", "value ÷ greedy's")
    for name, run in runs.items():
        timing = twice(run)
        print_row([name, format_seconds(timing.seconds), f"{timing.result.value / best:.4f}"])


if __name__ == "__main__":
    pareto_on_sonar()
    swaps_and_certificates()
    methods()
