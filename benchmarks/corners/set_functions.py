"""`submodular`'s objectives, optimisers and ratios. Each time includes building the objective."""

import math
from functools import cache, partial

import numpy as np
from scipy.sparse import csr_array

import dpp_greedy as dg
import submodular as sm
from benchmarks import set_function_loops as loops
from benchmarks.corners import Corner
from benchmarks.set_function_loops import greedy, lazy

stored_facility = partial(sm.FacilityLocation, kernel="precomputed")
stored_cut = partial(sm.GraphCut, kernel="precomputed")


def uniform(*shape, power=1):
    return np.random.default_rng(0).random(shape) ** power


def clusters(n, d, dtype=np.float32):
    """Rows in the order of their 30 clusters."""
    rng = np.random.default_rng(1)
    centres = rng.standard_normal((30, d))[np.arange(n) * 30 // n]
    return (centres + 0.7 * rng.standard_normal((n, d))).astype(dtype)


def similarities(n, dtype=np.float32):
    return np.maximum(loops.cosines(clusters(n, 16, dtype)), 0)


@cache
def words(n, vocabulary, length):
    """Sparse counts with a heavy tail."""
    rng = np.random.default_rng(2)
    columns = (vocabulary ** rng.random(n * length)).astype(np.int32) - 1
    return csr_array((np.ones(n * length), (np.arange(n).repeat(length), columns)), (n, vocabulary))


def graph(n, degree):
    rng = np.random.default_rng(3)
    edges = csr_array((rng.random(n * degree), rng.integers(n, size=(2, n * degree))), (n, n))
    return edges + edges.T


def observations(samples, n):
    X = clusters(samples, n, float)
    return X, X[:, :: n // 10].sum(axis=1) + np.random.default_rng(4).standard_normal(samples)


def kernel(n):
    return loops.cosines(clusters(n, 200, float)) + np.diag(0.1 + uniform(n) / 100)


def compare(name, build, ours, rivals, tolerance=1e-3):
    return Corner(name, build, ours, rivals, lambda _, a, b: math.isclose(a, b, rel_tol=tolerance))


def corner(name, build, objective, plain, k, optimiser=lazy, tolerance=1e-3, **options):
    return compare(
        f"{name}, k = {k:,}",
        build,
        lambda data: sm.maximize(objective(data), k, rng=0, **options).value,
        {optimiser.__name__: lambda data: optimiser(plain(data), k)},
        tolerance,
    )


def facility_location():
    for name, build, k in [
        ("4,000 points", partial(similarities, 4000), 1000),
        ("Fortran order", lambda: np.asfortranarray(similarities(3000, float)), 30),
        ("200 items, 50,000 points", partial(uniform, 200, 50_000, power=9), 20),
    ]:
        yield corner(f"facility, {name}", build, stored_facility, loops.facility, k)
    rbf = {"kernel": "rbf", "length_scale": 8}
    for name, build, options, matrix in [
        ("cosine, 4,000 × 1,024", partial(clusters, 4000, 1024), {}, loops.cosines),
        ("cosine, copies", lambda: np.tile(clusters(30, 64), (100, 1)), {}, loops.cosines),
        ("cosine, sparse text", partial(words, 2000, 30_000, 30), {}, loops.cosines),
        ("RBF, 3,000 × 2", lambda: 20 * clusters(3000, 2), rbf, lambda X: loops.rbf(X, 8)),
        ("RBF, 3,000 × 512", lambda: clusters(3000, 512) / 3, rbf, lambda X: loops.rbf(X, 8)),
    ]:
        yield corner(
            f"facility, {name}",
            build,
            partial(sm.FacilityLocation, **options),
            lambda X, matrix=matrix: loops.facility(matrix(X)),
            50,
        )


def other_objectives():
    narrow = partial(uniform, 200_000, 4)
    yield corner("features, 200,000 × 4", narrow, sm.FeatureBased, loops.features, 10, greedy)
    yield corner(
        "set cover, Python sets",
        lambda: list(map(set, words(20_000, 30_000, 30).tolil().rows)),
        sm.SetCover,
        loops.sets,
        200,
        tolerance=0.01,
    )
    yield corner(
        "probabilistic cover, 20,000 × 100",
        lambda: (uniform(20_000, 100) / 20).astype(np.float32),
        sm.ProbabilisticSetCover,
        loops.chances,
        100,
        greedy,
    )
    yield corner(
        "saturated coverage, 2,000 points",
        partial(similarities, 2000),
        partial(sm.SaturatedCoverage, kernel="precomputed", caps=10),
        lambda S: loops.by_columns(S, lambda rows, sums: rows.clip(0, (10 - sums).clip(0)), np.add),
        50,
    )
    yield corner("cut, dense", partial(similarities, 3000), stored_cut, loops.cut, 300, greedy)
    yield corner("cut, sparse", partial(graph, 50_000, 10), stored_cut, loops.cut, 2000)
    for samples, n, k in (50_000, 60, 10), (200, 20_000, 30), (3000, 1000, 100):
        yield corner(
            f"R², {samples:,} × {n:,}",
            partial(observations, samples, n),
            lambda data: sm.RegressionR2(*data),
            lambda data: loops.regression(*data),
            k,
            greedy,
        )
    for n, d, k in (100_000, 8, 50), (2000, 300, 100):
        build = partial(clusters, n, d, float)
        yield corner(f"design, {n:,} × {d}", build, sm.AOptimalDesign, loops.design, k, greedy)
    for n, k in (3000, 30), (3000, 500):
        yield corner(
            f"log det + scores, {n:,} items",
            partial(kernel, n),
            lambda L: dg.LogDet(L) + sm.Modular(L[0]),
            lambda L, k=k: loops.log_det(L, k, L[0]),
            k,
            greedy,
        )


def methods():
    features = partial(uniform, 50_000, 32, power=4), sm.FeatureBased, loops.features
    yield corner(
        "stochastic, 50,000 × 32", *features, 500, loops.stochastic, 0.03, method="stochastic"
    )
    cut = partial(similarities, 2000), stored_cut, loops.cut
    yield corner("random greedy, cut", *cut, 100, loops.random_greedy, 0.05, method="random")
    for name, build in ("dense", cut[0]), ("sparse", partial(graph, 20_000, 5)):
        yield compare(
            f"double greedy, {name} cut",
            build,
            lambda S: sm.maximize(stored_cut(S), None, method="double", rng=0).value,
            {"loop": loops.double_cut},
            0.02,
        )


def options():
    limits = {"costs": 1 + 9 * uniform(3000), "budget": 150}
    yield compare(
        "facility, a budget",
        partial(similarities, 3000),
        lambda S: sm.maximize(stored_facility(S), None, **limits).value,
        {"lazy": lambda S: lazy(loops.facility(S), None, **limits)},
    )
    for name, build, objective, plain in [
        ("facility", partial(similarities, 600), stored_facility, loops.facility),
        ("sparse features", partial(words, 10_000, 30_000, 10), sm.FeatureBased, loops.features),
    ]:
        yield Corner(
            f"{name}, certify, k = 100",
            build,
            lambda X, build=objective: sm.maximize(build(X), 100, certify=True).upper_bound,
            {"greedy": lambda X, plain=plain: loops.bound(plain(X), 100)},
            lambda _, ours, theirs: ours <= 1.01 * theirs,
        )
    yield compare(
        "curvature of features, 2,000 × 50",
        partial(uniform, 2000, 50),
        lambda X: sm.curvature(sm.FeatureBased(X)).value,
        {"formula": loops.features_curvature},
    )


def corners():
    for group in facility_location, other_objectives, methods, options:
        yield from group()
