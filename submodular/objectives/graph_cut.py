"""Graph cut: similarity to everything, less similarity within the chosen set."""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.alignment import row_labels
from submodular.core.checks.arguments import as_number
from submodular.core.checks.arrays import is_sparse, read_only
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.rows import READ_COST, compiled_view
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.simd import prefetch, widen
from submodular.objectives.base import Objective
from submodular.objectives.columns import by_rows, checked_sums, column_state, larger
from submodular.objectives.similarities import similarity_matrix
from submodular.objectives.states import Floats, Indices, is_on_arrays


@compiled_methods
class TallyRule(NamedTuple):
    tally: Floats

    def absorb(self, column: int, entry: float) -> None:
        self.tally[column] += larger(entry, 0.0)


@compiled_methods
class LinksFromMembers(NamedTuple):
    """Adds up the members' rows. An item's gain is its entry in that sum."""

    rows: Any  # a state from `column_state`, with a `TallyRule`

    def gain(self, item: int) -> float:
        return self.rows.rule.tally[item]

    def add(self, item: int) -> None:
        self.rows.add(item)


@compiled_methods
class LinksToMembers(NamedTuple):
    """The same for a dense matrix's columns. Those are slow to read, so it reads on demand."""

    table: NDArray[Any]
    members: Indices
    size: Indices  # (1,)
    counted: Indices  # (n,), how many members each item's tally covers
    tally: Floats  # (n,)

    def gain(self, item: int) -> float:
        for position in range(self.counted[item], self.size[0]):  # Each is a cache miss.
            prefetch(self.table, item, self.members[position])
        for position in range(self.counted[item], self.size[0]):
            self.tally[item] += max(widen(self.table[item, self.members[position]]), 0.0)
        self.counted[item] = self.size[0]
        return self.tally[item]

    def add(self, item: int) -> None:
        self.members[self.size[0]] = item
        self.size[0] += 1


@compiled_methods
class CutState(NamedTuple):
    alone: Floats  # (n,), each item's gain on the empty set
    penalty: float
    outgoing: LinksFromMembers
    incoming: LinksFromMembers | LinksToMembers
    total: Floats  # (1,)

    def gain(self, item: int) -> float:
        links = self.outgoing.gain(item) + self.incoming.gain(item)
        return self.alone[item] - self.penalty * links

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

    submodular = submodular_information = vectorised = True
    gain_cost = 30.0

    def __init__(
        self,
        X: Matrix,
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
        self.matrix = by_rows(matrix)
        if is_sparse(matrix):
            self._transpose = matrix.T.tocsr()
        else:  # Similarities that were computed here are symmetric.
            is_supplied = kernel == "precomputed" or isinstance(X, Kernel)
            self._transpose = None if is_supplied else self.matrix
        self.catches_up, self.row_labels = self._transpose is None, row_labels(X)
        may_be_monotone = self.penalty <= 0.5
        leaving, arriving = checked_sums(self.matrix, "X", by_column=may_be_monotone)
        self._loops = np.maximum(matrix.diagonal().astype(np.float64), 0)
        self.first_gains = self._alone = leaving - self.penalty * self._loops
        if may_be_monotone:
            self.monotone = bool((self._last_gains(leaving, arriving) >= -1e-13 * leaving).all())

    def start(self, capacity: int) -> CutState:
        incoming: LinksFromMembers | LinksToMembers
        if self._transpose is not None or is_on_arrays():
            incoming = _row_tally(self.matrix.T if self.catches_up else self._transpose)
        else:
            table, members = compiled_view(self.matrix), np.empty(capacity, np.int64)
            size, counted = np.zeros(1, np.int64), np.zeros(self.n, np.int64)
            incoming = LinksToMembers(table, members, size, counted, np.zeros(self.n))
        outgoing = _row_tally(self.matrix)
        return CutState(read_only(self._alone), self.penalty, outgoing, incoming, np.zeros(1))

    def complement(self) -> "GraphCut":
        # Each item that is dropped takes its links with it, so the later ones relieve less.
        dropping = copy.copy(self)
        dropping.monotone = False
        last_gains = self._last_gains(*checked_sums(self.matrix, "X", by_column=True))
        dropping.first_gains = dropping._alone = -last_gains
        return dropping

    def adding_cost(self, count: int) -> float:
        return count * (self.gain_cost + READ_COST * self.matrix.size / max(self.n, 1))

    def _last_gains(self, leaving: Floats, arriving: Floats) -> Floats:
        """Return each item's gain on all the others, from the sums of its row and its column."""
        return self._alone - self.penalty * (leaving + arriving - 2 * self._loops)


def _row_tally(matrix: Matrix) -> LinksFromMembers:
    rule: Any = TallyRule(np.zeros(matrix.shape[1]))
    return LinksFromMembers(column_state(matrix, rule))
