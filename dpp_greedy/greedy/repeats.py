"""Recognise the items that must wait: rows that equal a pick, and near-copies of one."""

from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.kernels.rows import Rows
from submodular.core.native.compiling import compiled_methods, jit_in_place

_VACANT = 0


@compiled_methods
class Repeats(NamedTuple):
    rows: Rows
    hashes: Integers  # (n,), 0 until needed; or empty when repeats are ordinary items
    picked: Rows  # the rows to which the picks refer, and their hashes
    picked_hashes: Integers
    slots: Integers  # a hash table that holds each pick's index plus 1

    def remember_pick(self, item: int) -> None:
        if self.hashes.size:
            self.slots[self.find_slot(item)] = item + 1

    def repeats_a_pick(self, item: int) -> bool:
        return self.hashes.size > 0 and self.slots[self.find_slot(item)] != _VACANT

    def find_slot(self, item: int) -> int:
        """Return the slot of the pick that equals this item, or else a vacant one."""
        if self.hashes[item] == 0:
            self.hashes[item] = self.rows.fingerprint(item) * 0x2545F4914F6CDD1D | 1
        its_hash, mask = self.hashes[item], self.slots.size - 1
        slot = its_hash >> 32 & mask
        while self.slots[slot] != _VACANT:
            pick = self.slots[slot] - 1
            if self.picked_hashes[pick] == its_hash and self.rows.are_equal(
                item, self.picked, pick
            ):
                break
            slot = (slot + 1) & mask
        return slot


def new_repeats(rows: Rows, n: int, most_picks: int) -> Repeats:
    """With n = 0, the result never finds a repeat."""
    size, hashes = 1 << (2 * most_picks if n else 0).bit_length(), np.zeros(n, np.int64)
    return Repeats(rows, hashes, rows, hashes, np.zeros(size, np.int64))


@jit_in_place
def remember_picks(repeats: Repeats, picks: Integers) -> None:
    for item in picks:
        repeats.remember_pick(item)


@compiled_methods
class NearCopies(NamedTuple):
    rows: Rows
    row_scale: Floats  # (n,), which makes products cosines
    max_similarity: float
    most_residual: float  # that a near-copy can have
    probe: Floats  # (1, d), scratch
    only_row: Integers  # [0]

    def is_near_a_pick(self, item: int, residual: float, picks: Integers, buffer: Floats) -> bool:
        if residual > self.most_residual:
            return False
        self.rows.copy_row(item, self.row_scale[item], self.probe[0])
        for first in range(0, len(picks), 8):
            some = picks[first : first + 8]
            self.rows.project(some, self.probe, self.only_row, buffer)
            for i in range(len(some)):
                if buffer[0, i] * self.row_scale[some[i]] > self.max_similarity:
                    return True
        return False


def new_near_copies(
    rows: Rows, row_scale: Floats, d: int, ridge: float, max_similarity: float
) -> NearCopies:
    # One pick at that cosine explains so much. The margin is for screening.
    most = 1.001 + ridge - max_similarity**2 / (1 + ridge) if max_similarity > 0 else np.inf
    return NearCopies(
        rows, row_scale, max_similarity, most, np.empty((1, d)), np.zeros(1, np.int64)
    )
