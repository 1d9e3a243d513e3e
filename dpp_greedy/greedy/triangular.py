"""Residuals for any kernel, from the rows of its partial Cholesky factor."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.ledger import Ledger, Scoring
from submodular.core.kernels import CallableKernel, Kernel, MatrixKernel
from submodular.core.kernels.checks import check_rows
from submodular.core.kernels.entries import StoredEntries
from submodular.core.kernels.pairs import aligned_empty, products, subtract_rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods

# Columns are formed in blocks that start at multiples of this. An entry's rounding then does
# not depend on when, or in whose company, its item was brought up to date.
BLOCK = 16
_HALF = 32  # where the second of two blocks starts in the buffer
# Products of entries this small would be subnormal, which some processors are slow at.
NEGLIGIBLE = 1e-150
_FIRST_CAPACITY = 256


@compiled_methods
class Triangular(NamedTuple):
    entries: Any  # one of `kernels.entries.Entries`
    lower: NDArray[np.float64]  # (n, capacity); an item's row holds the picks that it has seen
    inverse_roots: NDArray[np.float64]  # (capacity,), 1 / √pivot, or 0 for a dependent pick
    weights: NDArray[np.float64]  # (capacity,), scratch

    def single_tries(self, ledger: Ledger) -> int:
        """Long rows make a needless update dear."""
        return 1 + ledger.made[0] // 128

    def buffer_width(self) -> int:
        return 0

    def screening_error(self) -> float:
        return 0.0

    def catch_up(self, ledger: Ledger, items: Any, seen: int, buffer: Any) -> None:
        """Extend the items' rows from column `seen` on, and lower their residuals."""
        lower, made, count = self.lower, ledger.made[0], len(items)
        residual, explained = buffer[-1], buffer[_HALF:]
        for i in range(count):
            residual[i] = ledger.residual[items[i]]
        for base in range(seen - seen % BLOCK, made, BLOCK):
            first, stop = max(seen, base) - base, min(BLOCK, made - base)
            picks = ledger.picks[base + first : base + stop]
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
            ledger.residual[items[i]] = residual[i]

    def confirm(self, ledger: Ledger, scoring: Scoring, item: int) -> float:
        """Return the item's residual; 0 if that is rounding; NaN if the kernel is indefinite."""
        residual, size = ledger.residual[item], ledger.variance[item]
        if residual > math.sqrt(scoring.rank_floor) * size:
            return residual
        # The residual is zᵀ K z, where z is the item less its regression on the picks.
        # Errors in K's entries reach it in proportion to the squared length of z.
        made, weights = ledger.made[0], self.weights
        for step in range(made):
            weights[step] = self.lower[item, step]
        for step in range(made - 1, -1, -1):
            weight, pick = weights[step] * self.inverse_roots[step], ledger.picks[step]
            size += weight * weight * ledger.variance[pick]
            for earlier in range(step):
                weights[earlier] -= weight * self.lower[pick, earlier]
        # An item whose variance is itself rounding has errors on the scale of the whole kernel.
        if residual < -scoring.negative_floor * size - scoring.rank_floor * scoring.unit:
            return np.nan
        return residual if residual > scoring.rank_floor * size else 0.0

    def append_pick(self, ledger: Ledger, item: int, residual: float) -> None:
        root = math.sqrt(residual)
        self.lower[item, ledger.made[0]] = root
        self.inverse_roots[ledger.made[0]] = 1 / root if root > 0 else 0.0


class TriangularStore:
    """Holds a run's `Triangular`, and feeds it the rows of a `CallableKernel`."""

    def __init__(self, kernel: Kernel, most_picks: int, *, may_stop_early: bool) -> None:
        self._kernel, self._most_picks = kernel, most_picks
        self._fetched = 0
        self.factor = self._allocate(
            min(most_picks, _FIRST_CAPACITY) if may_stop_early else most_picks
        )

    @property
    def rank_floor(self) -> float:
        return entry_rank_floor(self._kernel)

    def update_cost(self, made: int) -> float:
        return self._kernel.entry_cost + 2 * made + 64

    def make_room(self, ledger: Ledger) -> int:
        """Double a full factor. Return how many more picks can be made in one call."""
        old, made = self.factor, int(ledger.made[0])
        if made == len(old.inverse_roots):
            self.factor = new = self._allocate(min(2 * made, self._most_picks))
            new.lower[:, :made], new.inverse_roots[:made] = old.lower[:, :made], old.inverse_roots
            if isinstance(self._kernel, CallableKernel):
                new.entries.table[:made], new.entries.row_of[:] = old.entries
        return 1 if isinstance(self._kernel, CallableKernel) else len(self.factor.weights) - made

    def start_over(self, ledger: Ledger) -> None:
        ledger.residual[:], ledger.seen[:] = ledger.variance, 0

    def note_picks(self, ledger: Ledger) -> None:
        if isinstance(self._kernel, CallableKernel) and self._fetched < ledger.made[0]:
            table, row_of = self.factor.entries
            pick = int(ledger.picks[self._fetched])
            table[self._fetched], row_of[pick] = self._kernel.row(pick), self._fetched
            self._fetched += 1

    def check(self, picks: NDArray[np.int64]) -> None:
        """Check the supplied rows that the picks rest on."""
        if isinstance(self._kernel, MatrixKernel):
            self._kernel.check_for(picks)
        elif isinstance(self._kernel, CallableKernel):
            check_rows(self._kernel, self.factor.entries, picks)

    def _allocate(self, capacity: int) -> Triangular:
        kernel, n = self._kernel, self._kernel.n
        keeps_rows = isinstance(kernel, CallableKernel)
        require_memory(
            8.0 * n * capacity * (1 + keeps_rows),
            f"the {n:,} × {capacity:,} Cholesky factor",
            "lower k, or use what needs no factor: a linear or cosine kernel, "
            "or greedy_map with method='partitioned'",
        )
        # Rows start on cache lines, an odd number of them apart so that they share no cache sets.
        width = capacity if capacity <= BLOCK else 8 * ((capacity + 7) // 8 | 1)
        return Triangular(
            StoredEntries(np.empty((capacity, n)), np.full(n, -1))
            if keeps_rows
            else kernel.entries(),
            aligned_empty(n, width, np.float64),
            np.empty(capacity),
            np.empty(capacity),
        )


def entry_rank_floor(kernel: Kernel) -> float:
    """Return the relative rounding that the kernel's entries leave in a residual."""
    if kernel.precision > 1e-4:  # Float16 is a storage format: each entry was rounded just once.
        return kernel.precision
    return 32 * kernel.precision  # A Gram matrix sums many products.
