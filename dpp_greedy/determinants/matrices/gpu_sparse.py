"""A sparse matrix on the GPU, and the passes over its entries."""

import math
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from dpp_greedy.determinants.cholesky import PANEL, dense_cholesky, dense_cost
from dpp_greedy.determinants.estimate import singular
from dpp_greedy.determinants.gpu_operators import GpuOperator, advance_block
from dpp_greedy.determinants.matrices.base import Matrix, Plan
from dpp_greedy.determinants.operators import EPS, LANES, Operator, sparse_costs
from submodular.core.gpu.runtime import cupy, refuse_on_gpu, running_on
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.checks import entry_slack, sparse_fault


class GpuSparseMatrix(Matrix):
    """A square CSR matrix in canonical form, from SciPy's or CuPy's, on the current device.

    Its arrays may be the caller's, and are only read. Its factorisation is the dense one.
    """

    is_sparse = True
    remedy = Matrix.remedy + ", or pass device='cpu', which alone has a sparse factorisation"

    def __init__(self, csr: Array, name: str, precision: float) -> None:
        super().__init__(name, int(csr.shape[0]), precision)
        if self.n >= 2**31:
            refuse_on_gpu(f"a sparse matrix of {self.n:,} rows")
        self.xp = cp = cupy()
        self.values = cp.ascontiguousarray(cp.asarray(csr.data), np.float64)
        self.column_of = cp.ascontiguousarray(cp.asarray(csr.indices), np.int32)
        self.row_start = cp.ascontiguousarray(cp.asarray(csr.indptr), np.int64)
        self.device, self.costs = cp.cuda.Device(), sparse_costs(self.n, len(self.values))
        places = cp.arange(len(self.values))
        self.row_of = cp.searchsorted(self.row_start[1:], places, side="right").astype(np.int32)
        self.diagonal = self._row_sums(cp.where(self.row_of == self.column_of, self.values, 0))

    @property
    def least_memory(self) -> float:
        return 10.0 * LANES * self.n + 20 * len(self.values)

    def is_sound(self, csr: Array) -> bool:
        """Say whether the diagonal is positive, and every entry passes the host's checks."""
        diagonal = self.diagonal
        if not (self.n and bool(((diagonal > 0) & (diagonal < math.inf)).all())):
            return not self.n
        roots = self.xp.sqrt(diagonal + self.precision * diagonal.max())
        return sparse_fault(csr.astype(np.float64), roots, entry_slack(self)) is None

    def scope(self) -> AbstractContextManager[None]:
        return running_on(self.device)

    def product(self, block: Array) -> Array:
        refuse_on_gpu("a sparse matrix paired with an operator")

    def new_operator(self, scale: Array) -> Operator:
        return _GpuSparseOperator(self, scale)

    def survey(self, operator: Operator, scale: Array, centres: Array) -> None:
        """Weak dominance is used only if each row but the first is linked to an earlier one."""
        rows, columns, diagonal = self.row_of, self.column_of, self.diagonal
        sizes, rounding = abs(self.values), 8 * self.precision
        spreads = self._row_sums(sizes / diagonal[rows])
        operator.traces += (float((self.scaled(scale) ** 2).sum()),)
        if operator.use_rows(centres, spreads, self.precision):
            trace = float(diagonal.sum())
            margin = float(((2 - spreads) * diagonal).sum()) / trace
            is_link = sizes > 1000 * rounding * np.maximum(diagonal[rows], diagonal[columns])
            links = self._row_sums((is_link & (columns < rows)).astype(np.float64))
            if int((links > 0).sum()) == self.n - 1 and margin > 1000 * rounding:
                operator.low = 32 * EPS
            elif float(self.values.sum()) <= rounding / 8 * trace < math.inf:
                raise singular(self.name, "its rows sum to 0")

    def scaled(self, scale: Array) -> Array:
        """Return the entries of S A S."""
        return self.values * scale[self.row_of] * scale[self.column_of]

    def _row_sums(self, values: Array) -> Array:
        """Add up a number for each entry. `bincount` would do so in no fixed order."""
        cp = self.xp
        sums, weights = cp.zeros((self.n, 1)), cp.asarray([[1.0], [0.0], [0.0]])
        if len(values):
            advance_block((values, self.column_of, self.row_start, None), sums + 1, sums, weights)
        return sums.ravel()

    def _plan(self) -> Plan:
        memory = 4.0 * self.n**2 + 32.0 * self.n * min(self.n, PANEL)
        run = partial(self.log_dets, partial(dense_cholesky, self.xp, self._columns), self.n)
        return Plan(dense_cost(self.n) * len(self.shifts), memory, run)

    def _columns(self, start: int, stop: int) -> Array:
        span = slice(int(self.row_start[start]), int(self.row_start[stop]))
        block = self.xp.zeros((stop - start, self.n))
        block[self.row_of[span] - start, self.column_of[span]] = self.values[span]
        return self.xp.ascontiguousarray(block[:, start:]).T


class _GpuSparseOperator(GpuOperator):
    """B = S A S for a diagonal S, with the product fused into the update."""

    is_sparse = True

    def __init__(self, matrix: GpuSparseMatrix, scale: Array) -> None:
        super().__init__(matrix.name, matrix.n, *matrix.costs)
        self.width, self._matrix, self._scale = LANES, matrix, scale
        self._values: dict[DTypeLike, Array] = {}

    def advance(self, current: Array, target: Array, weights: Array) -> Array:
        matrix, dtype = self._matrix, current.dtype
        if dtype not in self._values:
            self._values[dtype] = matrix.scaled(self._scale).astype(dtype, copy=False)
        entries = self._values[dtype], matrix.column_of, matrix.row_start, None
        return advance_block(entries, current, target, weights)
