"""Factorisations of a matrix scaled to a unit diagonal, through SciPy.

Each returns its pivots and ZᵀA⁻¹Z for Gaussian probes Z, or None unless every pivot is positive.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Factored = tuple[NDArray[np.float64], NDArray[np.float64]] | None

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


def banded_cholesky(matrix: Any, position: Any, probes: Any, shift: float) -> Factored:
    """Factorise a COO matrix's symmetric part plus shift · I, with row i moved to position[i]."""
    from scipy.linalg import lapack

    rows, columns = position[matrix.row], position[matrix.col]
    depth = np.abs(rows - columns)
    n, height = len(position), int(depth.max()) + 1
    places = np.minimum(rows, columns).astype(np.int64) * height + depth
    band = np.bincount(places, matrix.data / 2, n * height).reshape(n, height).T
    band[0] = 2 * band[0] + shift
    factor, failed = lapack.dpbtrf(band, lower=1, overwrite_ab=1)
    if failed:
        return None
    solved = lapack.dtbtrs(factor, probes, uplo="L")[0]
    return factor[0] ** 2, np.einsum("ij,ik->jk", solved, solved)


def sparse_lu(matrix: Any, probes: Any, shift: float) -> Factored:
    """Factorise a sparse matrix plus shift · I, pivoting on the diagonal as Cholesky does."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    shifted = ((matrix + matrix.T) / 2 + shift * eye_array(len(probes))).tocsc()
    try:
        factors = splu(shifted, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return None
    pivots = factors.U.diagonal()
    if not (np.array_equal(factors.perm_r, factors.perm_c) and (pivots > 0).all()):
        return None
    return pivots, np.einsum("ij,ik->jk", probes, factors.solve(probes))
