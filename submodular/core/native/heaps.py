"""A binary heap of items for compiled code. The highest rank is on top, then the lowest item."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import compiled_methods, jitable_in_place


@compiled_methods
class Heap(NamedTuple):
    ranks: NDArray[np.float64]  # by place in the heap
    items: NDArray[np.int64]  # by place in the heap
    length: NDArray[np.int64]  # (1,)

    def push(self, item: int, rank: float) -> None:
        ranks, items, place = self.ranks, self.items, self.length[0]
        self.length[0] += 1
        while place:
            parent = (place - 1) >> 1
            if _precedes(ranks[parent], items[parent], rank, item):
                break
            ranks[place], items[place] = ranks[parent], items[parent]
            place = parent
        ranks[place], items[place] = rank, item

    def drop_top(self) -> None:
        self.length[0] -= 1
        self.replace_top(self.items[self.length[0]], self.ranks[self.length[0]])

    def replace_top(self, item: int, rank: float) -> None:
        ranks, items, length = self.ranks, self.items, self.length[0]
        place = 0
        while 2 * place + 1 < length:
            child = 2 * place + 1
            if child + 1 < length:
                child += _precedes(ranks[child + 1], items[child + 1], ranks[child], items[child])
            if _precedes(rank, item, ranks[child], items[child]):
                break
            ranks[place], items[place] = ranks[child], items[child]
            place = child
        ranks[place], items[place] = rank, item


def new_heap(capacity: int) -> Heap:
    return Heap(np.empty(capacity), np.empty(capacity, np.int64), np.zeros(1, np.int64))


@jitable_in_place
def _precedes(rank: float, item: int, other_rank: float, other: int) -> bool:
    return (rank > other_rank) | ((rank == other_rank) & (item < other))
