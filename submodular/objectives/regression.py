"""The share of a response's variance that chosen columns explain."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.arrays import as_matrix, as_real_array, is_sparse, read_only, require_finite
from submodular.compiling import compiled_methods, jitable_in_place
from submodular.memory import require_memory
from submodular.objectives.base import Objective
from submodular.objectives.vectors import add_multiple, dot

# Both are shares of a column's variance that the members leave unexplained. Below the first,
# a running difference has lost too many digits. Below the second, only rounding is left.
_IMPRECISE, _DEPENDENT = 1e-5, 1e-18
_MOST_COLUMNS_TO_ROTATE = 128


@compiled_methods
class RegressionState(NamedTuple):
    """Gram–Schmidt on the members. Another column catches up when its gain is asked for."""

    predictors: NDArray[np.float64]  # (n, length), centred, each of length 1 or 0
    basis: NDArray[np.float64]  # (capacity, length)
    loadings: NDArray[np.float64]  # (n, capacity), of each predictor on the basis
    rank: NDArray[np.int64]  # (1,)
    loaded: NDArray[np.int64]  # (n,), how many of each predictor's loadings are known
    unexplained: NDArray[np.float64]  # (n,), each predictor's squared length after those
    residual: NDArray[np.float64]  # (length,), of the response
    explained: NDArray[np.float64]  # (1,)

    def gain(self, item: int) -> float:
        predictor, rank = self.predictors[item], self.rank[0]
        left = self.unexplained[item]
        if left > _DEPENDENT and self.loaded[item] < rank:
            for step in range(self.loaded[item], rank):
                self.loadings[item, step] = dot(predictor, self.basis[step])
                left -= self.loadings[item, step] ** 2
            if left < _IMPRECISE:
                left = 0.0
                for position in range(len(predictor)):
                    rest = predictor[position]
                    for step in range(rank):
                        rest -= self.loadings[item, step] * self.basis[step, position]
                    left += rest * rest
            self.loaded[item], self.unexplained[item] = rank, left
        return dot(predictor, self.residual) ** 2 / left if left > _DEPENDENT else 0.0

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
            self.explained[0] += _remove(direction, self.residual) ** 2
            self.rank[0] += 1

    def current_value(self) -> float:
        return min(self.explained[0], 1.0)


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

    monotone = True

    def __init__(self, X: Any, y: ArrayLike) -> None:
        X, response = as_matrix(X, "X"), as_real_array(y, "y")
        samples, self.n = X.shape
        if response.shape not in ((samples,), (samples, 1)):
            raise ValueError(
                f"y must have one value for each of the {samples} rows of X, "
                f"got shape {response.shape}"
            )
        require_finite(X, "X")
        require_finite(response, "y")
        if not samples or response.min() == response.max():
            raise ValueError("y is constant, so it has no variance to explain")
        require_memory(8 * samples * self.n, "a dense copy of X", "pass fewer rows or columns")
        rows = np.empty((self.n + 1, samples))
        rows[:-1], rows[-1] = (X.toarray() if is_sparse(X) else X).T, response.ravel()
        _standardise(rows)
        if self.n <= _MOST_COLUMNS_TO_ROTATE and samples > 2 * self.n:
            rows = rows @ np.linalg.qr(rows.T)[0]  # The same angles, in fewer dimensions.
        self.predictors, self.response = rows[:-1], rows[-1]
        self.gain_cost = 50.0 + 8 * rows.shape[1]

    def start(self, capacity: int) -> RegressionState:
        length = len(self.response)
        capacity = min(capacity, length)
        return RegressionState(
            read_only(self.predictors),
            np.empty((capacity, length)),
            np.empty((self.n, capacity)),
            np.zeros(1, np.int64),
            np.zeros(self.n, np.int64),
            np.ones(self.n),
            self.response.copy(),
            np.zeros(1),
        )

    def adding_cost(self, count: int) -> float:
        length = len(self.response)
        return count * (self.gain_cost + min(count, length) * length)

    def gamma_floor(self) -> float:
        from submodular.ratios import spectral_gamma_bound

        return spectral_gamma_bound(self)


def _standardise(rows: NDArray[np.float64]) -> None:
    """Centre each row and give it length 1, or 0 if it is constant."""
    peaks = np.maximum(rows.max(axis=1), -rows.min(axis=1))
    np.ldexp(rows, -np.frexp(peaks)[1][:, None], out=rows)  # Squares now stay in range.
    rows -= rows[:, :1].copy()  # A constant row becomes exactly 0.
    rows -= rows.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows /= np.where(lengths > 0, lengths, 1)[:, None]


@jitable_in_place
def _remove(direction: Any, vector: Any) -> float:
    """Subtract from `vector` its part along a unit direction, and return that part's size."""
    size = dot(direction, vector)
    add_multiple(vector, -size, direction)
    return size
