"""A sparse matrix on the GPU, and the passes over its entries."""

import math
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from dpp_greedy.determinants.cholesky import PANEL, dense_cholesky, dense_cost
from dpp_greedy.determinants.estimate import singular
from dpp_greedy.determinants.gpu_operators import GpuOperator, advance_block
from dpp_greedy.determinants.matrices.base import Matrix, Plan
from dpp_greedy.determinants.operators import EPS, LANES, Operator, sparse_costs
from submodular.core.gpu.launching import Routine
from submodular.core.gpu.runtime import cupy, refuse_on_gpu, running_on
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.checks import entry_slack

_SOURCE = Path(__file__).with_suffix(".cu")
_read_diagonal = Routine(_SOURCE, "read_diagonal")
_check_entries = Routine(_SOURCE, "check_entries")
_survey_rows = Routine(_SOURCE, "survey_rows")
_scale_entries = Routine(_SOURCE, "scale_entries", ("double", "float"))
_write_rows = Routine(_SOURCE, "write_rows")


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
        self.diagonal = cp.empty(self.n)
        self.launch(_read_diagonal, self.diagonal)

    @property
    def least_memory(self) -> float:
        return 10.0 * LANES * self.n + 4 * len(self.values)

    def is_sound(self) -> bool:
        """Say whether the diagonal is positive, and every entry passes the host's checks."""
        cp, diagonal = self.xp, self.diagonal
        if not self.n:
            return True
        roots = cp.sqrt(diagonal + self.precision * diagonal.max())
        is_sound = cp.empty(self.n, np.bool_)
        self.launch(_check_entries, roots, entry_slack(self), is_sound)
        return bool((is_sound & (diagonal > 0) & cp.isfinite(diagonal)).all())

    def scope(self) -> AbstractContextManager[None]:
        return running_on(self.device)

    def product(self, block: Array) -> Array:
        refuse_on_gpu("a sparse matrix paired with an operator")

    def new_operator(self, scale: Array) -> Operator:
        return _GpuSparseOperator(self, scale)

    def survey(self, operator: Operator, scale: Array, centres: Array) -> None:
        """Weak dominance is used only if each row but the first is linked to an earlier one."""
        cp, n, diagonal, rounding = self.xp, self.n, self.diagonal, 8 * self.precision
        spreads, squares, is_linked = cp.empty(n), cp.empty(n), cp.empty(n, np.bool_)
        self.launch(_survey_rows, diagonal, scale, 1000 * rounding, spreads, squares, is_linked)
        operator.traces += (float(squares.sum()),)
        if operator.use_rows(centres, spreads, self.precision):
            trace = float(diagonal.sum())
            margin = float(((2 - spreads) * diagonal).sum()) / trace
            if int(is_linked.sum()) == n - 1 and margin > 1000 * rounding:
                operator.low = 32 * EPS
            elif float(self.values.sum()) <= rounding / 8 * trace < math.inf:
                raise singular(self.name, "its rows sum to 0")

    def launch(self, routine: Routine, *arguments: object) -> None:
        routine.for_each(self.n, self.values, self.column_of, self.row_start, self.n, *arguments)

    def _plan(self) -> Plan:
        memory = 4.0 * self.n**2 + 32.0 * self.n * min(self.n, PANEL)
        run = partial(self.log_dets, partial(dense_cholesky, self.xp, self._columns), self.n)
        return Plan(dense_cost(self.n) * len(self.shifts), memory, run)

    def _columns(self, start: int, stop: int) -> Array:
        rows = self.xp.zeros((stop - start, self.n - start))
        self.launch(_write_rows, start, stop - start, rows)
        return rows.T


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
            self._values[dtype] = self.xp.empty(len(matrix.values), dtype)
            matrix.launch(_scale_entries, self._scale, self._values[dtype])
        entries = self._values[dtype], matrix.column_of, matrix.row_start, None
        return advance_block(entries, current, target, weights)
