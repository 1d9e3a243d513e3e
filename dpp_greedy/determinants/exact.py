"""Choose a factorisation, and say what it costs."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.bands import DaskKernel, workers_memory
from dpp_greedy.determinants.factorisations import dense_cholesky, judge
from dpp_greedy.determinants.inputs import BlackBox, Source, read_matrix, sparse_matrix
from dpp_greedy.determinants.operators import EPS
from dpp_greedy.determinants.products import ROUND_TRIP_COST, product_costs
from dpp_greedy.determinants.sparse.plan import SparsePlan
from dpp_greedy.determinants.tiles import tiled_cholesky
from submodular.core.checks.arrays import is_sparse
from submodular.core.kernels import CallableKernel, Kernel, MatrixKernel
from submodular.core.kernels.features import ProductKernel
from submodular.core.memory import fits_in_memory, require_memory

_COLUMNS_PER_PRODUCT = 256
_SMALL_SPARSE = 200


class DensePlan(NamedTuple):
    cost: float  # In the rough nanoseconds of `operators`.
    memory: float
    run: Callable[[], tuple[float, float]]


class Exact:
    """The cheapest factorisation of one matrix."""

    def __init__(self, source: Source, name: str) -> None:
        self.source, self.name = source, name
        self.matvecs = source.n if isinstance(source, BlackBox) else 0
        self.plan = _plan(source, name)

    def cost(self, limit: float) -> float:
        """Return the cost or a lower bound above `limit`, and infinity if it is not practical."""
        plan = self.plan
        while plan.cost <= limit:
            if not self._fits() or (
                isinstance(self.source, BlackBox) and self.source.may_be_remote
            ):
                return math.inf
            if isinstance(plan, DensePlan) or plan.is_complete:
                break
            plan.step()
        return plan.cost

    def run(self) -> tuple[float, float]:
        """Return log det and its rounding error."""
        plan, source = self.plan, self.source
        what, remedy = f"factorising {self.name}", "use method='auto' or 'lanczos' to estimate"
        while isinstance(plan, SparsePlan) and not plan.is_complete:
            require_memory(plan.memory, f"even a part of {what}", remedy)
            plan.step()
        if not isinstance(source, DaskKernel):
            require_memory(plan.memory, what, remedy)
        elif not self._fits():
            raise MemoryError(
                f"{what} needs {plan.memory / 1e9:,.1f} GB of memory, but the workers have "
                f"only {workers_memory() / 1e9:,.1f} GB; {remedy}"
            )
        if isinstance(plan, DensePlan):
            return plan.run()
        assert isinstance(source, MatrixKernel)
        row_length = np.diff(source.matrix.indptr).max()
        return judge(plan.factorise, source.base_diagonal, self.name, source.precision, row_length)

    def _fits(self) -> bool:
        if isinstance(self.source, DaskKernel):
            return self.plan.memory <= workers_memory()
        return fits_in_memory(self.plan.memory)


def _plan(source: Any, name: str) -> DensePlan | SparsePlan:
    n = source.n
    if sparse_matrix(source) is not None and n > _SMALL_SPARSE:
        return SparsePlan(source.matrix, source.base_diagonal)
    if isinstance(source, DaskKernel):
        factorise = functools.partial(tiled_cholesky, source)
        return DensePlan(
            2 * dense_cost(n) + 40.0 * n * n + 4 * ROUND_TRIP_COST,
            8.0 * (source.stored + 2 * n * n),  # Dask keeps to 60% of its memory.
            lambda: judge(factorise, source.base_diagonal, name, source.precision, n),
        )
    if isinstance(source, ProductKernel) and (d := source.X.shape[1]) < n:
        return DensePlan(gram_cost(n, d), 24.0 * d * d, lambda: _through_features(source, name))
    if isinstance(source, BlackBox | CallableKernel):
        block_cost, vector_cost = product_costs(source)
        cost = dense_cost(n) + block_cost + isinstance(source, BlackBox) * n * vector_cost
        return DensePlan(cost, 13.0 * n * n, lambda: _dense(_written_out(source), name))
    cost = dense_cost(n) + 0.015 * source.entry_cost * n * n
    return DensePlan(cost, 4.0 * n * (n + 4096), lambda: _dense(source, name))


def dense_cost(n: int) -> float:
    return n**3 / 400 + 4.0 * n * n


def gram_cost(n: int, d: int) -> float:
    return n * d * (1 + d / 100) + dense_cost(d)


def _written_out(source: BlackBox | CallableKernel) -> Any:
    """Return the whole matrix, which can then be checked like any other."""
    if isinstance(source, CallableKernel):
        matrix = source.block()
    else:
        matrix = np.empty((source.n, source.n), order="F")
        for start in range(0, source.n, _COLUMNS_PER_PRODUCT):
            width = min(_COLUMNS_PER_PRODUCT, source.n - start)
            matrix[:, start : start + width] = source @ np.eye(source.n, width, -start)
    kernel = read_matrix(matrix, source.name)
    kernel.precision = source.precision
    return kernel


def _dense(kernel: Kernel, name: str) -> tuple[float, float]:
    diagonal, everything = kernel.diagonal(), np.arange(kernel.n)
    scale = 1 / np.sqrt(diagonal)

    def columns(start: int, stop: int) -> NDArray[np.float64]:
        if not isinstance(kernel, MatrixKernel) or is_sparse(kernel.matrix):
            block = kernel.block(everything[start:], everything[start:stop])
            factors = scale
        else:  # The mean of both triangles, or rounding-sized asymmetry would count in full.
            block = np.multiply(kernel.matrix[start:, start:stop], 0.5, dtype=np.float64)
            block += np.multiply(kernel.matrix[start:stop, start:].T, 0.5, dtype=np.float64)
            factors = 1 / np.sqrt(kernel.base_diagonal + kernel.ridge)
        block *= factors[start:, None]
        block *= factors[start:stop]
        np.fill_diagonal(block, 1)
        return block

    factorise = functools.partial(dense_cholesky, columns)
    return judge(factorise, diagonal, name, kernel.precision, kernel.n)


def _through_features(kernel: ProductKernel, name: str) -> tuple[float, float]:
    """Use det(ΦΦᵀ + rI) = r^(n − d) · det(ΦᵀΦ + rI) for an n × d matrix Φ."""
    n, d = kernel.X.shape
    gram = kernel.ridge * np.eye(d)
    step = n if is_sparse(kernel.X) else max(256, 2**21 // d)
    for start in range(0, n, step):
        features = kernel.X[start : start + step] * kernel.row_scale[start : start + step, None]
        # Given one array twice NumPy calls syrk, which can crash OpenBLAS when d is large.
        gram += features.T @ (features if d < 8192 else features.copy())
    return from_gram(kernel, d, *_dense(MatrixKernel(gram), name))


def from_gram(kernel: Kernel, d: int, value: float, error: float) -> tuple[float, float]:
    """Turn log det(ΦᵀΦ + rI), for d features, and its error into the kernel's."""
    n = kernel.n
    rest = (n - d) * math.log(kernel.ridge)
    rest += 0 if kernel.quality is None else 2 * np.log(kernel.quality).sum()
    return value + rest, error + 256 * EPS * (abs(rest) + n)
