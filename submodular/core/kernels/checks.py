"""Checks that entries supplied by the caller could belong to a positive semidefinite matrix."""

import math
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import largest, require_finite, smallest, to_host
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Array, Indices, Matrix, StoredRows, dense, widened
from submodular.core.kernels.entries import StoredEntries
from submodular.core.kernels.rows import READ_COST, entry_hash
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.engine import either
from submodular.core.native.simd import widen
from submodular.core.native.threads import map_ranges

_ENTRIES_PER_CHECK = 2**21
_STRIP, _DISTANCE_SAMPLE = 16, 32


def check_diagonal(diagonal: NDArray[np.float64], name: str, precision: float) -> Any:
    """Return the diagonal with rounding-sized negative values raised to 0."""
    if not (smallest(diagonal) >= 0 and largest(diagonal) < np.inf):
        if not np.isfinite(diagonal).all():
            row = np.isfinite(diagonal).argmin()
            raise ValueError(f"{name} has a NaN or infinite value in row {row}, on the diagonal")
        negative = diagonal < -4 * precision * max(diagonal.max(), 0)
        if negative.any():
            row = negative.argmax()
            raise ValueError(
                f"{name} is not positive semidefinite: its diagonal is negative in row {row} "
                f"({diagonal[row]:g})"
            )
        return np.maximum(diagonal, 0)
    return diagonal


def refuse_distances(data: StoredRows, *, is_kernel: bool = True) -> None:
    """Refuse distances, or their negatives, in the place of similarities. It reads a sample.

    Both have a diagonal of 0, which is enough to refuse a kernel. Other similarities may have
    one too, as a graph's do, so they are refused only if they obey the triangle inequality.
    """
    n, held = data.shape[0], data.held
    if n != data.shape[1] or n < (2 if is_kernel else 3):
        return
    some = np.arange(0, n, -(-n // _DISTANCE_SAMPLE))
    sample = held[np.ix_(some, some)] if type(held) is np.ndarray else data.take(some)[:, some]
    sizes = abs(to_host(dense(widened(sample))))
    if not sizes.diagonal().max() < 1e-3 * sizes.max() < np.inf:
        return
    roots = np.sqrt(sizes / sizes.max())  # So that squared distances and 1 − cosine count too.
    is_full = np.count_nonzero(roots) > 0.75 * (roots.size - len(roots))
    if is_kernel or (is_full and (roots[:, None] <= roots[:, :, None] + roots + 1e-2).all()):
        raise ValueError(
            f"{data.name} {'is not positive semidefinite' if is_kernel else 'is no similarity'}: "
            "its diagonal is 0, as in a matrix of distances; pass distances to select, cover, "
            "spread or FacilityLocation with metric='precomputed'"
        )


def check_rows(kernel: Kernel, entries: StoredEntries, items: Indices) -> None:
    """Check the stored rows of `items`, and that the block between them is symmetric."""
    items = np.sort(items)
    roots, slack = entry_roots(kernel), entry_slack(kernel)
    table, row_of = entries
    for row, column in map_ranges(
        lambda start, stop: _first_bad_stored(table, row_of, items, start, stop, roots, slack),
        len(items),
        READ_COST * len(items) * kernel.n,
    ):
        if row >= 0:
            value = _read(table, row_of[row], column)
            mirror = _read(table, row_of[column], row) if row_of[column] >= 0 else value
            refuse_entry(kernel, row, column, value, mirror)


def check_rows_on_arrays(kernel: Kernel, items: Indices) -> None:
    """Like `check_rows` for sorted items, with no compiler. It fetches the rows itself."""
    xp, slack = kernel.xp, entry_slack(kernel)
    step = max(1, _ENTRIES_PER_CHECK // max(1, kernel.n) // (16 if kernel.reads_by_row else 1))
    with kernel.on_its_device(), np.errstate(invalid="ignore"):
        roots, everyone = xp.asarray(entry_roots(kernel)), xp.arange(kernel.n)
        chosen = xp.asarray(items)
        # A callback's rows are dear, so what the test of symmetry needs of them is kept.
        between = np.empty((len(items) if kernel.reads_by_row else 0, len(items)))

        def refuse_unless(is_good: Array, rows: Array, columns: Array) -> None:
            if not bool(is_good.all()):
                i, j = divmod(int(is_good.argmin()), len(columns))
                pair = xp.concatenate([rows[i : i + 1], columns[j : j + 1]])
                (_, value), (mirror, _) = kernel.base_block(pair, pair).tolist()
                refuse_entry(kernel, int(pair[0]), int(pair[1]), value, mirror)

        spans = [slice(first, first + step) for first in range(0, len(items), step)]
        for span in spans:
            some = chosen[span]
            if kernel.reads_by_row:
                values = kernel.base_block(some, everyone)
                between[span] = values[:, items]
            else:
                values = widened(kernel.data.take(some))
            refuse_unless(abs(values) <= (1 + slack) * roots[some][:, None] * roots, some, everyone)
        for span in spans:
            some = chosen[span]
            if kernel.reads_by_row:
                gaps = between[span] - between[:, span].T
            else:
                gaps = kernel.base_block(some, chosen) - kernel.base_block(chosen, some).T
            refuse_unless(abs(gaps) <= slack * roots[some][:, None] * roots[chosen], some, chosen)


def check_sparse(kernel: Kernel) -> None:
    """Check every entry of a sparse matrix."""
    matrix = kernel.matrix
    if either(lambda: _seems_sound(kernel), lambda: False, matrix.nnz / 3e7):
        return
    if fault := sparse_fault(matrix, entry_roots(kernel), entry_slack(kernel)):
        refuse_entry(kernel, *fault, matrix[fault], matrix[fault[::-1]])


def sparse_fault(matrix: Matrix, roots: Array, slack: float) -> tuple[int, int] | None:
    """Return the first entry that is oversized or unlike its mirror image. It may be CuPy's."""
    faults = []
    for entries, limit in (matrix.tocoo(), 1 + slack), ((matrix - matrix.T).tocoo(), slack):
        is_good = abs(entries.data) <= limit * roots[entries.row] * roots[entries.col]
        if not is_good.all():
            faults.append((int(entries.row[is_good.argmin()]), int(entries.col[is_good.argmin()])))
    return min(faults, default=None)


def _seems_sound(kernel: Kernel) -> bool:
    """Say whether no entry of a sparse matrix is oversized, and it is exactly symmetric.

    This reads the rows in order, which is far quicker than finding each entry's mirror image. It
    counts oversized entries, and sums hashes that cancel between mirror images.
    """
    task = partial(_screen_sparse, kernel.rows, entry_roots(kernel), entry_slack(kernel))
    oversized, imbalance = zip(*map_ranges(task, kernel.n, 32 * kernel.matrix.nnz), strict=True)
    return not any(oversized) and sum(imbalance) % 2**64 == 0


def refuse_entry(kernel: Kernel, row: int, column: int, value: float, mirror: float) -> NoReturn:
    """Say what is wrong with an entry, given its mirror image across the diagonal."""
    name, roots = kernel.name, entry_roots(kernel)
    if not (math.isfinite(value) and math.isfinite(mirror)):
        if kernel.matrix is not None and not kernel.is_cuda:
            require_finite(kernel.matrix, name)
        raise ValueError(f"{name} has a NaN or infinite value in row {row}, column {column}")
    if abs(value - mirror) > entry_slack(kernel) * roots[row] * roots[column]:
        raise ValueError(
            f"{name} is not symmetric: row {row}, column {column} and its mirror image "
            f"hold {value:g} and {mirror:g}"
        )
    raise ValueError(
        f"{name} is not positive semidefinite: row {row}, column {column} holds {value:g}, "
        f"more in size than the diagonal allows ({roots[row] * roots[column]:g})"
    )


def refuse_negative_variance(kernel: Kernel, item: int, others: int) -> NoReturn:
    raise ValueError(
        f"{kernel.name} is not positive semidefinite: "
        f"row {item} has a negative variance given {others} other rows"
    )


def entry_slack(kernel: Any) -> float:
    """Return the relative error allowed in supplied entries. Float64 often came from float32."""
    return max(1e-4, 8 * kernel.precision)


def entry_roots(kernel: Kernel) -> NDArray[np.float64]:
    """Return square roots of the diagonal, lifted clear of the rounding in a zero entry."""
    diagonal, ridge = kernel.base_diagonal, kernel.ridge
    return np.sqrt(diagonal + (ridge + kernel.precision * (largest(diagonal) + ridge)))


@jit_in_place
def _read(table: Any, row: int, column: int) -> float:
    return widen(table[row, column])


@jit_in_place
def _first_bad_stored(
    table: Any, row_of: Any, items: Any, start: int, stop: int, roots: Any, slack: float
) -> tuple[int, int]:
    for item in items[start:stop]:
        row, limit = table[row_of[item]], (1 + slack) * roots[item]
        good = 0
        for column in range(len(row)):
            good += abs(widen(row[column])) <= limit * roots[column]
        if good < len(row):
            for column in range(len(row)):
                if not abs(widen(row[column])) <= limit * roots[column]:
                    return item, column
    # In strips, so that both an entry and its mirror image come from the cache.
    for first in range(start, stop, _STRIP):
        strip = items[first : min(first + _STRIP, stop)]
        # Each strip takes the half of the items that follow it in a circle, which evens the work.
        for place in range(first, first + min(len(items), len(strip) + len(items) // 2)):
            other = items[place if place < len(items) else place - len(items)]
            row, limit = table[row_of[other]], slack * roots[other]
            for item in strip:
                gap = widen(row[item]) - widen(table[row_of[item], other])
                if not abs(gap) <= limit * roots[item]:
                    return min(other, item), max(other, item)
    return -1, -1


@jit_in_place
def _screen_sparse(rows: Any, roots: Any, slack: float, start: int, stop: int) -> Any:
    nonzeros, column_of, row_start = rows
    oversized = imbalance = 0
    for row in range(start, stop):
        limit = (1 + slack) * roots[row]
        for entry in range(row_start[row], row_start[row + 1]):
            column, value = int(column_of[entry]), nonzeros[entry]
            oversized += not abs(value) <= limit * roots[column]
            pair = min(row, column) * len(roots) + max(row, column)
            imbalance += ((column > row) - (column < row)) * entry_hash(pair, value)
    return oversized, imbalance
