"""The row that is farthest from the mean, with which `spread` begins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.checks.arrays import to_host
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix, squared_distances
from submodular.core.kernels.rows import READ_COST
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.engine import either
from submodular.core.native.simd import widen
from submodular.core.native.threads import map_ranges

# Calls a function with each block's first index and the kernel on its rows, in the rows' order.
OverBlocks = Callable[[Callable[[int, Kernel], Any]], list[Any]]

_TIE = 1 - 1e-10


def farthest_from_mean(
    over_blocks: OverBlocks, n: int, barred: Integers
) -> tuple[int, float, Floats]:
    """Return that item, leaving out the sorted `barred`, its squared distance, and the mean."""
    mean = np.sum(over_blocks(_total), axis=0) / n
    items, squares = zip(*over_blocks(partial(_farthest, mean, barred)), strict=True)
    best = _first_largest(np.array(squares))
    return items[best], squares[best], mean


def _total(start: int, kernel: Kernel) -> Floats:
    def add_up(first: int, last: int) -> Floats:
        total = np.zeros(kernel.X.shape[1])
        _add_points(kernel.rows[0], kernel.row_scale, first, last, total)
        return total

    def on_arrays() -> Floats:
        return to_host(sum(points.sum(axis=0) for _, points in kernel.feature_blocks()))

    if kernel.is_cuda or kernel.is_sparse:
        return on_arrays()
    work = READ_COST * kernel.X.size
    return either(lambda: np.sum(map_ranges(add_up, kernel.n, work), axis=0), on_arrays, work / 4e9)


def _farthest(mean: Floats, barred: Integers, start: int, kernel: Kernel) -> tuple[int, float]:
    squares = np.empty(kernel.n)

    def compiled() -> None:
        task = partial(_fill_squares, kernel.rows[0], kernel.row_scale, mean, squares)
        map_ranges(task, kernel.n, READ_COST * kernel.X.size)

    def on_arrays() -> None:
        centre = kernel.xp.asarray(mean)
        for span, points in kernel.feature_blocks():
            if kernel.is_sparse:
                squares[span] = (
                    points.multiply(points).sum(axis=1) - 2 * points @ mean + mean @ mean
                )
            else:
                squares[span] = to_host(squared_distances(points, centre[None])[:, 0])

    if kernel.is_cuda or kernel.is_sparse:
        on_arrays()
    else:
        either(compiled, on_arrays, kernel.X.size / 2e8)
    if kernel.profile is None:  # A zero row has no direction, and goes last.
        squares[kernel.base_diagonal == 0] = -1
    squares[barred[slice(*np.searchsorted(barred, [start, start + kernel.n]))] - start] = -2
    best = _first_largest(squares)
    return start + best, squares[best]


def _first_largest(values: Floats) -> int:
    most = values.max()
    return int(np.argmax(values >= min(most, most * _TIE)))


@jit_in_place
def _add_points(rows: Matrix, scale: Floats, start: int, stop: int, total: Floats) -> None:
    for item in range(np.uint64(start), np.uint64(stop)):
        for column in range(len(total)):
            total[column] += scale[item] * widen(rows[item, column])


@jit_in_place
def _fill_squares(
    rows: Matrix, scale: Floats, mean: Floats, squares: Floats, start: int, stop: int
) -> None:
    for item in range(np.uint64(start), np.uint64(stop)):
        square = 0.0
        for column in range(len(mean)):
            square += (scale[item] * widen(rows[item, column]) - mean[column]) ** 2
        squares[item] = square
