"""The Cholesky factor held column by column (Chen et al. 2018), for runs of consecutive items."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.ledger import RUN_BLOCK, Ledger, Scoring
from dpp_greedy.greedy.triangular import NEGLIGIBLE, entry_rank_floor
from submodular.core.kernels import Kernel, MatrixKernel
from submodular.core.kernels.pairs import aligned_empty, subtract_rows
from submodular.core.native.compiling import compiled_methods, jitable, jitable_in_place


@compiled_methods
class Columns(NamedTuple):
    entries: Any  # one of `kernels.entries.Entries`
    columns: NDArray[np.float64]  # (picks, at least n)
    triangle: NDArray[np.float64]  # (picks, picks), the picks' own rows

    def catch_up_run(self, ledger: Ledger, items: Any, seen: int, buffer: Any) -> None:
        """Take the picks from `seen` on out of the residuals of consecutive items."""
        start, made = items[0], ledger.made[0]
        residual = ledger.residual[start : start + len(items)]
        for first in range(seen, made, RUN_BLOCK):
            picks = ledger.picks[first : min(first + RUN_BLOCK, made)]
            self.entries.fill_block(items, picks, buffer)
            for step in range(first, first + len(picks)):
                row = self.triangle[step]
                form_column(buffer[step - first], row, self.columns, step, start, residual)

    def confirm(self, ledger: Ledger, scoring: Scoring, item: int) -> float:
        return ledger.residual[item]

    def append_pick(self, ledger: Ledger, item: int, residual: float) -> None:
        step = ledger.made[0]
        for earlier in range(step):
            self.triangle[step, earlier] = self.columns[earlier, item]
        self.triangle[step, step] = math.sqrt(residual)


@jitable
def new_columns(entries: Any, n: int, most_picks: int) -> Columns:
    columns = aligned_empty(most_picks, (n + 7) // 8 * 8, np.float64)
    return Columns(entries, columns, np.empty((most_picks, most_picks)))


class ColumnStore:
    """Holds a run's `Columns`."""

    def __init__(self, kernel: Kernel, most_picks: int) -> None:
        self._kernel, self.rank_floor = kernel, entry_rank_floor(kernel)
        self.factor = new_columns(kernel.entries(), kernel.n, most_picks)

    def update_cost(self, made: int) -> float:
        return self._kernel.entry_cost + 2 * made

    def make_room(self, ledger: Ledger) -> int:
        return len(ledger.picks)

    def check(self, picks: NDArray[np.int64]) -> None:
        if isinstance(self._kernel, MatrixKernel):
            self._kernel.check_for(picks)


@jitable_in_place
def form_column(
    entries: Any, pick_row: Any, columns: Any, step: int, start: int, residual: Any
) -> None:
    """Turn the pick's kernel `entries` into `columns[step, start:]`, and lower the residuals."""
    count = len(residual)
    subtract_rows(pick_row[:step], columns, start, entries[:count])
    scale, column = 1 / pick_row[step], columns[step, start:]
    for i in range(count):
        entry = scale * entries[i]
        column[i] = 0.0 if abs(entry) < NEGLIGIBLE else entry
        residual[i] -= entry * entry
