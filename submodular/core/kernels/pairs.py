"""Products and distances between scattered rows, at the speed of a matrix product.

BLAS needs its operands gathered and in one dtype. These routines read the rows where they lie.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import apart, jitable, jitable_in_place
from submodular.core.native.processor import TILE_ITEMS, TILE_OTHERS, VECTOR_BYTES
from submodular.core.native.projection import PANEL, RUN, add_squared_products
from submodular.core.native.simd import tile_routine, widen

# The most columns in one pass over the items.
SEGMENT = 512
# Longer rows are cut finer, so that 16 of the others stay in the first-level cache throughout.
_SEGMENT_BYTES = 1536
_CACHE_LINE = 64
# A panel pays for so many items and others at once.
_PANEL_ITEMS, _PANEL_OTHERS = 16, 9


@jitable
def pair_buffer(others: int, items: int) -> NDArray[np.float64]:
    """Allocate `out` for the routines below, with the padding that their tiles write into."""
    return np.empty((others + 3, (items + 7) // 8 * 8))


@jitable
def aligned_empty(rows: int, columns: int, dtype: Any) -> NDArray[Any]:
    """Allocate a matrix that starts on a cache line, so that vector loads do not straddle two."""
    memory = np.empty(rows * columns + _CACHE_LINE, dtype)
    start = (_CACHE_LINE - np.int64(memory.ctypes.data) % _CACHE_LINE) // memory.itemsize
    return memory[start : start + rows * columns].reshape((rows, columns))


def _pair_routine(*, distance: bool, narrow: bool) -> Any:
    tile = partial(tile_routine, distance=distance, narrow=narrow)
    # Coming rows are fetched behind the arithmetic: one per tile, or all four if tiles are few.
    full = tile(TILE_ITEMS, TILE_OTHERS, fetches=1)
    full_fetching = tile(TILE_ITEMS, TILE_OTHERS, fetches=TILE_ITEMS)
    one_other = tile(TILE_ITEMS, 1, fetches=TILE_ITEMS)
    one_item = tile(1, 4, fetches=0)

    @apart
    def routine(a: Any, items: Any, b: Any, others: Any, length: int, out: Any) -> None:
        """Set `out[j, i]` from the first `length` columns of `a[items[i]]` and `b[others[j]]`."""
        tiles_are_few = len(others) < TILE_ITEMS * TILE_OTHERS
        step = SEGMENT if length <= SEGMENT else min(SEGMENT, _SEGMENT_BYTES // b.itemsize)
        for start in range(0, max(length, 1), step):
            stop = min(start + step, length)
            for i in range(0, len(items), TILE_ITEMS):
                ahead = i + TILE_ITEMS * (2 if step == SEGMENT else 1)
                if i + 1 == len(items):
                    for j in range(0, len(others), 4):
                        one_item(a, items, i, b, others, j, start, stop, out, ahead)
                    continue
                for j in range(0, len(others), TILE_OTHERS):
                    if j + 1 == len(others):
                        one_other(a, items, i, b, others, j, start, stop, out, ahead)
                    elif j == 0 and tiles_are_few:
                        full_fetching(a, items, i, b, others, j, start, stop, out, ahead)
                    else:
                        row = ahead + (j // TILE_OTHERS & TILE_ITEMS - 1)
                        full(a, items, i, b, others, j, start, stop, out, row)

    return routine


products = _pair_routine(distance=False, narrow=False)
float32_products = _pair_routine(distance=False, narrow=True)
# Differences are taken first, so data far from the origin loses no precision.
squared_distances = _pair_routine(distance=True, narrow=False)


@apart
def float32_squares(a: Any, items: Any, b: Any, others: Any, buffer: Any, out: Any) -> None:
    """Set `out[i]` to the sum over the others of (a[items[i]] · b[other])².

    `buffer` and `out` come from `pair_buffer`. It is quickest with a buffer of `panel_size`.
    """
    for i in range(len(items)):
        out[i] = 0.0
    if len(items) >= _PANEL_ITEMS and buffer.size >= panel_size(a.shape[1]):
        while len(others) >= _PANEL_OTHERS:
            add_squared_products(a, items, b, others[:PANEL], buffer, out)
            others = others[PANEL:]
    if len(others):
        float32_products(a, items, b, others, a.shape[1], buffer)
    for j in range(len(others)):
        for i in range(len(items)):
            out[i] += buffer[j, i] * buffer[j, i]


@jitable_in_place
def panel_size(columns: int) -> int:
    return (columns + PANEL) * PANEL // 2


@jitable_in_place
def float32_additions(columns: int) -> float:
    """Return the longest chain of rounded additions in a product of `float32_squares`."""
    return max(min(columns, SEGMENT) / (VECTOR_BYTES // 4), min(columns, RUN) + columns / RUN)


@apart
def subtract_rows(weights: Any, matrix: Any, start: int, target: Any) -> None:
    """Subtract `weights @ matrix[:, start:]` from `target`, four rows to each pass over it."""
    count = len(weights)
    for row in range(0, count - 3, 4):
        a, b, c, d = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
        if a or b or c or d:  # Sparse rows are often orthogonal.
            t, u = matrix[row, start:], matrix[row + 1, start:]
            v, w = matrix[row + 2, start:], matrix[row + 3, start:]
            for i in range(len(target)):
                target[i] -= a * widen(t[i]) + b * widen(u[i]) + c * widen(v[i]) + d * widen(w[i])
    for row in range(count - count % 4, count):
        a, t = weights[row], matrix[row, start:]
        for i in range(len(target)):
            target[i] -= a * widen(t[i])
