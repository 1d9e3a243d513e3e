"""Matrices whose log det is known, and the ways to pass them."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigvalsh_tridiagonal
from scipy.sparse.linalg import aslinearoperator

import dpp_greedy as dg

FORMS = {"matrix": lambda matrix: matrix, "operator": aslinearoperator}
ESTIMATORS = ["chebyshev", "lanczos"]
METHODS = ["auto", "exact", *ESTIMATORS]
# Each form and each estimator, where all four pairs would take long.
PAIRS = [(FORMS["matrix"], "chebyshev"), (FORMS["operator"], "lanczos")]


def grid(side, shift=0.1):
    """A 2-D diffusion operator with varying coefficients, and its log det."""
    links = np.random.default_rng(0).uniform(0.5, 1.5, side + 1)
    diagonal, beside = links[1:] + links[:-1], -links[1:-1]
    line = sp.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1])
    spectrum = eigvalsh_tridiagonal(diagonal, beside)
    matrix = sp.csr_array(sp.kronsum(line, line) + shift * sp.eye_array(side**2))
    return matrix, np.log(spectrum[:, None] + spectrum + shift).sum()


def with_spectrum(spectrum, seed=0):
    basis = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(spectrum),) * 2))[0]
    return basis * spectrum @ basis.T


def laplacian(side):
    """A weighted grid graph's Laplacian, which is singular."""
    links = grid(side)[0]
    links.setdiag(0)
    return sp.csr_array(links - sp.diags_array(links.sum(axis=1)))


def slogdet(matrix):
    sign, value = np.linalg.slogdet(matrix.toarray() if sp.issparse(matrix) else matrix)
    assert sign > 0
    return value


def covers(estimate, truth):
    return abs(estimate.value - truth) <= estimate.error


def best_estimate(*matrices, **options):
    """The result, or the estimate that NotConvergedError carries."""
    try:
        return (dg.logdet if len(matrices) == 1 else dg.logdet_difference)(*matrices, **options)
    except dg.NotConvergedError as error:
        return error.estimate


def coverage(truth, *matrices, seeds=20, **options):
    hits = [covers(best_estimate(*matrices, rng=seed, **options), truth) for seed in range(seeds)]
    return np.mean(hits)
