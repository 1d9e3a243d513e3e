"""Products that are copies of others: mirror images, and those of equal rows.

BLAS rounds a product according to its place. Equal rows would then not tie, and each would seem
to gain a little on the other.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.rows import Rows
from submodular.core.native.compiling import jit

Repeats = tuple[NDArray[np.int64], NDArray[np.int64]]


def find_repeats(rows: Rows, count: int) -> Repeats:
    """Return those of the first `count` rows that equal an earlier one, and their originals."""
    earliest = _earliest_equal(rows, count)
    later = np.flatnonzero(earliest != np.arange(count))
    return later, earliest[later]


def copy_rows(matrix: NDArray[Any], repeats: Repeats) -> None:
    for later, earliest in zip(*repeats, strict=True):
        matrix[later] = matrix[earliest]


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
