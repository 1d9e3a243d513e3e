"""Products that are copies of others: mirror images, and those of equal rows.

BLAS rounds a product according to its place. Equal rows would then not tie, and each would seem
to gain a little on the other.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.rows import READ_COST, Rows
from submodular.core.native.compiling import jit, jit_in_place
from submodular.core.native.threads import map_ranges

_TILE = 64

Repeats = tuple[NDArray[np.int64], NDArray[np.int64]]


def mirror(matrix: NDArray[Any]) -> None:
    """Fill the lower triangle from the upper."""
    pairs_of_strips = -(-len(matrix) // (2 * _TILE))
    map_ranges(partial(_mirror_strips, matrix), pairs_of_strips, READ_COST * matrix.size)


def find_repeats(rows: Rows, count: int) -> Repeats:
    """Return those of the first `count` rows that equal an earlier one, and their originals."""
    earliest = _earliest_equal(rows, count)
    later = np.flatnonzero(earliest != np.arange(count))
    return later, earliest[later]


def copy_rows(matrix: NDArray[Any], repeats: Repeats) -> None:
    for later, earliest in zip(*repeats, strict=True):
        matrix[later] = matrix[earliest]


def copy_columns(matrix: NDArray[Any], repeats: Repeats) -> None:
    if count := len(repeats[0]):
        work = READ_COST * count * len(matrix)
        map_ranges(partial(_copy_columns, matrix, *repeats), len(matrix), work)


@jit
def _earliest_equal(rows: Rows, items: int) -> NDArray[np.int64]:
    """Look each row up in an open hash table of the distinct rows before it."""
    earliest, prints = np.empty(items, np.int64), np.empty(items, np.int64)
    table = np.full(2 * items + 1, -1)
    for item in range(items):
        prints[item] = rows.fingerprint(item)
        slot = prints[item] % len(table)
        while table[slot] >= 0:
            other = table[slot]
            if prints[other] == prints[item] and rows.are_equal(item, rows, other):
                break
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot] = item
        earliest[item] = table[slot]
    return earliest


@jit_in_place
def _copy_columns(matrix: Any, later: Any, earliest: Any, start: int, stop: int) -> None:
    for row in range(start, stop):
        for repeat in range(len(later)):
            matrix[row, np.uint64(later[repeat])] = matrix[row, np.uint64(earliest[repeat])]


@jit_in_place
def _mirror_strips(matrix: Any, start: int, stop: int) -> None:
    """Take a short strip with each long one, so that the threads have equal work."""
    n = len(matrix)
    last = (n - 1) // _TILE
    for turn in range(2 * start, min(2 * stop, last + 1)):
        top = _TILE * (last - turn // 2 if turn % 2 else turn // 2)
        for left in range(0, top + 1, _TILE):
            for row in range(top, min(top + _TILE, n)):
                target, source = matrix[row, left:], matrix[left:, row]
                for offset in range(min(_TILE, row - left)):
                    target[offset] = source[offset]
