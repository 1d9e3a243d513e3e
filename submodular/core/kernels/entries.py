"""Each kind of kernel as compiled code sees it: one method that computes a block of entries.

`fill_block(items, others, out)` sets `out[j, i]` to K[others[j], items[i]], without qualities
or a ridge. `out` comes from `pairs.pair_buffer`. Kernels on features also have
`fill_between(items, theirs, others, out)`, where `others` are items of the entries `theirs`.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.pairs import pair_buffer
from submodular.core.kernels.profiles import Profile
from submodular.core.kernels.rows import Rows, SparseRows, find_sorted
from submodular.core.native.compiling import compiled_methods, jit
from submodular.core.native.simd import widen
from submodular.core.native.threads import map_ranges

_BLOCK_ROWS, _BLOCK_COLUMNS = 32, 256


class Entries(Protocol):
    """A `NamedTuple` under `compiled_methods`."""

    def fill_block(self, items: Any, others: Any, out: Any) -> None: ...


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
        self.fill_between(items, self, others, out)

    def fill_between(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        self.rows.products_with(items, theirs.rows, others, out)
        for j in range(len(others)):
            scale = theirs.row_scale[others[j]]
            for i in range(len(items)):
                out[j, i] *= scale * self.row_scale[np.uint64(items[i])]


@compiled_methods
class RadialEntries(NamedTuple):
    rows: Rows
    inverse_square_length: float
    profile: Profile

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        self.fill_between(items, self, others, out)

    def fill_between(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        self.rows.distances_to(items, theirs.rows, others, out)
        scale, profile = self.inverse_square_length, self.profile
        for j in range(len(others)):
            row = out[j]
            for i in range(len(items)):
                row[i] = profile.of_square(scale * row[i])


def fill_entries(
    entries: Entries, rows: NDArray[np.int64], columns: NDArray[np.int64], entry_cost: float
) -> NDArray[np.float64]:
    """Return K[rows, columns], computed on several threads."""
    block = np.empty((len(rows), len(columns)))
    map_ranges(
        lambda start, stop: _fill(entries, rows, columns, start, stop, block),
        len(columns),
        block.size * entry_cost,
    )
    return block


@jit
def _fill(entries: Entries, rows: Any, columns: Any, start: int, stop: int, block: Any) -> None:
    buffer = pair_buffer(_BLOCK_ROWS, _BLOCK_COLUMNS)
    for left in range(start, stop, _BLOCK_COLUMNS):
        items = columns[left : min(left + _BLOCK_COLUMNS, stop)]
        for top in range(0, len(rows), _BLOCK_ROWS):
            others = rows[top : top + _BLOCK_ROWS]
            entries.fill_block(items, others, buffer)
            for j in range(len(others)):
                target = block[top + j, left:]
                for i in range(len(items)):
                    target[i] = buffer[j, i]
