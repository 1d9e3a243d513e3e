"""A concave function of each feature's total, summed over the features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.alignment import row_labels
from submodular.core.checks.arguments import as_choice
from submodular.core.checks.arrays import as_matrix, read_only
from submodular.core.kernels.blocks import Matrix
from submodular.core.native.compiling import compiled_as, compiled_methods
from submodular.core.native.elementary import log
from submodular.core.native.vectors import dot
from submodular.objectives.columns import ColumnObjective, ColumnRule, checked_sums, column_weights
from submodular.objectives.states import Floats


@compiled_as(lambda small: log(1 + small, small))
def _log1p(small: float) -> float:
    return np.log1p(small)


@compiled_methods
class SquareRootRule(NamedTuple):
    weights: Floats
    totals: Floats
    heights: Floats  # the concave function of the totals

    def entry_gain(self, column: int, entry: float) -> float:
        return self.weights[column] * (np.sqrt(self.totals[column] + entry) - self.heights[column])

    def absorb(self, column: int, entry: float) -> None:
        self.totals[column] += entry
        self.heights[column] = np.sqrt(self.totals[column])

    def current_value(self) -> float:
        return dot(self.weights, self.heights)


@compiled_methods
class LogarithmRule(NamedTuple):
    weights: Floats
    totals: Floats
    heights: Floats

    def entry_gain(self, column: int, entry: float) -> float:
        return self.weights[column] * _log1p(entry / (1 + self.totals[column]))

    def absorb(self, column: int, entry: float) -> None:
        self.totals[column] += entry
        self.heights[column] = _log1p(self.totals[column])

    def current_value(self) -> float:
        return dot(self.weights, self.heights)


@compiled_methods
class InverseRule(NamedTuple):
    weights: Floats
    totals: Floats
    heights: Floats

    def entry_gain(self, column: int, entry: float) -> float:
        before = 1 + self.totals[column]
        return self.weights[column] * entry / (before * (before + entry))

    def absorb(self, column: int, entry: float) -> None:
        self.totals[column] += entry
        self.heights[column] = self.totals[column] / (1 + self.totals[column])

    def current_value(self) -> float:
        return dot(self.weights, self.heights)


_RULES: dict[str, Any] = {"sqrt": SquareRootRule, "log": LogarithmRule, "inverse": InverseRule}


class FeatureBased(ColumnObjective):
    """f(S) = Σ_j w_j φ(Σ_{i ∈ S} X_ij), for a concave φ. Monotone and submodular.

    It favours sets in which every feature is well supplied, and needs no similarity matrix.

    Parameters
    ----------
    X : (n, d) array or sparse matrix
        Non-negative features, read in place.
    concave : {"sqrt", "log", "inverse"}
        φ(t) is √t, log(1 + t) or t / (1 + t).
    weights : (d,) array, optional
        Non-negative weights w of the features.

    Examples
    --------
    >>> FeatureBased([[4, 0], [5, 0], [0, 1]])([0, 1, 2])
    4.0
    """

    def __init__(
        self, X: Matrix, concave: str = "sqrt", *, weights: ArrayLike | None = None
    ) -> None:
        self.concave = as_choice(concave, "concave", _RULES)
        super().__init__(as_matrix(X, "X"))
        checked_sums(self.matrix, "X", low=0)
        self.weights = column_weights(weights, self.columns)
        self.row_labels = row_labels(X)
        self.gain_cost *= 2

    def start_rule(self) -> ColumnRule:
        rule = _RULES[self.concave]
        return rule(read_only(self.weights), np.zeros(self.columns), np.zeros(self.columns))
