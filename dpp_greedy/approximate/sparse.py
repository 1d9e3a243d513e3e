"""Blocks of a linear or cosine kernel on sparse features, many rows for each pass over the others.

The shorter side is spread into a table with one row for each feature that it uses, so each stored
entry of the longer side costs one vector multiply-add.
"""

from functools import partial
from typing import Any

import numpy as np

from dpp_greedy.approximate.bounds import Floats, Indices
from submodular.core.checks.arrays import is_sparse
from submodular.core.kernels import Kernel
from submodular.core.kernels.features import ProductKernel
from submodular.core.kernels.rows import SparseRows
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.lanes import load_row, multiply_add, store_row, zero_lanes
from submodular.core.native.threads import map_ranges

_WIDTH = 24  # The default number of leaders fits.
_LANES = (0,) * _WIDTH
_MOST_FEATURES = 2**26


def with_quick_blocks(kernel: Kernel) -> Kernel:
    """Return a kernel with the same entries, whose `block` one thread at a time may call."""
    if (
        isinstance(kernel, ProductKernel)
        and is_sparse(kernel.X)
        and kernel.X.shape[1] <= _MOST_FEATURES
    ):
        return _SpreadKernel(kernel)
    return kernel


class _SpreadKernel(ProductKernel):
    def __init__(self, kernel: ProductKernel) -> None:
        vars(self).update(vars(kernel))
        self._slots = np.zeros(kernel.X.shape[1], np.uint32)  # Slot 0 holds zeros.
        self._lengths = np.diff(kernel.X.indptr)

    def _base_block(self, rows: Indices, columns: Indices) -> Floats:
        if min(len(rows), len(columns)) < 2:
            return super()._base_block(rows, columns)
        block = np.empty((len(rows), len(columns)))
        by_rows = len(rows) < len(columns)
        few, many, target = (rows, columns, block.T) if by_rows else (columns, rows, block)
        data: tuple[Any, Any] = self.rows, self.row_scale
        slots = self._slots
        for first in range(0, len(few), _WIDTH):
            group, sums = few[first : first + _WIDTH], np.empty((len(many), _WIDTH))
            table = np.zeros((self._lengths[group].sum() + 1, _WIDTH))
            _spread(*data, group, slots, table)
            task = partial(_multiply, *data, many, slots, table, sums)
            map_ranges(task, len(many), len(many) * self.entry_cost)
            _forget(self.rows, group, slots)
            target[:, first : first + _WIDTH] = sums[:, : len(group)]
        return block


@jit_in_place
def _spread(rows: SparseRows, scale: Any, items: Any, slots: Any, table: Any) -> None:
    used = 0
    for lane, item in enumerate(items):
        for entry in range(rows.row_start[item], rows.row_start[item + 1]):
            column = rows.column_of[entry]
            if slots[column] == 0:
                slots[column] = used = used + 1
            table[slots[column], lane] = scale[item] * rows.nonzeros[entry]


@jit_in_place
def _multiply(
    rows: SparseRows,
    scale: Any,
    items: Any,
    slots: Any,
    table: Any,
    sums: Any,
    start: int,
    stop: int,
) -> None:
    zero = zero_lanes(table, _LANES)
    for place in range(start, stop):
        item, total = items[place], zero
        for entry in range(np.uint64(rows.row_start[item]), np.uint64(rows.row_start[item + 1])):
            others = load_row(table, slots[np.uint32(rows.column_of[entry])], zero)
            total = multiply_add(rows.nonzeros[entry], others, total)
        store_row(sums, place, multiply_add(scale[item], total, zero))


@jit_in_place
def _forget(rows: Any, items: Any, slots: Any) -> None:
    for item in items:
        for entry in range(rows.row_start[item], rows.row_start[item + 1]):
            slots[rows.column_of[entry]] = 0
