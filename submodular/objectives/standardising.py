"""Regression's columns as unit vectors, so that their products are correlations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_sparse, require_finite
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.repeats import find_repeats
from submodular.core.native.threads import map_ranges
from submodular.objectives.states import Floats

_ENTRIES_PER_BLOCK = 2**15
# With no eigenvalue below this, the correlations alone give R² to about 12 digits.
_WELL_CONDITIONED = 1e-4


def standardised_columns(X: Matrix, y: NDArray[Any]) -> Floats:
    """Return the columns of `X`, then `y`, as centred rows of length 1, or 0 if constant."""
    samples, n = X.shape
    rows = np.empty((n + 1, samples))
    rows[-1] = y.ravel()
    if is_sparse(X):
        X.T.toarray(out=rows[:-1])
    else:
        step = max(64, _ENTRIES_PER_BLOCK // max(1, n))  # A block stays in the cache.

        def transpose(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                block = slice(first, min(first + step, stop))
                rows[:-1, block] = X[block].T

        map_ranges(transpose, samples, 16 * rows.size)
    work = 16 * rows.size
    if not all(map_ranges(lambda start, stop: _standardise(rows[start:stop]), n + 1, work)):
        require_finite(X, "X")
    return rows


def in_fewer_dimensions(rows: Floats) -> Floats:
    """Return about as many columns as rows, keeping every product but the last row's square."""
    products = rows @ rows[:-1].T
    eigenvalues, axes = np.linalg.eigh(products[:-1])
    if len(eigenvalues) and eigenvalues[0] > _WELL_CONDITIONED:
        return products @ (axes / np.sqrt(eigenvalues))
    rotated = rows @ np.linalg.qr(rows.T)[0]
    later, earliest = find_repeats(rows)
    rotated[later] = rotated[earliest]
    return rotated


def _standardise(rows: Floats) -> bool:
    """Work in place. Return False if a value is not finite."""
    step = 1 + _ENTRIES_PER_BLOCK // rows.shape[1]
    for block in np.split(rows, range(step, len(rows), step)):
        peaks = np.abs(block).max(axis=1, keepdims=True)
        if not np.isfinite(peaks).all():
            return False
        block *= np.ldexp(1.0, -np.frexp(peaks)[1].clip(-1022))  # Squares then stay in range.
        block -= block[:, :1].copy()  # A constant row becomes exactly 0.
        block -= block.mean(axis=1, keepdims=True)
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
        block /= np.where(lengths, lengths, 1)[:, None]
    return True
