"""What a sparse factorisation will cost, found with no more work than the question is worth."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dpp_greedy.determinants.cholesky import NEGLIGIBLE_COST, Factored, judge
from dpp_greedy.determinants.matrices.base import Plan
from dpp_greedy.determinants.multifrontal.elimination import multifrontal_cholesky
from dpp_greedy.determinants.multifrontal.fronts import group_into_fronts, stack_size
from dpp_greedy.determinants.multifrontal.ordering import (
    LEFT,
    READS,
    WIDEST,
    EliminationGraph,
    eliminate,
    new_graph,
)
from dpp_greedy.determinants.operators import Floats
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.rows import sparse_rows
from submodular.core.native.engine import either

# In the rough nanoseconds of `operators`.
_READ_COST, _MULTIPLY_ADD_COST, _PASSING_COST = 5, 0.04, 1.5
_READS_PER_STEP = 2 * 10**6


class SparsePlan(Plan):
    """The factorisation of a CSR array's symmetric part. Its cost includes the planning."""

    is_complete = False
    factorise: Callable[[Floats, Floats, float], Factored]  # From a scale, probes and a shift.

    def __init__(
        self, csr: Array, diagonal: Floats, name: str, precision: float, shifts: Floats
    ) -> None:
        self._csr, self._diagonal, self._shifts, self._count = csr, diagonal, shifts, len(shifts)
        self._name, self._precision, n = name, precision, len(diagonal)
        self._least_cost, self._least_memory = 300.0 * n + 30 * csr.nnz, 250.0 * n + 50 * csr.nnz
        self.cost, self.memory = self._least_cost * (1 + self._count) / 2, self._least_memory
        self._graph: EliminationGraph | None = None

    def run(self) -> Floats:
        results, row_length = [], np.diff(self._csr.indptr).max()
        for diagonal in (self._diagonal + shift for shift in self._shifts):
            factorise = partial(self.factorise, math.sqrt(0.5) / np.sqrt(diagonal))
            results.append(judge(factorise, diagonal, self._name, self._precision, row_length))
        return np.array(results).T

    def step(self) -> None:
        if self._graph is None:
            self._doubled = self._csr + self._csr.T
            if either(lambda: False, self._take_band, math.inf):
                return
            self._graph = new_graph(self._doubled)
        graph = self._graph
        eliminate(graph, graph.tally[READS] + _READS_PER_STEP)
        if graph.tally[LEFT]:
            widest, ordering = float(graph.tally[WIDEST]), _READ_COST * graph.tally[READS]
            self.cost = max(self.cost, ordering, self._count * _MULTIPLY_ADD_COST * widest**3 / 6)
            self.memory = self._least_memory + 8 * widest**2
            return
        rows = sparse_rows(self._doubled)
        fronts = group_into_fronts(graph, rows)
        reach = np.diff(fronts.reach_start)
        passed, sizes = reach * (reach + 1) // 2, reach + np.diff(fronts.first)
        room = int(sizes.max()), stack_size(fronts, passed)
        self.factorise = partial(multifrontal_cholesky, rows, fronts, room)
        self._graph, self.is_complete = None, True
        arithmetic = (sizes.astype(float) ** 3 - reach.astype(float) ** 3).sum() / 6
        cost = self._least_cost / 2 + _MULTIPLY_ADD_COST * arithmetic + _PASSING_COST * passed.sum()
        self.cost = max(self.cost, self._count * cost)
        self.memory = self._least_memory / 2 + 8.0 * (room[0] ** 2 + room[1]) + 4 * reach.sum()

    def _take_band(self) -> bool:
        """Do without a compiler if LAPACK's band solver is so cheap that fronts would be too."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        entries = self._doubled.tocoo()
        position = reverse_cuthill_mckee(self._doubled.tocsr(), symmetric_mode=True).argsort()
        depths = position[entries.row] - position[entries.col]
        n, width = len(position), int(depths.max()) + 1
        cost = self._count * (self._least_cost / 2 + _MULTIPLY_ADD_COST * n * width**2 / 2)
        if cost > NEGLIGIBLE_COST:
            return False

        def factorise(scale: Floats, probes: Floats, shift: float) -> Factored:
            from scipy.linalg import lapack

            band, below = np.zeros((width, n), order="F"), depths > 0
            values = entries.data * scale[entries.row] * scale[entries.col]
            band[0], band[depths[below], position[entries.col[below]]] = 1 + shift, values[below]
            band, failed = lapack.dpbtrf(band, lower=1, overwrite_ab=1)
            solved = lapack.dtbtrs(band, probes, uplo="L")[0]
            return None if failed else (band[0] ** 2, solved.T @ solved)

        self.factorise, self.is_complete = factorise, True
        return True
