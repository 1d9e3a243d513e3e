"""What a sparse factorisation will cost, found with no more work than the question is worth."""

import math
from typing import Any

import numpy as np

from dpp_greedy.determinants.factorisations import Factored
from dpp_greedy.determinants.sparse.elimination import multifrontal_cholesky
from dpp_greedy.determinants.sparse.fronts import group_into_fronts, stack_size
from dpp_greedy.determinants.sparse.ordering import LEFT, READS, WIDEST, eliminate, new_graph
from submodular.core.kernels.rows import sparse_rows

# In the rough nanoseconds of `operators`.
_READ_COST, _MULTIPLY_ADD_COST, _PASSING_COST = 5, 0.04, 1.5
_READS_PER_STEP = 2 * 10**6


class SparsePlan:
    """The factorisation of a CSR array's symmetric part, planned one `step` at a time.

    Attributes
    ----------
    cost, memory : float
        What the factorisation takes. Until `is_complete`, lower bounds that include the planning.
    """

    def __init__(self, matrix: Any, diagonal: Any) -> None:
        n = len(diagonal)
        self._matrix, self._diagonal = matrix, diagonal
        self._graph: Any = None
        self.cost, self.memory = 300.0 * n + 30 * matrix.nnz, 250.0 * n + 50 * matrix.nnz
        self._least_cost, self._least_memory, self.is_complete = self.cost, self.memory, False

    def step(self) -> None:
        """Do some milliseconds of planning."""
        if self._graph is None:
            doubled = self._matrix + self._matrix.T
            self._rows, self._graph = sparse_rows(doubled), new_graph(doubled)
        graph = self._graph
        eliminate(graph, graph.tally[READS] + _READS_PER_STEP)
        if graph.tally[LEFT]:
            widest, ordering = float(graph.tally[WIDEST]), _READ_COST * graph.tally[READS]
            self.cost = max(self._least_cost, ordering, _MULTIPLY_ADD_COST * widest**3 / 6)
            self.memory = self._least_memory + 8 * widest**2
            return
        fronts = self._fronts = group_into_fronts(graph, self._rows)
        reach = np.diff(fronts.reach_start)
        passed, sizes = reach * (reach + 1) // 2, reach + np.diff(fronts.first)
        widest, stacked = int(sizes.max()), stack_size(fronts, passed, np.zeros_like(passed))
        self._room, self._graph, self.is_complete = (widest, stacked), None, True
        sizes, reach = sizes.astype(float), reach.astype(float)
        arithmetic = ((sizes * sizes * sizes).sum() - (reach * reach * reach).sum()) / 6
        self.cost = self._least_cost / 2 + _MULTIPLY_ADD_COST * arithmetic
        self.cost += _PASSING_COST * passed.sum()
        self.memory = self._least_memory / 2 + 8.0 * (widest**2 + stacked) + 4 * reach.sum()

    def factorise(self, probes: Any, shift: float) -> Factored:
        scale = math.sqrt(0.5) / np.sqrt(self._diagonal)
        return multifrontal_cholesky(self._rows, scale, self._fronts, self._room, probes, shift)
