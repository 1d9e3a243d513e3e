"""A partial Cholesky factor that grows a block of pivots at a time, chosen or drawn at random."""

import math

import numpy as np

from dpp_greedy.greedy.conditioning import (
    PANEL,
    Conditioned,
    Floats,
    Indices,
    first_best,
    selective_cholesky,
    squares,
    substitute,
)
from submodular.core.checks.arrays import NO_INTEGERS, largest
from submodular.core.kernels import Kernel
from submodular.core.kernels.checks import entry_slack, refuse_negative_variance
from submodular.core.memory import require_memory

_CACHED_ENTRIES = 2**18


class PartialFactor(Conditioned):
    """The factor of K + ridge · I on `items`. A *place* is a position in `items`.

    `jitter` is a share of its own variance that is added to each pivot.
    """

    def __init__(self, kernel: Kernel, items: Indices, capacity: int, jitter: float = 0.0) -> None:
        super().__init__(kernel, NO_INTEGERS)
        self.items, self.residual, self._jitter = items, self.variance[items], jitter
        self._buffer = self._allocate(capacity)
        # A block of pivots is tried before its rows are read, which a callback would repeat.
        self._block = 1 if kernel.reads_by_row else 2 * PANEL

    @property
    def rows(self) -> Floats:
        """The factor's transpose: a row for each pivot."""
        return self._buffer[: len(self.chosen)]

    def pivot_on(self, places: Indices, least: float = 0.0, ridge: float = 0.0) -> None:
        """Take these pivots in order, but only with more than `least` of their variance left."""
        for start in range(0, len(places), self._block):
            some = places[start : start + self._block]
            self._extend(some, least * self.variance[self.items[some]], len(some), ridge)

    def adopt(self, chosen: Indices, columns: Floats, residual: Floats) -> None:
        """Take over a factor of all the items. A pivot's row is read only up to its column."""
        self.lower = columns[chosen] = np.tril(columns[chosen])
        self.chosen, self._buffer, self.residual = chosen, columns.T, residual
        residual[chosen] = 0

    def pivot_by_odds(self, weights: Floats, most: int, rng: np.random.Generator | None) -> bool:
        """Draw up to `most` pivots, each in proportion to weight × residual, or say none is left.

        A block is proposed from the present residuals, and thinned by rejection to what drawing
        one at a time would give (Epperly, Tropp and Webber 2024). Spent weights are set to 0.
        Without `rng`, the one pivot with the highest odds is taken.
        """
        odds = weights * np.maximum(self.residual, 0)
        if not odds.sum() > 0:
            return False
        if rng is None:
            places, bars = np.array([first_best(odds / odds.max(), 1e-11)]), np.zeros(1)
        else:
            count = min(self._block, len(odds))
            places, bars = rng.choice(len(odds), count, p=odds / odds.sum()), rng.random(count)
        thresholds = np.maximum(bars * self.residual[places], self.rounding(places))
        kept = self._extend(places, thresholds, most)
        weights[kept] = 0
        if not kept.size:
            left = np.flatnonzero(weights)
            weights[left[self.residual[left] <= self.rounding(left)]] = weights[places[0]] = 0
        return True

    def rounding(self, places: Indices) -> Floats:
        """Return how much of each residual could be rounding. Raise if one is plainly negative."""
        floor, size = self.kernel.rank_floor, self.variance[self.items[places]]
        residual = self.residual[places]
        # Errors in K's entries reach a residual through the item's weights on the pivots.
        small = np.flatnonzero(residual <= math.sqrt(floor) * size)
        for some in (small[span] for span in self.spans(len(small))):
            weights = substitute(self.lower, self.rows[:, places[some]], transposed=True)
            size[some] += self.variance[self.chosen] @ np.square(weights)
        if self.kernel.is_supplied:
            slack = entry_slack(self.kernel) * size + floor * largest(self.variance)
            for item in self.items[places[residual < -slack]]:
                refuse_negative_variance(self.kernel, item, len(self.chosen))
        return (floor + self._jitter) * size

    def _extend(self, places: Indices, thresholds: Floats, most: int, ridge: float = 0) -> Indices:
        """Pivot on those of `places` that pass their thresholds, and return them."""
        made, known, items = len(self.chosen), self.rows[:, places], self.items[places]
        gram = self.kernel.block(items, items) if len(items) > 1 else self.variance[items, None]
        gram -= known.T @ known
        gram[np.diag_indices(len(gram))] += ridge + self._jitter * self.variance[items]
        kept, corner = selective_cholesky(gram, thresholds, most)
        if made + len(kept) > len(self._buffer):
            earlier, self._buffer = self.rows, self._allocate(made + max(made // 2, len(kept)))
            self._buffer[:made] = earlier
        known = known[:, kept].T
        for span in self.spans(len(self.items), _CACHED_ENTRIES // max(1, len(kept))):
            new = self.kernel.block(items[kept], self.items[span])
            if made:
                new -= known @ self.rows[:, span]
            self._buffer[made : made + len(kept), span] = substitute(corner, new)
            self.residual[span] -= squares(new)
        self.lower = np.pad(self.lower, (0, len(kept)))
        self.lower[made:, :made], self.lower[made:, made:] = known, corner
        self.chosen = np.concatenate([self.chosen, items[kept]])
        return places[kept]

    def _allocate(self, capacity: int) -> Floats:
        require_memory(
            8.0 * capacity * len(self.items),
            f"the {len(self.items):,} × {capacity:,} Cholesky factor",
            "lower k, or raise the tolerance",
        )
        return np.empty((capacity, len(self.items)))
