"""A dense matrix or a kernel object, on the host or on a GPU."""

from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from dpp_greedy.determinants.band import log_det_rises
from dpp_greedy.determinants.cholesky import PANEL, dense_cholesky, dense_cost, log_dets
from dpp_greedy.determinants.estimate import saying_indefinite, singular
from dpp_greedy.determinants.gpu_operators import GpuOperator
from dpp_greedy.determinants.matrices.base import Matrix, Plan
from dpp_greedy.determinants.matrices.products import base_product, product_costs
from dpp_greedy.determinants.operators import EPS, NO_SHIFT, Floats, Operator
from submodular.core.checks.arrays import is_sparse
from submodular.core.kernels import Kernel, MatrixKernel
from submodular.core.kernels.blocks import Array, widened

# Reducing a matrix to a band costs about as much as this many Cholesky factorisations.
_BAND_COST = 6


class DenseMatrix(Matrix):
    def __init__(self, kernel: Kernel, name: str) -> None:
        super().__init__(name, kernel.n, kernel.precision)
        self.kernel, self.xp, self.costs = kernel, kernel.xp, product_costs(kernel)
        self.is_opaque = kernel.reads_by_row
        if kernel.is_cuda:
            self.device, self.operator_type = kernel.data.device, GpuOperator
        with saying_indefinite():
            kernel.check()
        diagonal, d = positive_diagonal(kernel, name), kernel.feature_count
        if not kernel.ridge and d is not None and d < kernel.n:
            raise singular(name, f"it has {kernel.n} items but only {d} features")
        if kernel.ridge > 4 * kernel.precision * float(kernel.base_diagonal.sum()):
            self.ridged = kernel
        with self.scope():
            self.diagonal = self.xp.asarray(diagonal)
            self._quality = None if kernel.quality is None else self.xp.asarray(kernel.quality)

    def product(self, block: Array) -> Array:
        weights, ridge = self._quality, self.kernel.ridge
        block = block if weights is None else weights[:, None] * block
        image = base_product(self.kernel, block)
        image = image + ridge * block if ridge else image
        return image if weights is None else weights[:, None] * image

    def survey(self, operator: Operator, scale: Array, centres: Array) -> None:
        operator.definite = self.ridged is not None and not self.kernel.is_supplied
        if operator.definite and self.shifts.any():  # Then every row has the same scale.
            operator.low, operator.high = self.kernel.ridge * operator.gain / 2, 2.0 * self.n

    def scope(self) -> AbstractContextManager[None]:
        return self.kernel.on_its_device()

    def _plan(self) -> Plan:
        kernel, n, d = self.kernel, self.n, self.kernel.feature_count
        if d is not None and d < n:
            cost = n * d * (1 + d / 100) + factorising_cost(d, self.shifts)
            return Plan(cost, 24.0 * d * d, partial(self._through_features, d))
        cost = factorising_cost(n, self.shifts)
        if kernel.reads_by_row:
            return Plan(cost + self.costs[0], 13.0 * n * n, self._through_rows)
        memory = 4.0 * n * n + 32.0 * n * min(n, PANEL)
        run = partial(_factorise, kernel, self.name, self.shifts)
        return Plan(cost + 0.015 * kernel.entry_cost * n * n, memory, run)

    def _through_rows(self) -> Floats:
        return factorise_array(self.kernel.block(), self.name, self.kernel.precision, self.shifts)

    def _through_features(self, d: int) -> Floats:
        """Use det(ΦΦᵀ + rI) = r^(n − d) · det(ΦᵀΦ + rI) for an n × d matrix Φ."""
        kernel, gram = self.kernel, self.xp.zeros((d, d))
        for _, points in kernel.feature_blocks():
            # Given one array twice NumPy calls syrk, which can crash OpenBLAS when d is large.
            part = points.T @ (points if d < 8192 else points.copy())
            gram += part.toarray() if is_sparse(part) else part
        values, errors = _factorise(MatrixKernel(gram, ridge=kernel.ridge), self.name, self.shifts)
        rest = (self.n - d) * np.log(kernel.ridge + self.shifts) + quality_term(kernel)
        return np.array([values + rest, errors + 256 * EPS * (abs(rest) + self.n)])


def positive_diagonal(kernel: Kernel, name: str) -> Floats:
    if not (diagonal := kernel.diagonal()).all():
        raise singular(name, f"its diagonal is 0 in row {diagonal.argmin()}")
    return diagonal


def quality_term(kernel: Kernel) -> float:
    """Return what the qualities add to the log det."""
    return 0.0 if kernel.quality is None else 2 * float(np.log(kernel.quality).sum())


def factorising_cost(n: int, shifts: Floats) -> float:
    return dense_cost(n) * min(len(shifts), 1 + _BAND_COST)


def factorise_array(array: Array, name: str, precision: float, shifts: Floats) -> Floats:
    """Check and factorise a matrix that has been written out."""
    with saying_indefinite():
        kernel = MatrixKernel(array, name=name)
    kernel.precision = precision
    return _factorise(DenseMatrix(kernel, name).kernel, name, shifts)


def _factorise(kernel: Kernel, name: str, shifts: Floats) -> Floats:
    columns = partial(_columns, kernel)
    factorise = partial(dense_cholesky, kernel.xp, columns)
    diagonal, term = kernel.base_diagonal + kernel.ridge, quality_term(kernel)

    def at(shifts: Floats) -> Floats:
        values, errors = log_dets(factorise, diagonal, shifts, name, kernel.precision, kernel.n)
        return np.array([values + term, errors + 256 * EPS * abs(term)])

    if len(shifts) <= _BAND_COST or kernel.is_cuda:
        return at(shifts)
    value, error = at(NO_SHIFT)  # It also shows that the matrix is positive definite.
    if (found := log_det_rises(columns, diagonal, shifts)) is None:
        return at(shifts)  # Cholesky's accuracy does not depend on the rows' scales.
    rises, rounding = found
    return np.array([value + rises, error + rounding + 256 * EPS * abs(rises)])


def _columns(kernel: Kernel, start: int, stop: int) -> Array:
    """Return K[start:, start:stop]."""
    xp, own = kernel.xp, slice(start, stop)
    everyone, block = xp.arange(kernel.n), xp.empty((kernel.n - start, stop - start))

    def read(rows: slice, columns: slice) -> Array:
        if kernel.matrix is None or kernel.is_cuda:
            return kernel.base_block(everyone[rows], everyone[columns])
        return widened(kernel.matrix[rows, columns])

    for top in range(start, kernel.n, PANEL):
        rows = slice(top, top + PANEL)
        piece = read(rows, own)
        if kernel.is_supplied:  # The mean, or rounding-sized asymmetry would count in full.
            piece = piece / 2 + read(own, rows).T / 2
        block[top - start : top - start + PANEL] = piece
    return block
