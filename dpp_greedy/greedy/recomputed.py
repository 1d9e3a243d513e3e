"""Residuals for RBF and Matérn kernels without the n × k factor.

With L the picks' own Cholesky factor and c an item's kernel entries with them, its row of the
factor is L⁻¹ c. An update works c out again, and multiplies it by the new rows of L⁻¹.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.ledger import Ledger, Scoring
from dpp_greedy.greedy.triangular import NEGLIGIBLE, entry_rank_floor
from submodular.core.kernels.entries import DistanceEntries
from submodular.core.kernels.features import DistanceKernel
from submodular.core.kernels.pairs import pair_buffer, products
from submodular.core.kernels.rows import Rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.vectors import dot

# The buffer holds the entries of so many items, and below them their products with so many rows.
_ITEMS, _PRODUCTS_START, _ROWS = 32, 36, 28


@compiled_methods
class Recomputed(NamedTuple):
    rows: Rows
    picked: DistanceEntries  # on the rows to which the ledger's picks refer
    inverse: NDArray[np.float64]  # (capacity, capacity), L⁻¹; the row after the last is a draft
    lower: NDArray[np.float64]  # L in the same way, or empty where no picks are made
    numbers: NDArray[np.int64]  # 0, 1, 2 and so on
    candidate: NDArray[np.int64]  # (1,), the item being confirmed
    overlaps: NDArray[np.float64]  # its entries with the picks

    def single_tries(self, ledger: Ledger) -> int:
        return 1 + ledger.made[0] // 128

    def buffer_width(self) -> int:
        return len(self.numbers)

    def screening_error(self) -> float:
        return 0.0

    def catch_up(self, ledger: Ledger, items: Any, seen: int, buffer: Any) -> None:
        """Take the picks from `seen` on out of the items' residuals."""
        made, overlaps = ledger.made[0], buffer[_PRODUCTS_START:]
        for start in range(0, len(items), _ITEMS):
            some = items[start : start + _ITEMS]
            self.picked.fill_against(ledger.picks[:made], self.rows, some, buffer)
            for first in range(seen, made, _ROWS):
                stop = min(first + _ROWS, made)
                steps = self.numbers[first:stop]
                products(buffer, self.numbers[: len(some)], self.inverse, steps, stop, overlaps)
                for j in range(len(steps)):
                    for i in range(len(some)):
                        ledger.residual[np.uint64(some[i])] -= overlaps[j, i] * overlaps[j, i]

    def confirm(self, ledger: Ledger, scoring: Scoring, item: int) -> float:
        """Return the item's residual, or 0 if that is rounding, and draft its rows.

        Substitution keeps L⁻¹ accurate. Building it from its own earlier rows would not.
        """
        made, lower, inverse = ledger.made[0], self.lower, self.inverse
        self.candidate[0] = item
        self.picked.fill_against(ledger.picks[:made], self.rows, self.candidate, self.overlaps)
        row, weights = lower[made], inverse[made]
        residual = size = ledger.variance[item]
        for step in range(made):
            known = dot(lower[step, :step], row[:step])
            row[step] = (self.overlaps[0, step] - known) * inverse[step, step]
            row[step] = 0.0 if abs(row[step]) < NEGLIGIBLE else row[step]
            weights[step] = -row[step]
            residual -= row[step] * row[step]
        for step in range(made - 1, -1, -1):
            weight = weights[step] * inverse[step, step]
            weights[step] = weight = 0.0 if abs(weight) < NEGLIGIBLE else weight
            # Errors in the entries reach the residual in proportion to this.
            size += weight * weight * ledger.variance[item]
            pick_row = lower[step]
            for earlier in range(step if weight else 0):
                weights[earlier] -= weight * pick_row[earlier]
        return residual if residual > scoring.rank_floor * size else 0.0

    def append_pick(self, ledger: Ledger, item: int, residual: float) -> None:
        """Add the item that was confirmed last."""
        made = ledger.made[0]
        scale = 1 / math.sqrt(residual) if residual > 0 else 0.0
        self.inverse[made, made] = 1.0
        for step in range(made + 1):
            self.inverse[made, step] *= scale


def new_recomputed(picked: DistanceEntries, capacity: int, *, makes_picks: bool) -> Recomputed:
    size = 8.0 * capacity**2 * (1 + makes_picks)
    require_memory(size, f"the picks' {capacity:,} × {capacity:,} factor", "lower k")
    return Recomputed(
        picked.rows,
        picked,
        np.zeros((capacity, capacity)),
        np.zeros((capacity if makes_picks else 0, capacity)),
        np.arange(max(capacity, _ITEMS)),
        np.empty(1, np.int64),
        pair_buffer(1, capacity),
    )


class RecomputedStore:
    """Holds a run's `Recomputed` in O(k²) memory."""

    def __init__(self, kernel: DistanceKernel, most_picks: int) -> None:
        self.factor = new_recomputed(kernel.entries(), most_picks, makes_picks=True)
        self.rank_floor, self._entry_cost = entry_rank_floor(kernel), kernel.entry_cost

    def update_cost(self, made: int) -> float:
        """An update pays for every pick's entry, and shares that among the few that it missed."""
        return made * (self._entry_cost / 8 + 2)

    def make_room(self, ledger: Ledger) -> int:
        return len(self.factor.inverse) - int(ledger.made[0])

    def start_over(self, ledger: Ledger) -> None:
        ledger.residual[:], ledger.seen[:] = ledger.variance, 0

    def note_picks(self, ledger: Ledger) -> None:
        """The rows are all at hand."""

    def check(self, picks: NDArray[np.int64]) -> None:
        """The rows were checked when the kernel was built."""
