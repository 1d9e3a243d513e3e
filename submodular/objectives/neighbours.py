"""The sparse graph that links each point to its most similar items."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.memory import require_memory
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.heaps import Heap, new_heap
from submodular.core.native.threads import map_ranges

_CHUNK = 32


def neighbour_graph(blocks: Iterable[NDArray[Any]], items: int, points: int, count: int) -> Any:
    """Return an (items, points) CSR array of each point's `count` largest similarities.

    The blocks hold one row for each point, in order. Ties go to the lowest item.
    """
    from scipy.sparse import csc_array

    require_memory(32 * count * points, "the neighbour graph", "lower n_neighbors")
    nearest, values = np.empty((points, count), np.int64), np.empty((points, count))

    def keep(block: NDArray[Any], first: int, start: int, stop: int) -> None:
        rows = slice(first + start, first + stop)
        _keep_largest(block[start:stop], new_heap(count), nearest[rows], values[rows])

    done = 0
    for block in blocks if count else ():
        map_ranges(partial(keep, block, done), len(block), len(block) * (8 * items + 1000 * count))
        done += len(block)
    starts = count * np.arange(points + 1)
    return csc_array((values.ravel(), nearest.ravel(), starts), (items, points)).tocsr()


@jit_in_place
def _keep_largest(block: Any, heap: Heap, columns: Any, values: Any) -> None:
    """The heap holds everything negated, so that the entry to go next is on top."""
    count, chunks = columns.shape[1], (block.shape[1] + _CHUNK - 1) // _CHUNK
    for row in range(len(block)):
        entries, heap.length[0] = block[row], 0
        for column in range(count):
            heap.push(-column, -np.float64(entries[column]))
        for chunk in range(chunks):
            start, least = count + chunk * _CHUNK, entries[-heap.items[0]]
            if start + _CHUNK <= len(entries):  # One vector test passes over most chunks.
                ahead, is_promising = entries[start:], False
                for offset in range(_CHUNK):
                    is_promising |= ahead[offset] > least
                if not is_promising:
                    continue
            for column in range(start, min(start + _CHUNK, len(entries))):
                if entries[column] > -heap.ranks[0]:
                    heap.replace_top(-column, -np.float64(entries[column]))
        for place in range(count):
            columns[row, place], values[row, place] = -heap.items[place], -heap.ranks[place]
