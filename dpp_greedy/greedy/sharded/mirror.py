"""A shard's copy of the picks: enough to update residuals, and to recognise repeats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.directions import FOLDED, SCREENS, Directions, new_directions
from dpp_greedy.greedy.recomputed import Recomputed, new_recomputed
from dpp_greedy.greedy.repeats import mark_repeats, new_repeats, remember_picks
from dpp_greedy.greedy.sharded.messages import FactorRows, News, Terms
from submodular.core.checks.arrays import NO_FLOATS
from submodular.core.kernels.features import DistanceKernel, FeatureKernel
from submodular.core.kernels.rows import DenseRows, narrow_view


def factor_rows(factor: Any, since: int, made: int) -> FactorRows:
    """Return what a mirror that has seen `since` picks lacks of the driver's factor."""
    if isinstance(factor, Recomputed):
        return FactorRows(since, factor.inverse[since:made, :made].copy())
    folded, d = int(factor.tally[FOLDED]), factor.basis.shape[1]
    first = 0 if folded and since <= folded + d else since - folded  # A fold rewrites every row.
    rows = factor.basis[first : made - folded].copy()
    return FactorRows(first, rows, folded, bool(factor.tally[SCREENS]))


def empty_table(rows: int, d: int, dtype: Any) -> NDArray[Any]:
    """Allocate rows that `narrow_view` shows without a copy, so that it shows changes too."""
    sample = np.empty((1, 1), dtype)
    return np.zeros((rows, d), dtype if np.shares_memory(narrow_view(sample), sample) else "f")


class Mirror:
    """The picks are the rows of a table of its own, in order."""

    def __init__(self, kernel: FeatureKernel, terms: Terms, first_news: News) -> None:
        most, d = terms.most_picks, kernel.X.shape[1]
        self.made, self.picks = np.zeros(1, np.int64), np.arange(most)
        self._table = empty_table(most, d, first_news.rows.dtype)
        rows = DenseRows(narrow_view(self._table))
        self.repeats = new_repeats(rows, most if terms.drops_repeats else 0, most)
        self._factor: Directions | Recomputed
        if isinstance(kernel, DistanceKernel):
            picked = kernel.entries()._replace(rows=rows)
            self._factor = new_recomputed(picked, most, makes_picks=False)
        else:
            screens = first_news.factor.screens
            self._factor = new_directions(rows, NO_FLOATS, d, terms.capacity, screens)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        rows = DenseRows(narrow_view(self._table))  # A copy no longer shares the table's memory.
        self.repeats = self.repeats._replace(rows=rows)
        if isinstance(self._factor, Recomputed):
            self._factor = self._factor._replace(picked=self._factor.picked._replace(rows=rows))

    def hear(self, news: News) -> bool:
        """Add the new picks, and say whether all residuals must be worked out afresh."""
        since, factor, update = int(self.made[0]), self._factor, news.factor
        self.made[0] = made = since + len(news.picks)
        self._table[since:made] = news.rows
        remember_picks(self.repeats, since, made)
        new = slice(update.first, update.first + len(update.rows))
        if isinstance(factor, Recomputed):
            factor.inverse[new, :made] = update.rows
            return False
        factor.basis[new] = update.rows
        if update.screens:
            factor.basis32[new] = update.rows
        was = factor.tally[FOLDED], factor.tally[SCREENS]
        factor.tally[FOLDED], factor.tally[SCREENS] = update.folded, update.screens
        return was != (update.folded, update.screens)

    def factor_on(self, rows: DenseRows, row_scale: NDArray[np.float64]) -> Directions | Recomputed:
        if isinstance(self._factor, Recomputed):
            return self._factor._replace(rows=rows)
        return self._factor._replace(rows=rows, row_scale=row_scale)

    def most_work(self, entry_cost: float) -> float:
        """Return the multiply-adds that an item can need to catch up."""
        made = int(self.made[0])
        if isinstance(self._factor, Recomputed):
            return (1 + made) * (entry_cost + made / 2)
        return (1 + made - int(self._factor.tally[FOLDED])) * entry_cost

    def repeats_among(self, rows: DenseRows, items: NDArray[np.int64]) -> NDArray[np.int64]:
        found = np.zeros(len(items), np.bool_)
        if self.repeats.hashes.size and items.size:
            mark_repeats(self.repeats, rows, items, found)
        return items[found]
