"""`select`, `greedy_map` and `pivoted_cholesky` in memory, on many shapes and with each option."""

from functools import cache, partial

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

import dpp_greedy as dg
from benchmarks import baselines, plain_options
from benchmarks.contest import LOOPS, LOOPS_AND_LAPACK, RIDGE, Case
from benchmarks.corners import Corner
from benchmarks.harness import data_folder, real_embeddings
from benchmarks.selection import gram

embeddings = cache(real_embeddings)
N = 23_700


def random(seed=0):
    return np.random.default_rng(seed)


def text(n=N, dtype=np.float32, order="C"):
    """All the sentences, which are sorted by topic, or a shuffled sample."""
    rows = embeddings() if n == N else embeddings()[random().permutation(N)[:n]]
    return np.asarray(rows, dtype, order)


def normal(n, d, dtype=np.float32, order="C"):
    return np.asarray(random().standard_normal((n, d), dtype), order=order)


def clusters():
    return normal(20, 64).repeat(2500, axis=0) + 0.1 * normal(50_000, 64)[::-1]


def pictures():
    return np.load(data_folder() / "features" / "fashion_mnist_test.npz")["X"]


def words(n, d):
    rng = random()
    columns = np.minimum(rng.zipf(1.2, (n, 60)) - 1, rng.integers(d, size=(n, 60))).ravel()
    return sparse.csr_array((rng.random(columns.size), (np.arange(n).repeat(60), columns)), (n, d))


def graph():
    edges = sparse.random_array((50_000, 50_000), density=1e-4, rng=random(), format="csr")
    return (edges @ edges.T).tocsr().sorted_indices()


def corner(
    name, data, k, *kernel, rivals=LOOPS, ours=Case.ours, check=Case.agrees, quality=None, **options
):
    def build():
        return Case(data(), k, *kernel, quality=quality, options=options)

    return Corner(f"{name}, k = {k:,}", build, ours, rivals, check)


def cosine_corners():
    for n, k in (20, 1), (50, 5), (500, 2), (500, 20), (2000, 10), (2000, 100), (5000, 1000):
        yield corner(f"text {n:,} × 384", partial(text, n), k)
    for k in 1, 2, 10:
        yield corner("text 23,700 × 384", text, k)
    yield corner("text in float64", partial(text, dtype=float), 50)
    yield corner("text in float16", partial(text, dtype=np.float16), 50)
    yield corner("text in Fortran order", partial(text, order="F"), 10)
    yield corner("Fortran order, 200,000 × 20", partial(normal, 200_000, 20, float, "F"), 10)
    for n, d, k in (
        (1000, 8, 5),
        (3000, 16, 30),
        (20_000, 2, 50),
        (20_000, 4, 500),
        (50_000, 64, 20),
        (100_000, 16, 50),
        (100_000, 32, 100),
        (500_000, 8, 5),
        (3_000_000, 3, 10),
        (300, 4096, 20),
        (1000, 4096, 200),
    ):
        yield corner(f"normal {n:,} × {d:,}", partial(normal, n, d), k)
    yield corner("20 tight clusters, 50,000 × 64", clusters, 100)
    yield corner("copies: 200 rows × 250", lambda: np.tile(normal(200, 64), (250, 1)), 100)
    yield corner("all ties: one-hot 3,000 × 3,000", partial(np.eye, 3000, dtype=np.float32), 50)
    yield corner("pictures 10,000 × 784 uint8", pictures, 100)
    for n, d, k in (
        (300, 5000, 10),
        (1200, 25_000, 1000),
        (50_000, 20_000, 5),
        (20_000, 20_000, 100),
    ):
        yield corner(f"sparse {n:,} × {d:,}", partial(words, n, d), k)
    for spread in 0.1, 2:
        quality = random().lognormal(0, spread, N)
        yield corner(f"text, log quality ± {spread}", text, 50, quality=quality)
    yield corner("text, rising quality", text, 50, quality=np.linspace(1, 1.1, N))
    quality = 1 + random().pareto(3, 200_000)
    yield corner("Pareto quality, 200,000 × 4", partial(normal, 200_000, 4), 20, quality=quality)


def distance_corners():
    yield corner("rbf on pictures", pictures, 100, "rbf", 3000.0)
    yield corner("rbf on text", text, 10, "rbf", 1.0)
    for n, d, k in (
        (30, 2, 3),
        (200, 2, 10),
        (5000, 3, 10),
        (5000, 3, 200),
        (50_000, 2, 50),
        (300_000, 2, 5),
        (100_000, 16, 100),
    ):
        yield corner(f"rbf {n:,} × {d}", partial(normal, n, d, float), k, "rbf", d**0.5)
    yield corner("rbf 50,000 × 8 float32", partial(normal, 50_000, 8), 40, "rbf", 3.0)


def matrix_corners():
    for n, k in (20, 3), (100, 10), (250, 5), (1000, 10), (1000, 100), (1000, 900), (3000, 300):
        name, data = f"matrix {n:,} × {n:,}", partial(gram, n)
        yield corner(name, data, k, "matrix", rivals=LOOPS_AND_LAPACK)
    yield corner("matrix 5,000 × 5,000", partial(gram, 5000), 10, "matrix")
    yield corner("matrix 5,000 × 5,000 float32", partial(gram, 5000, np.float32), 300, "matrix")
    yield corner("sparse matrix of 50,000", graph, 300, "matrix")
    for n, k in (500, 20), (20_000, 100):
        yield corner(
            f"pivoted_cholesky, rbf {n:,} × 3",
            partial(normal, n, 3, float),
            k,
            "rbf",
            1.0,
            ours=lambda c: dg.pivoted_cholesky(dg.RBFKernel(c.X, 1.0, ridge=RIDGE), c.k).indices,
            rivals={
                "row per pick": lambda c: baselines.one_row_per_pick(
                    *c.arguments, with_factor=True
                )[0]
            },
        )


def option_corners():
    plain = {"row per pick": lambda c: plain_options.constrained(*c.arguments, **c.options)}
    for name, n, data, k in (
        ("text 200 × 384", 200, partial(text, 200), 10),
        ("text 23,700 × 384", N, text, 50),
        ("normal 50,000 × 4", 50_000, partial(normal, 50_000, 4), 20),
    ):
        rng = random(1)
        for option, options in {
            "given": {"given": np.arange(k)},
            "exclude": {"exclude": rng.permutation(n)[: n // 2]},
            "caps": {"groups": rng.integers(k, size=n), "max_per_group": 2},
            "budget": {"costs": rng.uniform(1, 3, n), "budget": 1.5 * k},
        }.items():
            quality = rng.lognormal(0, 0.02, n)  # Near-ties would hide a wrong choice of run.
            yield corner(f"{option}, {name}", data, k, rivals=plain, quality=quality, **options)
    for n, k in (200, 10), (10_000, 50):
        yield corner(
            f"refine, text {n:,} × 384",
            partial(text, n),
            k,
            rivals={"row per pick, best swap": lambda c: plain_options.refined(*c.arguments)},
            check=lambda c, ours, theirs: c.value(ours) > c.value(theirs) - 0.01 * c.k,
            refine=True,
        )
        yield corner(
            f"certify, text {n:,} × 384",
            partial(text, n),
            k,
            ours=Case.select,
            rivals={"row per pick, its bound": lambda c: plain_options.certified(*c.arguments)},
            check=lambda c, ours, theirs: ours.value <= ours.upper_bound < theirs[1] + 0.01 * c.k,
            certify=True,
        )


def one_thread_corners():
    limit = partial(ThreadpoolController().wrap, limits=1)
    for each in (
        corner("text 23,700 × 384", text, 100),
        corner("normal 500,000 × 8", partial(normal, 500_000, 8), 20),
        corner("rbf 20,000 × 3", partial(normal, 20_000, 3, float), 200, "rbf", 1.0),
    ):
        rivals = {name: limit()(rival) for name, rival in each.rivals.items()}
        yield each._replace(name=f"one thread, {each.name}", ours=limit()(each.ours), rivals=rivals)


def corners():
    yield from cosine_corners()
    yield from distance_corners()
    yield from matrix_corners()
    yield from option_corners()
    yield from one_thread_corners()
