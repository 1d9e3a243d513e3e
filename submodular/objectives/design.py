"""Bayesian A-optimal design: the experiments that most reduce the parameters' total variance."""

import math
from typing import NamedTuple

import numpy as np

from submodular.core.checks.alignment import row_labels
from submodular.core.checks.arguments import as_positive
from submodular.core.checks.arrays import as_matrix, is_sparse, read_only, require_finite
from submodular.core.kernels.blocks import Matrix
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, jitable_in_place
from submodular.core.native.vectors import add_multiple, dot
from submodular.objectives.base import Objective
from submodular.objectives.states import Floats, Indices

# A running difference is computed afresh once it has fallen to this share of its last fresh value.
_IMPRECISE = 1e-4
# Beyond this signal-to-noise ratio, the posterior covariance is lost in rounding.
_LARGEST_RATIO = 1e12


@compiled_methods
class DesignState(NamedTuple):
    """The posterior covariance C, in units where the prior's is I and the noise's is 1.

    A pick subtracts u uᵀ from C. An item x gains |Cx|² / (1 + xᵀCx), and catches up on those two
    numbers in O(d) for each pick that it has missed.
    """

    experiments: Floats  # (n, d)
    prior_variance: float
    covariance: Floats  # (d · d,)
    downdates: Floats  # (capacity, d), each u
    images: Floats  # (capacity, d), each (2C − u uᵀ) u, with C from before the pick
    size: Indices  # (1,)
    seen: Indices  # (n,), how many picks the next two arrays reflect
    numerator: Floats  # (n,), |Cx|²
    variance: Floats  # (n,), xᵀCx
    last_fresh: Floats  # (n,), the numerator when it was last computed afresh
    total: Floats  # (1,)

    def gain(self, item: int) -> float:
        X, size, d = self.experiments, self.size[0], self.experiments.shape[1]
        numerator, variance = self.numerator[item], self.variance[item]
        is_far_behind = 2 * (size - self.seen[item]) > d
        for step in range(size if is_far_behind else self.seen[item], size):
            along = across = 0.0
            for column in range(d):
                along += self.downdates[step, column] * X[item, column]
                across += self.images[step, column] * X[item, column]
            numerator -= along * across
            variance -= along * along
        if is_far_behind or numerator < _IMPRECISE * self.last_fresh[item]:
            numerator, variance = _afresh(self.covariance, X[item])
            self.last_fresh[item] = numerator
        self.numerator[item], self.variance[item], self.seen[item] = numerator, variance, size
        return self.prior_variance * numerator / (1 + variance)

    def add(self, item: int) -> None:
        x, u, image = (
            self.experiments[item],
            self.downdates[self.size[0]],
            self.images[self.size[0]],
        )
        d = len(x)
        for row in range(d):
            u[row] = dot(self.covariance[row * d : row * d + d], x)
        scale = 1 / math.sqrt(1 + dot(u, x))
        for row in range(d):
            u[row] *= scale
        reduction = dot(u, u)
        for row in range(d):
            line = self.covariance[row * d : row * d + d]
            image[row] = 2 * dot(line, u) - reduction * u[row]
            add_multiple(line, -u[row], u)
        self.total[0] += reduction
        self.size[0] += 1

    def current_value(self) -> float:
        return self.prior_variance * self.total[0]


class AOptimalDesign(Objective):
    """f(S) = tr(P) − tr((P⁻¹ + X_Sᵀ X_S / σ²)⁻¹), for a prior covariance P = p · I.

    That is how much the chosen observations of a linear model reduce its parameters' total
    variance. It is monotone but not submodular (Bian et al. 2017).

    Parameters
    ----------
    X : (n, d) array or sparse matrix
        One row for each possible experiment. It is copied as a dense float64 array.
    prior_variance, noise_variance : float
        p and σ².

    Examples
    --------
    >>> round(AOptimalDesign([[1, 0], [0, 3]])([0, 1]), 6)
    1.4
    """

    monotone = catches_up = True

    def __init__(
        self, X: Matrix, *, prior_variance: float = 1.0, noise_variance: float = 1.0
    ) -> None:
        self.prior_variance = as_positive(prior_variance, "prior_variance")
        scale = math.sqrt(self.prior_variance / as_positive(noise_variance, "noise_variance"))
        self.row_labels, X = row_labels(X), as_matrix(X, "X")
        require_finite(X, "X")
        self.n, d = X.shape
        require_memory(8 * d * (2 * self.n + d), "a dense copy of X", "pass fewer rows or columns")
        with np.errstate(over="ignore"):
            dense = X.toarray() if is_sparse(X) else X
            self.experiments = np.multiply(dense, scale, dtype=np.float64, order="C")
            self._squares = np.einsum("ij,ij->i", self.experiments, self.experiments)
        if self._squares.max(initial=0) > _LARGEST_RATIO:
            raise ValueError(
                f"row {self._squares.argmax()} of X has |x|² · prior_variance / noise_variance "
                f"above {_LARGEST_RATIO:g}, where rounding would decide; lower prior_variance"
            )
        self.gain_cost = 50.0 + 8 * d

    def start(self, capacity: int) -> DesignState:
        d = self.experiments.shape[1]
        return DesignState(
            read_only(self.experiments),
            self.prior_variance,
            np.eye(d).ravel(),
            np.empty((capacity, d)),
            np.empty((capacity, d)),
            np.zeros(1, np.int64),
            np.zeros(self.n, np.int64),
            self._squares.copy(),
            self._squares.copy(),
            self._squares.copy(),
            np.zeros(1),
        )

    def ceiling(self, items: Indices) -> float:
        squares = np.linalg.svd(self.experiments[items], compute_uv=False) ** 2
        return self.prior_variance * float(np.sum(squares / (1 + squares)))

    def adding_cost(self, count: int) -> float:
        return count * (self.gain_cost + 3 * self.experiments.shape[1] ** 2)

    def gamma_floor(self) -> float:
        # f is concave in the rows' weights, and each slope is the gain times 1 + xᵀCx.
        return 1 / (1 + self._squares.max(initial=0.0))


@jitable_in_place
def _afresh(covariance: Floats, x: Floats) -> tuple[float, float]:
    """Return |Cx|² and xᵀCx."""
    d, numerator, variance = len(x), 0.0, 0.0
    for row in range(d):
        entry = dot(covariance[row * d : row * d + d], x)
        numerator += entry * entry
        variance += entry * x[row]
    return numerator, variance
