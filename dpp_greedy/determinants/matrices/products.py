"""Products with a dense kernel, and what they cost.

Stored matrices and distance kernels avoid BLAS, whose rounding depends on its number of threads.
"""

from functools import partial
from typing import cast

import numpy as np

from dpp_greedy.determinants.operators import Floats
from submodular.core.checks.arrays import read_only
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.entries import StoredEntries, fill_entries
from submodular.core.kernels.pairs import pair_buffer, products
from submodular.core.kernels.rows import READ_COST
from submodular.core.native.compiling import jit
from submodular.core.native.threads import map_ranges

# A patch of a kernel is computed and used while it is in the cache.
_PATCH = 480
_TURNING_COST = 64  # Of transposing an entry, in multiply-adds.


def base_product(kernel: Kernel, block: Array) -> Array:
    """Return K @ block, without qualities or a ridge."""
    if kernel.is_cuda or kernel.reads_by_row or kernel.feature_count is not None:
        return kernel.base_product(block)
    if kernel.matrix is not None:
        return stored_product(cast(StoredEntries, kernel.entries()).table, block)
    return _patchwise_product(kernel, block)


def product_costs(kernel: Kernel) -> tuple[float, float]:
    """Return the cost of a product for each block, and for each vector in it."""
    n, d = kernel.n, kernel.feature_count
    if d is not None and kernel.is_sparse:
        return 2.0 * kernel.X.nnz, kernel.X.nnz + 10.0 * n
    if d is not None:
        return 2.0 * n * d, 0.05 * n * d + 10 * n
    if kernel.reads_by_row:
        entry = 5 + 2e4 / max(n, 1)
    else:
        entry = 0.25 if kernel.matrix is not None else 0.3 + 0.008 * kernel.entry_cost
    return entry * n * n, 0.015 * n * n + 10 * n


def stored_product(table: Array, block: Floats) -> Floats:
    """Return `table @ block`, for a table from `compiled_view`."""
    vectors, image = read_only(block.T), np.zeros((len(table), block.shape[1]))
    map_ranges(
        lambda start, stop: _add_product(table[start:stop], vectors, image[start:stop]),
        len(table),
        table.size * (READ_COST + block.shape[1]),
    )
    return image


def _patchwise_product(kernel: Kernel, block: Floats) -> Floats:
    """Pair the spans off in rounds, so that no two threads add to the same rows."""
    items, image, entries = np.arange(kernel.n), np.zeros(block.shape), kernel.entries()
    spans = [slice(left, left + _PATCH) for left in range(0, kernel.n, _PATCH)]
    vectors = [read_only(block[span].T) for span in spans]
    turns = kernel.entry_cost > _TURNING_COST

    def add_patches(pairs: list[tuple[int, int]], start: int, stop: int) -> None:
        for i, j in pairs[start:stop]:
            rows, columns = items[spans[i]], items[spans[j]]
            patch = read_only(fill_entries(entries, rows, columns, 0))
            _add_product(patch, vectors[j], image[spans[i]])
            if i != j:
                mirror = patch.T if turns else fill_entries(entries, columns, rows, 0)
                _add_product(read_only(mirror), vectors[i], image[spans[j]])

    count, work = len(spans), kernel.n * _PATCH * (kernel.entry_cost + block.shape[1])
    for total in range(count):
        pairs = [(i, j) for i in range(count) if i <= (j := (total - i) % count)]
        map_ranges(partial(add_patches, pairs), len(pairs), work)
    return image


@jit
def _add_product(table: Array, vectors: Floats, image: Floats) -> None:
    """Add `table @ vectors.T` to `image`."""
    rows, count = image.shape
    sums = pair_buffer(count, rows)
    products(table, np.arange(rows), vectors, np.arange(count), table.shape[1], sums)
    for row in range(rows):
        for column in range(count):
            image[row, column] += sums[column, row]
