"""Regression's columns as unit vectors, so that their products are correlations."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_sparse, require_finite
from submodular.core.kernels.rows import as_rows
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.native.threads import map_ranges
from submodular.core.native.vectors import add_up, dot
from submodular.objectives.copies import copy_rows, find_repeats

_ENTRIES_PER_BLOCK = 2**15
# With no eigenvalue below this, the correlations alone give R² to about 12 digits.
_WELL_CONDITIONED = 1e-4


def standardised_columns(X: Any, y: NDArray[Any]) -> NDArray[np.float64]:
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


def in_fewer_dimensions(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return about as many columns as rows, keeping every product but the last row's square."""
    products = rows @ rows[:-1].T
    eigenvalues, axes = np.linalg.eigh(products[:-1])
    if len(eigenvalues) and eigenvalues[0] > _WELL_CONDITIONED:
        return products @ (axes / np.sqrt(eigenvalues))
    rotated = rows @ np.linalg.qr(rows.T)[0]
    copy_rows(rotated, find_repeats(as_rows(rows), len(rows)))
    return rotated


@jit_in_place
def _standardise(rows: Any) -> bool:
    """Work in place. Return False if a value is not finite."""
    for index in range(len(rows)):
        row = rows[index]
        peak_bits: Any = 0
        for position in range(len(row)):  # Sizes are in the order of their bits, NaN last.
            peak_bits = max(peak_bits, np.float64(abs(row[position])).view(np.int64))
        exponent = (peak_bits >> 52) - 1023
        if exponent > 1023:
            return False
        scale = math.ldexp(1.0, -exponent)  # Squares then stay in range.
        _shift(row, scale, row[0] * scale)  # A constant row becomes exactly 0.
        _shift(row, 1.0, add_up(row) / len(row))
        square = dot(row, row)
        _shift(row, 1 / math.sqrt(square) if square else 0.0, 0.0)
    return True


@jitable_in_place
def _shift(row: Any, scale: float, offset: float) -> None:
    for position in range(len(row)):
        row[position] = row[position] * scale - offset
