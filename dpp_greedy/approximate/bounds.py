"""Upper bounds on the items' residuals that cost far less than the residuals do.

For any vector w, item i's residual is at most K_ii − 2 wᵀ K_Xi + wᵀ K_X w, with equality at
w = K_X⁻¹ K_Xi. The bounds differ in their choice of w.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.approximate.gpu import largest_squares, weighted_sums
from dpp_greedy.approximate.methods import ApproximateMethod
from submodular.core.kernels import CallableKernel, Kernel
from submodular.core.kernels.gpu import GpuKernel
from submodular.core.kernels.pairs import pair_buffer, products
from submodular.core.native.compiling import jit, jit_in_place

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]

_TILE_ENTRIES, _TILE_ROWS = 2**19, 128
# The parts' means are taken over so many of the items.
_MEAN_SAMPLE = 1280


def partition_bounds(
    kernel: Kernel,
    picks: Indices,
    method: ApproximateMethod,
    rng: np.random.Generator,
    items: Indices,
) -> Floats:
    """Deal `items` into random parts, and take for w the solution for each part's mean.

    This is the residual to first order around that mean, from one solve for each part.
    """
    count = min(method.partitions, len(items))
    ranks = rng.permutation(len(items))
    part = ranks % count

    sample = np.flatnonzero(ranks < max(count, _MEAN_SAMPLE))
    sample = sample[part[sample].argsort(kind="stable")]
    sizes = np.bincount(part[sample])
    with np.errstate(invalid="ignore"):  # Entries that are not finite are refused later.
        sums = np.add.reduceat(kernel.block(picks, items[sample]), sizes.cumsum() - sizes, axis=1)
    means = np.ascontiguousarray((sums / sizes).T)

    solutions, energies = conjugate_gradients(
        kernel.block(picks, picks), means, method.cg_steps, method.cg_tolerance
    )
    weights = np.ascontiguousarray(-2 * solutions.T)
    bounds = kernel.base_diagonal[items] + kernel.ridge + energies[part]
    if isinstance(kernel, GpuKernel):
        with np.errstate(invalid="ignore"):
            return bounds + weighted_sums(kernel, picks, items, weights, part)
    for rows, columns, tile in _tiles(kernel, picks, items):
        _add_weighted(tile, weights[rows], part[columns], bounds[columns])
    return bounds


def pair_bounds(kernel: Kernel, picks: Indices, items: Indices) -> Floats:
    """Return each item's least residual after just one of `picks`, which exposes near copies."""
    scales = (kernel.base_diagonal[picks] + kernel.ridge) ** -0.5
    if isinstance(kernel, GpuKernel):
        explained = largest_squares(kernel, picks, items, scales)
    else:
        explained = np.zeros(len(items))
        for rows, columns, tile in _tiles(kernel, picks, items):
            _raise_to_squares(tile, scales[rows], explained[columns])
    return kernel.base_diagonal[items] + kernel.ridge - explained


@jit
def conjugate_gradients(matrix: Any, targets: Any, steps: int, tolerance: float) -> Any:
    """Solve `matrix @ w = target` for each row of `targets`, scaling by the diagonal.

    Returns the solutions as rows, and each one's wᵀ matrix w.
    """
    count, size = targets.shape
    rows, systems = np.arange(size), np.arange(count)
    solutions, directions = np.zeros((count, size)), np.zeros((count, size))
    remainders, images = targets.copy(), pair_buffer(count, size)
    squares, goals, scales = np.zeros(count), np.zeros(count), np.empty(size)
    for i in rows:
        scales[i] = 1 / matrix[i, i]
    for step in range(steps):
        unfinished = False
        for s in systems:
            square = 0.0
            for i in range(size):
                square += remainders[s, i] * scales[i] * remainders[s, i]
            if step == 0:
                goals[s] = tolerance**2 * square
            share = square / squares[s] if squares[s] > 0 else 0.0
            for i in range(size):
                directions[s, i] = scales[i] * remainders[s, i] + share * directions[s, i]
            squares[s] = square
            unfinished |= square > goals[s]
        if not unfinished:
            break
        products(matrix, rows, directions, systems, size, images)
        for s in systems:
            curvature = 0.0
            for i in range(size):
                curvature += directions[s, i] * images[s, i]
            if squares[s] > goals[s] and curvature > 0:
                length = squares[s] / curvature
                for i in range(size):
                    solutions[s, i] += length * directions[s, i]
                    remainders[s, i] -= length * images[s, i]
    products(matrix, rows, solutions, systems, size, images)
    energies = np.zeros(count)
    for s in systems:
        for i in range(size):
            energies[s] += solutions[s, i] * images[s, i]
    return solutions, energies


def _tiles(kernel: Kernel, rows: Indices, columns: Indices) -> Iterator[tuple[slice, slice, Any]]:
    """Yield a block of the kernel in pieces that fit in the cache, with each one's place."""
    # A callback computes a whole row, however little of it is wanted.
    height = 1 if isinstance(kernel, CallableKernel) else min(len(rows), _TILE_ROWS)
    width = kernel.n if height == 1 else _TILE_ENTRIES // height
    for top in range(0, len(rows), height):
        for left in range(0, len(columns), width):
            down, across = slice(top, top + height), slice(left, left + width)
            yield down, across, kernel.block(rows[down], columns[across])


@jit_in_place
def _add_weighted(tile: Any, weights: Any, part: Any, totals: Any) -> None:
    for j in range(len(tile)):
        for i in range(len(totals)):
            totals[i] += weights[j, np.uint64(part[i])] * tile[j, i]


@jit_in_place
def _raise_to_squares(tile: Any, scales: Any, largest: Any) -> None:
    for j in range(len(tile)):
        for i in range(len(largest)):
            square = (scales[j] * tile[j, i]) ** 2
            largest[i] = square if square > largest[i] else largest[i]
