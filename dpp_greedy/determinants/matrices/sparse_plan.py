"""What a sparse factorisation will cost, found with no more work than the question is worth."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dpp_greedy.determinants.cholesky import NEGLIGIBLE_COST, Factored, Factorise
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
from submodular.core.kernels.blocks import Array, Indices
from submodular.core.kernels.rows import sparse_rows
from submodular.core.memory import fits_in_memory
from submodular.core.native.engine import either

# In the rough nanoseconds of `operators`.
_READ_COST, _MULTIPLY_ADD_COST, _PASSING_COST = 5, 0.04, 1.5
_READS_PER_STEP = 2 * 10**6
_MOST_BAND_WORK = 1e10  # multiply-adds


class SparsePlan(Plan):
    """`count` factorisations of a CSR array's symmetric part. The cost includes the planning.

    A matrix that fits a narrow band can do without a compiler. It keeps its least cost, so that
    both engines choose alike between it and an estimate.
    """

    is_complete = False
    factorise: Factorise

    def __init__(
        self, csr: Array, count: int, log_dets: Callable[[Factorise, int], Floats]
    ) -> None:
        self._csr, self._count, n = csr, count, csr.shape[0]
        self._least_cost, self._least_memory = 300.0 * n + 30 * csr.nnz, 250.0 * n + 50 * csr.nnz
        self.cost, self.memory = self._least_cost * (1 + count) / 2, self._least_memory
        self._log_dets = log_dets
        self._graph: EliminationGraph | None = None

    def run(self) -> Floats:
        return self._log_dets(self.factorise, np.diff(self._csr.indptr).max())

    def step(self) -> None:
        if self._graph is None:
            self._csr = self._csr + self._csr.T
            self._csr.data /= 2
            is_on_arrays = either(lambda: False, lambda: True, math.inf)
            self._position = self._narrow_order(tries_both=is_on_arrays)
            if is_on_arrays and self._position is not None:
                self.factorise = partial(_band_cholesky, self._csr, self._position)
                self.is_complete = True
                return
            self._graph = new_graph(self._csr)
        graph = self._graph
        eliminate(graph, graph.tally[READS] + _READS_PER_STEP)
        if graph.tally[LEFT]:
            widest, ordering = float(graph.tally[WIDEST]), _READ_COST * graph.tally[READS]
            self._raise_cost(max(ordering, self._count * _MULTIPLY_ADD_COST * widest**3 / 6))
            self.memory = self._least_memory + 8 * widest**2
            return
        rows = sparse_rows(self._csr)
        fronts = group_into_fronts(graph, rows)
        reach = np.diff(fronts.reach_start)
        passed, sizes = reach * (reach + 1) // 2, reach + np.diff(fronts.first)
        room = int(sizes.max()), stack_size(fronts, passed)
        self.factorise = partial(multifrontal_cholesky, rows, fronts, room)
        self._graph, self.is_complete = None, True
        arithmetic = (sizes.astype(float) ** 3 - reach.astype(float) ** 3).sum() / 6
        cost = self._least_cost / 2 + _MULTIPLY_ADD_COST * arithmetic + _PASSING_COST * passed.sum()
        self._raise_cost(self._count * cost)
        self.memory = self._least_memory / 2 + 8.0 * (room[0] ** 2 + room[1]) + 4 * reach.sum()

    def _raise_cost(self, cost: float) -> None:
        self.cost = max(self.cost, cost if self._position is None else 0)

    def _narrow_order(self, tries_both: bool) -> Indices | None:
        """Return each row's position in a narrow band: its own, or Cuthill and McKee's."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        csr, position = self._csr, np.arange(self._csr.shape[0])
        widest = math.sqrt(2 * _MOST_BAND_WORK / self._count / len(position))
        width = _band_width(csr, position)
        if (tries_both or width > widest) and self._least_cost < 2 * NEGLIGIBLE_COST:
            other = reverse_cuthill_mckee(csr, symmetric_mode=True).argsort()
            if (other_width := _band_width(csr, other)) < width:
                position, width = other, other_width
        return position if width <= widest and fits_in_memory(8 * width * len(position)) else None


def _band_width(csr: Array, position: Indices) -> int:
    return 1 + int((position - np.minimum.reduceat(position[csr.indices], csr.indptr[:-1])).max())


def _band_cholesky(
    csr: Array, position: Indices, scale: Floats, probes: Floats, shift: float
) -> Factored:
    from scipy.linalg import lapack

    entries, band = csr.tocoo(), np.zeros((_band_width(csr, position), len(scale)), order="F")
    depths = position[entries.row] - position[entries.col]
    values, below = entries.data * scale[entries.row] * scale[entries.col], depths > 0
    band[0], band[depths[below], position[entries.col[below]]] = 1 + shift, values[below]
    band, failed = lapack.dpbtrf(band, lower=1, overwrite_ab=1)
    solved = lapack.dtbtrs(band, probes, uplo="L")[0]
    return None if failed else (band[0] ** 2, solved.T @ solved)
