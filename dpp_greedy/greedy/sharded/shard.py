"""Some of the items: five numbers for each, and a sweep that reads their rows once."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources import RowSource
from dpp_greedy.files.sources.pieces import Blocks
from dpp_greedy.greedy.ledger import DROPPED, Ledger, new_ledger
from dpp_greedy.greedy.refresh import Run, open_all, refresh_many
from dpp_greedy.greedy.sharded.messages import Candidates, News, Rival, Summary, Terms
from dpp_greedy.greedy.sharded.mirror import Mirror
from dpp_greedy.greedy.sharded.shortlist import Shortlist
from submodular.core.constraints import Constraints
from submodular.core.kernels.features import FeatureKernel, kernel_by_name
from submodular.core.kernels.rows import DenseRows, narrow_view
from submodular.core.memory import require_memory
from submodular.core.native.threads import for_each

BYTES_PER_ITEM = 40
# A thread takes so much at a time, which keeps Ctrl-C prompt and its lists in the cache.
_WORK_PER_PIECE, _ROWS_PER_PIECE = 1e10, 2**16
_NO_ALLOWANCE = Constraints(0, None).start()  # The shard drops barred items itself.


class Shard:
    """The items in `spans`, ascending ranges of the caller's rows, numbered from 0 in here.

    The rows themselves are not kept: each pass is handed a source of them.
    """

    def __init__(self, spans: NDArray[np.int64], kernel: str, length_scale: float | None) -> None:
        self._starts, self._stops = spans.T
        self._offsets = np.append(0, np.cumsum(self._stops - self._starts))
        self._kernel_on = partial(kernel_by_name, kernel=kernel, length_scale=length_scale)
        self.n = int(self._offsets[-1])
        self.summary: Summary | None = None
        self.round: int | None = None
        self._ridge, self._rescales = 0.0, False
        self._ledger: Any = None

    def open(self, source: RowSource, threads: int) -> Summary:
        """Check every row, and note its length."""
        require_memory(
            BYTES_PER_ITEM * self.n,
            f"keeping track of {self.n:,} rows",
            "spread them over more machines, as a Dask array",
        )
        self._variance, self._row_scale = np.empty(self.n), np.ones(self.n)
        narrow, faults = [], []

        def measure(piece: tuple[int, NDArray[Any]]) -> None:
            start, block = piece
            try:
                kernel = self._kernel_on(block)
            except ValueError as error:
                faults.append((start, self._locate(error, source, start, block)))
                return
            self._variance[start : start + len(block)] = kernel.base_diagonal
            self._row_scale[start : start + len(block)] = getattr(kernel, "row_scale", 1.0)
            if not np.may_share_memory(kernel.X, block):
                self._rescales = True
            narrow.append(kernel.fits_float32)

        with closing(_pieces(source, None, _ROWS_PER_PIECE)) as pieces:
            for_each(measure, takewhile(lambda _: not faults, pieces), threads)
        if faults:
            start, error = min(faults, key=lambda fault: fault[0])
            return Summary(0.0, 0.0, False, (int(self._outside(start)), error))
        total, largest = float(self._variance.sum()), float(self._variance.max())
        self.summary = Summary(total, largest, all(narrow), None)
        return self.summary

    def begin(self, terms: Terms, news: News) -> None:
        """Start a run afresh. The news must then be heard, and go back to the first pick."""
        self._variance += terms.scoring.ridge - self._ridge
        self._terms, self._ridge = terms, terms.scoring.ridge
        self._kernel: FeatureKernel = self._kernel_on(np.ones((1, news.rows.shape[1])))
        self._mirror = mirror = Mirror(self._kernel, terms, news)
        ledger = self._ledger or new_ledger(self._variance, 0)
        self._ledger = ledger._replace(picks=mirror.picks, made=mirror.made)
        open_all(self._ledger, terms.scoring)
        self._ledger.priority[self._inside(terms.barred)[1]] = DROPPED

    def hear(self, news: News) -> None:
        ledger, terms = self._ledger, self._terms
        if self._mirror.hear(news):
            ledger.residual[:], ledger.seen[:] = ledger.variance, news.factor.folded
        is_here, lowered = self._inside(news.lowered[0])
        ledger.priority[lowered] = news.lowered[1][is_here]
        ledger.priority[self._inside(news.picks)[1]] = DROPPED
        if news.full_groups.size:
            ledger.priority[np.isin(terms.group, news.full_groups)] = DROPPED
        if terms.costs.size:
            ledger.priority[news.spent + terms.costs > terms.budget] = DROPPED
        self.round = news.round

    def sweep(self, source: RowSource, size: int, threads: int, *, keeps_rows: bool) -> Shortlist:
        """Find the best `size` items. Those whose stale gains are already too low are skipped."""
        priority = self._ledger.priority
        shortlist = Shortlist(size, source.shape[1] if keeps_rows else 0, source.dtype)

        def is_wanted(start: int, stop: int) -> bool:
            return bool(priority[start:stop].max() >= shortlist.bar(start))

        step = int(_WORK_PER_PIECE / self._mirror.most_work(self._kernel.entry_cost))
        with closing(_pieces(source, is_wanted, min(max(step, 64), _ROWS_PER_PIECE))) as pieces:
            for_each(lambda piece: self._sweep_piece(*piece, shortlist), pieces, threads)
        return shortlist

    def ranks(self, items: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return these items' priorities, and their indices in the caller's data."""
        return self._ledger.priority[items], self._outside(items)

    def candidates(self, items: NDArray[np.int64], rows: Any, rival: Rival) -> Candidates:
        priority, indices = self.ranks(items)
        numbers = self._ledger.residual[items], self._variance[items], self._row_scale[items]
        rows = self._rescaled(rows)
        return Candidates(indices, priority, *numbers, rows, self.in_callers_data(rival))

    def in_callers_data(self, rival: Rival) -> Rival:
        return rival._replace(item=int(self._outside(rival.item)))

    def _sweep_piece(self, start: int, block: NDArray[Any], shortlist: Shortlist) -> None:
        span, scoring = slice(start, start + len(block)), self._terms.scoring
        priority = self._ledger.priority[span]
        items = np.flatnonzero(priority >= shortlist.bar(start))
        if not items.size:
            return
        rows = DenseRows(narrow_view(self._rescaled(block)))
        run = Run(
            Ledger(*(array[span] for array in self._ledger[:4]), *self._ledger[4:]),
            scoring._replace(bonus=scoring.bonus[span], per_cost=scoring.per_cost[span]),
            _NO_ALLOWANCE,
            self._mirror.repeats._replace(hashes=self._mirror.repeats.hashes[:0]),
            self._mirror.factor_on(rows, self._row_scale[span]),
        )
        refresh_many(run, items)
        items = np.flatnonzero(priority >= shortlist.bar(start))
        # A pick's twin is left with at most twice the ridge, and the error of screening.
        residual, variance = run.ledger.residual[items], run.ledger.variance[items]
        suspects = items[residual <= 2 * scoring.ridge + 1e-3 * variance]
        priority[self._mirror.repeats_among(rows, suspects)] = DROPPED
        shortlist.offer(priority[items], items, block, start)

    def _rescaled(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The cosine kernel rescales rows whose squares would leave float64's range."""
        return self._kernel_on(rows).X if self._rescales else rows

    def _locate(self, error: ValueError, source: RowSource, start: int, block: Any) -> ValueError:
        """Restate an error about a block in terms of the caller's rows."""
        first = int(self._outside(start))
        try:
            source.require_finite_block(block, start, "X", first)
        except ValueError as not_finite:
            return not_finite
        return ValueError(f"{error}. Rows count from row {first}{source.origin(start)}")

    def _outside(self, items: Any) -> Any:
        span = np.searchsorted(self._offsets, items, "right") - 1
        return items - self._offsets[span] + self._starts[span]

    def _inside(self, indices: NDArray[np.int64]) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Return which of the caller's indices lie in this shard, and their numbers here."""
        span = np.searchsorted(self._starts, indices, "right") - 1
        is_here = (span >= 0) & (indices < self._stops[span])
        return is_here, (indices - self._starts[span] + self._offsets[span])[is_here]


def _pieces(source: RowSource, is_wanted: Callable[[int, int], bool] | None, step: int) -> Blocks:
    with closing(source.blocks(is_wanted)) as blocks:
        for start, block in blocks:
            for first in range(0, len(block), step):
                yield start + first, block[first : first + step]
