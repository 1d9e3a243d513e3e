"""Products with the caller's matrix when it is not sparse, and what they cost.

Dense matrices and distance kernels avoid BLAS, whose rounding depends on its number of threads.
"""

from functools import partial

import numpy as np

from dpp_greedy.determinants.bands import DaskKernel
from dpp_greedy.determinants.chebyshev import Block, Product
from dpp_greedy.determinants.inputs import BlackBox, Source, feature_count
from dpp_greedy.determinants.stored import add_product, stored_product
from submodular.core.checks.arrays import is_sparse, read_only
from submodular.core.kernels import CallableKernel, Kernel, MatrixKernel
from submodular.core.kernels.features import DistanceKernel, ProductKernel
from submodular.core.kernels.gpu import GpuMatrixKernel
from submodular.core.native.threads import map_ranges

# A patch of a kernel is computed and used while it is in the cache.
_PATCH = 480
_TURNING_COST = 64  # Of transposing an entry, in multiply-adds.
ROUND_TRIP_COST = 2e7


def product_with(source: Source) -> Product:
    """Return the function that multiplies a block by a matrix that is not sparse."""
    if isinstance(source, MatrixKernel) and source.quality is None and not source.ridge:
        return partial(stored_product, source.entries()[0])
    if isinstance(source, MatrixKernel | DistanceKernel):
        return partial(_patchwise_product, source)
    return source.__matmul__


def product_costs(source: Source) -> tuple[float, float]:
    """Return the cost of a product for each block, and for each vector in it."""
    n = source.n
    if isinstance(source, BlackBox):
        return 0.0, 4.0 * n
    if isinstance(source, DaskKernel):
        per_entry = 0.015 if source.stored == n * n else 0.5
        return ROUND_TRIP_COST + 0.25 * source.stored, per_entry * source.stored + 50 * n
    if isinstance(source, ProductKernel) and is_sparse(source.X):
        return 2.0 * source.X.nnz, source.X.nnz + 10.0 * n
    if (d := feature_count(source)) is not None:
        return 2.0 * n * d, 0.05 * n * d + 10 * n
    if isinstance(source, CallableKernel):
        entry = 5 + 2e4 / max(n, 1)
    elif isinstance(source, MatrixKernel | GpuMatrixKernel):
        entry = 0.25
    else:
        entry = 0.3 + 0.008 * source.entry_cost
    return entry * n * n, 0.015 * n * n + 10 * n


def _patchwise_product(kernel: Kernel, block: Block) -> Block:
    """Pair the spans off in rounds, so that no two threads add to the same rows."""
    items, image = np.arange(kernel.n), np.zeros(block.shape)
    spans = [slice(left, left + _PATCH) for left in range(0, kernel.n, _PATCH)]
    vectors = [read_only(block[span].T) for span in spans]
    turns = kernel.entry_cost > _TURNING_COST

    def add_patches(pairs: list[tuple[int, int]], start: int, stop: int) -> None:
        for i, j in pairs[start:stop]:
            rows, columns = items[spans[i]], items[spans[j]]
            patch = read_only(kernel.block(rows, columns))
            add_product(patch, vectors[j], image[spans[i]])
            if i != j:
                mirror = patch.T if turns else kernel.block(columns, rows)
                add_product(read_only(mirror), vectors[i], image[spans[j]])

    count, work = len(spans), kernel.n * _PATCH * (kernel.entry_cost + block.shape[1])
    for total in range(count):
        pairs = [(i, j) for i in range(count) if i <= (j := (total - i) % count)]
        map_ranges(partial(add_patches, pairs), len(pairs), work)
    return image
