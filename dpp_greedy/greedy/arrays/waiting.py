"""Find the items that must wait: near-copies of a pick, and rows that equal one."""

import math

import numpy as np

from dpp_greedy.greedy.arrays.candidates import Candidates
from dpp_greedy.greedy.problem import Problem
from submodular.core.kernels.blocks import Array, Matrix, widened


class Waiting:
    def __init__(self, problem: Problem) -> None:
        self._kernel = kernel = problem.kernel
        self._max_similarity = problem.max_similarity
        # Without a ridge, a repeat has no residual, so it is never chosen anyway.
        can_recur = kernel.ridge > 0 or problem.window is not None
        self._drops_repeats = problem.repeats_last and kernel.X is not None and can_recur

    def relax(self) -> bool:
        """Stop looking for near-copies or, after them, for equal rows. Say if either was sought."""
        if self._max_similarity < math.inf:
            self._max_similarity = math.inf
            return True
        was_dropping, self._drops_repeats = self._drops_repeats, False
        return was_dropping

    def mark(self, rows: Matrix, some: Candidates, picks: Array, error: float) -> None:
        """Clear `may_go` where these picks require it. The residuals must have seen them."""
        kernel, closest = self._kernel, self._max_similarity
        if closest == math.inf and not self._drops_repeats:
            return
        # A pick leaves its twin at most twice the ridge, and a near-copy little more.
        most = 1 + kernel.ridge - closest**2 / (1 + kernel.ridge) if closest > 0 else math.inf
        limit = max(most, 2 * kernel.ridge) + (2 * error + 1e-10) * some.variance
        suspects = np.flatnonzero((some.residual <= limit) & some.may_go & some.allowance.free)
        if len(suspects) and closest == math.inf:
            # Well past the rank every residual is that small, but only a twin has a pick's length.
            norms = kernel.squared_norms
            suspects = suspects[np.isin(norms[some.items[suspects]], norms[picks])]
        if not len(suspects):
            return
        entries = kernel.against(rows[suspects], some.items[suspects], kernel.anchors(picks))
        some.may_go[suspects] = ~(entries > closest).any(axis=1)
        if self._drops_repeats:
            diagonal = kernel.device_diagonal[picks]
            is_alike = (abs(entries - diagonal) <= 1e-9 * diagonal) & some.may_go[suspects, None]
            for step in np.flatnonzero(is_alike.any(axis=0)).tolist():
                alike = suspects[is_alike[:, step]]
                picked = kernel.data.take(picks[step : step + 1].repeat(len(alike)))
                some.may_go[alike] &= (widened(rows[alike]) != widened(picked)).sum(axis=1) > 0

    def of_pool(self, rows: Matrix, pool: Candidates) -> tuple[Array, Array, Array, Array, bool]:
        """Return what `fused.PoolEntries` needs to do the same."""
        kernel, items = self._kernel, pool.items
        cosines = closest = None
        if self._max_similarity < math.inf:
            cosines = kernel.against(rows, items, kernel.anchors(items))
            closest = kernel.xp.full(1, self._max_similarity)
        if not self._drops_repeats:
            return None, None, cosines, closest, False
        return rows, kernel.squared_norms[items], cosines, closest, True
