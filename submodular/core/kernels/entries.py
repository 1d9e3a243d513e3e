"""Each kind of kernel as compiled code sees it: one method that computes a block of entries.

`fill_block(items, others, out)` sets `out[j, i]` to K[others[j], items[i]], without qualities
or a ridge. `out` comes from `pairs.pair_buffer`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.rows import Rows, SparseRows, find_sorted
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.elementary import decay
from submodular.core.native.simd import widen


@compiled_methods
class StoredEntries(NamedTuple):
    table: NDArray[Any]  # (rows held, n), from `rows.compiled_view`
    row_of: NDArray[np.int64]  # (n,), where each item's row is held

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            row = self.table[self.row_of[others[j]]]
            for i in range(len(items)):
                out[j, i] = widen(row[np.uint64(items[i])])


@compiled_methods
class SparseEntries(NamedTuple):
    rows: SparseRows

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        nonzeros, column_of, row_start = self.rows
        for j in range(len(others)):
            start = row_start[others[j]]
            columns = column_of[start : row_start[others[j] + 1]]
            for i in range(len(items)):
                entry = find_sorted(columns, items[i])
                out[j, i] = nonzeros[start + entry] if entry >= 0 else 0.0


@compiled_methods
class ProductEntries(NamedTuple):
    rows: Rows
    row_scale: NDArray[np.float64]  # (n,)

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        self.rows.inner_products(items, others, out)
        for j in range(len(others)):
            scale = self.row_scale[others[j]]
            for i in range(len(items)):
                out[j, i] *= scale * self.row_scale[np.uint64(items[i])]


@compiled_methods
class DistanceEntries(NamedTuple):
    rows: Rows
    inverse_square_length: float
    nu: float  # Matérn's smoothness; infinity gives the RBF kernel

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        self.fill_against(items, self.rows, others, out)

    def fill_against(self, items: Any, theirs: Rows, others: Any, out: Any) -> None:
        """Like `fill_block`, where `others` are rows of `theirs`."""
        self.rows.distances_to(items, theirs, others, out)
        scale, nu = self.inverse_square_length, self.nu
        linear, quadratic = (1.0 if nu > 1 else 0.0), (1 / 3 if nu > 2 else 0.0)
        for j in range(len(others)):
            row = out[j]
            if nu == np.inf:
                for i in range(len(items)):
                    row[i] = decay(0.5 * scale * row[i])
            else:
                for i in range(len(items)):
                    r = min(math.sqrt(2 * nu * scale * row[i]), 1e3)
                    row[i] = (1 + r * (linear + r * quadratic)) * decay(r)


Entries = StoredEntries | SparseEntries | ProductEntries | DistanceEntries
