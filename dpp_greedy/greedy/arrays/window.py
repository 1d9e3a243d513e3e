"""Greedy against the last few picks. Gains can rise, so all the items form one lasting pool."""

import math

import numpy as np

from dpp_greedy.greedy.arrays.candidates import Cutoff
from dpp_greedy.greedy.arrays.factors import Cholesky, require_room
from dpp_greedy.greedy.arrays.home import OnArrays
from dpp_greedy.greedy.problem import Problem, refuse_dependent
from submodular.core.kernels.blocks import Indices


class ArrayWindow(OnArrays):
    _factor: Cholesky

    def __init__(self, problem: Problem, by_cost: bool, window: int) -> None:
        kernel, self._window, self._swept = problem.kernel, window, 0
        size = 8.0 * kernel.n * (2 * window + (0 if kernel.is_sparse else kernel.data.shape[1]))
        require_room(kernel, size, f"a window of {window:,} over {kernel.n:,} items", "shorten it")
        super().__init__(problem, by_cost)

    @np.errstate(all="ignore")
    def sweep(self) -> Cutoff | None:
        everyone = self._all
        if self._swept < self.made:  # A residual says nothing of the picks that have left.
            unknown = everyone._replace(residual=np.zeros(self._kernel.n))
            self._note(self._rows, unknown, self._picks[self._swept :])
            self._swept = self.made
        is_any_left = everyone.priorities(self._scoring).max() > -math.inf
        return Cutoff() if is_any_left else None

    @np.errstate(all="ignore")
    def pick(self, pool: Cutoff) -> bool:
        priority = self._all.priorities(self._scoring)
        (tied,) = (priority == priority.max()).nonzero()
        if priority[best := int(tied[self._all.places[tied].argmin()])] == -math.inf:
            return False
        self._all.allowance.take(best)
        self._add(best)
        return True

    def admit_repeats(self) -> bool:
        self._swept = 0
        return super().admit_repeats()

    def _begin_with(self, first: Indices) -> None:
        self._rows = self._kernel.data.take(self._all.items)
        self._factor.open_pool(self._rows, self._all, self._window)
        for item in first.tolist():
            is_spanned = self._all.residual[item] <= self._scoring.rank_floor
            if self._scoring.ridge == 0 and is_spanned:
                refuse_dependent(item)
            self._add(item)

    def _add(self, item: int) -> None:
        factor, everyone, pick = self._factor, self._all, np.array([item])
        self._record(pick, everyone.residual[pick])
        factor.add(everyone, item)
        self._note(self._rows, everyone, pick)
        self._swept = self.made
        if factor.held == self._window:
            # Turn the columns so that the last holds what only the oldest pick explains.
            staying = self._picks[self.made - self._window + 1 :]
            turn = np.linalg.qr(factor.columns[:, staying], mode="complete")[0]
            factor.columns, factor.held = turn.T @ factor.columns, factor.held - 1
            everyone.residual[:] += factor.columns[-1] ** 2
