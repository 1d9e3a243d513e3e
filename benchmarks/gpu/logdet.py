"""The log det of a sparse grid of ten million rows, beside Chebyshev's method in plain CuPy."""

import math
from functools import partial

import numpy as np

import dpp_greedy as dg
from benchmarks.gpu.jobs import Job
from benchmarks.logdet import diffusion
from dpp_greedy.determinants.chebyshev import log_coefficients
from dpp_greedy.determinants.gpu_operators import GpuProbes
from submodular.core.gpu.runtime import cupy

RTOL = 1e-3
# The plain loop is told the spectrum's interval, and a degree that only just meets the tolerance.
INTERVAL, DEGREE, PROBES = (0.1, 12.1), 8, 16


def plain_chebyshev(matrix):
    """Han et al.'s estimator, with cuSPARSE's products."""
    cp, (low, high) = cupy(), INTERVAL
    middle, radius = (high + low) / 2, (high - low) / 2
    signs = GpuProbes(np.random.default_rng(0), matrix.shape[0]).signs(PROBES)
    previous = probes = cp.asfortranarray(signs, np.float64)  # The order that cuSPARSE is given.
    current = (matrix @ probes - middle * probes) / radius
    first, second, *rest = log_coefficients(INTERVAL, DEGREE).tolist()
    total = first * previous + second * current
    for coefficient in rest:
        previous, current = current, (matrix @ current - middle * current) * (2 / radius) - previous
        total += coefficient * current
    return float((probes * total).sum()) / PROBES


def agree(truth, n, estimate, value):
    """The plain loop's noise matters only at a small scale."""
    close = abs(value - truth) <= RTOL * truth + math.sqrt(n)
    return close and abs(estimate.value - truth) <= 2 * estimate.error


def jobs(scale=1.0):
    cupy()
    from cupyx.scipy.sparse import csr_matrix

    on_host, truth = diffusion(math.ceil(math.sqrt(1e7 * scale)))
    matrix, n, entries = csr_matrix(on_host), on_host.shape[0], on_host.nnz
    # Left to itself, "auto" would factorise at a small scale, and is "chebyshev" at the full one.
    ours = partial(dg.logdet, matrix, method="chebyshev", rtol=RTOL, rng=0)
    yield Job(
        f"sparse log det, {n:,} rows, rtol {RTOL:g}",
        ours,
        {"plain CuPy loop": partial(plain_chebyshev, matrix)},
        partial(agree, truth, n),
        least_bytes=12 * entries + 4 * n,
        operations=ours().matvecs * (2 * entries + 9 * n),
        target="0.3 s",
    )
