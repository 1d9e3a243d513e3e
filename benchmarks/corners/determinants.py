"""Log-determinants under the defaults, beside a factorisation or imate."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.io import mmread
from scipy.linalg import cholesky
from scipy.sparse.linalg import aslinearoperator, splu
from scipy.spatial import KDTree

import dpp_greedy as dg
from benchmarks.corners import Corner
from benchmarks.harness import data_folder, real_embeddings
from benchmarks.logdet import diffusion, imate_slq


def by_cholesky(matrix):
    return 2 * np.log(cholesky(matrix).diagonal()).sum(dtype=float)


def by_splu(matrix):
    options = {"SymmetricMode": True}
    return np.log(splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options=options).U.diagonal()).sum()


def rbf_by_cholesky(data):
    X, length = data
    X = X.astype(float) / length
    matrix, halves = X @ X.T, np.einsum("ij,ij->i", X, X) / 2
    matrix -= halves
    matrix -= halves[:, None]
    np.exp(matrix, out=matrix).flat[:: len(X) + 1] += 0.01
    return 2 * np.log(cholesky(matrix.T, overwrite_a=True, check_finite=False).diagonal()).sum()


def through_features(X):
    (n, d), X = X.shape, X.astype(float)
    return by_cholesky(X.T @ X + 0.01 * np.eye(d)) + (n - d) * np.log(0.01)


DENSE = {"slogdet": lambda matrix: np.linalg.slogdet(matrix)[1], "Cholesky": by_cholesky}
SPLU = {"splu": by_splu}
IMATE = {"imate": lambda matrix: imate_slq(sp.csr_matrix(matrix), 0)[0]}


def corner(name, build, rivals, wrap=lambda data: data, slack=1e-6, **options):
    """`slack` is the rivals' own relative error."""
    return Corner(
        f"logdet, {name}",
        build,
        lambda data: dg.logdet(wrap(data), rng=0, **options),
        rivals,
        lambda _, ours, theirs: abs(ours.value - theirs) <= 2 * ours.error + slack * abs(theirs),
    )


def covariance(n, order="C"):
    samples = np.random.default_rng(0).standard_normal((n, n // 2 + 1))
    return np.asarray(samples @ samples.T + np.eye(n), order=order)


def shifted_laplacian(heads, tails, n, shift):
    weights = np.random.default_rng(1).uniform(0.5, 1.5, len(heads))
    links = sp.csr_array((weights, (heads, tails)), shape=(n, n))
    links = links + links.T
    return sp.csr_array(sp.diags_array(links.sum(axis=1) + shift) - links)


def neighbours(n, dimension, shift):
    points = np.random.default_rng(0).random((n, dimension))
    nearest = KDTree(points).query(points, 6)[1][:, 1:]
    return shifted_laplacian(np.arange(n).repeat(5), nearest.ravel(), n, shift)


def with_hubs(n):
    tails = (n * np.random.default_rng(0).random(4 * n) ** 4).astype(int)
    return shifted_laplacian(np.arange(n).repeat(4), tails, n, 1.0)


def chain(n):
    return shifted_laplacian(np.arange(n - 1), np.arange(1, n), n, 1e-4)


def stored(name):
    return sp.csr_array(mmread(data_folder() / "matrices" / f"{name}.mtx", spmatrix=False))


def corners():
    for n, order in (20, "C"), (200, "C"), (1000, "F"), (4000, "C"):
        yield corner(f"dense {n:,}, {order} order", partial(covariance, n, order), DENSE)
    for name in "1138_bus", "bcsstk16", "bcspwr10_laplacian_plus_identity":
        yield corner(name, partial(stored, name), SPLU)
    yield corner("a chain of 100", partial(chain, 100), SPLU)
    yield corner("a chain of 500,000", partial(chain, 500_000), SPLU)
    yield corner("2-D neighbours, 100,000, shift 1e-6", partial(neighbours, 10**5, 2, 1e-6), SPLU)
    for n, dimension in (100_000, 2), (30_000, 3):
        build = partial(neighbours, n, dimension, 0.01)
        yield corner(f"{dimension}-D neighbours, {n:,}, exact", build, SPLU, method="exact")
    yield corner("a graph with hubs, 200,000", partial(with_hubs, 200_000), IMATE, slack=0.03)
    yield corner("lognormal grid, 10⁶", lambda: diffusion(1000, "lognormal")[0], IMATE, slack=0.01)
    build = partial(neighbours, 100_000, 3, 0.5)
    yield corner("3-D neighbours, 100,000, an operator", build, IMATE, aslinearoperator, 0.01)
    for name, build in {
        "6,000 × 384": lambda: (real_embeddings()[:6000], 1.0),
        "6,000 × 3": lambda: (np.random.default_rng(0).random((6000, 3)), 0.2),
        "500 × 3": lambda: (np.random.default_rng(0).random((500, 3)), 0.2),
    }.items():
        rivals = {"NumPy and Cholesky": rbf_by_cholesky}
        yield corner(f"RBF on {name}", build, rivals, lambda data: dg.RBFKernel(*data, ridge=0.01))
    rivals, wrap = {"XᵀX and Cholesky": through_features}, partial(dg.LinearKernel, ridge=0.01)
    yield corner("linear on 23,700 × 384", real_embeddings, rivals, wrap)
