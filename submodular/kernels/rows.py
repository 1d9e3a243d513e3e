"""The items' feature vectors, dense or sparse, behind the same compiled methods.

Methods with an `out` write `out[j, i]` for `others[j]` and `items[i]`; see `pairs.pair_buffer`.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.arrays import read_only
from submodular.compiling import compiled_methods, jit_in_place, jitable_in_place
from submodular.kernels.pairs import float32_products, products, squared_distances
from submodular.simd import READS_FLOAT16, widen
from submodular.threads import map_ranges

# What reading one number from memory costs, in the multiply-adds that `map_ranges` counts.
READ_COST = 8


@compiled_methods
class DenseRows(NamedTuple):
    table: NDArray[Any]  # (n, d), from `compiled_view`

    def squared_norm(self, item: int) -> float:
        total = 0.0
        for column in range(self.table.shape[1]):
            value = widen(self.table[item, column])
            total += value * value
        return total

    def fingerprint(self, item: int) -> float:
        """Return a number that equal rows share, and unequal ones seldom do."""
        total = 0.0
        for column in range(self.table.shape[1]):
            total += widen(self.table[item, column]) * _scramble(column)
        return total

    def are_equal(self, item: int, other: int) -> bool:
        differences = 0
        for column in range(self.table.shape[1]):
            differences += widen(self.table[item, column]) != widen(self.table[other, column])
        return differences == 0

    def copy_row(self, item: int, scale: float, target: Any) -> None:
        for column in range(self.table.shape[1]):
            target[column] = scale * widen(self.table[item, column])

    def project(self, items: Any, vectors: Any, others: Any, out: Any) -> None:
        """Multiply by rows of the dense array `vectors`, in float64."""
        products(self.table, items, vectors, others, self.table.shape[1], out)

    def project_in_float32(self, items: Any, vectors: Any, others: Any, out: Any) -> None:
        float32_products(self.table, items, vectors, others, self.table.shape[1], out)

    def inner_products(self, items: Any, others: Any, out: Any) -> None:
        products(self.table, items, self.table, others, self.table.shape[1], out)

    def distances_squared(self, items: Any, others: Any, out: Any) -> None:
        squared_distances(self.table, items, self.table, others, self.table.shape[1], out)


@compiled_methods
class SparseRows(NamedTuple):
    nonzeros: NDArray[np.float64]
    column_of: NDArray[Any]  # sorted within each row
    row_start: NDArray[np.int64]

    def squared_norm(self, item: int) -> float:
        total = 0.0
        for entry in range(self.row_start[item], self.row_start[item + 1]):
            total += self.nonzeros[entry] ** 2
        return total

    def fingerprint(self, item: int) -> float:
        # A maximum, because a sum's rounding would depend on where zeros are stored.
        largest = 0.0
        for entry in range(self.row_start[item], self.row_start[item + 1]):
            largest = max(largest, abs(self.nonzeros[entry]) * _scramble(self.column_of[entry]))
        return largest

    def are_equal(self, item: int, other: int) -> bool:
        return _merge(self, item, other)[2] == 0

    def copy_row(self, item: int, scale: float, target: Any) -> None:
        """Copy into `target`, which must hold zeros."""
        for entry in range(self.row_start[item], self.row_start[item + 1]):
            target[self.column_of[entry]] = scale * self.nonzeros[entry]

    def project(self, items: Any, vectors: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            vector = vectors[others[j]]
            for i in range(len(items)):
                total = 0.0
                for entry in range(self.row_start[items[i]], self.row_start[items[i] + 1]):
                    total += self.nonzeros[entry] * vector[self.column_of[entry]]
                out[j, i] = total

    def project_in_float32(self, items: Any, vectors: Any, others: Any, out: Any) -> None:
        self.project(items, vectors, others, out)

    def inner_products(self, items: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            for i in range(len(items)):
                out[j, i] = _merge(self, items[i], others[j])[0]

    def distances_squared(self, items: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            for i in range(len(items)):
                out[j, i] = _merge(self, items[i], others[j])[1]


Rows = DenseRows | SparseRows


def as_rows(matrix: Any) -> Rows:
    """Wrap the result of `arrays.as_matrix`."""
    if type(matrix) is np.ndarray:
        return DenseRows(compiled_view(matrix))
    return sparse_rows(matrix)


def sparse_rows(matrix: Any) -> SparseRows:
    column_type = np.int32 if matrix.shape[1] < 2**31 else np.int64
    return SparseRows(
        read_only(matrix.data),
        read_only(matrix.indices.astype(column_type, copy=False)),
        read_only(matrix.indptr.astype(np.int64, copy=False)),
    )


def compiled_view(array: NDArray[Any]) -> NDArray[Any]:
    """Return a real array as compiled code takes it, to be read through `simd.widen`."""
    code = array.dtype.char
    if code == "?":
        array = array.view(np.uint8)
    elif code == "e" and READS_FLOAT16:
        array = array.view(np.uint16)
    elif code in "eH":
        array = array.astype(np.float32, order="C")
    return read_only(array)


def squared_norms(rows: Rows, n: int) -> NDArray[np.float64]:
    """Return every row's squared length, which is not finite if any of its values is not."""
    norms = np.empty(n)
    map_ranges(partial(_fill_norms, rows, norms), n, READ_COST * rows[0].size)
    return norms


@jit_in_place
def _fill_norms(rows: Rows, norms: NDArray[np.float64], start: int, stop: int) -> None:
    for item in range(start, stop):
        norms[item] = rows.squared_norm(item)


@jitable_in_place
def _scramble(column: int) -> float:
    return 1.0 + ((column + 1) * (column + 77) * 2654435761 & 0xFFFFFFFF) * 2.0**-32


@jitable_in_place
def _merge(rows: SparseRows, item: int, other: int) -> tuple[float, float, float]:
    """Return two sparse rows' inner product, squared distance and largest difference."""
    p, p_stop = rows.row_start[item], rows.row_start[item + 1]
    q, q_stop = rows.row_start[other], rows.row_start[other + 1]
    product = distance = largest = 0.0
    while p < p_stop or q < q_stop:
        left = rows.column_of[p] if p < p_stop else 2**62
        right = rows.column_of[q] if q < q_stop else 2**62
        x = rows.nonzeros[p] if left <= right else 0.0
        y = rows.nonzeros[q] if right <= left else 0.0
        p += left <= right
        q += right <= left
        product += x * y
        distance += (x - y) ** 2
        largest = max(largest, abs(x - y))
    return product, distance, largest
