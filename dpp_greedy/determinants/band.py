"""A dense matrix at many shifts, through a band matrix with the same eigenvalues.

The reflections that make the band cost about five Cholesky factorisations, all in matrix products,
where the eigenvalues themselves would cost twenty. Each shift then takes O(n · width²).
"""

import math
from collections.abc import Callable

import numpy as np

from dpp_greedy.determinants.operators import EPS, Floats

# The smallest eigenvalue must be so many times what rounding can move it by.
_CLEARANCE = 1e4


def log_det_rises(
    columns: Callable[[int, int], Floats], diagonal: Floats, shifts: Floats
) -> tuple[Floats, float] | None:
    """Return log det(A + t I) − log det A for each shift t ≥ 0, and their rounding error.

    `columns` is as for `dense_cholesky`. Returns None if A is too ill-conditioned.
    """
    from scipy.linalg import lapack

    n, unit = len(diagonal), diagonal.max()
    width, panels = min(max(32, n // 24), 256), []
    for start in range(0, n, width):
        panels.append(columns(start, min(start + width, n)) / unit)
        np.fill_diagonal(panels[-1], diagonal[start : start + width] / unit)
    band = _to_band(panels)

    def log_det(shift: float) -> float:
        shifted = band.copy(order="F")
        shifted[0] += shift
        factor, failed = lapack.dpbtrf(shifted, lower=1, overwrite_ab=1)
        return -math.inf if failed else 2 * np.log(factor[0]).sum()

    norm = math.sqrt(2 * np.square(band).sum())  # No eigenvalue exceeds it.
    unshifted, margin = log_det(0), _CLEARANCE * (8 + math.sqrt(n)) * EPS * norm
    if (lowered := log_det(-margin)) == -math.inf:
        return None
    rises = np.array([log_det(shift / unit) for shift in shifts]) - unshifted
    return rises, 2 * (unshifted - lowered) / _CLEARANCE + 512 * EPS * abs(unshifted)


def _to_band(panels: list[Floats]) -> Floats:
    """Use up the panels of a lower triangle. Row d of the result is the d-th diagonal below."""
    n, width = panels[0].shape
    band, at = np.empty((width + 1, n)), np.arange(width)
    for start in range(0, n, width):
        head, below = np.split(panels.pop(0), [width])
        pair = np.zeros((2 * width, width))
        pair[: len(head), : len(head)] = head
        if panels:
            triangle = _reflect(below, panels)
            pair[width : width + len(triangle)] = triangle
        band[:, start : start + width] = pair[np.c_[: width + 1] + at, at][:, : len(head)]
    return band


def _reflect(below: Floats, panels: list[Floats]) -> Floats:
    """Factorise `below` as Q R, turn the panels' matrix B into Qᵀ B Q, and return R."""
    packed, scales = np.linalg.qr(below, mode="raw")
    count, width = len(scales), below.shape[1]
    V = np.tril(packed.T[:, :count], -1) + np.eye(len(below), count)  # Q = I − V T Vᵀ
    T = np.linalg.solve(np.eye(count) + np.c_[scales] * np.triu(V.T @ V, 1), np.diag(scales))
    tops, W = range(0, len(V), width), np.zeros(V.shape)
    for top, panel in zip(tops, panels, strict=True):
        W[top:] += panel @ V[top : top + width]
        W[top : top + width] += panel[width:].T @ V[top + width :]
    W = W @ T
    W -= V @ (T.T @ (V.T @ W) / 2)
    left, right = np.hstack([V, W]), np.hstack([W, V])
    for top, panel in zip(tops, panels, strict=True):
        panel -= left[top:] @ right[top : top + width].T
    return np.triu(packed.T[:count])
