"""Each method of `maximize`, and sieve streaming, on a feature-based objective with k = 100.

python -m benchmarks.optimisers
"""

from functools import partial

import submodular as sm
from benchmarks.harness import best_time, format_seconds, print_header, print_row
from benchmarks.objectives import pixels


def main():
    X, k = pixels(), 100
    f = sm.FeatureBased(X)
    runs = {
        f'`"{method}"`': partial(sm.maximize, f, k, method=method, rng=0)
        for method in ("greedy", "lazy", "stochastic", "random", "two_round")
    }
    runs["`SieveStreaming`"] = lambda: sm.SieveStreaming(sm.FeatureBased, k).update(X).result()
    best = sm.maximize(f, k).value
    print_header("method", "time", "value ÷ greedy's")
    for name, run in runs.items():
        seconds, result = best_time(run, 0.2)
        print_row([name, format_seconds(seconds), f"{result.value / best:.4f}"])


if __name__ == "__main__":
    main()
