"""Feature vectors held column by column, so that vectors run across items and not along a row.

That suits rows of a few numbers, and data frames, which arrive this way.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.pairs import subtract_rows
from submodular.core.kernels.rows import READ_COST, DenseRows, compiled_view
from submodular.core.native.compiling import compiled_methods, jit_in_place
from submodular.core.native.simd import widen
from submodular.core.native.threads import map_ranges

_CHEAP_TO_COPY = 2**15
_STRIP = 4096


@compiled_methods
class TransposedRows(NamedTuple):
    """Part of what `DenseRows` offers, for `items` that are consecutive."""

    by_column: NDArray[Any]  # (d, n)

    def fingerprint(self, item: int) -> int:
        return DenseRows(self.by_column.T).fingerprint(item)

    def are_equal(self, item: int, theirs: Any, other: int) -> bool:
        return DenseRows(self.by_column.T).are_equal(item, DenseRows(theirs.by_column.T), other)

    def copy_row(self, item: int, scale: float, target: Any) -> None:
        for column in range(len(target)):
            target[column] = scale * widen(self.by_column[column, item])

    def project(self, items: Any, vectors: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            target = out[j, : len(items)]
            for i in range(len(target)):
                target[i] = 0.0
            subtract_rows(vectors[others[j]], self.by_column, items[0], target)
            for i in range(len(target)):
                target[i] = -target[i]

    def distances_to(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            target = out[j, : len(items)]
            for column in range(len(self.by_column)):
                values = self.by_column[column, items[0] :]
                centre = widen(theirs.by_column[column, others[j]])
                for i in range(len(target)):
                    gap = widen(values[i]) - centre
                    target[i] = gap * gap + (target[i] if column else 0.0)


def transposed_rows(matrix: NDArray[Any]) -> TransposedRows:
    """Wrap a dense matrix, which is copied unless it is in Fortran order."""
    return TransposedRows(compiled_view(matrix.T))


def is_by_columns(matrix: Any) -> bool:
    """Say whether a matrix is in Fortran order, and large enough that a copy would matter."""
    return type(matrix) is np.ndarray and matrix.size > _CHEAP_TO_COPY and matrix.flags.fnc


def transposed_norms(matrix: NDArray[Any]) -> NDArray[np.float64]:
    """Like `rows.squared_norms`, for a matrix in Fortran order."""
    norms = np.zeros(len(matrix))
    task = partial(_add_squares, compiled_view(matrix.T), norms)
    map_ranges(task, len(norms), READ_COST * matrix.size)
    return norms


@jit_in_place
def _add_squares(by_column: Any, norms: Any, start: int, stop: int) -> None:
    for first in range(start, stop, _STRIP):
        totals = norms[first : min(first + _STRIP, stop)]
        for column in range(len(by_column)):
            values = by_column[column, first:]
            for i in range(len(totals)):
                totals[i] += widen(values[i]) * widen(values[i])
