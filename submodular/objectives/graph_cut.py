"""Graph cut: similarity to everything, less similarity within the chosen set."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.arguments import as_number
from submodular.arrays import is_sparse, read_only
from submodular.compiling import compiled_methods
from submodular.kernels.rows import compiled_view
from submodular.objectives.base import Objective
from submodular.objectives.columns import DenseColumns, checked_sums, column_state
from submodular.objectives.similarities import similarity_matrix
from submodular.objectives.states import State


@compiled_methods
class TallyRule(NamedTuple):
    tally: NDArray[np.float64]

    def absorb(self, column: int, entry: float) -> None:
        self.tally[column] += entry if entry > 0 else 0.0


@compiled_methods
class CutState(NamedTuple):
    alone: NDArray[np.float64]  # (n,), each item's gain on the empty set
    penalty: float
    links: NDArray[np.float64]  # (n,), each item's similarity to and from the members
    outgoing: State  # adds a row of the similarities to `links`
    incoming: State  # adds a column
    total: NDArray[np.float64]  # (1,)

    def gain(self, item: int) -> float:
        return self.alone[item] - self.penalty * self.links[item]

    def add(self, item: int) -> None:
        self.total[0] += self.gain(item)
        self.outgoing.add(item)
        self.incoming.add(item)

    def current_value(self) -> float:
        return self.total[0]


class GraphCut(Objective):
    """f(S) = Σ_{i ∈ S} Σ_j s_ij − penalty · Σ_{i, j ∈ S} s_ij. Submodular.

    With `penalty=1` it is the weight of the edges that leave S, which is not monotone. For
    symmetric similarities it is monotone up to `penalty=0.5`.

    Parameters
    ----------
    X, kernel, length_scale, n_neighbors
        The similarities s, as for `FacilityLocation`. A precomputed matrix must be square, and
        need not be symmetric.
    penalty : float
        The weight of redundancy.

    Examples
    --------
    >>> path = GraphCut([[0, 1, 0], [1, 0, 1], [0, 1, 0]], "precomputed")
    >>> path([1]), path([0, 1])
    (2.0, 1.0)
    """

    submodular = submodular_information = True
    gain_cost = 30.0

    def __init__(
        self,
        X: Any,
        kernel: str = "cosine",
        *,
        penalty: float = 1.0,
        length_scale: float | None = None,
        n_neighbors: int | None = None,
    ) -> None:
        self.penalty = as_number(penalty, "penalty", minimum=0)
        matrix = similarity_matrix(X, kernel, length_scale, None, n_neighbors)
        self.n = matrix.shape[0]
        if matrix.shape[1] != self.n:
            raise ValueError(f"X must be a square matrix of similarities, got shape {matrix.shape}")
        self.matrix = matrix if is_sparse(matrix) else np.ascontiguousarray(matrix)
        self._transpose = matrix.T.tocsr() if is_sparse(matrix) else None
        leaving, arriving = checked_sums(self.matrix, "X", by_column=True)
        loops = np.maximum(matrix.diagonal().astype(np.float64), 0)
        self.first_gains = self._alone = leaving - self.penalty * loops
        last_gains = leaving - self.penalty * (leaving + arriving - loops)
        self.monotone = bool((last_gains >= -1e-13 * leaving).all())

    def start(self, capacity: int) -> CutState:
        rule: Any = TallyRule(np.zeros(self.n))
        if self._transpose is None:
            incoming: State = DenseColumns(compiled_view(self.matrix).T, rule)
        else:
            incoming = column_state(self._transpose, rule)
        outgoing = column_state(self.matrix, rule)
        return CutState(
            read_only(self._alone), self.penalty, rule.tally, outgoing, incoming, np.zeros(1)
        )
