"""Products and distances between scattered rows, at the speed of a matrix product.

BLAS needs its operands gathered and in one dtype. These routines read the rows where they lie.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.compiling import jitable, jitable_in_place
from submodular.simd import TILE_ITEMS, TILE_OTHERS, prefetch, tile_routine

# Columns per pass: a tile's rows then stay in the first-level cache.
SEGMENT = 512
_CACHE_LINE = 64


@jitable
def pair_buffer(others: int, items: int) -> NDArray[np.float64]:
    """Allocate `out` for the routines below, with the padding that their tiles write into."""
    return np.empty((others + 3, (items + 7) // 8 * 8))


def _pair_routine(*, distance: bool, narrow: bool) -> Any:
    full = tile_routine(TILE_ITEMS, TILE_OTHERS, distance=distance, narrow=narrow)
    one_other = tile_routine(TILE_ITEMS, 1, distance=distance, narrow=narrow)
    one_item = tile_routine(1, 4, distance=distance, narrow=narrow)

    @jitable_in_place
    def routine(a: Any, items: Any, b: Any, others: Any, length: int, out: Any) -> None:
        """Set `out[j, i]` from the first `length` columns of `a[items[i]]` and `b[others[j]]`."""
        line = _CACHE_LINE // a.itemsize
        passes = (len(others) + TILE_OTHERS - 1) // TILE_OTHERS
        rows_per_pass = (TILE_ITEMS + passes - 1) // max(passes, 1)
        for i in range(0, len(items), TILE_ITEMS):
            for start in range(0, max(length, 1), SEGMENT):
                stop = min(start + SEGMENT, length)
                if i + 1 == len(items):
                    for j in range(0, len(others), 4):
                        one_item(a, items, i, b, others, j, start, stop, out)
                    continue
                # The next segment is fetched a little at a time, behind the arithmetic.
                ahead, column = (i, stop) if stop < length else (i + TILE_ITEMS, 0)
                last = min(ahead + TILE_ITEMS, len(items))
                for j in range(0, len(others), TILE_OTHERS):
                    for position in range(ahead, min(ahead + rows_per_pass, last)):
                        for offset in range(column, min(column + SEGMENT, length), line):
                            prefetch(a, items[position], offset)
                    ahead += rows_per_pass
                    if j + 1 == len(others):
                        one_other(a, items, i, b, others, j, start, stop, out)
                    else:
                        full(a, items, i, b, others, j, start, stop, out)

    return routine


products = _pair_routine(distance=False, narrow=False)
float32_products = _pair_routine(distance=False, narrow=True)
# Differences are taken first, so data far from the origin loses no precision.
squared_distances = _pair_routine(distance=True, narrow=False)
