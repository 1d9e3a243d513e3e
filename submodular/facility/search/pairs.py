"""A block of rows and a set of points, in place of a kernel's `Rows`.

Each method sets `out[j, i]` for row `others[j]` of the block and point i. `items` counts off
all the points.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.entries import DistanceEntries
from submodular.core.kernels.pairs import (
    float32_products,
    float32_squared_distances,
    products,
    squared_distances,
)
from submodular.core.kernels.rows import SparseRows
from submodular.core.native.compiling import compiled_methods, inlined, jit, jitable_in_place

# So many rows of a block stay in the second-level cache while all the points go by.
_ROWS_PER_PASS = 128


@compiled_methods
class NarrowPairs(NamedTuple):
    points: NDArray[np.float32]
    block: NDArray[np.float32]

    def inner_products(self, items: Any, others: Any, out: Any) -> None:
        float32_products(self.points, items, self.block, others, self.block.shape[1], out)

    def distances_to(self, items: Any, _: Any, others: Any, out: Any) -> None:
        float32_squared_distances(self.points, items, self.block, others, self.block.shape[1], out)


@compiled_methods
class WidePairs(NamedTuple):
    points: NDArray[np.float64]
    block: NDArray[np.float64]

    def inner_products(self, items: Any, others: Any, out: Any) -> None:
        products(self.points, items, self.block, others, self.block.shape[1], out)

    def distances_to(self, items: Any, _: Any, others: Any, out: Any) -> None:
        squared_distances(self.points, items, self.block, others, self.block.shape[1], out)


@compiled_methods
class ThinPairs(NamedTuple):
    """With few columns, vectors run across the points and take four columns in each pass."""

    columns: NDArray[np.float64]  # (a multiple of 4, points)
    block: NDArray[np.float64]

    def inner_products(self, items: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            sums, row = out[j], self.block[others[j]]
            for first in range(0, len(self.columns), 4):
                a, b, c, d = row[first], row[first + 1], row[first + 2], row[first + 3]
                t, u, v, w = _four_rows(self.columns, first)
                for i in range(len(items)):
                    sums[i] = (
                        (sums[i] if first else 0.0) + a * t[i] + b * u[i] + c * v[i] + d * w[i]
                    )

    def distances_to(self, items: Any, _: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            sums, row = out[j], self.block[others[j]]
            for first in range(0, len(self.columns), 4):
                a, b, c, d = row[first], row[first + 1], row[first + 2], row[first + 3]
                t, u, v, w = _four_rows(self.columns, first)
                for i in range(len(items)):
                    p, q, r, s = a - t[i], b - u[i], c - v[i], d - w[i]
                    sums[i] = (sums[i] if first else 0.0) + p * p + q * q + r * r + s * s


@compiled_methods
class KnownPairs(NamedTuple):
    """Negated squared distances that have been computed already, in one row."""

    closeness: NDArray[np.float64]

    def distances_to(self, items: Any, _: Any, others: Any, out: Any) -> None:
        for i in range(len(items)):
            out[0, i] = -self.closeness[i]


@compiled_methods
class SparsePairs(NamedTuple):
    """The points are indexed by column, so only pairs that share a column cost a product."""

    points: SparseRows
    points_by_column: SparseRows
    point_norms: NDArray[np.float64]
    block: SparseRows

    def inner_products(self, items: Any, others: Any, out: Any) -> None:
        values, point_of, column_start = self.points_by_column
        for j in range(len(others)):
            totals = out[j]
            for i in range(len(items)):
                totals[i] = 0.0
            for entry in range(
                self.block.row_start[others[j]], self.block.row_start[others[j] + 1]
            ):
                value, column = self.block.nonzeros[entry], self.block.column_of[entry]
                for at in range(
                    np.uint64(column_start[column]), np.uint64(column_start[column + 1])
                ):
                    totals[np.uint32(point_of[at])] += value * values[at]

    def distances_to(self, items: Any, _: Any, others: Any, out: Any) -> None:
        self.inner_products(items, others, out)
        for j in range(len(others)):
            squares, norm = out[j], self.block.squared_norm(others[j])
            for i in range(len(items)):
                both = norm + self.point_norms[i]
                squares[i] = both - 2 * squares[i]
                if squares[i] < 1e-6 * both:  # Cancellation has taken too many digits.
                    squares[i] = _squared_distance(self.block, others[j], self.points, i)


Pairs = NarrowPairs | WidePairs | ThinPairs | SparsePairs


@jit
def fill_products(pairs: Pairs, rows: int, points: int, out: Any) -> None:
    items, others = np.arange(points), np.arange(rows)
    for top in range(0, rows, _ROWS_PER_PASS):
        pairs.inner_products(items, others[top : top + _ROWS_PER_PASS], out[top:])


@jit
def fill_decays(entries: DistanceEntries, rows: int, points: int, out: Any) -> None:
    items, others = np.arange(points), np.arange(rows)
    for top in range(0, rows, _ROWS_PER_PASS):
        entries.fill_block(items, others[top : top + _ROWS_PER_PASS], out[top:])


@jit
def fill_closeness(pairs: Pairs, rows: int, points: int, out: Any) -> None:
    """Write negated squared distances."""
    items, others = np.arange(points), np.arange(rows)
    for top in range(0, rows, _ROWS_PER_PASS):
        pairs.distances_to(items, pairs, others[top : top + _ROWS_PER_PASS], out[top:])
        for row in range(top, min(top + _ROWS_PER_PASS, rows)):
            line = out[row]
            for point in range(points):
                line[point] = -line[point]


@inlined
def _four_rows(matrix: Any, first: int) -> tuple[Any, Any, Any, Any]:
    return matrix[first], matrix[first + 1], matrix[first + 2], matrix[first + 3]


@jitable_in_place
def _squared_distance(left: SparseRows, row: int, right: SparseRows, other: int) -> float:
    total, at, stop = 0.0, right.row_start[other], right.row_start[other + 1]
    for entry in range(left.row_start[row], left.row_start[row + 1]):
        difference = left.nonzeros[entry]
        while at < stop and right.column_of[at] <= left.column_of[entry]:
            if right.column_of[at] == left.column_of[entry]:
                difference -= right.nonzeros[at]
            else:
                total += right.nonzeros[at] ** 2
            at += 1
        total += difference**2
    for rest in range(at, stop):
        total += right.nonzeros[rest] ** 2
    return total
