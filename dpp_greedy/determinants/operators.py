"""The block product: the only code that touches the matrix or the probes during an estimate.

Costs are rough nanoseconds. They decide between methods and are never measured, so that a
seed always gives the same result.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.chebyshev import Block, Product
from dpp_greedy.determinants.estimate import outside_bounds
from dpp_greedy.determinants.probes import Probes
from submodular.core.checks.arrays import read_only
from submodular.core.kernels.rows import READ_COST, SparseRows
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.lanes import load_row, multiply_add, store_row, zero_lanes
from submodular.core.native.threads import map_ranges

EPS = float(np.finfo(np.float64).eps)
LANES = 16
# Sums are taken over fixed chunks of rows, so the number of threads cannot change them.
_CHUNK = 128
_CALL_COST = 30_000


class Operator:
    """A symmetric matrix B = gain · product, with log det A = offset + log det B.

    B's diagonal is near 1. Whoever builds it fills in what else is known.

    Attributes
    ----------
    low, high : float
        An interval around B's spectrum. While `low` is 0, B may be singular or indefinite.
    bounds : tuple or None
        The caller's interval for A, if that is where they come from.
    definite : bool
        Whether A's form proves it positive definite, whatever `bounds` claims.
    traces : tuple
        As many of tr B and tr B² as are known.
    radius : float
        A bound on |log det B|.
    offset_error : float
        A bound on the rounding in `offset`.
    noise : float
        The relative rounding error of a product in float64.
    precision : float
        The relative rounding error in A's entries.
    width : int
        How many probes to advance together.
    xp : module
        NumPy or CuPy: whose arrays the blocks, weights and sums are.
    steps_per_check : int
        How many steps may be queued before the host reads their sums.
    """

    low, high, radius = 0.0, math.inf, math.inf
    bounds: tuple[float, float] | None = None
    definite = False
    traces: tuple[float, ...] = ()
    offset, offset_error, gain = 0.0, 0.0, 1.0
    noise = precision = EPS
    product: Product
    xp: Any = np
    steps_per_check, is_sparse = 1, False

    def __init__(self, name: str, n: int, block_cost: float, vector_cost: float) -> None:
        self.name, self.n = name, n
        self.block_cost, self.vector_cost = block_cost + _CALL_COST, vector_cost
        self.width = LANES if self.block_cost < 32 * vector_cost else 4 * LANES

    def cost(self, count: int) -> float:
        """Return the cost of multiplying `count` vectors."""
        return math.ceil(count / self.width) * self.block_cost + count * self.vector_cost

    def outside_interval(self) -> ValueError:
        """Return the error for a spectrum that is seen to leave the interval."""
        if self.bounds is not None:
            return outside_bounds(self.name, self.bounds)
        return ValueError(
            f"{self.name} is singular to within rounding, or its products are not those of one "
            "fixed matrix: its spectrum has left the interval that was found for it"
        )

    def probes(self, rng: np.random.Generator) -> Probes:
        return Probes(rng, self.n)

    def load(self, probes: Block, narrow: bool) -> tuple[Block, Block]:
        """Return the probes as a block, and a block of zeros. `narrow` permits float32."""
        return probes.astype(np.float64, order="C"), np.zeros(probes.shape)

    def advance(self, current: Block, target: Block, weights: Any) -> NDArray[np.float64]:
        """Set `target` to w₀ · B @ current + w₁ · current + w₂ · target, column by column.

        Return each column's products target · target and target · current.
        """
        weights = weights * np.array([[self.gain], [1], [1]])
        return self.combine(self.product(current), current, target, weights)

    def combine(self, image: Block, current: Block, target: Block, weights: Any) -> Any:
        """Like `advance`, with `image` in place of B @ current."""
        # Several rows are laid side by side, so that the inner loop is long enough to vectorise.
        width = current.shape[1]
        weights = np.tile(weights, max(1, _CHUNK // width))
        sums = np.zeros((-(-current.size // (_CHUNK * weights.shape[1])), 2, weights.shape[1]))
        blocks = read_only(image).ravel(), current.ravel(), target.ravel()
        map_ranges(partial(_combine, *blocks, weights, sums), len(sums), READ_COST * current.size)
        return sums.sum(axis=0).reshape(2, -1, width).sum(axis=1)


class SparseOperator(Operator):
    """B = S A S for a CSR matrix A and a diagonal S, with the product fused into the update."""

    is_sparse = True

    def __init__(self, name: str, rows: SparseRows, scale: NDArray[np.float64]) -> None:
        super().__init__(name, len(scale), *sparse_costs(len(scale), len(rows.nonzeros)))
        self.width = LANES
        self._rows, self._scale = rows, scale
        self._values: dict[Any, NDArray[Any]] = {}

    def load(self, probes: Block, narrow: bool) -> tuple[Block, Block]:
        """Spare columns repeat the first probe, since the compiled step has fixed widths."""
        count = probes.shape[1]
        shape, dtype = (self.n, 1 if count == 1 else LANES), np.float32 if narrow else np.float64
        current, zeros = _aligned_zeros(shape, dtype), _aligned_zeros(shape, dtype)

        def fill(start: int, stop: int) -> None:
            current[start:stop, :count] = probes[start:stop]
            current[start:stop, count:] = probes[start:stop, :1]

        map_ranges(fill, self.n, READ_COST * current.size)
        return current, zeros

    def advance(self, current: Block, target: Block, weights: Any) -> NDArray[np.float64]:
        dtype, width = current.dtype, current.shape[1]
        rows, chunks = self._rows, -(-self.n // _CHUNK)
        work = READ_COST * len(rows.nonzeros)
        if dtype not in self._values:
            values = self._values[dtype] = np.empty(len(rows.nonzeros), dtype)
            map_ranges(partial(_scale_entries, rows, self._scale, values), self.n, work)
        sums = np.empty((2 * chunks, width), dtype)
        arguments = current, target, weights.astype(dtype), sums, (0,) * width
        task = partial(_sparse_step, self._values[dtype], *rows[1:], *arguments)
        map_ranges(task, chunks, work)
        return sums.reshape(chunks, 2, width).sum(axis=0, dtype=np.float64)


def sparse_costs(n: int, entries: int) -> tuple[float, float]:
    """Return the cost of a sparse product for each block, and for each vector in it."""
    return 0.6 * entries, 0.3 * n + 0.01 * entries


def _aligned_zeros(shape: tuple[int, int], dtype: Any) -> Block:
    """Return a block whose rows do not straddle cache lines."""
    size = shape[0] * shape[1]
    buffer = np.zeros(size + 64, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


@jit_in_place
def _combine(
    image: Any, current: Any, target: Any, weights: Any, sums: Any, first: int, last: int
) -> None:
    span = weights.shape[1]
    for chunk in range(first, last):
        squares, crosses = sums[chunk, 0], sums[chunk, 1]
        for at in range(chunk * _CHUNK * span, min((chunk + 1) * _CHUNK * span, len(image)), span):
            mapped, own, new = (
                image[at : at + span],
                current[at : at + span],
                target[at : at + span],
            )
            for j in range(len(own)):
                value = weights[0, j] * mapped[j] + weights[1, j] * own[j] + weights[2, j] * new[j]
                new[j] = value
                squares[j] += value * value
                crosses[j] += value * own[j]


@jit_in_place
def _scale_entries(rows: SparseRows, scale: Any, values: Any, start: int, stop: int) -> None:
    nonzeros, column_of, row_start = rows
    for row in range(start, stop):
        for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
            values[entry] = nonzeros[entry] * scale[row] * scale[np.uint64(column_of[entry])]


@jit_in_place
def _sparse_step(
    values: Any,
    column_of: Any,
    row_start: Any,
    current: Any,
    target: Any,
    weights: Any,
    sums: Any,
    width: Any,
    first: int,
    last: int,
) -> None:
    zero = zero_lanes(current, width)
    of_image, of_own = load_row(weights, 0, zero), load_row(weights, 1, zero)
    of_target = load_row(weights, 2, zero)
    for chunk in range(first, last):
        squares = crosses = zero
        for row in range(chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(current))):
            image = zero
            # Unsigned, or each read would test for a negative index.
            for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
                neighbour = load_row(current, column_of[entry], zero)
                image = multiply_add(values[entry], neighbour, image)
            own = load_row(current, row, zero)
            new = multiply_add(of_target, load_row(target, row, zero), zero)
            new = multiply_add(of_image, image, multiply_add(of_own, own, new))
            store_row(target, row, new)
            squares, crosses = multiply_add(new, new, squares), multiply_add(new, own, crosses)
        store_row(sums, 2 * chunk, squares)
        store_row(sums, 2 * chunk + 1, crosses)
