"""The dense factorisation, and the verdict on any factorisation's result.

Each works on a matrix scaled to a unit diagonal. It returns its pivots and ZᵀA⁻¹Z for Gaussian
probes Z, or None unless every pivot is positive.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.estimate import indefinite, singular
from dpp_greedy.determinants.operators import EPS

Factored = tuple[NDArray[np.float64], NDArray[np.float64]] | None

PROBES = 6
_PAIRS = np.triu_indices(PROBES, 1)
_PANEL = 512


def dense_cholesky(
    columns: Callable[[int, int], NDArray[np.float64]], probes: Any, shift: float
) -> Factored:
    """Factorise A + shift · I, where `columns(a, b)` returns A[a:, a:b].

    Working in panels stores one triangle only, lets Ctrl-C through between SciPy's calls, and
    avoids a crash in OpenBLAS's threaded dpotrf near n = 20,000.
    """
    from scipy.linalg import blas, lapack

    n, count = probes.shape
    panels: list[Any] = []
    for start in range(0, n, _PANEL):
        width = min(_PANEL, n - start)
        # Rows of the upper factor. The probes ride along as extra columns, and come out solved.
        panel = np.vstack([columns(start, start + width), probes[start : start + width].T]).T
        panel = np.asfortranarray(panel)
        panel[range(width), range(width)] += shift
        for earlier in panels:
            tail = earlier[:, -panel.shape[1] :]
            panel = blas.dgemm(-1, tail[:, :width], tail, 1, panel, trans_a=1, overwrite_c=1)
        head, failed = lapack.dpotrf(panel[:, :width], overwrite_a=1)
        if failed:
            return None
        panel[:, :width] = head
        panel[:, width:] = blas.dtrsm(1, head, panel[:, width:], trans_a=1, overwrite_b=1)
        panels.append(panel)
    solved = np.vstack([panel[:, -count:] for panel in panels])
    pivots = np.concatenate([panel.diagonal() for panel in panels]) ** 2
    return pivots, np.einsum("ij,ik->jk", solved, solved)


def judge(
    factorise: Callable[[Any, float], Factored],
    diagonal: NDArray[np.float64],
    name: str,
    precision: float,
    row_length: int,
) -> tuple[float, float]:
    """Return log det and its rounding error, or say whether A is singular or indefinite.

    Rounding often leaves a singular matrix with positive pivots, so A⁻¹ has to be looked at.
    """
    n = len(diagonal)
    probes = _first_probes()[:n] if n <= _PANEL else _gaussians(n)
    rounding = (8 + math.sqrt(row_length)) * EPS
    factored = factorise(probes, 0.0)
    if factored is None:
        shift = 8 * math.sqrt(row_length) * max(precision, rounding)
        raise indefinite(name) if factorise(probes, shift) is None else singular(name)
    pivots, forms = factored
    inverse_trace = forms.trace() / PROBES
    # uᵀA⁻¹v has variance ‖A⁻¹‖_F², and ‖A⁻¹‖_F² / tr A⁻¹ is at most 1 / λ_min.
    inverse_square = np.square(forms[_PAIRS]).mean()
    if not inverse_square * max(precision, rounding) < inverse_trace:
        raise singular(name)
    logs = np.log(diagonal), np.log(pivots)
    error = rounding * inverse_trace + 256 * EPS * sum(np.abs(part).sum() for part in logs)
    return float(sum(part.sum() for part in logs)), float(error)


def _gaussians(n: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).standard_normal((n, PROBES))


@functools.cache
def _first_probes() -> NDArray[np.float64]:
    """Seeding a generator takes longer than factorising a small matrix."""
    return _gaussians(_PANEL)
