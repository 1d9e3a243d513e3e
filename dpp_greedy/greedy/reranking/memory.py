"""The arrays of a query, cut from one allocation that its runs and threads share.

Compiled code then needs no reference counts, which took a fifth of a small query's time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.reranking.directions import Directions
from dpp_greedy.greedy.reranking.ranks import Ranks
from dpp_greedy.greedy.reranking.screening import TILE_ITEMS, TILE_VECTORS, Chains, Screen
from submodular.core.checks.arrays import Floats
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.maxima import BLOCK

# The memory starts with a *board*: what `survey` returned or else −1, the least gain there can be,
# a lone thread's team, and then a round's job and its results.
SURVEYED, LEAST_GAIN, TEAM, VECTORS, BAR, BESTS = 0, 1, 2, 6, 7, 8
MOST_SEATS, ITEMS_PER_SEAT = 8, 1024
_BOARD, _PRODUCTS, _LINE = BESTS + MOST_SEATS, (TILE_VECTORS + 3) * TILE_ITEMS, 8


class Arrays(NamedTuple):
    screen: Screen
    ranks: Ranks
    chains: Chains
    directions: Directions
    bonus: Floats
    free: NDArray[np.bool_]


def memory_size(n: int, d: int, held: int, capacity: int) -> int:
    """`held` is the most picks that count at once, and `capacity` the most vectors."""
    seats, size = min(MOST_SEATS, n // ITEMS_PER_SEAT + 1), n + capacity + 2 * BLOCK
    return (12 + 2 * seats) * size + seats * _PRODUCTS + (capacity + held) * (d + held) + 64


@jitable_in_place
def lay_out(
    memory: Floats, capacity: int, table: NDArray[Any], held: int, tie_scores: Floats, seat: int
) -> Arrays:
    (n, d), size = table.shape, len(table) + capacity + 2 * BLOCK
    vectors, rest = _cut(memory[_BOARD:], 1, capacity * (d + 1) // 2)
    directions, rest = _cut(rest, held, d)
    triangle, rest = _cut(rest, held, held)
    rows = rest[: 12 * size].reshape((12, size))
    own = rest[12 * size + seat * (2 * size + _PRODUCTS) :]
    integers, lists = rows[9:].view(np.int64), own[: 2 * size].view(np.int64)
    narrow = vectors[0].view(np.float32)[: capacity * d].reshape((capacity, d))
    products = own[2 * size : 2 * size + _PRODUCTS].reshape((TILE_VECTORS + 3, TILE_ITEMS))
    items, blocks = BLOCK * (n // BLOCK + 1), BLOCK * (n // BLOCK**2 + 1)
    return Arrays(
        Screen(table, rows[0], rows[1], rows[2], integers[0, :n], narrow, rows[3], integers[1]),
        Ranks(rows[4, :items], rows[5, :blocks], rows[6], tie_scores),
        Chains(lists[:size], integers[2], lists[size:], products),
        Directions(directions, triangle),
        rows[7],
        rows[8].view(np.bool_)[:n],
    )


@inlined
def _cut(memory: Floats, rows: int, columns: int) -> tuple[Floats, Floats]:
    """Return a matrix that starts on a cache line, and the memory after it."""
    start = -np.int64(memory.ctypes.data) // memory.itemsize % _LINE
    stop = start + rows * columns
    return memory[start:stop].reshape((rows, columns)), memory[stop:]
