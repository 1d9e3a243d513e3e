"""Residuals for any kernel, from the rows of its partial Cholesky factor."""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import Floats, GreedyState, Integers, Store
from submodular.core.checks.arrays import read_only
from submodular.core.kernels import Kernel
from submodular.core.kernels.checks import check_rows
from submodular.core.kernels.entries import Entries, StoredEntries
from submodular.core.kernels.pairs import aligned_empty, products, subtract_rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.simd import prefetch

# Columns are formed in blocks that start at multiples of this. An entry's rounding then does
# not depend on when, or in whose company, its item was brought up to date.
BLOCK = 16
_HALF = 32  # where the second of two blocks starts in the buffer
# Products of entries this small would be subnormal, which some processors are slow at.
NEGLIGIBLE = 1e-150
_FIRST_CAPACITY = 256


@compiled_methods
class Triangular(NamedTuple):
    entries: Entries
    lower: Floats  # (n, capacity); an item's row holds the picks that it has seen
    inverse_roots: Floats  # (capacity,), 1 / √pivot, or 0 for a dependent pick
    weights: Floats  # (capacity,), scratch

    def catch_up(self, state: GreedyState, items: Integers, seen: int, buffer: Floats) -> float:
        """Extend the items' rows from column `seen` on, and lower their residuals."""
        lower, made, count = self.lower, state.made[0], len(items)
        residual, explained = buffer[-1], buffer[_HALF:]
        for i in range(count):
            residual[i] = state.residual[items[i]]
        for base in range(seen - seen % BLOCK, made, BLOCK):
            first, stop = max(seen, base) - base, min(BLOCK, made - base)
            picks = state.picks[base + first : base + stop]
            for item in items:
                prefetch(lower, item, base)
                prefetch(lower, item, base + stop - 1)
            self.entries.fill_block(items, picks, buffer[first:])
            if base > 0:
                products(lower, items, lower, picks, base, explained)
                for j in range(first, stop):
                    column, known = buffer[j], explained[j - first]
                    for i in range(count):
                        column[i] -= known[i]
            for i in range(count if first > 0 else 0):
                row = lower[items[i], base:]
                for j in range(first):
                    buffer[j, i] = row[j]
            for j in range(first, stop):
                column = buffer[j, :count]
                subtract_rows(lower[picks[j - first], base : base + j], buffer, 0, column)
                scale = self.inverse_roots[base + j]
                for i in range(count):
                    entry = column[i] * scale
                    column[i] = 0.0 if abs(entry) < NEGLIGIBLE else entry
                    residual[i] -= entry * entry
            for i in range(count):
                row = lower[np.uint64(items[i]), base:]
                for j in range(np.uint64(first), np.uint64(stop)):
                    row[j] = buffer[j, i]
        for i in range(count):
            state.residual[items[i]] = residual[i]
        return 0.0

    def confirm(self, state: GreedyState, scoring: Scoring, item: int) -> float:
        """Return the item's residual; 0 if that is rounding; NaN if the kernel is indefinite."""
        residual, size = state.residual[item], state.variance[item]
        if residual > math.sqrt(scoring.rank_floor) * size:
            return residual
        # The residual is zᵀ K z, where z is the item less its regression on the picks.
        # Errors in K's entries reach it in proportion to the squared length of z.
        made, weights = state.made[0], self.weights
        for step in range(made):
            weights[step] = self.lower[item, step]
        for step in range(made - 1, -1, -1):
            weight, pick = weights[step] * self.inverse_roots[step], state.picks[step]
            size += weight * weight * state.variance[pick]
            for earlier in range(step):
                weights[earlier] -= weight * self.lower[pick, earlier]
        # An item whose variance is itself rounding has errors on the scale of the whole kernel.
        if residual < -scoring.negative_floor * size - scoring.rank_floor * scoring.unit:
            return np.nan
        return residual if residual > scoring.rank_floor * size else 0.0

    def append_pick(self, state: GreedyState, item: int, residual: float) -> None:
        root = math.sqrt(residual)
        self.lower[item, state.made[0]] = root
        self.inverse_roots[state.made[0]] = 1 / root if root > 0 else 0.0


class TriangularStore(Store):
    """Holds a run's `Triangular`, and feeds it the rows of a kernel that is read by rows."""

    updater: Triangular
    _rows = StoredEntries(np.empty((0, 0)), np.empty(0, np.int64))  # those fetched so far

    def __init__(self, kernel: Kernel, most_picks: int, *, may_stop_early: bool) -> None:
        self._kernel, self._most_picks, self._fetched = kernel, most_picks, 0
        self.rank_floor = kernel.rank_floor
        self.updater = self._allocate(
            min(most_picks, _FIRST_CAPACITY) if may_stop_early else most_picks
        )

    def update_cost(self, made: int) -> float:
        return self._kernel.entry_cost + 2 * made + 64

    def single_tries(self, made: int) -> int:
        """Long rows make a needless update dear."""
        return 1 + made // 128

    def make_room(self, state: GreedyState) -> int:
        """Double a full factor."""
        old, made = self.updater, int(state.made[0])
        if made == len(old.inverse_roots):
            rows = self._rows
            self.updater = new = self._allocate(min(2 * made, self._most_picks))
            new.lower[:, :made], new.inverse_roots[:made] = old.lower[:, :made], old.inverse_roots
            if self._kernel.reads_by_row:
                self._rows.table[:made], self._rows.row_of[:] = rows
        return 1 if self._kernel.reads_by_row else len(self.updater.weights) - made

    def note_picks(self, state: GreedyState) -> None:
        if self._kernel.reads_by_row and self._fetched < state.made[0]:
            pick, (table, row_of) = int(state.picks[self._fetched]), self._rows
            table[self._fetched], row_of[pick] = self._kernel.row(pick), self._fetched
            self._fetched += 1
            self.rank_floor = self._kernel.rank_floor

    def check(self, picks: Integers) -> None:
        if self._kernel.reads_by_row:
            check_rows(self._kernel, self._rows, picks)
        self._kernel.check_for(picks)

    def _allocate(self, capacity: int) -> Triangular:
        kernel, n = self._kernel, self._kernel.n
        require_memory(
            8.0 * n * capacity * (1 + kernel.reads_by_row),
            f"the {n:,} × {capacity:,} Cholesky factor",
            "lower k, or use what needs no factor: a linear or cosine kernel, "
            "or greedy_map with method='partitioned'",
        )
        # Rows start on cache lines, an odd number of them apart so that they share no cache sets.
        width = capacity if capacity <= BLOCK else 8 * ((capacity + 7) // 8 | 1)
        if kernel.reads_by_row:
            self._rows = StoredEntries(np.empty((capacity, n)), np.full(n, -1))
        entries: Entries = self._rows._replace(table=read_only(self._rows.table))
        entries = entries if kernel.reads_by_row else kernel.entries()
        lower = aligned_empty(n, width, np.float64)
        return Triangular(entries, lower, np.empty(capacity), np.empty(capacity))
