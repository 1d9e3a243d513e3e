"""Residuals for linear and cosine kernels, where a pick is a direction in feature space.

With the directions as the rows of U, an item's residual is its variance less ‖U x‖².
Nothing of size n × k is stored.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.scoring import RANK_FLOOR, Scoring
from dpp_greedy.greedy.state import BUFFER_PICKS, Floats, GreedyState, Integers, Store
from submodular.core.kernels import Kernel
from submodular.core.kernels.pairs import (
    aligned_empty,
    float32_additions,
    pair_buffer,
    panel_size,
    subtract_rows,
)
from submodular.core.kernels.rows import Rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, jitable_in_place
from submodular.core.native.projection import PANEL
from submodular.core.native.vectors import dot

# So many directions stay in the cache while a confirmation reads them twice.
_CACHED = 8
_LEAST_CAPACITY = 256
# A screen loads its coming rows behind its arithmetic, which a long batch seldom interrupts.
_BATCH = 248
# The multiply-adds that repay a look at whether an item may stop.
_STAGE_WORK = 5000

# The entries of `Directions.tally`.
_MERGED, _CONFIRMATIONS, _SCREENS, _ITEMS_SWEPT = range(4)
_FLOAT32_EPSILON = 2.0**-23


@compiled_methods
class Directions(NamedTuple):
    """Sweeps may screen in float32, with its error allowed for. Picks are confirmed in float64."""

    rows: Rows
    row_scale: Floats  # (n,)
    first_products: Floats  # (n,), with row 0; or empty
    basis: Floats  # (capacity, d), U; the row after the last is a draft
    basis32: NDArray[np.float32]  # the same, or empty
    numbers: Integers  # arange(capacity)
    overlaps: Floats  # scratch for U x
    candidate: Integers  # (1,), that item
    tally: Integers

    def catch_up(self, state: GreedyState, items: Integers, seen: int, buffer: Floats) -> float:
        squares, screens = buffer[-1], self.tally[_SCREENS]
        stop = state.made[0] - self.tally[_MERGED]
        for first in range(seen - self.tally[_MERGED], stop, BUFFER_PICKS):
            block = self.numbers[first : min(first + BUFFER_PICKS, stop)]
            if state.made[0] == 1 and state.picks[0] == 0 and self.first_products.size:
                weight = self.row_scale[0] / math.sqrt(state.pivots[0]) if state.pivots[0] else 0.0
                for i in range(len(items)):
                    item = np.uint64(items[i])
                    overlap = self.row_scale[item] * (weight * self.first_products[item])
                    state.residual[item] -= overlap * overlap
            elif screens:
                self.rows.sum_squares(items, self.basis32, block, buffer[:-1], squares)
                for i in range(len(items)):
                    item = np.uint64(items[i])
                    state.residual[item] -= self.row_scale[item] ** 2 * squares[i]
            else:
                self.rows.project(items, self.basis, block, buffer)
                _take_out(state.residual, self.row_scale, items, buffer, len(block))
        return screens * _FLOAT32_EPSILON * (8 + float32_additions(self.basis.shape[1]))

    def confirm(self, state: GreedyState, scoring: Scoring, item: int) -> float:
        """Return the item's true residual, or 0 if that is rounding, and draft its direction."""
        held = state.made[0] - self.tally[_MERGED]
        draft, scale = self.basis[held], self.row_scale[item]
        self.rows.copy_row(item, scale, draft)
        self.candidate[0] = item
        residual = variance = state.variance[item]
        for first in range(0, held, _CACHED):
            block = self.numbers[first : min(first + _CACHED, held)]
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
        wasted, n = self.tally[_CONFIRMATIONS] - state.made[0], self.tally[_ITEMS_SWEPT]
        if self.tally[_SCREENS] and wasted > 16 + min(n // 24, n // 512 + 4 * state.made[0]):
            # Float32 no longer tells the leaders apart, as happens past the rank.
            self.tally[_SCREENS] = 0
            for other in range(len(state.seen)):
                state.residual[other] = state.variance[other]
                state.seen[other] = self.tally[_MERGED]
        return residual if residual > scoring.rank_floor * variance else 0.0

    def append_pick(self, state: GreedyState, item: int, residual: float) -> None:
        held = state.made[0] - self.tally[_MERGED]
        scale = 1 / math.sqrt(residual) if residual > 0 else 0.0
        direction = self.basis[held]
        for column in range(len(direction)):
            direction[column] *= scale
        if self.tally[_SCREENS]:
            for column in range(len(direction)):
                self.basis32[held, column] = direction[column]


@jitable_in_place
def _take_out(
    residuals: Floats, row_scale: Floats, items: Integers, buffer: Floats, count: int
) -> None:
    """Subtract the squares of the first `count` rows of products in the buffer."""
    residual, scale = buffer[-1], buffer[-2]
    for i in range(len(items)):
        item = np.uint64(items[i])
        residual[i], scale[i] = residuals[item], row_scale[item]
    for j in range(count):
        for i in range(len(items)):
            overlap = scale[i] * buffer[j, i]
            residual[i] -= overlap * overlap
    for i in range(len(items)):
        residuals[np.uint64(items[i])] = residual[i]


class DirectionStore(Store):
    """Holds a run's `Directions` in O(min(k, d) · d) memory."""

    updater: Directions
    rank_floor = RANK_FLOOR

    def __init__(self, kernel: Kernel, most_picks: int, n: int) -> None:
        d = kernel.X.shape[1]
        capacity = min(most_picks, max(3 * d, _LEAST_CAPACITY))
        require_memory(12.0 * capacity * d, f"a basis of {capacity:,} × {d:,}", "lower k")
        # Float32 must hold the values, and the rows be long enough to gain by it.
        screens = kernel.fits_float32 and not kernel.is_sparse and d > 8
        self.buffer_width = max(_BATCH, panel_size(d) // BUFFER_PICKS) if screens else 0
        first = getattr(kernel.data, "first_products", None)
        self.updater = Directions(
            kernel.rows,
            kernel.row_scale,
            np.empty(0) if first is None else first,
            aligned_empty(capacity, d, np.float64),
            aligned_empty(capacity if screens else 0, d, np.float32),
            np.arange(capacity),
            pair_buffer(capacity, 1),
            np.empty(1, np.int64),
            np.array([0, 0, screens, n]),
        )
        self._entry_cost = kernel.entry_cost

    @property
    def screens(self) -> bool:
        return bool(self.updater.tally[_SCREENS])

    @screens.setter
    def screens(self, screens: bool) -> None:
        self.updater.tally[_SCREENS] = screens

    def update_cost(self, made: int) -> float:
        return self._entry_cost

    def stage(self, made: int) -> int:
        return PANEL * (1 + int(_STAGE_WORK / (PANEL * self._entry_cost)))

    def updater_on(self, items: Kernel, picked: Kernel) -> Directions:
        return self.updater._replace(
            rows=items.rows, row_scale=items.row_scale, first_products=np.empty(0)
        )

    @contextmanager
    def on_trial(self, state: GreedyState) -> Iterator[None]:
        # Those picks will be made again, and their confirmations must not count twice.
        confirmations = self.updater.tally[_CONFIRMATIONS]
        with super().on_trial(state):
            yield
        self.updater.tally[_CONFIRMATIONS] = confirmations

    def make_room(self, state: GreedyState) -> int:
        """Merge a full basis into d rows with the same UᵀU."""
        basis, made = self.updater.basis, int(state.made[0])
        capacity, d = basis.shape
        if made - self.merged == capacity:
            basis[:d] = np.linalg.qr(basis, mode="r")
            if self.screens:
                self.updater.basis32[:d] = basis[:d]
            self.updater.tally[_MERGED] = self.merged = made - d
            self.start_over(state)
        return capacity - made + self.merged
