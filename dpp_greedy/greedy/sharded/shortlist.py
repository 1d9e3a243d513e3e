"""The best items seen so far in a pass, so that the pool needs no second one."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.sharded.messages import ShardCutoff, cutoff_at


class Shortlist:
    """Keeps the best `size` items offered from any thread, and `width` columns of their rows."""

    def __init__(self, size: int, width: int, dtype: Any) -> None:
        capacity = size + 1 + size // 4
        self.cutoff = ShardCutoff()
        self._size, self._count = size, 0
        self._items, self._priority = np.empty((2, capacity), np.int64)
        # Rows stay where they were put. The places beyond the count are vacant.
        self._rows, self._places = np.empty((capacity, width), dtype), np.arange(capacity)
        self._lock = threading.Lock()

    def bar(self, first_item: int) -> int:
        """Return the least priority with which an item from this one on might get in."""
        cutoff = self.cutoff
        return cutoff.priority + (cutoff.priority == DROPPED or cutoff.item < first_item)

    def offer(self, priorities: NDArray[np.int64], block: Any, start: int) -> None:
        """Offer the rows of a block, whose first row is item `start`."""
        priority = priorities[positions := np.flatnonzero(priorities >= self.bar(start))]
        with self._lock:
            if len(positions) > len(self._items) - self._count:
                self._cut(priority, start + positions)
            enters = self.cutoff.is_outranked_by(priority, start + positions)
            positions = positions[enters]
            new = slice(self._count, self._count + len(positions))
            self._items[new], self._priority[new] = start + positions, priority[enters]
            self._rows[self._places[new]] = block[positions, : self._rows.shape[1]]
            self._count = new.stop

    def best(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """End the pass, and return the items and their priorities."""
        self._cut(self._priority[:0], self._items[:0])
        return self._items[: self._count], self._priority[: self._count]

    def rows(self) -> NDArray[Any]:
        """Return the rows of the `best`."""
        return self._rows[self._places[: self._count]]

    def _cut(self, new_priority: NDArray[np.int64], new_items: NDArray[np.int64]) -> None:
        """Raise the cutoff until `size` of the old and the new items outrank it."""
        priority, items = self._priority[: self._count], self._items[: self._count]
        cut = cutoff_at(self._size, np.append(priority, new_priority), np.append(items, new_items))
        self.cutoff = self.cutoff.better(cut)
        stays = self.cutoff.is_outranked_by(priority, items)
        order = np.append(np.flatnonzero(stays), np.flatnonzero(~stays))
        for array in self._items, self._priority, self._places:
            array[: self._count] = array[order]
        self._count = int(np.count_nonzero(stays))
