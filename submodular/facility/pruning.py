"""Drop the similarities that can no longer matter to facility location.

After t picks, only about one entry in 3t still exceeds its point's best similarity. Reading
just those makes every later gain many times cheaper, and changes none of them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import read_only
from submodular.core.kernels.rows import READ_COST
from submodular.core.memory import fits_in_memory
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.simd import bits_above, lowest_bit, prefetch, widen
from submodular.core.native.threads import map_ranges
from submodular.objectives.columns import DenseColumns, SparseColumns

# A smaller matrix stays in the cache, where reading all of it is quick.
_FEWEST_ENTRIES = 2**24
_LARGEST_LIVE_SHARE = 0.025
_SAMPLE = 32
_BLOCK = _CACHE_LINE = 64
_WRITES_PER_TEST = 4
_LAST_BIT = -(2**63)  # With it set, a mask that has run out still names a column.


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


@jit_in_place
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
    place, whole = np.uint64(first_place), len(best) - len(best) % _BLOCK
    for position, item in enumerate(items):
        entries, following = table[item], items[min(position + 1, len(items) - 1)]
        row_start[item] = place
        for start in range(0, whole, _BLOCK):
            if np.int64(place) + 2 * _BLOCK > limit:
                return False
            for offset in range(0, _BLOCK, _CACHE_LINE // table.itemsize):
                prefetch(table, following, start + offset)
            live = bits_above(entries, best, start)
            while True:
                for _ in range(_WRITES_PER_TEST):  # A needless write costs less than a branch.
                    column = np.uint64(start + lowest_bit(np.int64(live) | _LAST_BIT))
                    nonzeros[place], column_of[place] = entries[column], column
                    place += np.uint64(live != 0)
                    live &= live - np.uint64(1)
                if not live:
                    break
        if np.int64(place) + _BLOCK > limit:
            return False
        for last in range(whole, len(best)):
            nonzeros[place], column_of[place] = entries[last], last
            place += np.uint64(widen(entries[last]) > best[last])
        row_stop[item] = place
    return True
