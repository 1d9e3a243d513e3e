"""The items' feature vectors, dense or sparse, behind the same compiled methods.

Methods with an `out` write `out[j, i]` for `others[j]` and `items[i]`; see `pairs.pair_buffer`.
`theirs` is another set of rows of the same class.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import read_only
from submodular.core.kernels.pairs import float32_squares, products, squared_distances
from submodular.core.native.compiling import compiled_methods, jit_in_place, jitable_in_place
from submodular.core.native.processor import READS_FLOAT16
from submodular.core.native.simd import STACK_SLOTS, stack_memory, widen
from submodular.core.native.threads import map_ranges

# What reading one number from memory costs, in the multiply-adds that `map_ranges` counts.
READ_COST = 8
# Each dtype has code of its own, which takes seconds to compile. A small array is not worth that.
_CHEAP_TO_WIDEN = 2**15
_UNMARKED, _SHARED = -1, -2


@compiled_methods
class DenseRows(NamedTuple):
    table: NDArray[Any]  # (n, d), from `compiled_view`

    def square_and_product(self, item: int) -> tuple[float, float]:
        """Return a row's squared length and, if it is dense, its product with row 0."""
        square = product = 0.0
        for column in range(self.table.shape[1]):
            value = widen(self.table[item, column])
            square, product = square + value * value, product + value * widen(self.table[0, column])
        return square, product

    def fingerprint(self, item: int) -> int:
        """Return a number that equal rows share, and unequal ones seldom do."""
        total = 0
        for column in range(self.table.shape[1]):
            total += entry_hash(column, widen(self.table[item, column]))
        return total

    def are_equal(self, item: int, theirs: Any, other: int) -> bool:
        differences = 0
        for column in range(self.table.shape[1]):
            differences += widen(self.table[item, column]) != widen(theirs.table[other, column])
        return differences == 0

    def copy_row(self, item: int, scale: float, target: Any) -> None:
        for column in range(self.table.shape[1]):
            target[column] = scale * widen(self.table[item, column])

    def project(self, items: Any, vectors: Any, others: Any, out: Any) -> None:
        """Multiply by rows of the dense array `vectors`, in float64."""
        products(self.table, items, vectors, others, self.table.shape[1], out)

    def sum_squares(self, items: Any, vectors: Any, others: Any, buffer: Any, out: Any) -> None:
        """Set `out[i]` to the sum of an item's squared products with float32 `vectors`."""
        float32_squares(self.table, items, vectors, others, buffer, out)

    def products_with(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        products(self.table, items, theirs.table, others, self.table.shape[1], out)

    def distances_to(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        """Write squared distances."""
        squared_distances(self.table, items, theirs.table, others, self.table.shape[1], out)


@compiled_methods
class SparseRows(NamedTuple):
    nonzeros: NDArray[np.float64]
    column_of: NDArray[Any]  # sorted within each row
    row_start: NDArray[np.int64]

    def square_and_product(self, item: int) -> tuple[float, float]:
        total = 0.0
        for entry in range(self.row_start[item], self.row_start[item + 1]):
            total += self.nonzeros[entry] ** 2
        return total, 0.0

    def fingerprint(self, item: int) -> int:
        total = 0
        for entry in range(self.row_start[item], self.row_start[item + 1]):
            total += entry_hash(self.column_of[entry], self.nonzeros[entry])
        return total

    def are_equal(self, item: int, theirs: Any, other: int) -> bool:
        return _differences(self, item, theirs, other)[1] == 0

    def copy_row(self, item: int, scale: float, target: Any) -> None:
        for column in range(len(target)):
            target[column] = 0.0
        for entry in range(self.row_start[item], self.row_start[item + 1]):
            target[self.column_of[entry]] = scale * self.nonzeros[entry]

    def project(self, items: Any, vectors: Any, others: Any, out: Any) -> None:
        # Four vectors share each pass over a row. The last is repeated to fill the four.
        for j in range(0, len(others), 4):
            last = len(others) - 1
            t, u = vectors[others[j]], vectors[others[min(j + 1, last)]]
            v, w = vectors[others[min(j + 2, last)]], vectors[others[min(j + 3, last)]]
            for i in range(len(items)):
                values, columns = _row(self, items[i])
                a = b = c = d = 0.0
                for entry in range(len(values)):
                    x, column = values[entry], np.uint64(columns[entry])
                    a, b, c, d = (
                        a + x * t[column],
                        b + x * u[column],
                        c + x * v[column],
                        d + x * w[column],
                    )
                out[j, i], out[j + 1, i], out[j + 2, i], out[j + 3, i] = a, b, c, d

    def sum_squares(self, items: Any, vectors: Any, others: Any, buffer: Any, out: Any) -> None:
        """Sparse rows would gain nothing from float32, and no caller asks for it."""
        out[:] = np.nan

    def products_with(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        """Marking one side's columns in a table spares the other side a merge."""
        by_item = len(items) < len(others)
        few, many = (items, others) if by_item else (others, items)
        few_rows, many_rows = (self, theirs) if by_item else (theirs, self)
        marks = stack_memory()
        for slot in range(STACK_SLOTS):
            marks[slot] = _UNMARKED
        for p in range(len(few)):
            values, columns = _row(few_rows, few[p])
            for entry in range(len(columns)):
                slot = columns[entry] & (STACK_SLOTS - 1)
                marks[slot] = entry if marks[slot] == _UNMARKED else _SHARED
            for q in range(len(many)):
                their_values, their_columns = _row(many_rows, many[q])
                total = 0.0
                for at in range(len(their_columns)):
                    column = their_columns[at]
                    entry = marks[column & (STACK_SLOTS - 1)]
                    if entry != _UNMARKED:
                        entry = find_sorted(columns, column) if entry == _SHARED else entry
                        if entry >= 0 and columns[entry] == column:
                            total += values[entry] * their_values[at]
                out[(q, p) if by_item else (p, q)] = total
            for column in columns:
                marks[column & (STACK_SLOTS - 1)] = _UNMARKED

    def distances_to(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            for i in range(len(items)):
                out[j, i] = _differences(self, items[i], theirs, others[j])[0]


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
    if array.dtype.char not in "fdB" and array.size <= _CHEAP_TO_WIDEN:
        array = array.astype(np.float64, order="C")
    return narrow_view(array)


def narrow_view(array: NDArray[Any]) -> NDArray[Any]:
    """Like `compiled_view`, in a dtype that does not depend on the array's size."""
    code = array.dtype.char
    if code == "?":
        array = array.view(np.uint8)
    elif code == "e" and READS_FLOAT16:
        array = array.view(np.uint16)
    elif code in "eH":
        array = array.astype(np.float32, order="C")
    return read_only(array)


def squared_norms(
    rows: Rows, n: int, first_products: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Return every row's squared length, which is not finite if any of its values is not."""
    norms = np.empty(n)
    outputs = norms, norms if first_products is None else first_products
    map_ranges(partial(_fill_norms, rows, *outputs), n, READ_COST * rows[0].size)
    return norms


@jit_in_place
def _fill_norms(rows: Rows, norms: Any, first_products: Any, start: int, stop: int) -> None:
    for item in range(start, stop):
        square, first_products[item] = rows.square_and_product(item)
        norms[item] = square


@jitable_in_place
def entry_hash(position: int, value: float) -> int:
    """Hash one entry. Zeros give 0, whatever their sign and whether or not they are stored."""
    bits: Any = np.float64(value).view(np.int64)
    mixed = ((bits ^ bits >> 32) + position * 0x1E3779B97F4A7C15) * 0x2545F4914F6CDD1D
    return (mixed ^ mixed >> 29) if value != 0 else 0


@jitable_in_place
def find_sorted(values: Any, wanted: int) -> int:
    """Return the position of `wanted`, or −1."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < len(values) and values[low] == wanted else -1


@jitable_in_place
def _row(rows: SparseRows, item: int) -> tuple[Any, Any]:
    start, stop = rows.row_start[item], rows.row_start[item + 1]
    return rows.nonzeros[start:stop], rows.column_of[start:stop]


@jitable_in_place
def _differences(
    rows: SparseRows, item: int, theirs: SparseRows, other: int
) -> tuple[float, float]:
    """Return two sparse rows' squared distance and largest difference."""
    p, p_stop = rows.row_start[item], rows.row_start[item + 1]
    q, q_stop = theirs.row_start[other], theirs.row_start[other + 1]
    distance = largest = 0.0
    while p < p_stop or q < q_stop:
        left = rows.column_of[p] if p < p_stop else 2**62
        right = theirs.column_of[q] if q < q_stop else 2**62
        x = rows.nonzeros[p] if left <= right else 0.0
        y = theirs.nonzeros[q] if right <= left else 0.0
        p += left <= right
        q += right <= left
        distance += (x - y) ** 2
        largest = max(largest, abs(x - y))
    return distance, largest
