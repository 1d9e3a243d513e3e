"""A CSR array on the host."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from dpp_greedy.determinants.estimate import singular
from dpp_greedy.determinants.matrices.base import Matrix, Plan
from dpp_greedy.determinants.matrices.dense import (
    factorise_array,
    factorising_cost,
    positive_diagonal,
)
from dpp_greedy.determinants.matrices.sparse_plan import SparsePlan
from dpp_greedy.determinants.operators import CHUNK, EPS, LANES, Floats, Operator, sparse_costs
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.pairs import aligned_empty
from submodular.core.kernels.rows import READ_COST, SparseRows, sparse_rows
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.lanes import load_row, multiply_add, store_row, zero_lanes
from submodular.core.native.threads import map_ranges

_MOST_ROWS_AS_DENSE = 200


class SparseMatrix(Matrix):
    """A sparse kernel, with its ridge and qualities folded into `csr`."""

    is_sparse = True

    def __init__(self, kernel: Kernel, name: str) -> None:
        from scipy.sparse import diags_array, eye_array

        super().__init__(name, kernel.n, kernel.precision)
        self.csr, self.diagonal = kernel.matrix, positive_diagonal(kernel, name)
        if kernel.ridge:
            self.csr = self.csr + kernel.ridge * eye_array(self.n)
        if kernel.quality is not None:
            weights = diags_array(kernel.quality)
            self.csr = (weights @ self.csr @ weights).tocsr().sorted_indices()
        self.costs = sparse_costs(self.n, self.csr.nnz)

    @property
    def least_memory(self) -> float:
        """Two blocks, and its entries in float32."""
        return 12.5 * LANES * self.n + 4 * self.csr.nnz

    def product(self, block: Floats) -> Floats:
        return self.csr @ block

    def new_operator(self, scale: Floats) -> Operator:
        return SparseOperator(self.name, sparse_rows(self.csr), scale)

    def survey(self, operator: Operator, scale: Floats, centres: Array) -> None:
        spreads, squares = np.empty(self.n), np.empty(self.n)
        task = partial(_measure_rows, sparse_rows(self.csr), scale, spreads, squares)
        map_ranges(task, self.n, READ_COST * self.csr.nnz)
        operator.traces += (squares.sum(),)
        spreads /= self.diagonal
        if operator.use_rows(centres, spreads, self.precision):
            self._use_weak_dominance(operator, 2 - spreads)

    def _use_weak_dominance(self, operator: Operator, slack: Floats) -> None:
        """A weakly dominant matrix is definite if each connected part has a strict row."""
        from scipy.sparse.csgraph import connected_components

        # Links too weak to survive rounding connect nothing.
        links, diagonal, rounding = abs(self.csr), self.diagonal, 8 * self.precision
        links.data[links.data <= 1000 * rounding * diagonal[links.indices]] = 0
        links.eliminate_zeros()
        part_of = connected_components(links, connection="strong")[1]
        margins = np.bincount(part_of, slack * diagonal) / np.bincount(part_of, diagonal)
        if margins.min() > 1000 * rounding:
            operator.low = 32 * EPS
            return
        weakest = (part_of == margins.argmin()).astype(np.float64)
        if weakest @ (self.csr @ weakest) <= rounding / 8 * (weakest @ diagonal):
            raise singular(self.name, "the rows of a connected part of it sum to 0")

    def _plan(self) -> Plan:
        if self.n > _MOST_ROWS_AS_DENSE:
            return SparsePlan(self.csr, len(self.shifts), self.log_dets)
        run = partial(factorise_array, self.csr.toarray(), self.name, self.precision, self.shifts)
        return Plan(factorising_cost(self.n, self.shifts), 0.0, run)


class SparseOperator(Operator):
    """B = S A S for a CSR matrix A and a diagonal S, with the product fused into the update."""

    is_sparse = True

    def __init__(self, name: str, rows: SparseRows, scale: Floats) -> None:
        super().__init__(name, len(scale), *sparse_costs(len(scale), len(rows.nonzeros)))
        self.width = LANES
        self._rows, self._scale = rows, scale
        self._values: dict[DTypeLike, Array] = {}

    def load(self, probes: Array, narrow: bool) -> tuple[Array, Array]:
        """Spare columns repeat the first probe, since the compiled step has fixed widths."""
        count = probes.shape[1]
        shape, dtype = (self.n, 1 if count == 1 else LANES), np.float32 if narrow else np.float64
        current, zeros = aligned_empty(*shape, dtype), aligned_empty(*shape, dtype)

        def fill(start: int, stop: int) -> None:
            current[start:stop, :count] = probes[start:stop]
            current[start:stop, count:], zeros[start:stop] = probes[start:stop, :1], 0

        map_ranges(fill, self.n, READ_COST * current.size)
        return current, zeros

    def advance(self, current: Array, target: Array, weights: Array) -> Floats:
        dtype, width = current.dtype, current.shape[1]
        rows, chunks = self._rows, -(-self.n // CHUNK)
        work = READ_COST * len(rows.nonzeros)
        if dtype not in self._values:
            values = self._values[dtype] = np.empty(len(rows.nonzeros), dtype)
            map_ranges(partial(_scale_entries, rows, self._scale, values), self.n, work)
        sums = np.empty((2 * chunks, width), dtype)
        arguments = current, target, weights.astype(dtype), sums, (0,) * width
        task = partial(_sparse_step, self._values[dtype], *rows[1:], *arguments)
        map_ranges(task, chunks, work)
        return sums.reshape(chunks, 2, width).sum(axis=0, dtype=np.float64)


@jit_in_place
def _measure_rows(
    rows: SparseRows, scale: Floats, spreads: Floats, squares: Floats, start: int, stop: int
) -> None:
    """Sum |A_ij| and B_ij² over each row."""
    nonzeros, column_of, row_start = rows
    for row in range(start, stop):
        spread = square = 0.0
        for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
            value = nonzeros[entry] * scale[row] * scale[np.uint64(column_of[entry])]
            spread += abs(nonzeros[entry])
            square += value * value
        spreads[row], squares[row] = spread, square


@jit_in_place
def _scale_entries(rows: SparseRows, scale: Floats, values: Array, start: int, stop: int) -> None:
    nonzeros, column_of, row_start = rows
    for row in range(start, stop):
        for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
            values[entry] = nonzeros[entry] * scale[row] * scale[np.uint64(column_of[entry])]


@jit_in_place
def _sparse_step(
    values: Array,
    column_of: Array,
    row_start: Array,
    current: Array,
    target: Array,
    weights: Array,
    sums: Array,
    width: tuple[int, ...],
    first: int,
    last: int,
) -> None:
    zero = zero_lanes(current, width)
    of_image, of_own = load_row(weights, 0, zero), load_row(weights, 1, zero)
    of_target = load_row(weights, 2, zero)
    for chunk in range(first, last):
        squares = crosses = zero
        for row in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(current))):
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
