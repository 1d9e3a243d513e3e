"""Drop the similarities that can no longer matter to facility location.

After t picks, only about one entry in 3t still exceeds its point's best similarity. Reading
just those makes every later gain many times cheaper, and changes none of them.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from submodular.arrays import read_only
from submodular.compiling import jit, jitable_in_place
from submodular.kernels.rows import READ_COST
from submodular.memory import fits_in_memory
from submodular.objectives.columns import DenseColumns, SparseColumns
from submodular.simd import prefetch, widen
from submodular.threads import map_ranges

# A smaller matrix stays in the cache, where reading all of it is quick.
_FEWEST_ENTRIES = 2**24
_LARGEST_LIVE_SHARE = 0.025
_SAMPLE = 32
_BLOCK = _CACHE_LINE = 64


def pruned(
    state: DenseColumns, matrix: NDArray[Any], best: NDArray[np.float64], items: NDArray[np.int64]
) -> tuple[SparseColumns, float] | None:
    """Return a state that holds the entries of `items` above `best`, and the cost of its gains.

    Returns None if there are too many of those entries.
    """
    n, width = matrix.shape
    if len(items) * width < _FEWEST_ENTRIES:
        return None
    share = (matrix[items[:: 1 + len(items) // _SAMPLE]] > best).mean()
    room = int(2 * _LARGEST_LIVE_SHARE * width) + 1
    if share > _LARGEST_LIVE_SHARE or not fits_in_memory(12 * room * len(items)):
        return None
    # Pages that are never written take no memory.
    nonzeros = np.empty(room * len(items), state.table.dtype)
    column_of = np.empty(len(nonzeros), np.uint16 if width <= 2**16 else np.uint32)
    row_start, row_stop = np.zeros((2, n), np.uint64)

    if matrix.dtype == np.float32:  # Nothing is rounded: each of these is an entry, or 0.
        best = best.astype(np.float32)

    def keep(start: int, stop: int) -> bool:
        arrays = nonzeros, column_of, row_start, row_stop
        return _keep_live(state.table, best, items[start:stop], room * start, room * stop, *arrays)

    if not all(map_ranges(keep, len(items), READ_COST * width * len(items))):
        return None
    arrays: Any = map(read_only, (nonzeros, column_of, row_start, row_stop))
    return SparseColumns._make([*arrays, state.rule]), 50 + 2 * READ_COST * share * width


@jit
def _keep_live(
    table: Any,
    best: Any,
    items: Any,
    first_place: int,
    limit: int,
    nonzeros: Any,
    column_of: Any,
    row_start: Any,
    row_stop: Any,
) -> bool:
    """Write the rows of `items` from `first_place` on. Say whether they fit below `limit`."""
    masks = np.empty((len(best) + _BLOCK - 1) // _BLOCK, np.uint64)
    place = np.uint64(first_place)
    for position, item in enumerate(items):
        # Marking a whole row first keeps unpredictable branches away from the reads of memory.
        entries, row_start[item] = table[item], place
        for block in range(len(best) // _BLOCK):
            masks[block] = _live_bits(entries[block * _BLOCK :], best[block * _BLOCK :], _BLOCK)
        if len(best) % _BLOCK:
            first = len(best) - len(best) % _BLOCK
            masks[-1] = _live_bits(entries[first:], best[first:], len(best) - first)
        following = items[min(position + 1, len(items) - 1)]
        for block in range(len(masks)):
            if np.int64(place) + _BLOCK > limit:
                return False
            for offset in range(0, _BLOCK, _CACHE_LINE // table.itemsize):
                prefetch(table, following, block * _BLOCK + offset)
            live = masks[block]
            while live:
                column = np.uint64(block * _BLOCK) + trailing_zeros(live)
                nonzeros[place], column_of[place] = entries[column], column
                live &= live - np.uint64(1)
                place += np.uint64(1)
        row_stop[item] = place
    return True


@jitable_in_place
def _live_bits(entries: Any, best: Any, count: int) -> Any:
    live = np.uint64(0)
    for offset in range(count):
        live |= np.uint64(widen(entries[offset]) > widen(best[offset])) << np.uint64(offset)
    return live
