"""The Cholesky factor between the picks alone, which gives any item's true residual.

It is the exact solver's `Triangular` with rows numbered by pick, and one spare row in which
that solver's test tells a candidate's residual from rounding.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.factors.triangular import Triangular
from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import GreedyState, new_state
from submodular.core.kernels.entries import StoredEntries
from submodular.core.kernels.pairs import pair_buffer, products
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, jit
from submodular.core.native.threads import map_ranges

_NO_ENTRIES = StoredEntries(np.empty((0, 0)), np.empty(0, np.int64))
_STRIP = 4


@compiled_methods
class Factor(NamedTuple):
    triangle: Triangular
    state: GreedyState

    def stage(self, scoring: Scoring, coordinates: Any, residual: float, variance: float) -> float:
        """Put a candidate in the spare row, and return its residual as `confirm` judges it."""
        row = self.state.made[0]
        for column in range(row):
            self.triangle.lower[row, column] = coordinates[column]
        self.state.residual[row], self.state.variance[row] = residual, variance
        return self.triangle.confirm(self.state, scoring, row)

    def keep_staged(self) -> None:
        row = self.state.made[0]
        self.triangle.append_pick(self.state, row, self.state.residual[row])
        self.state.made[0] += 1


def require_room(picks: int) -> None:
    # Conjugate gradients read the kernel between the picks, which is as large as the factor.
    require_memory(16.0 * picks**2, f"holding {picks:,} picks", "lower k")


def new_factor(capacity: int, old: Factor | None = None) -> Factor:
    """Return a factor of `capacity` rows, the spare one included, that starts with `old`."""
    require_room(capacity - 1)
    lower, inverse_roots = np.empty((capacity, capacity)), np.empty(capacity)
    state = new_state(np.empty(capacity), capacity)
    state.picks[:] = np.arange(capacity)
    if old is not None:
        size = state.made[0] = old.state.made[0]
        lower[:size, :size] = old.triangle.lower[:size, :size]
        inverse_roots[:size] = old.triangle.inverse_roots[:size]
        state.variance[:size] = old.state.variance[:size]
    return Factor(Triangular(_NO_ENTRIES, lower, inverse_roots, np.empty(capacity)), state)


def project(factor: Factor, block: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn each row K_iX into the coordinates C⁻¹ K_Xi, and return their squared lengths."""
    squares = np.zeros(len(block))
    task = partial(_substitute, factor.triangle.lower, block, squares)
    map_ranges(task, len(block), block.size * block.shape[1] / 2)
    return squares


@jit
def _substitute(lower: Any, block: Any, squares: Any, start: int, stop: int) -> None:
    size = block.shape[1]
    picks, rows = np.arange(size), np.arange(start, stop)
    known = pair_buffer(len(rows), _STRIP)
    for first in range(0, size, _STRIP):
        strip = picks[first : first + _STRIP]
        products(lower, strip, block, rows, first, known)
        for pick in range(first, first + len(strip)):
            scale = 1 / lower[pick, pick]
            for row in range(start, stop):
                total = block[row, pick] - known[row - start, pick - first]
                for earlier in range(_STRIP - 1):
                    if first + earlier < pick:
                        total -= lower[pick, first + earlier] * block[row, first + earlier]
                block[row, pick] = total * scale
    for row in range(start, stop):
        for pick in range(size):
            squares[row] += block[row, pick] ** 2
