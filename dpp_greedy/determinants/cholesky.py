"""The dense factorisation, and the verdict on any factorisation's result.

Each works on a matrix scaled to a unit diagonal. It returns its pivots and ZᵀA⁻¹Z for Gaussian
probes Z, or None unless every pivot is positive.
"""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from dpp_greedy.determinants.estimate import indefinite, singular
from dpp_greedy.determinants.operators import EPS, Floats
from submodular.core.checks.arrays import to_host
from submodular.core.kernels.blocks import Array

Factored = tuple[Floats, Floats] | None
Factorise = Callable[[Floats, Floats, float], Factored]  # From a scale, probes and a shift.

PROBES = 6
_PAIRS = np.triu_indices(PROBES, 1)
PANEL = 512
# In the rough nanoseconds of `operators`. Nobody would trade exactness to save this.
NEGLIGIBLE_COST = 5e7


def dense_cost(n: int) -> float:
    return n**3 / 400 + 4.0 * n * n


def dense_cholesky(
    xp: ModuleType,
    columns: Callable[[int, int], Array],
    scale: Floats,
    probes: Floats,
    shift: float,
) -> Factored:
    """Factorise S A S + shift · I, where `columns(a, b)` returns A[a:, a:b] but for its diagonal.

    Working in panels stores one triangle only, lets Ctrl-C through between SciPy's calls, and
    avoids a crash in OpenBLAS's threaded dpotrf near n = 20,000.
    """
    (n, count), eliminate = probes.shape, _eliminate if xp is np else _eliminate_on_gpu
    panels: list[Array] = []
    scale = xp.asarray(scale)
    for start in range(0, n, PANEL):
        stop = min(start + PANEL, n)
        # Columns of the lower factor. The probes ride along as extra rows, and come out solved.
        panel = xp.concatenate([columns(start, stop), xp.asarray(probes[start:stop].T)])
        panel, at = xp.ascontiguousarray(panel), xp.arange(stop - start)
        panel[:-count] *= scale[start:, None]
        panel[:-count] *= scale[start:stop]
        panel[at, at] = 1 + shift
        if not eliminate(panel, [earlier[-len(panel) :] for earlier in panels]):
            return None
        panels.append(panel)
    solved = to_host(xp.concatenate([panel[-count:] for panel in panels], axis=1))
    pivots = to_host(xp.concatenate([panel.diagonal() for panel in panels])) ** 2
    return pivots, np.einsum("ji,ki->jk", solved, solved)


def _eliminate(panel: Floats, tails: list[Floats]) -> bool:
    """Work in place on the transposes, and only with SciPy's BLAS, whose threads are its own."""
    from scipy.linalg import blas, lapack

    upper, width = panel.T, panel.shape[1]
    for tail in tails:
        blas.dgemm(-1, tail[:width].T, tail.T, 1, upper, trans_a=1, overwrite_c=1)
    head, failed = lapack.dpotrf(upper[:, :width], overwrite_a=1)
    blas.dtrsm(1, head, upper[:, width:], trans_a=1, overwrite_b=1)
    return not failed


def _eliminate_on_gpu(panel: Array, tails: list[Array]) -> bool:
    import cupyx
    from cupyx.scipy.linalg import solve_triangular

    width = panel.shape[1]
    for tail in tails:
        panel -= tail @ tail[:width].T
    try:
        with cupyx.errstate(linalg="raise"):
            panel[:width] = np.linalg.cholesky(panel[:width])
    except np.linalg.LinAlgError:
        return False
    panel[width:] = solve_triangular(panel[:width], panel[width:].T, lower=True).T
    return bool((panel.diagonal() > 0).all())


def log_dets(
    factorise: Factorise,
    diagonal: Floats,
    shifts: Floats,
    name: str,
    precision: float,
    row_length: int,
) -> Floats:
    """Return log det(A + t I) for each shift t, above its rounding error."""
    probes = np.random.default_rng(0).standard_normal((len(diagonal), PROBES))
    at = partial(_judge, factorise, probes, name, precision, row_length)
    return np.array([at(diagonal + shift) for shift in shifts]).T


def _judge(
    factorise: Factorise,
    probes: Floats,
    name: str,
    precision: float,
    row_length: int,
    diagonal: Floats,
) -> tuple[float, float]:
    """Rounding often leaves a singular matrix with positive pivots, so A⁻¹ has to be looked at."""
    rounding, scale = (8 + math.sqrt(row_length)) * EPS, diagonal**-0.5
    factored = factorise(scale, probes, 0.0)
    if factored is None:
        shift = 8 * math.sqrt(row_length) * max(precision, rounding)
        raise indefinite(name) if factorise(scale, probes, shift) is None else singular(name)
    pivots, forms = factored
    inverse_trace = forms.trace() / PROBES
    # uᵀA⁻¹v has variance ‖A⁻¹‖_F², and ‖A⁻¹‖_F² / tr A⁻¹ is at most 1 / λ_min.
    inverse_square = np.square(forms[_PAIRS]).mean()
    if not inverse_square * max(precision, rounding) < inverse_trace:
        raise singular(name)
    logs = np.log(diagonal), np.log(pivots)
    error = rounding * inverse_trace + 256 * EPS * sum(np.abs(part).sum() for part in logs)
    return float(sum(part.sum() for part in logs)), float(error)
