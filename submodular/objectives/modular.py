"""A plain sum of scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.alignment import row_labels
from submodular.core.checks.arrays import as_real_array, read_only, require_finite
from submodular.core.native.compiling import compiled_methods
from submodular.objectives.base import Objective
from submodular.objectives.states import Floats


@compiled_methods
class ModularState(NamedTuple):
    scores: Floats
    total: Floats  # (1,)

    def gain(self, item: int) -> float:
        return self.scores[item]

    def add(self, item: int) -> None:
        self.total[0] += self.scores[item]

    def current_value(self) -> float:
        return self.total[0]


class Modular(Objective):
    """f(S) = Σ_{i ∈ S} scores_i. Add it to another objective for relevance, or for a price.

    Parameters
    ----------
    scores : (n,) array
        Numbers of either sign. An item whose score is −inf is never chosen.

    Examples
    --------
    >>> (Modular([1, 2, 3]) + 0.5 * Modular([0, -2, 0]))([0, 1])
    2.0
    """

    submodular = submodular_information = vectorised = is_modular = True
    gain_cost = 10.0

    def __init__(self, scores: ArrayLike) -> None:
        self.first_gains = self.scores = as_real_array(scores, "scores").astype(np.float64)
        self.row_labels = row_labels(scores)
        if self.scores.ndim != 1:
            raise ValueError(f"scores must be 1-D, got shape {self.scores.shape}")
        self.n, self.reserved = len(self.scores), np.flatnonzero(self.scores == -np.inf)
        self._finite_scores = np.where(self.scores == -np.inf, 0.0, self.scores)
        require_finite(self._finite_scores, "scores")
        self.monotone = bool((self._finite_scores >= 0).all())

    def start(self, capacity: int) -> ModularState:
        return ModularState(read_only(self.scores), np.zeros(1))

    def complement(self) -> "Modular":
        return Modular(-self._finite_scores)
