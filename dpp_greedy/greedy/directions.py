"""Residuals for linear and cosine kernels, where a pick is a direction in feature space.

With the directions as the rows of U, an item's residual is its variance less ‖U x‖².
Nothing of size n × k is stored.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.ledger import RUN_BLOCK, Ledger, Scoring
from submodular.core.kernels.features import ProductKernel
from submodular.core.kernels.pairs import SEGMENT, aligned_empty, pair_buffer, subtract_rows
from submodular.core.kernels.rows import Rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, inlined, jitable, jitable_in_place
from submodular.core.native.simd import VECTOR_BYTES
from submodular.core.native.vectors import dot

BLOCK = 64
# A residual below this share of the variance is rounding, even if the data came from float32.
RANK_FLOOR = 1e-13
_LEAST_CAPACITY = 256

# The entries of `Directions.tally`.
FOLDED, _CONFIRMATIONS, SCREENS, ITEMS_SWEPT = range(4)
_FLOAT32_EPSILON = 2.0**-23


@compiled_methods
class Directions(NamedTuple):
    """Sweeps may screen in float32, with its error allowed for. Picks are confirmed in float64."""

    rows: Rows
    row_scale: NDArray[np.float64]  # (n,)
    basis: NDArray[np.float64]  # (capacity, d), U; the row after the last is a draft
    basis32: NDArray[np.float32]  # the same, or empty
    numbers: NDArray[np.int64]  # arange(capacity)
    overlaps: NDArray[np.float64]  # scratch for U x
    candidate: NDArray[np.int64]  # (1,), that item
    tally: NDArray[np.int64]

    def single_tries(self, ledger: Ledger) -> int:
        """Return how many items the pool should update singly before it updates a batch."""
        return 3

    def buffer_width(self) -> int:
        """Return how many columns `catch_up` needs, beyond one for each item."""
        return 0

    def screening_error(self) -> float:
        """Bound a residual's error, relative to √(variance · the part of it explained)."""
        additions = min(self.basis.shape[1], SEGMENT) / (VECTOR_BYTES // 4)
        return self.tally[SCREENS] * _FLOAT32_EPSILON * (8 + additions)

    def catch_up(self, ledger: Ledger, items: Any, seen: int, buffer: Any) -> None:
        """Take the picks from `seen` on out of the items' residuals."""
        residual, scale = buffer[-1], buffer[-2]
        for i in range(len(items)):
            item = np.uint64(items[i])
            residual[i], scale[i] = ledger.residual[item], self.row_scale[item]
        stop = ledger.made[0] - self.tally[FOLDED]
        for first in range(seen - self.tally[FOLDED], stop, BLOCK):
            block = self.numbers[first : min(first + BLOCK, stop)]
            if self.tally[SCREENS]:
                self.rows.project_in_float32(items, self.basis32, block, buffer)
            else:
                self.rows.project(items, self.basis, block, buffer)
            _lower(residual, scale, buffer, len(block), len(items))
        for i in range(len(items)):
            ledger.residual[np.uint64(items[i])] = residual[i]

    def catch_up_run(self, ledger: Ledger, items: Any, seen: int, buffer: Any) -> None:
        """Like `catch_up`, for consecutive items, and always in float64."""
        residual, scale = ledger.residual[items[0] :], self.row_scale[items[0] :]
        stop = ledger.made[0] - self.tally[FOLDED]
        for first in range(seen - self.tally[FOLDED], stop, RUN_BLOCK):
            block = self.numbers[first : min(first + RUN_BLOCK, stop)]
            self.rows.project(items, self.basis, block, buffer)
            _lower(residual, scale, buffer, len(block), len(items))

    def confirm(self, ledger: Ledger, scoring: Scoring, item: int) -> float:
        """Return the item's true residual, or 0 if that is rounding, and draft its direction."""
        held = ledger.made[0] - self.tally[FOLDED]
        draft, scale = self.basis[held], self.row_scale[item]
        self.rows.copy_row(item, scale, draft)
        self.candidate[0] = item
        residual = variance = ledger.variance[item]
        for first in range(0, held, RUN_BLOCK):  # Few enough to be read twice from the cache.
            block = self.numbers[first : min(first + RUN_BLOCK, held)]
            self.rows.project(self.candidate, self.basis, block, self.overlaps)
            for row in range(len(block)):
                overlap = self.overlaps[row, 0] = scale * self.overlaps[row, 0]
                residual -= overlap * overlap
            subtract_rows(self.overlaps[: len(block), 0], self.basis[first:], 0, draft)
        if scoring.ridge == 0 and residual < variance / 2:
            # A second pass restores the orthogonality that cancellation has cost.
            for row in range(held):
                self.overlaps[row, 0] = dot(self.basis[row], draft)
            subtract_rows(self.overlaps[:held, 0], self.basis, 0, draft)
            residual = dot(draft, draft)

        self.tally[_CONFIRMATIONS] += 1
        wasted = self.tally[_CONFIRMATIONS] - ledger.made[0]
        if self.tally[SCREENS] and wasted > 16 + min(
            self.tally[ITEMS_SWEPT] // 24, 4 * ledger.made[0]
        ):
            # Float32 no longer tells the leaders apart, as happens past the rank.
            self.tally[SCREENS] = 0
            _start_over(ledger, self.tally[FOLDED])
        return residual if residual > scoring.rank_floor * variance else 0.0

    def append_pick(self, ledger: Ledger, item: int, residual: float) -> None:
        """Add the item that was confirmed last."""
        held = ledger.made[0] - self.tally[FOLDED]
        scale = 1 / math.sqrt(residual) if residual > 0 else 0.0
        direction = self.basis[held]
        for column in range(len(direction)):
            direction[column] *= scale
        if self.tally[SCREENS]:
            for column in range(len(direction)):
                self.basis32[held, column] = direction[column]


@jitable
def new_directions(
    rows: Rows, row_scale: NDArray[np.float64], d: int, capacity: int, screens: bool
) -> Directions:
    numbers = np.empty(capacity, np.int64)
    for number in range(capacity):
        numbers[number] = number
    tally = np.zeros(4, np.int64)
    tally[SCREENS], tally[ITEMS_SWEPT] = screens, len(row_scale)
    return Directions(
        rows,
        row_scale,
        aligned_empty(capacity, d, np.float64),
        aligned_empty(capacity if screens else 0, d, np.float32),
        numbers,
        pair_buffer(capacity, 1),
        np.empty(1, np.int64),
        tally,
    )


class DirectionStore:
    """Holds a run's `Directions` in O(min(k, d) · d) memory."""

    rank_floor = RANK_FLOOR

    def __init__(self, kernel: ProductKernel, most_picks: int) -> None:
        d = kernel.X.shape[1]
        capacity = min(most_picks, max(3 * d, _LEAST_CAPACITY))
        require_memory(12.0 * capacity * d, f"a basis of {capacity:,} × {d:,}", "lower k")
        screens = kernel.fits_float32 and can_screen(kernel.rows[0], d)
        self.factor = new_directions(kernel.rows, kernel.row_scale, d, capacity, screens)
        self._entry_cost = kernel.entry_cost

    def update_cost(self, made: int) -> float:
        return self._entry_cost

    def make_room(self, ledger: Ledger) -> int:
        """Fold a full basis into d rows with the same UᵀU. Return how many more picks fit."""
        basis, tally, made = self.factor.basis, self.factor.tally, int(ledger.made[0])
        capacity, d = basis.shape
        if made - tally[FOLDED] == capacity:
            basis[:d] = np.linalg.qr(basis, mode="r")
            if tally[SCREENS]:
                self.factor.basis32[:d] = basis[:d]
            tally[FOLDED] = made - d
            self.start_over(ledger)
        return capacity - made + int(tally[FOLDED])

    def start_over(self, ledger: Ledger) -> None:
        ledger.residual[:], ledger.seen[:] = ledger.variance, self.factor.tally[FOLDED]

    def note_picks(self, ledger: Ledger) -> None:
        """The rows are all at hand."""

    def check(self, picks: NDArray[np.int64]) -> None:
        """The rows were checked when the kernel was built."""


@jitable_in_place
def can_screen(values: Any, d: int) -> bool:
    """Say whether float32 holds the values, and the rows are long enough to gain by it."""
    return values.itemsize <= 4 and d > 8


@inlined
def _lower(residual: Any, scale: Any, overlaps: Any, directions: int, items: int) -> None:
    for j in range(directions):
        for i in range(items):
            overlap = scale[i] * overlaps[j, i]
            residual[i] -= overlap * overlap


@jitable_in_place
def _start_over(ledger: Ledger, seen: int) -> None:
    for item in range(len(ledger.seen)):
        ledger.residual[item], ledger.seen[item] = ledger.variance[item], seen
