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


def corner(name, build, objective, plain, k, optimisers=(lazy,), tolerance=1e-3, **options):
    return compare(
        f"{name}, k = {k:,}",
        build,
        lambda data: sm.maximize(objective(data), k, rng=0, **options).value,
        {run.__name__: lambda data, run=run: run(plain(data), k) for run in optimisers},
        tolerance,
    )


def facility_location():
    for name, build, k, optimisers in [
        ("50 points", partial(similarities, 50), 5, (greedy, lazy)),
        ("4,000 points", partial(similarities, 4000), 3, (greedy, lazy)),
        ("4,000 points", partial(similarities, 4000), 1000, (lazy,)),
        ("Fortran order", lambda: np.asfortranarray(similarities(3000, float)), 30, (lazy,)),
        ("all ties", lambda: np.ones((2000, 2000), np.float32), 100, (lazy,)),
        ("100,000 items, 20 points", partial(uniform, 100_000, 20), 10, (greedy,)),
        ("200 items, 50,000 points", partial(uniform, 200, 50_000, power=9), 20, (lazy,)),
        ("sparse graph", partial(graph, 50_000, 10), 2000, (lazy,)),
    ]:
        yield corner(f"facility, {name}", build, stored_facility, loops.facility, k, optimisers)
    rbf = {"kernel": "rbf", "length_scale": 8}
    for name, build, options, matrix in [
        ("cosine, 4,000 × 1,024", partial(clusters, 4000, 1024), {}, loops.cosines),
        ("cosine, copies", lambda: np.tile(clusters(30, 64), (100, 1)), {}, loops.cosines),
        ("cosine, sparse text", partial(words, 2000, 30_000, 30), {}, loops.cosines),
        ("RBF, 3,000 × 2", lambda: 20 * clusters(3000, 2), rbf, lambda X: loops.rbf(X, 8)),
        ("RBF, 3,000 × 512", lambda: clusters(3000, 512) / 3, rbf, lambda X: loops.rbf(X, 8)),
        (
            "10 neighbours, 6,000 × 32",
            partial(clusters, 6000, 32),
            {"n_neighbors": 10},
            lambda X: loops.nearest(loops.cosines(X), 10),
        ),
    ]:
        yield corner(
            f"facility, {name}",
            build,
            partial(sm.FacilityLocation, **options),
            lambda X, matrix=matrix: loops.facility(matrix(X)),
            50,
        )


def other_objectives():
    for name, build, k, optimiser in [
        ("200,000 × 4", partial(uniform, 200_000, 4), 10, greedy),
        ("uint8, 2,000 × 1,000", lambda: (255 * uniform(2000, 1000)).astype(np.uint8), 50, lazy),
        ("sparse text", partial(words, 50_000, 30_000, 30), 100, lazy),
    ]:
        yield corner(f"features, {name}", build, sm.FeatureBased, loops.features, k, [optimiser])
    yield corner(
        "set cover, Python sets",
        lambda: list(map(set, words(20_000, 30_000, 30).tolil().rows)),
        sm.SetCover,
        loops.sets,
        200,
        tolerance=0.01,
    )
    yield corner(
        "set cover, dense",
        lambda: uniform(5000, 1000) < 0.01,
        sm.SetCover,
        lambda covers: loops.chances(covers.astype(np.float32)),
        50,
        (greedy, lazy),
    )
    yield corner(
        "probabilistic cover, 20,000 × 100",
        lambda: (uniform(20_000, 100) / 20).astype(np.float32),
        sm.ProbabilisticSetCover,
        loops.chances,
        100,
        [greedy],
    )
    yield corner(
        "saturated coverage, 2,000 points",
        partial(similarities, 2000),
        partial(sm.SaturatedCoverage, kernel="precomputed", caps=10),
        lambda S: loops.by_columns(S, lambda rows, sums: rows.clip(0, (10 - sums).clip(0)), np.add),
        50,
    )
    yield corner("cut, dense", partial(similarities, 3000), stored_cut, loops.cut, 300, [greedy])
    yield corner("cut, sparse", partial(graph, 50_000, 10), stored_cut, loops.cut, 2000)
    for samples, n, k in (100, 20, 5), (50_000, 60, 10), (200, 20_000, 30), (3000, 1000, 100):
        yield corner(
            f"R², {samples:,} × {n:,}",
            partial(observations, samples, n),
            lambda data: sm.RegressionR2(*data),
            lambda data: loops.regression(*data),
            k,
            [greedy],
        )
    for n, d, k in (100_000, 8, 50), (2000, 300, 100):
        build = partial(clusters, n, d, float)
        yield corner(f"design, {n:,} × {d}", build, sm.AOptimalDesign, loops.design, k, [greedy])
    for n, k in (200, 10), (3000, 30), (3000, 500):
        yield corner(
            f"log det + scores, {n:,} items",
            partial(kernel, n),
            lambda L: dg.LogDet(L) + sm.Modular(L[0]),
            lambda L, k=k: loops.log_det(L, k, L[0]),
            k,
            [greedy],
        )


def methods():
    for n, d, k in (200, 10, 20), (50_000, 32, 500):
        features = partial(uniform, n, d, power=4), sm.FeatureBased, loops.features
        yield corner(
            f"stochastic, {n:,} × {d}", *features, k, [loops.stochastic], 0.03, method="stochastic"
        )
    features = partial(uniform, 2000, 32, power=4), sm.FeatureBased, loops.features
    yield corner("plain greedy, 2,000 × 32", *features, 100, [greedy], method="greedy")
    yield corner("two rounds, 2,000 × 32", *features, 100, [greedy, lazy], method="two_round")
    cut = partial(similarities, 2000), stored_cut, loops.cut
    yield corner("random greedy, cut", *cut, 100, [loops.random_greedy], 0.05, method="random")
    for name, build in ("dense", cut[0]), ("sparse", partial(graph, 20_000, 5)):
        yield compare(
            f"double greedy, {name} cut",
            build,
            lambda S: sm.maximize(stored_cut(S), None, method="double", rng=0).value,
            {"loop": loops.double_cut},
            0.02,
        )
    yield compare(
        "Pareto search, facility, 5,000 evaluations",
        partial(similarities, 60),
        lambda S: (
            sm.maximize(stored_facility(S), 5, method="pareto", max_evaluations=5000, rng=0).value
        ),
        {"loop": lambda S: loops.pareto(lambda A: S[A].max(axis=0).sum(), len(S), 5, 5000)},
        0.05,
    )
    yield compare(
        "sieve streaming, 20,000 × 32, k = 50",
        partial(uniform, 20_000, 32, power=4),
        lambda X: sm.SieveStreaming(sm.FeatureBased, 50).update(X).result().value,
        {"lazy, all in memory": lambda X: lazy(loops.features(X), 50)},
        0.03,
    )


def options():
    for name, k, limits in [
        ("caps", 100, {"groups": np.arange(3000) // 30, "max_per_group": 1}),
        ("a budget", None, {"costs": 1 + 9 * uniform(3000), "budget": 150}),
    ]:
        yield compare(
            f"facility, {name}",
            partial(similarities, 3000),
            lambda S, k=k, limits=limits: sm.maximize(stored_facility(S), k, **limits).value,
            {"lazy": lambda S, k=k, limits=limits: lazy(loops.facility(S), k, **limits)},
        )
    for name, build, objective, plain in [
        ("facility", partial(similarities, 600), stored_facility, loops.facility),
        ("sparse features", partial(words, 10_000, 30_000, 10), sm.FeatureBased, loops.features),
    ]:
        yield compare(
            f"{name}, refine, k = 40",
            build,
            lambda X, build=objective: sm.maximize(build(X), 40, refine=True).value,
            {"swaps": lambda X, plain=plain: loops.swaps(partial(plain, X), 40)},
            0.01,
        )
        yield Corner(
            f"{name}, certify, k = 100",
            build,
            lambda X, build=objective: sm.maximize(build(X), 100, certify=True).upper_bound,
            {"greedy": lambda X, plain=plain: loops.bound(plain(X), 100)},
            lambda _, ours, theirs: ours <= 1.01 * theirs,
        )


def ratios():
    def table(n):
        masks = np.arange(2**n)[:, None] >> np.arange(n) & 1
        return sm.RegressionR2(*observations(100, n)).values(masks > 0)

    yield compare(
        "α from 2¹⁶ values",
        partial(table, 16),
        lambda values: 1 + sm.alpha_ratio(values).value,
        {"arrays": lambda values: 1 + loops.alpha(values)},
    )
    yield compare(
        "α of facility, 14 items, 200 points",
        partial(uniform, 14, 200),
        lambda S: sm.alpha_ratio(stored_facility(S)).value,
        {"arrays": lambda S: loops.alpha(loops.facility_table(S))},
    )
    yield compare(
        "γ from 2¹¹ values",
        partial(table, 11),
        lambda values: sm.gamma_ratio(values, range(11), 11).value,
        {"arrays": loops.gamma},
    )
    yield compare(
        "curvature of features, 2,000 × 50",
        partial(uniform, 2000, 50),
        lambda X: sm.curvature(sm.FeatureBased(X)).value,
        {"formula": loops.features_curvature},
    )


def corners():
    for group in facility_location, other_objectives, methods, options, ratios:
        yield from group()
