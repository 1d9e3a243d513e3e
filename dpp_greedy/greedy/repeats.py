"""Recognise rows that equal a pick, which `select` and `rerank` leave until last."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.rows import Rows
from submodular.core.native.compiling import (
    compiled_methods,
    jit,
    jit_in_place,
    jitable,
    jitable_in_place,
)

_VACANT = 0


@compiled_methods
class Repeats(NamedTuple):
    rows: Rows
    hashes: NDArray[np.int64]  # (n,), 0 until needed; or empty when repeats are ordinary items
    slots: NDArray[np.int64]  # a hash table that holds each pick's index plus 1

    def remember_pick(self, item: int) -> None:
        if self.hashes.size:
            self.slots[self.find_slot(item)] = item + 1

    def repeats_a_pick(self, item: int) -> bool:
        return self.hashes.size > 0 and self.slots[self.find_slot(item)] != _VACANT

    def find_slot(self, item: int) -> int:
        """Return the slot of the pick that equals this item, or else a vacant one."""
        if self.hashes[item] == 0:
            self.hashes[item] = _row_hash(self.rows, item)
        return self.find_slot_for(self.rows, item, self.hashes[item])

    def find_slot_for(self, theirs: Rows, item: int, its_hash: int) -> int:
        """Like `find_slot`, for a row of `theirs`."""
        mask = self.slots.size - 1
        slot = its_hash >> 32 & mask
        while self.slots[slot] != _VACANT:
            pick = self.slots[slot] - 1
            if self.hashes[pick] == its_hash and theirs.are_equal(item, self.rows, pick):
                break
            slot = (slot + 1) & mask
        return slot


@jitable_in_place
def _row_hash(rows: Rows, item: int) -> int:
    return rows.fingerprint(item) * 0x2545F4914F6CDD1D | 1


@jitable
def new_repeats(rows: Rows, n: int, most_picks: int) -> Repeats:
    """With n = 0, the result never finds a repeat."""
    size = 1
    while n > 0 and size <= 2 * most_picks:
        size *= 2
    return Repeats(rows, np.zeros(n, np.int64), np.zeros(size, np.int64))


@jit
def first_equal_rows(rows: Rows, n: int) -> NDArray[np.int64]:
    """Return, for each item, the first one with the same row."""
    repeats, first = new_repeats(rows, n, n), np.empty(n, np.int64)
    for item in range(n):
        slot = repeats.find_slot(item)
        if repeats.slots[slot] == _VACANT:
            repeats.slots[slot] = item + 1
        first[item] = repeats.slots[slot] - 1
    return first


@jit_in_place
def remember_picks(repeats: Repeats, start: int, stop: int) -> None:
    for item in range(start, stop):
        repeats.remember_pick(item)


@jit_in_place
def mark_repeats(repeats: Repeats, theirs: Rows, items: Any, out: Any) -> None:
    """Say for each of these rows of `theirs` whether it equals a pick."""
    for i in range(len(items)):
        slot = repeats.find_slot_for(theirs, items[i], _row_hash(theirs, items[i]))
        out[i] = repeats.slots[slot] != _VACANT
