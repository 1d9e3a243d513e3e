"""The largest entries in each row of a block of similarities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.compiling import jit_in_place
from submodular.heaps import Heap, new_heap
from submodular.threads import map_ranges

_CHUNK = 32


def keep_largest(block: NDArray[Any], columns: NDArray[np.int64], values: NDArray[Any]) -> None:
    """Fill each row of `columns` and `values`, in no order. Ties go to the lowest column."""

    def keep(start: int, stop: int) -> None:
        rows = slice(start, stop)
        _keep_largest(block[rows], new_heap(columns.shape[1]), columns[rows], values[rows])

    map_ranges(keep, len(block), 8 * block.size + 1000 * columns.size)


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
