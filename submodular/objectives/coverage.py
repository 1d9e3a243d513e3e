"""Objectives that count what is covered: plainly, by chance, or up to a cap."""

from collections import defaultdict
from collections.abc import Set
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.alignment import row_labels
from submodular.core.checks.arguments import as_number
from submodular.core.checks.arrays import as_matrix, is_sparse
from submodular.core.constraints import Constraints
from submodular.core.kernels.blocks import Matrix
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.vectors import add_up
from submodular.core.selection import Selection
from submodular.objectives.columns import (
    ColumnObjective,
    checked_sums,
    column_weights,
    larger,
    smaller,
)
from submodular.objectives.lagrangian import upper_bound
from submodular.objectives.similarities import similarity_matrix
from submodular.objectives.states import Floats, Indices


@compiled_methods
class ChanceRule(NamedTuple):
    missing: NDArray[np.float64]  # each topic's weight, times the chance that it is not covered
    covered: NDArray[np.float64]  # the rest of its weight

    def entry_gain(self, column: int, entry: float) -> float:
        return entry * self.missing[column]

    def absorb(self, column: int, entry: float) -> None:
        self.covered[column] += entry * self.missing[column]
        self.missing[column] *= 1 - entry

    def current_value(self) -> float:
        return add_up(self.covered)


@compiled_methods
class CapRule(NamedTuple):
    headroom: NDArray[np.float64]
    covered: NDArray[np.float64]

    def entry_gain(self, column: int, entry: float) -> float:
        return smaller(larger(entry, 0.0), self.headroom[column])

    def absorb(self, column: int, entry: float) -> None:
        rise = self.entry_gain(column, entry)
        self.covered[column] += rise
        self.headroom[column] -= rise

    def current_value(self) -> float:
        return add_up(self.covered)


class ProbabilisticSetCover(ColumnObjective):
    """f(S) = Σ_j w_j (1 − Π_{i ∈ S} (1 − P_ij)), the expected weight of the covered topics.

    Monotone and submodular.

    Parameters
    ----------
    P : (n, topics) array or sparse matrix
        The chance that each item covers each topic, read in place.
    weights : (topics,) array, optional
        Non-negative weights w of the topics.

    Examples
    --------
    >>> ProbabilisticSetCover([[0.5, 0], [0.5, 1]])([0, 1])
    1.75
    """

    def __init__(self, P: Any, *, weights: ArrayLike | None = None) -> None:
        super().__init__(as_matrix(P, "P"))
        self.row_labels = row_labels(P)
        row_sums = checked_sums(self.matrix, "P", 0, 1)[0]
        self.first_gains = row_sums if weights is None else None
        self.weights = column_weights(weights, self.columns)

    def start_rule(self) -> ChanceRule:
        return ChanceRule(self.weights.copy(), np.zeros(self.columns))


class SetCover(ProbabilisticSetCover):
    """The total weight of the topics that chosen items cover. Monotone and submodular.

    Parameters
    ----------
    covers : list of sets, or (n, topics) array or sparse matrix
        Each item's topics: as a Python set of any labels, or as the positive entries of a row.
    weights : (topics,) array or mapping, optional
        Non-negative weights of the topics. With sets, `weights[label]` is looked up.

    Examples
    --------
    >>> SetCover([{"tea", "milk"}, {"tea"}, {"bread"}])([0, 1])
    2.0
    """

    def __init__(self, covers: Any, *, weights: Any = None) -> None:
        is_listed = isinstance(covers, list | tuple) or getattr(covers, "dtype", None) == "O"
        if is_listed and len(covers) and all(isinstance(topics, Set) for topics in covers):
            matrix, weights = _number_topics(covers, weights)
        else:
            try:
                matrix = as_matrix(covers, "covers")
            except ValueError as error:
                remedy = "; for lists of topics, pass each as a set" if is_listed else ""
                raise ValueError(f"{error}{remedy}") from None
            checked_sums(matrix, "covers", low=0)
            if is_listed and matrix.max(initial=0) > 1:
                raise ValueError(
                    "covers is a nested list with numbers above 1; pass each item's topics as a "
                    "set, or a table of counts as an array"
                )
            matrix = matrix.sign() if is_sparse(matrix) else matrix > 0
        super().__init__(matrix, weights=weights)
        self.row_labels = row_labels(covers)

    def upper_bound(
        self, selection: Selection, constraints: Constraints, progress: bool | None
    ) -> float:
        topics = _Topics(self.matrix, self.weights)
        return max(selection.value, upper_bound(topics, constraints, selection.indices, progress))


class _Topics:
    """Set cover as facility location: an item's similarity to each of its topics is the weight."""

    def __init__(self, covers: Matrix, weights: Floats) -> None:
        self._covers, self.shape, self.ceilings = covers, covers.shape, weights

    def covered(self, items: Indices) -> Floats:
        return self.ceilings * (self._covers[items].sum(axis=0) > 0)

    def above(self, items: Indices, bars: Floats) -> Matrix:
        from scipy.sparse import csr_array

        rows = csr_array(self._covers[items], dtype=np.float64)
        rows.data *= (self.ceilings * (self.ceilings > bars))[rows.indices]
        rows.eliminate_zeros()
        return rows


class SaturatedCoverage(ColumnObjective):
    """f(S) = Σ_j min(Σ_{i ∈ S} s_ij, cap_j). Monotone and submodular (Lin and Bilmes 2011).

    Parameters
    ----------
    X, kernel, length_scale, targets, n_neighbors
        The similarities s, as for `FacilityLocation`.
    alpha : float, default 0.1
        Each point's cap, as a share of its total similarity to all the items.
    caps : float or (points,) array, optional
        The caps themselves, in place of `alpha`.

    Examples
    --------
    >>> SaturatedCoverage([[2, 0], [2, 1]], "precomputed", caps=3)([0, 1])
    4.0
    """

    submodular_information = False

    def __init__(
        self,
        X: Any,
        kernel: str = "cosine",
        *,
        alpha: float | None = None,
        caps: ArrayLike | None = None,
        length_scale: float | None = None,
        targets: Any = None,
        n_neighbors: int | None = None,
    ) -> None:
        if alpha is not None and caps is not None:
            raise ValueError("pass alpha or caps, not both")
        share = 0.1 if alpha is None else as_number(alpha, "alpha", minimum=0, maximum=1)
        super().__init__(similarity_matrix(X, kernel, length_scale, targets, n_neighbors))
        self.row_labels = row_labels(X)
        totals = checked_sums(self.matrix, "X", by_column=caps is None)[1]
        if caps is None:
            self.caps = share * totals
        else:
            caps = np.full(self.columns, caps) if np.ndim(caps) == 0 else caps
            self.caps = column_weights(caps, self.columns, "caps")

    def start_rule(self) -> CapRule:
        return CapRule(self.caps.copy(), np.zeros(self.columns))


def _number_topics(covers: Any, weights: Any) -> tuple[Any, Any]:
    """Return sets of labels as a sparse matrix, and their weights in its column order."""
    from scipy.sparse import csr_array

    numbers: dict[Any, int] = defaultdict(count().__next__)
    starts = np.append(0, np.cumsum(list(map(len, covers))))
    labels = chain.from_iterable(covers)
    columns = np.fromiter(map(numbers.__getitem__, labels), np.int64, starts[-1])
    matrix = csr_array((np.ones(len(columns)), columns, starts), (len(covers), len(numbers)))
    if weights is None:
        matrix.sort_indices()
        return matrix, None
    # The order of a set of strings changes between processes, and rounding would follow it.
    topics = sorted(numbers, key=repr)
    matrix = matrix[:, [numbers[topic] for topic in topics]]
    try:
        return matrix, [weights[topic] for topic in topics]
    except (LookupError, TypeError) as error:
        raise ValueError(f"weights must hold a weight for every topic: {error!r}") from None
