"""`submodular.maximize` beside apricot-select and submodlib-py, construction included.

Run `python -m benchmarks.objectives [CASE ...]`. Each library is handed the input in its own
format, and its picks are scored by the same objective. apricot runs its plain or its lazy
optimiser, whichever suits the case. A peer runs once, since it takes seconds.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import submodular as sm
from benchmarks.harness import (
    Timing,
    best_time,
    data_folder,
    format_seconds,
    print_header,
    print_row,
    real_embeddings,
)


class Case(NamedTuple):
    data: Any
    k: int
    objective: Callable[[Any], sm.Objective]
    apricot: dict[str, Any] | None  # a class name and its options
    submodlib: Callable[[Any, Any], Any] | None  # builds a function from the module and its input
    submodlib_input: Callable[[Any], Any] = np.asarray


def embeddings(n: int) -> np.ndarray:
    rows = real_embeddings()
    return rows[np.random.default_rng(0).permutation(len(rows))[:n]]


def similarities(n: int) -> np.ndarray:
    matrix = sm.FacilityLocation(embeddings(n)).matrix
    return np.maximum(matrix, 0, out=matrix)


def pixels() -> np.ndarray:
    """Fashion-MNIST with every column scaled to [0, 1], as submodlib does to its features."""
    X = np.load(data_folder() / "features" / "fashion_mnist_test.npz")["X"].astype(np.float64)
    return X / X.max(axis=0)


def words() -> Any:
    """Which words and pairs of words each CLINC150 sentence holds."""
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    texts = pd.read_csv(data_folder() / "text" / "clinc150.csv")["text"]
    return CountVectorizer(binary=True, ngram_range=(1, 2), dtype=np.float64).fit_transform(texts)


def facility(n: int, k: int) -> Case:
    return Case(
        similarities(n),
        k,
        partial(sm.FacilityLocation, kernel="precomputed"),
        {"name": "FacilityLocationSelection", "metric": "precomputed", "optimizer": "lazy"},
        lambda lib, S: lib.FacilityLocationFunction(n, "dense", separate_rep=False, sijs=S),
    )


def facility_neighbours(n: int, k: int) -> Case:
    from scipy.sparse import csr_matrix

    def build(lib: Any, by_points: Any) -> Any:
        return lib.FacilityLocationFunction(n, "sparse", sijs=by_points, num_neighbors=50)

    return Case(
        csr_matrix(sm.FacilityLocation(embeddings(n), n_neighbors=50).matrix),
        k,
        partial(sm.FacilityLocation, kernel="precomputed"),
        {"name": "FacilityLocationSelection", "metric": "precomputed", "optimizer": "lazy"},
        build if n <= 2000 else None,  # At 20,000 it did not finish in two minutes.
        lambda graph: graph.T.tocsr(),
    )


def features(concave: str) -> Case:
    def build(lib: Any, X: Any) -> Any:
        from submodlib_cpp import FeatureBased

        mode = FeatureBased.squareRoot if concave == "sqrt" else FeatureBased.logarithmic
        return lib.FeatureBasedFunction(len(X), X, X.shape[1], sparse=False, mode=mode)

    options = {"name": "FeatureBasedSelection", "concave_func": concave, "optimizer": "lazy"}
    return Case(pixels(), 500, partial(sm.FeatureBased, concave=concave), options, build)


def sparse_features() -> Case:
    options = {"name": "FeatureBasedSelection", "optimizer": "lazy"}
    return Case(words(), 200, sm.FeatureBased, options, None)


def set_cover() -> Case:
    X = words()
    return Case(
        X,
        200,
        sm.SetCover,
        {"name": "MaxCoverageSelection", "optimizer": "lazy"},
        lambda lib, sets: lib.SetCoverFunction(len(sets), sets, X.shape[1]),
        lambda X: list(map(set, X.tolil().rows)),
    )


def probabilistic_cover() -> Case:
    return Case(
        pixels() / 50,
        200,
        sm.ProbabilisticSetCover,
        None,
        lambda lib, P: lib.ProbabilisticSetCoverFunction(len(P), P, len(P[0])),
        np.ndarray.tolist,
    )


def saturated_coverage() -> Case:
    options = {"name": "SaturatedCoverageSelection", "metric": "precomputed", "alpha": 0.05}
    objective = partial(sm.SaturatedCoverage, kernel="precomputed", alpha=0.05)
    return Case(similarities(5000), 250, objective, options | {"optimizer": "naive"}, None)


def graph_cut() -> Case:
    return Case(
        similarities(5000),
        250,
        partial(sm.GraphCut, kernel="precomputed"),
        {"name": "GraphCutSelection", "metric": "precomputed", "optimizer": "lazy"},
        lambda lib, S: lib.GraphCutFunction(len(S), "dense", 1.0, separate_rep=False, ggsijs=S),
    )


CASES = {
    "facility": partial(facility, 20_000, 500),
    "facility-small": partial(facility, 500, 20),
    "facility-sparse": partial(facility_neighbours, 20_000, 500),
    "facility-sparse-small": partial(facility_neighbours, 2000, 50),
    "features-sqrt": partial(features, "sqrt"),
    "features-log": partial(features, "log"),
    "features-sparse": sparse_features,
    "set-cover": set_cover,
    "probabilistic-cover": probabilistic_cover,
    "saturated-coverage": saturated_coverage,
    "graph-cut": graph_cut,
}


def once(run: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    result = run()
    return Timing(time.perf_counter() - start, result)


def time_apricot(case: Case) -> tuple[Timing, float]:
    """Return a fit's timing, and that of a fit on ten items, which is all compilation."""
    import apricot

    options = dict(case.apricot)
    selector = getattr(apricot, options.pop("name"))
    data = case.data.astype(np.float64)
    tiny = data[:10, :10] if "metric" in options else data[:10]
    compiling = min(once(lambda: selector(2, **options).fit(tiny)).seconds for _ in range(2))
    return once(lambda: selector(case.k, **options).fit(data).ranking), compiling


def time_submodlib(case: Case) -> Timing:
    import submodlib

    data = case.submodlib_input(case.data)

    def run() -> list[int]:
        function = case.submodlib(submodlib, data)
        return [item for item, _ in function.maximize(case.k, "LazyGreedy", show_progress=False)]

    return once(run)


def compare(name: str, with_peers: bool) -> None:
    case = CASES[name]()
    ours = best_time(lambda: sm.maximize(case.objective(case.data), case.k))
    f, cells, times, net_times, values = case.objective(case.data), ["", "", ""], [], [], []
    if with_peers and case.apricot:
        timing, compiling = time_apricot(case)
        cells[:2] = format_seconds(timing.seconds), format_seconds(compiling)
        times.append(timing.seconds)
        net_times.append(max(timing.seconds - compiling, 0))
        values.append(f(timing.result))
    if with_peers and case.submodlib:
        timing = time_submodlib(case)
        cells[2] = format_seconds(timing.seconds)
        times.append(timing.seconds)
        net_times.append(timing.seconds)
        values.append(f(timing.result))
    fastest = [min(one, default=0) for one in (times, net_times)]
    ratios = [f"{seconds / ours.seconds:.0f}×" if seconds else "" for seconds in fastest]
    shares = ", ".join(f"{ours.result.value / value:.4f}" for value in values)
    size = "{:,} × {:,}".format(*case.data.shape)
    print_row([name, size, case.k, format_seconds(ours.seconds), *cells, *ratios, shares])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header(
        *("case", "input", "k", "submodular", "apricot", "of which compiling", "submodlib"),
        *("speed-up", "compiling apart", "our value ÷ theirs"),
    )
    for name in arguments.cases or CASES:
        compare(name, not arguments.alone)


if __name__ == "__main__":
    main()
