"""Choose a factorisation, say what it costs, and bound its rounding error."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.bands import DaskKernel, workers_memory
from dpp_greedy.determinants.estimate import indefinite, singular
from dpp_greedy.determinants.factorisations import (
    Factored,
    banded_cholesky,
    dense_cholesky,
    sparse_lu,
)
from dpp_greedy.determinants.inputs import BlackBox, Source, read_matrix, sparse_matrix
from dpp_greedy.determinants.operators import EPS
from dpp_greedy.determinants.products import ROUND_TRIP_COST, product_costs
from dpp_greedy.determinants.tiles import tiled_cholesky
from submodular.arrays import is_sparse
from submodular.kernels import CallableKernel, Kernel, MatrixKernel
from submodular.kernels.features import ProductKernel
from submodular.memory import fits_in_memory, require_memory

_PROBES = 6
_COLUMNS_PER_PRODUCT = 256
_SMALL_SPARSE = 200


class Plan(NamedTuple):
    cost: float  # In the rough nanoseconds of `operators`.
    memory: float
    run: Callable[[], tuple[float, float]]  # Returns log det and its rounding error.


class Exact:
    """The cheapest factorisation of one matrix.

    Planning a sparse one takes time, and does not pay against a rival below `least_cost`.
    """

    def __init__(self, source: Source, name: str) -> None:
        self.source, self.name = source, name
        self.matvecs = source.n if isinstance(source, BlackBox) else 0
        matrix = sparse_matrix(source)
        self.least_cost = self.plan.cost if matrix is None else 500.0 * source.n + 40 * matrix.nnz

    def run(self) -> tuple[float, float]:
        what, remedy = f"factorising {self.name}", "use method='auto' or 'lanczos' to estimate"
        if not isinstance(self.source, DaskKernel):
            require_memory(self.plan.memory, what, remedy)
        elif not self.is_practical():
            raise MemoryError(
                f"{what} needs {self.plan.memory / 1e9:,.1f} GB of memory, but the workers have "
                f"only {workers_memory() / 1e9:,.1f} GB; {remedy}"
            )
        return self.plan.run()

    def is_practical(self) -> bool:
        """Say whether the factor fits, without bringing a matrix here from a cluster."""
        if isinstance(self.source, DaskKernel):
            return self.plan.memory <= workers_memory()
        if isinstance(self.source, BlackBox) and self.source.may_be_remote:
            return False
        return fits_in_memory(self.plan.memory)

    @functools.cached_property
    def plan(self) -> Plan:
        source, name, n = self.source, self.name, self.source.n
        if sparse_matrix(source) is not None and n > _SMALL_SPARSE:
            return _sparse_plan(source, name)
        if isinstance(source, DaskKernel):
            factorise = functools.partial(tiled_cholesky, source)
            return Plan(
                2 * _dense_cost(n) + 40.0 * n * n + 4 * ROUND_TRIP_COST,
                8.0 * (source.stored + 2 * n * n),  # Dask keeps to 60% of its memory.
                lambda: _judge(factorise, source.base_diagonal, name, source.precision, n),
            )
        if isinstance(source, ProductKernel) and (d := source.X.shape[1]) < n:
            cost = n * d * (1 + d / 100) + _dense_cost(d)
            return Plan(cost, 24.0 * d * d, lambda: _through_features(source, name))
        block_cost, vector_cost = product_costs(source)
        if isinstance(source, BlackBox | CallableKernel):
            cost = _dense_cost(n) + block_cost + self.matvecs * vector_cost
            return Plan(cost, 13.0 * n * n, lambda: _dense(_written_out(source), name))
        cost = _dense_cost(n) + 0.015 * source.entry_cost * n * n
        return Plan(cost, 4.0 * n * (n + 4096), lambda: _dense(source, name))


def _dense_cost(n: int) -> float:
    return n**3 / 400 + 4.0 * n * n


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
    return _judge(factorise, diagonal, name, kernel.precision, kernel.n)


def _through_features(kernel: ProductKernel, name: str) -> tuple[float, float]:
    """Use det(ΦΦᵀ + rI) = r^(n − d) · det(ΦᵀΦ + rI) for an n × d matrix Φ."""
    n, d = kernel.X.shape
    gram = kernel.ridge * np.eye(d)
    step = n if is_sparse(kernel.X) else max(256, 2**21 // d)
    for start in range(0, n, step):
        features = kernel.X[start : start + step] * kernel.row_scale[start : start + step, None]
        # Given one array twice NumPy calls syrk, which can crash OpenBLAS when d is large.
        gram += features.T @ (features if d < 8192 else features.copy())
    value, error = _dense(MatrixKernel(gram), name)
    rest = (n - d) * math.log(kernel.ridge)
    rest += 0 if kernel.quality is None else 2 * np.log(kernel.quality).sum()
    return value + rest, error + 256 * EPS * (abs(rest) + n)


def _sparse_plan(kernel: Any, name: str) -> Plan:
    """Judge both sparse factorisations by how far rows reach after a Cuthill–McKee ordering."""
    from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

    matrix, n = kernel.matrix, kernel.n
    position = np.empty(n, matrix.indices.dtype)
    position[reverse_cuthill_mckee(matrix, symmetric_mode=True)] = np.arange(n)
    reach = position - np.minimum.reduceat(position[matrix.indices], matrix.indptr[:-1])
    band = reach.max() + 1.0
    # A level of the ordering separates the graph, and so fills in densely. Unlinked rows dilute
    # the mean level, but not the largest s for which s rows reach as far as s.
    reaching = np.bincount(reach)[::-1].cumsum()[::-1]
    widest = np.count_nonzero(reaching > np.arange(len(reaching)))
    level = max(math.sqrt(np.square(reach, dtype=float).mean()), 0.7 * widest)
    # Only cycles fill in.
    parts = connected_components(matrix, connection="strong", return_labels=False)
    separator = min(level, max((matrix.nnz - 3 * n) / 2 + parts, 0))

    def run(factorise: Callable[..., Factored], *ordering: Any) -> tuple[float, float]:
        scale, scaled = 1 / np.sqrt(kernel.base_diagonal), matrix.tocoo()
        scaled.data = scaled.data * scale[scaled.row] * scale[scaled.col]
        factorise = functools.partial(factorise, scaled, *ordering)
        row_length = np.diff(matrix.indptr).max()
        return _judge(factorise, kernel.base_diagonal, name, kernel.precision, row_length)

    banded = Plan(
        60 * matrix.nnz + n * band * (8 + band / 60),
        8 * n * band + 50 * matrix.nnz,
        lambda: run(banded_cholesky, position),
    )
    general = Plan(
        400 * matrix.nnz + 6 * separator**3,
        300 * matrix.nnz + 200 * separator**2,
        lambda: run(sparse_lu),
    )
    return min(banded, general, key=lambda plan: plan.cost)


def _judge(
    factorise: Callable[[Any, float], Factored],
    diagonal: NDArray[np.float64],
    name: str,
    precision: float,
    row_length: int,
) -> tuple[float, float]:
    """Return log det and its rounding error, or say whether A is singular or indefinite.

    Rounding often leaves a singular matrix with positive pivots, so A⁻¹ has to be looked at.
    """
    n = len(diagonal)
    probes = np.random.default_rng(0).standard_normal((_PROBES, n)).T
    rounding = (8 + math.sqrt(row_length)) * EPS
    factored = factorise(probes, 0.0)
    if factored is None:
        shift = 8 * math.sqrt(row_length) * max(precision, rounding)
        raise indefinite(name) if factorise(probes, shift) is None else singular(name)
    pivots, forms = factored
    inverse_trace = forms.trace() / _PROBES
    # uᵀA⁻¹v has variance ‖A⁻¹‖_F², and ‖A⁻¹‖_F² / tr A⁻¹ is at most 1 / λ_min.
    inverse_square = np.square(forms[np.triu_indices(_PROBES, 1)]).mean()
    if not inverse_square * max(precision, rounding) < inverse_trace:
        raise singular(name)
    logs = np.log(diagonal), np.log(pivots)
    error = rounding * inverse_trace + 256 * EPS * sum(np.abs(part).sum() for part in logs)
    return float(sum(part.sum() for part in logs)), float(error)
