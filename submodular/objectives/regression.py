"""The share of a response's variance that chosen columns explain."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.arguments import as_count
from submodular.core.checks.arrays import (
    as_indices,
    as_matrix,
    as_real_array,
    read_only,
    require_finite,
)
from submodular.core.kernels.blocks import Matrix
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, jitable_in_place
from submodular.core.native.vectors import add_multiple, dot
from submodular.objectives.base import Objective
from submodular.objectives.standardising import in_fewer_dimensions, standardised_columns
from submodular.objectives.states import WORK_PER_CALL, Floats, Indices, is_on_arrays

# Both are shares of a column's variance that the members leave unexplained. Below the first,
# a running difference has lost too many digits. Below the second, only rounding is left.
_IMPRECISE, _DEPENDENT = 1e-5, 1e-18
_ORTHOGONAL = 1e-14  # A smaller product with the residual is rounding, as after a perfect fit.
_MOST_COLUMNS_TO_ROTATE = 128
# The most matrix entries, over all blocks, whose eigenvalues are found: about a second's work.
_MOST_ENTRIES = 2**23


@compiled_methods
class RegressionState(NamedTuple):
    """Gram–Schmidt on the members. Another column catches up when its gain is asked for."""

    predictors: Floats  # (n, length), centred, each of length 1 or 0
    basis: Floats  # (capacity, length)
    loadings: Floats  # (n, capacity), of each predictor on the basis
    rank: Indices  # (1,)
    loaded: Indices  # (n,), how many of each predictor's loadings are known
    unexplained: Floats  # (n,), each predictor's squared length after those
    products: Floats  # (n,), with the residual at that time, or NaN if unknown
    residual: Floats  # (length,), of the response
    fit: Floats  # (capacity,), the response's loadings, and then zeros

    def gain(self, item: int) -> float:
        rank, left, product = self.rank[0], self.unexplained[item], self.products[item]
        if left > _DEPENDENT:
            for step in range(self.loaded[item], rank):
                loading = self.loadings[item, step] = dot(self.predictors[item], self.basis[step])
                left -= loading * loading
                product -= loading * self.fit[step]
            if left < _IMPRECISE and self.loaded[item] < rank:
                left, product = _unexplained_afresh(self, item), np.nan
            if np.isnan(product):
                product = dot(self.predictors[item], self.residual)
            self.loaded[item], self.unexplained[item], self.products[item] = rank, left, product
        return product**2 / left if left > _DEPENDENT and abs(product) > _ORTHOGONAL else 0.0

    def add(self, item: int) -> None:
        rank = self.rank[0]
        if rank == len(self.basis):
            return
        direction, left = self.basis[rank], 1.0
        for position in range(len(direction)):
            direction[position] = self.predictors[item, position]
        for _ in range(2):  # After heavy cancellation, a second pass restores orthogonality.
            for step in range(rank):
                _remove(self.basis[step], direction)
            left = dot(direction, direction)
            if left > 0.01:
                break
        if left > _DEPENDENT:
            scale = 1 / math.sqrt(left)
            for position in range(len(direction)):
                direction[position] *= scale
            self.fit[rank] = _remove(direction, self.residual)
            self.rank[0] += 1

    def current_value(self) -> float:
        return min(dot(self.fit, self.fit), 1.0)


class _RegressionOnArrays(RegressionState):
    """Products go by `einsum`, in which equal columns round alike wherever they stand."""

    def gain(self, item: int) -> float:
        rank, each = self.rank[0], np.ravel(item)
        rows, left, loaded = self.predictors[each], self.unexplained[each], self.loaded[each]
        for step in range(loaded.min(initial=rank), rank):
            self.loadings[each, step] = loadings = np.einsum("ij,j", rows, self.basis[step])
            left -= (loaded <= step) * loadings**2
        if (afresh := (left < _IMPRECISE) & (loaded < rank)).any():
            fitted = np.einsum("is,sj", self.loadings[each[afresh], :rank], self.basis[:rank])
            left[afresh] = ((rows[afresh] - fitted) ** 2).sum(axis=1)
        products = np.einsum("ij,j", rows, self.residual)
        self.loaded[each], self.unexplained[each], self.products[each] = rank, left, products
        counts = (left > _DEPENDENT) & (abs(products) > _ORTHOGONAL)
        return (counts * products**2 / np.maximum(left, _DEPENDENT)).reshape(np.shape(item))

    def add(self, item: int) -> None:
        rank, direction = self.rank[0], self.predictors[item]
        for _ in range(2):
            direction = direction - self.basis[:rank] @ direction @ self.basis[:rank]
        if rank < len(self.basis) and (left := direction @ direction) > _DEPENDENT:
            self.basis[rank] = direction / math.sqrt(left)
            self.fit[rank] = self.basis[rank] @ self.residual
            self.residual[:] -= self.fit[rank] * self.basis[rank]
            self.rank[0] += 1


class RegressionR2(Objective):
    """R² of the least-squares fit of `y` on the chosen columns of `X` and an intercept.

    It is monotone but not submodular. Greedy on it is forward regression. A column that is
    constant, or a combination of chosen ones, gains 0.

    Parameters
    ----------
    X : (samples, n) array or sparse matrix
        The items are its columns. It is copied as a dense float64 array.
    y : (samples,) array
        The response.

    Examples
    --------
    >>> f = RegressionR2([[0, 1], [1, 0], [2, 0], [3, 1]], [1, 3, 5, 7])
    >>> round(f([0]), 6), round(f([1]), 6)
    (1.0, 0.0)
    """

    monotone = catches_up = vectorised = True

    def __init__(self, X: Matrix, y: ArrayLike) -> None:
        X, response = as_matrix(X, "X"), as_real_array(y, "y")
        samples, self.n = X.shape
        if response.shape not in ((samples,), (samples, 1)):
            raise ValueError(
                f"y must have one value for each of the {samples} rows of X, "
                f"got shape {response.shape}"
            )
        require_finite(response, "y")
        if not samples or response.min() == response.max():
            raise ValueError("y is constant, so it has no variance to explain")
        require_memory(16 * samples * self.n, "a dense copy of X", "pass fewer rows or columns")
        rows = standardised_columns(X, response)
        if self.n <= _MOST_COLUMNS_TO_ROTATE and samples > 2 * self.n:
            rows = in_fewer_dimensions(rows)
        self.predictors, self.response = rows[:-1], rows[-1]
        self.gain_cost = 50.0 + 8 * rows.shape[1]

    def start(self, capacity: int) -> RegressionState:
        length = len(self.response)
        capacity = min(capacity, length)
        return (_RegressionOnArrays if is_on_arrays() else RegressionState)(
            read_only(self.predictors),
            np.empty((capacity, length)),
            np.empty((self.n, capacity)),
            np.zeros(1, np.int64),
            np.zeros(self.n, np.int64),
            np.ones(self.n),
            np.full(self.n, np.nan),
            self.response.copy(),
            np.zeros(capacity),
        )

    def ceiling(self, items: Indices) -> float:
        if self.adding_cost(len(items)) < WORK_PER_CALL:
            return self(items)
        if len(items) >= len(self.response):
            return 1.0
        # Q spans the columns, and perhaps more where some of them are dependent.
        columns = np.vstack([self.predictors[items], self.response]).T
        triangle: Any = np.linalg.qr(columns, mode="r")
        return float(np.sum(triangle[:-1, -1] ** 2))

    def adding_cost(self, count: int) -> float:
        length = len(self.response)
        return count * (self.gain_cost + min(count, length) * length)

    def gamma_floor(self) -> float:
        return spectral_gamma_bound(self)


def spectral_gamma_bound(
    f: RegressionR2, subset: ArrayLike | None = None, size: int | None = None
) -> float:
    """Return a proven lower bound on `gamma_ratio(f, subset, size)` for R² (Das and Kempe 2011).

    It is the least eigenvalue of the columns' correlation matrix, over the blocks that hold
    `subset` and `size` more columns. Where those are too many, or without `subset` and `size`,
    it is the least eigenvalue of the whole matrix, which bounds γ for all sets. Constant
    columns are left out. Columns that are linearly dependent give 0.

    Examples
    --------
    Two columns with correlation 0.8:

    >>> f = RegressionR2([[1, 1], [2, 3], [3, 2], [4, 4]], [0, 1, 0, 2])
    >>> round(spectral_gamma_bound(f), 6)
    0.2
    """
    if not isinstance(f, RegressionR2):
        raise TypeError(f"f must be a RegressionR2, got {type(f).__name__}")
    if (subset is None) != (size is None):
        raise ValueError("subset and size must be passed together")
    varying = np.flatnonzero(f.predictors.any(axis=1))
    inside = np.intersect1d(as_indices([] if subset is None else subset, "subset", f.n), varying)
    outside = np.setdiff1d(varying, inside)
    size = len(outside) if size is None else min(as_count(size, "size"), len(outside))
    if math.comb(len(outside), size) * (len(inside) + size) ** 2 > _MOST_ENTRIES:
        size = len(outside)
    width = len(inside) + size
    if width <= 1 or width > f.predictors.shape[1]:
        return float(width <= 1)
    columns = f.predictors[np.concatenate([inside, outside if size else inside[:0]])]
    require_memory(24 * len(columns) ** 2, "the correlation matrix", "pass fewer columns")
    tails = np.array(list(itertools.combinations(range(len(inside), len(columns)), size)), np.int64)
    blocks = np.hstack([np.tile(np.arange(len(inside)), (len(tails), 1)), tails])
    correlations = columns @ columns.T
    least = np.linalg.eigvalsh(correlations[blocks[:, :, None], blocks[:, None, :]])[:, 0].min()
    return max(0.0, float(least) - 1e-14 * width)  # Less what rounding may have added.


@jitable_in_place
def _unexplained_afresh(state: RegressionState, item: int) -> float:
    left = 0.0
    for position in range(state.predictors.shape[1]):
        rest = state.predictors[item, position]
        for step in range(state.rank[0]):
            rest -= state.loadings[item, step] * state.basis[step, position]
        left += rest * rest
    return left


@jitable_in_place
def _remove(direction: Floats, vector: Floats) -> float:
    """Subtract from `vector` its part along a unit direction, and return that part's size."""
    size = dot(direction, vector)
    add_multiple(vector, -size, direction)
    return size
