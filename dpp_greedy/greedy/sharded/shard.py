"""Some of the items: six numbers for each, and a sweep that reads their rows once."""

from collections.abc import Callable
from contextlib import closing
from itertools import takewhile
from typing import Any

import numpy as np

from dpp_greedy.files.sources import RowSource
from dpp_greedy.files.sources.pieces import Blocks
from dpp_greedy.greedy.picker import ties_between
from dpp_greedy.greedy.refresh import open_all, refresh_many
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.sharded.messages import News, ShardCutoff, ShardLeaders, ShardSummary, Terms
from dpp_greedy.greedy.sharded.shortlist import Shortlist
from dpp_greedy.greedy.sharded.table import HeldRows, RowBlock, kernel_on, scoring_of
from dpp_greedy.greedy.state import GreedyState, Integers, new_state
from submodular.core.constraints import allowed, with_counters
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.similarities import Similarity
from submodular.core.memory import require_memory
from submodular.core.native.threads import for_each

BYTES_PER_ITEM = 48
# A thread takes so much at a time, which keeps Ctrl-C prompt and its lists in the cache.
_WORK_PER_PIECE, _ROWS_PER_PIECE = 1e10, 2**16


class Shard:
    """The items in `spans`, ascending ranges of the caller's rows, numbered from 0 in here.

    The rows themselves are not kept: each pass is handed a source of them.
    """

    def __init__(self, spans: Integers, similarity: Similarity) -> None:
        self._starts, self._stops = spans.T
        self._offsets = np.append(0, np.cumsum(self._stops - self._starts))
        self._similarity, self.n = similarity, int(self._offsets[-1])
        self.summary: ShardSummary | None = None
        self.round: int | None = None

    def open(self, source: RowSource, threads: int) -> ShardSummary:
        """Check every row, and note its length."""
        require_memory(
            BYTES_PER_ITEM * self.n,
            f"keeping track of {self.n:,} rows",
            "spread them over more machines, as a Dask array",
        )
        self._norms, self._hashes = np.empty(self.n), np.zeros(self.n, np.int64)
        diagonal, extremes, faults = np.empty(self.n), [], []
        self._state, self.round = new_state(diagonal, 0), None

        def measure(piece: tuple[int, Matrix]) -> None:
            start, block = piece[0], RowBlock(piece[1])
            try:
                kernel = FeatureKernel(block, self._similarity)
            except ValueError as error:
                faults.append((start, self._locate(error, source, *piece)))
                return
            span = slice(start, start + kernel.n)
            self._norms[span], diagonal[span] = block.squared_norms(), kernel.base_diagonal
            extremes.append(_extreme_rows(block))

        with closing(_pieces(source, None, _ROWS_PER_PIECE)) as pieces:
            for_each(measure, takewhile(lambda _: not faults, pieces), threads)
        if faults:
            start, error = min(faults, key=lambda fault: fault[0])
            return ShardSummary(0.0, None, (int(self._outside(start)), error))
        self.summary = ShardSummary(
            diagonal.sum(), _extreme_rows(RowBlock(np.concatenate(extremes))), None
        )
        return self.summary

    def map_blocks(
        self, source: RowSource, function: Callable[[int, Kernel], Any], threads: int
    ) -> dict[int, Any]:
        """Return what `Shards.map_blocks` would for these rows, by each block's first index."""
        results = {}

        def call(piece: tuple[int, Matrix]) -> None:
            first = int(self._outside(piece[0]))
            results[first] = function(first, FeatureKernel(RowBlock(piece[1]), self._similarity))

        with closing(_pieces(source, None, _ROWS_PER_PIECE)) as pieces:
            for_each(call, pieces, threads)
        return results

    def begin(self, terms: Terms, news: News) -> None:
        """Start a run afresh. The news must then be heard, and go back to the first pick."""
        self._terms, state, problem = terms, self._state, terms.problem
        self._table = HeldRows(problem, False, news.rows[:0])
        if self.round is None:
            state.variance[:] = problem.rule.start(problem.kernel, state.variance)
        open_all(state, terms.scoring)
        state.priority[~allowed(terms.allowance)] = DROPPED

    def hear(self, news: News) -> None:
        """Repeat the driver's picks, and drop the items that they bar."""
        table, store, priority = self._table, self._table.store, self._state.priority
        before, store.screens = (store.merged, store.screens), news.screens
        table.condition_on(table.hold(table.made + np.arange(len(news.picks)), news.rows))
        if before != (store.merged, store.screens):
            store.start_over(self._state)
        is_here, lowered = self._inside(news.lowered[0])
        priority[lowered] = news.lowered[1][is_here]
        priority[self._inside(news.picks)[1]] = DROPPED
        if self._terms.has_limits:
            priority[~allowed(with_counters(self._terms.allowance, news.used))] = DROPPED
        self.round = news.round

    def sweep(self, source: RowSource, size: int, threads: int, *, keeps_rows: bool) -> Shortlist:
        """Find the best `size` items. Those whose stale gains are already too low are skipped."""
        priority, made, store = self._state.priority, self._table.made, self._table.store
        shortlist = Shortlist(size, source.shape[1] if keeps_rows else 0, source.dtype)

        def is_wanted(start: int, stop: int) -> bool:
            return bool(priority[start:stop].max() >= shortlist.bar(start))

        step = int(_WORK_PER_PIECE / ((1 + made - store.merged) * (1 + store.update_cost(made))))
        with closing(_pieces(source, is_wanted, min(max(step, 64), _ROWS_PER_PIECE))) as pieces:
            for_each(lambda piece: self._sweep_piece(*piece, shortlist), pieces, threads)
        return shortlist

    def ranks(self, items: Integers) -> tuple[Integers, Integers]:
        """Return these items' priorities, and their indices in the caller's data."""
        return self._state.priority[items], self._outside(items)

    def candidates(self, items: Integers, rows: Matrix, cutoff: ShardCutoff) -> ShardLeaders:
        priority, indices = self.ranks(items)
        residual = self._state.residual[items]
        return ShardLeaders(indices, priority, residual, rows, self.in_callers_data(cutoff))

    def in_callers_data(self, cutoff: ShardCutoff) -> ShardCutoff:
        return cutoff._replace(item=int(self._outside(cutoff.item)))

    def _sweep_piece(self, start: int, rows: Matrix, shortlist: Shortlist) -> None:
        span, table, scoring = slice(start, start + len(rows)), self._table, self._terms.scoring
        priority, run = self._state.priority[span], table.run
        items = np.flatnonzero(priority >= shortlist.bar(start))
        if items.size and table.made:
            kernel = kernel_on(RowBlock(rows, norms=self._norms[span]), table.kernel)
            hashes = self._hashes[span if run.repeats.hashes.size else slice(0)]
            run = run._replace(
                state=GreedyState._make(
                    [*(array[span] for array in self._state[:4]), *run.state[4:]]
                ),
                scoring=scoring_of(scoring, span),
                updater=table.store.updater_on(kernel, table.kernel),
                repeats=run.repeats._replace(rows=kernel.rows, hashes=hashes),
                ties=ties_between(kernel, table.kernel),
            )
            bar = shortlist.bar(start) if table.problem.rule.keeps_nearest else DROPPED
            refresh_many(run, items, table.store.buffer_width, bar)
            items = np.flatnonzero(priority >= shortlist.bar(start))
        shortlist.offer(priority[items], items, rows, start)

    def _locate(
        self, error: ValueError, source: RowSource, start: int, block: Matrix
    ) -> ValueError:
        """Restate an error about a block in terms of the caller's rows."""
        first = int(self._outside(start))
        try:
            source.require_finite_block(block, start, "X", first)
        except ValueError as not_finite:
            return not_finite
        return ValueError(f"{error}. Rows count from row {first}{source.origin(start)}")

    def _outside(self, items: Integers | int) -> Integers:
        span = np.searchsorted(self._offsets, items, "right") - 1
        return items - self._offsets[span] + self._starts[span]

    def _inside(self, indices: Integers) -> tuple[np.ndarray, Integers]:
        """Return which of the caller's indices lie in this shard, and their numbers here."""
        span = np.searchsorted(self._starts, indices, "right") - 1
        is_here = (span >= 0) & (indices < self._stops[span])
        return is_here, (indices - self._starts[span] + self._offsets[span])[is_here]


def _extreme_rows(block: RowBlock) -> Matrix:
    norms = block.squared_norms()
    return block.held[[norms.argmax(), np.where(norms > 0, norms, np.inf).argmin()]]


def _pieces(source: RowSource, is_wanted: Callable[[int, int], bool] | None, step: int) -> Blocks:
    with closing(source.blocks(is_wanted)) as blocks:
        for start, block in blocks:
            for first in range(0, len(block), step):
                yield start + first, block[first : first + step]
