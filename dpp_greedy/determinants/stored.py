"""Products with stored entries. They avoid BLAS, whose rounding depends on how work is split."""

from typing import Any

import numpy as np

from dpp_greedy.determinants.chebyshev import Block
from submodular.core.checks.arrays import read_only
from submodular.core.kernels.pairs import pair_buffer, products
from submodular.core.kernels.rows import READ_COST
from submodular.core.native.compiling import jit
from submodular.core.native.threads import map_ranges


def stored_product(table: Any, block: Block) -> Block:
    """Return `table @ block`, for a table from `compiled_view`."""
    vectors, image = read_only(block.T), np.zeros((len(table), block.shape[1]))
    work = table.size * (READ_COST + block.shape[1])
    map_ranges(
        lambda start, stop: add_product(table[start:stop], vectors, image[start:stop]),
        len(table),
        work,
    )
    return image


@jit
def add_product(table: Any, vectors: Any, image: Any) -> None:
    """Add `table @ vectors.T` to `image`."""
    rows, count = image.shape
    sums = pair_buffer(count, rows)
    products(table, np.arange(rows), vectors, np.arange(count), table.shape[1], sums)
    for row in range(rows):
        for column in range(count):
            image[row, column] += sums[column, row]
