"""`submodular.maximize` beside apricot-select and submodlib-py, construction included.

python -m benchmarks.objectives [WORD ...]    Only the rows whose name holds one of these words.

Each library is handed the input in its own format, and its picks are scored by the same objective.
A peer runs once, since it takes seconds. submodlib is left out where it has no such objective, and
on facility location, where it takes several times as long as apricot.
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

import submodular as sm
from benchmarks.harness import (
    best_time,
    data_folder,
    format_seconds,
    print_header,
    print_row,
    real_embeddings,
    timed_once,
)


def similarities(n, n_neighbors=None):
    rows = np.random.default_rng(0).permutation(real_embeddings())[:n]
    matrix = sm.FacilityLocation(rows, n_neighbors=n_neighbors).matrix
    return csr_matrix(matrix) if n_neighbors else np.maximum(matrix, 0, out=matrix)


def pixels():
    """Fashion-MNIST with every column scaled to [0, 1], as submodlib does to its features."""
    X = np.load(data_folder() / "features" / "fashion_mnist_test.npz")["X"].astype(np.float64)
    return X / X.max(axis=0)


def words():
    """Which words and pairs of words each CLINC150 sentence holds."""
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    texts = pd.read_csv(data_folder() / "text" / "clinc150.csv")["text"]
    return CountVectorizer(binary=True, ngram_range=(1, 2), dtype=np.float64).fit_transform(texts)


def apricot(name, data, k, optimizer="lazy", **options):
    """It compiles in every fit, and Numba says for how long."""
    import apricot
    from numba.core.event import install_timer

    selector, data = getattr(apricot, name), data.astype(np.float64)

    def fit(rows, k):
        return timed_once(lambda: selector(k, optimizer=optimizer, **options).fit(rows).ranking)

    fit(data[:10, :10] if "metric" in options else data[:10], 2)  # Some compiling is not repeated.
    compiling = [0.0]
    with install_timer("numba:compiler_lock", compiling.append):
        timing = fit(data, k)
    return "apricot", *timing, sum(compiling)


def submodlib(name, k, *arguments, **options):
    import submodlib

    def run():
        function = getattr(submodlib, name)(*arguments, **options)
        return [item for item, _ in function.maximize(k, "LazyGreedy", show_progress=False)]

    return "submodlib", *timed_once(run), 0.0


def facility(S, k):
    yield apricot("FacilityLocationSelection", S, k, metric="precomputed")


def features(X, k):
    from submodlib_cpp import FeatureBased

    yield apricot("FeatureBasedSelection", X, k, concave_func="sqrt")
    options = {"sparse": False, "mode": FeatureBased.squareRoot}
    yield submodlib("FeatureBasedFunction", k, len(X), X, X.shape[1], **options)


def set_cover(X, k):
    yield apricot("MaxCoverageSelection", X, k)
    yield submodlib("SetCoverFunction", k, X.shape[0], list(map(set, X.tolil().rows)), X.shape[1])


def saturated(S, k):
    yield apricot("SaturatedCoverageSelection", S, k, "naive", metric="precomputed", alpha=0.05)


def cut(S, k):
    yield apricot("GraphCutSelection", S, k, metric="precomputed")
    yield submodlib("GraphCutFunction", k, len(S), "dense", 1.0, separate_rep=False, ggsijs=S)


stored_facility = partial(sm.FacilityLocation, kernel="precomputed")
stored_saturated = partial(sm.SaturatedCoverage, kernel="precomputed", alpha=0.05)
stored_cut = partial(sm.GraphCut, kernel="precomputed")
CASES = {
    "facility location, dense": (partial(similarities, 20_000), 500, stored_facility, facility),
    "the same, 50 neighbours": (partial(similarities, 20_000, 50), 500, stored_facility, facility),
    "feature-based, images": (pixels, 500, sm.FeatureBased, features),
    "set cover, words": (words, 200, sm.SetCover, set_cover),
    "saturated coverage": (partial(similarities, 5000), 250, stored_saturated, saturated),
    "graph cut": (partial(similarities, 5000), 250, stored_cut, cut),
}


def compare(name, build, k, objective, peers):
    data = build()
    ours = best_time(lambda: sm.maximize(objective(data), k))
    runs = list(peers(data, k))
    peer, seconds, *_ = min(runs, key=lambda run: run[1])
    net = min(seconds - compiling for _, seconds, _, compiling in runs)
    best = max(objective(data)(picks) for _, _, picks, _ in runs)
    times = format_seconds(ours.seconds), f"{peer}, {format_seconds(seconds)}"
    ratios = (f"{each / ours.seconds:.0f}×" for each in (seconds, net))
    size = "{:,} × {:,}".format(*data.shape)
    print_row([name, size, k, *times, *ratios, f"{ours.result.value / best:.4f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(
        *("objective", "input", "k", "`maximize`", "fastest peer", "speed-up"),
        *("without apricot's compiling", "value ÷ the peers' best"),
    )
    for name, case in CASES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            compare(name, *case)
