"""Residuals for RBF and Matérn kernels without the n × k factor.

With L the picks' own Cholesky factor and c an item's kernel entries with them, its row of the
factor is L⁻¹ c. An update works c out again, and multiplies it by the new rows of L⁻¹.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dpp_greedy.greedy.factors.triangular import NEGLIGIBLE
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import Floats, GreedyState, Integers, Store
from submodular.core.kernels import Kernel
from submodular.core.kernels.pairs import pair_buffer, products, subtract_rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.vectors import dot

# The buffer holds the entries of so many items, and below them their products with so many rows.
_ITEMS, _PRODUCTS_START, _ROWS = 32, 36, 28
_SOLVED = 4


@compiled_methods
class Recomputed(NamedTuple):
    entries: Any  # of a kernel on features, which have `fill_between`
    picked: Any  # on the rows to which the state's picks refer
    inverse: Floats  # (capacity, capacity), L⁻¹; the row after the last is a draft
    lower: Floats  # L in the same way
    numbers: Integers  # 0, 1, 2 and so on
    candidate: Integers  # (1,), the item being confirmed
    overlaps: Floats  # its entries with the picks

    def catch_up(self, state: GreedyState, items: Integers, seen: int, buffer: Floats) -> float:
        made, overlaps = state.made[0], buffer[_PRODUCTS_START:]
        for start in range(0, len(items), _ITEMS):
            some = items[start : start + _ITEMS]
            self.picked.fill_between(state.picks[:made], self.entries, some, buffer)
            for first in range(seen, made, _ROWS):
                stop = min(first + _ROWS, made)
                steps = self.numbers[first:stop]
                products(buffer, self.numbers[: len(some)], self.inverse, steps, stop, overlaps)
                for j in range(len(steps)):
                    for i in range(len(some)):
                        state.residual[np.uint64(some[i])] -= overlaps[j, i] * overlaps[j, i]
        return 0.0

    def confirm(self, state: GreedyState, scoring: Scoring, item: int) -> float:
        """Return the item's residual, or 0 if that is rounding, and draft its rows.

        Substitution keeps L⁻¹ accurate. Building it from its own earlier rows would not.
        """
        made, lower, inverse = state.made[0], self.lower, self.inverse
        self.candidate[0] = item
        self.picked.fill_between(state.picks[:made], self.entries, self.candidate, self.overlaps)
        row, weights = lower[made], inverse[made]
        residual = size = state.variance[item]
        for step in range(made):
            known = dot(lower[step, :step], row[:step])
            row[step] = (self.overlaps[0, step] - known) * inverse[step, step]
            row[step] = 0.0 if abs(row[step]) < NEGLIGIBLE else row[step]
            weights[step] = -row[step]
            residual -= row[step] * row[step]
        for stop in range(made, 0, -_SOLVED):  # Several rows share a pass over the earlier weights.
            first = max(stop - _SOLVED, 0)
            for step in range(stop - 1, first - 1, -1):
                weight = weights[step] * inverse[step, step]
                weights[step] = weight = 0.0 if abs(weight) < NEGLIGIBLE else weight
                # Errors in the entries reach the residual in proportion to this.
                size += weight * weight * state.variance[item]
                for earlier in range(first, step):
                    weights[earlier] -= weight * lower[step, earlier]
            subtract_rows(weights[first:stop], lower[first:], 0, weights[:first])
        return residual if residual > scoring.rank_floor * size else 0.0

    def append_pick(self, state: GreedyState, item: int, residual: float) -> None:
        made = state.made[0]
        scale = 1 / math.sqrt(residual) if residual > 0 else 0.0
        self.inverse[made, made] = 1.0
        for step in range(made + 1):
            self.inverse[made, step] *= scale


class RecomputedStore(Store):
    """Holds a run's `Recomputed` in O(k²) memory."""

    updater: Recomputed

    def __init__(self, kernel: Kernel, most_picks: int) -> None:
        what = f"the picks' {most_picks:,} × {most_picks:,} factor"
        require_memory(16.0 * most_picks**2, what, "lower k")
        self.rank_floor, self._entry_cost = kernel.rank_floor, kernel.entry_cost
        self.buffer_width = max(most_picks, _ITEMS)
        inverse, lower = np.zeros((2, most_picks, most_picks))
        scratch = np.arange(self.buffer_width), np.empty(1, np.int64), pair_buffer(1, most_picks)
        self.updater = Recomputed(kernel.entries(), kernel.entries(), inverse, lower, *scratch)

    def update_cost(self, made: int) -> float:
        """An update pays for every pick's entry, and shares that among the few that it missed."""
        return made * (self._entry_cost / 8 + 2)

    def updater_on(self, items: Kernel, picked: Kernel) -> Recomputed:
        return self.updater._replace(entries=items.entries(), picked=picked.entries())

    def single_tries(self, made: int) -> int:
        return 1 + made // 128
