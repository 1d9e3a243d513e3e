"""Some of the items: a few numbers for each, and a sweep that reads their rows once."""

from collections.abc import Callable
from contextlib import closing
from itertools import takewhile
from typing import Any

import numpy as np

from dpp_greedy.files.sources import RowSource
from dpp_greedy.files.sources.pieces import Blocks
from dpp_greedy.greedy.picker import ties_between
from dpp_greedy.greedy.refresh import CompiledRun, open_all, refresh_many
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.sharded.messages import (
    News,
    ShardCutoff,
    ShardLeaders,
    ShardSummary,
    Stage,
    Terms,
)
from dpp_greedy.greedy.sharded.shortlist import Shortlist
from dpp_greedy.greedy.sharded.table import HeldRows, RowBlock, kernel_on, scoring_of
from dpp_greedy.greedy.state import GreedyState, Integers, new_state
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import allowed, with_counters
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.similarities import Similarity
from submodular.core.memory import require_memory
from submodular.core.native.threads import for_each

BYTES_PER_ITEM = 64
# A thread takes so much at a time, which keeps Ctrl-C prompt and its lists in the cache.
_WORK_PER_PIECE, _ROWS_PER_PIECE = 1e10, 2**16
_SMALL_POOL = 512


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
        self._outlook = new_state(diagonal, 0)  # the same, if all the guesses come true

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
        self._table, self._guessed = HeldRows(problem, False, news.picks.rows[:0]), NO_INTEGERS
        if self.round is None:
            state.variance[:] = problem.rule.start(problem.kernel, state.variance)
        open_all(state, terms.scoring)
        state.priority[~allowed(terms.allowance)] = DROPPED

    def hear(self, news: News) -> None:
        """Repeat the driver's picks and guesses, and drop the items that the picks bar."""
        table, store, guessed = self._table, self._table.store, self._guessed
        if guessed.size and np.array_equal(news.picks.items[: guessed.size], guessed):
            self._state, self._outlook = self._outlook, self._state
        self._stages, self._runs = [news.picks, *news.guesses], list[CompiledRun]()
        self._guessed = np.concatenate([NO_INTEGERS, *(stage.items for stage in news.guesses)])
        before, store.screens = (store.merged, store.screens), news.screens
        rows = np.concatenate([stage.rows for stage in self._stages])
        table.hold(table.made + np.arange(len(rows)), rows)
        self._repeat(news.picks)
        with store.on_trial(table.run.state):
            for stage in news.guesses:
                self._repeat(stage)
        if before != (store.merged, store.screens):
            store.start_over(self._state)
        priority, (is_here, lowered) = self._state.priority, self._inside(news.lowered[0])
        priority[lowered] = news.lowered[1][is_here]
        priority[self._inside(news.picks.items)[1]] = DROPPED
        self.round = news.round

    def sweep(
        self, source: RowSource, size: int, threads: int, *, keeps_rows: bool
    ) -> list[Shortlist]:
        """Find the best `size` items at each stage. Those that are already too low are skipped."""
        made, store = self._table.made + self._guessed.size, self._table.store
        width, terms = source.shape[1] if keeps_rows else 0, self._terms
        if made == terms.problem.most_picks or not (made or terms.scoring.bonus.size):
            size = max(size // 16, min(size, _SMALL_POOL))  # Few picks will come of it.
        lists = [Shortlist(size, width, source.dtype) for _ in self._stages]

        def is_wanted(start: int, stop: int) -> bool:
            return bool(self._state.priority[start:stop].max() >= _lowest_bar(lists, start))

        if self._guessed.size:
            _copy_state(self._state, self._outlook, slice(None))
        step = int(_WORK_PER_PIECE / ((1 + made - store.merged) * (1 + store.update_cost(made))))
        with closing(_pieces(source, is_wanted, min(max(step, 64), _ROWS_PER_PIECE))) as pieces:
            for_each(lambda piece: self._sweep_piece(*piece, lists), pieces, threads)
        self._found = [(*each.best(), each.cutoff) for each in lists]
        return lists

    def samples(self, stride: int) -> list[tuple[Integers, Integers]]:
        """Return, for each stage, the priority and index of every `stride`-th leader."""
        chosen = [np.lexsort((items, -priority))[::stride] for items, priority, _ in self._found]
        return [
            (priority[some], self._outside(items[some]))
            for (items, priority, _), some in zip(self._found, chosen, strict=True)
        ]

    def leaders(self, take: Callable[[Integers], Matrix], cuts: list[ShardCutoff]) -> ShardLeaders:
        """Return the leaders that outrank their stage's cut. `take` supplies their rows."""
        kept, cutoffs = [], []
        for (items, priority, cutoff), cut in zip(self._found, cuts, strict=True):
            kept.append(items[cut.is_outranked_by(priority, self._outside(items))])
            cutoffs.append(cut.better(cutoff._replace(item=int(self._outside(cutoff.item)))))
        items = np.unique(np.concatenate(kept))
        own = self._state.priority[items], self._state.residual[items]
        return ShardLeaders(self._outside(items), *own, take(items), cutoffs)

    def _repeat(self, stage: Stage) -> None:
        self._table.condition_on(self._table.made + np.arange(len(stage.items)))
        self._runs.append(self._table.frozen_run())

    def _sweep_piece(self, start: int, rows: Matrix, lists: list[Shortlist]) -> None:
        span, table, state = slice(start, start + len(rows)), self._table, self._state
        kernel = kernel_on(RowBlock(rows, norms=self._norms[span]), table.kernel)
        for number, (stage, run) in enumerate(zip(self._stages, self._runs, strict=True)):
            if number == 1:
                _copy_state(state, state := self._outlook, span)
            # Work on the true picks lasts, so that is done for any item that a stage may need.
            bar = _lowest_bar([lists[number]] if number else lists, start)
            priority = state.priority[span]
            if self._terms.has_limits:
                priority[~allowed(with_counters(self._terms.allowance, stage.used), span)] = DROPPED
            if run.state.made[0] and (items := np.flatnonzero(priority >= bar)).size:
                is_last = table.made + self._guessed.size == self._terms.problem.most_picks
                bar = bar if is_last or table.problem.rule.keeps_nearest else DROPPED
                refresh_many(self._run_on(kernel, span, state, run), items, table.store, bar)
            lists[number].offer(priority, rows, start)

    def _run_on(
        self, kernel: Kernel, span: slice, state: GreedyState, run: CompiledRun
    ) -> CompiledRun:
        """Return the table's run, for the items of a piece."""
        picked = self._table.kernel
        hashes = self._hashes[span if run.repeats.hashes.size else slice(0)]
        return CompiledRun(
            GreedyState._make([*(array[span] for array in state[:4]), *run.state[4:]]),
            scoring_of(self._terms.scoring, span),
            self._table.store.updater_on(kernel, picked),
            run.repeats._replace(rows=kernel.rows, hashes=hashes),
            ties_between(kernel, picked),
        )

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


def _lowest_bar(lists: list[Shortlist], start: int) -> int:
    return min(each.bar(start) for each in lists)


def _copy_state(source: GreedyState, target: GreedyState, span: slice) -> None:
    target.residual[span], target.priority[span] = source.residual[span], source.priority[span]
    target.seen[span] = source.seen[span]


def _extreme_rows(block: RowBlock) -> Matrix:
    norms = block.squared_norms()
    return block.held[[norms.argmax(), np.where(norms > 0, norms, np.inf).argmin()]]


def _pieces(source: RowSource, is_wanted: Callable[[int, int], bool] | None, step: int) -> Blocks:
    with closing(source.blocks(is_wanted)) as blocks:
        for start, block in blocks:
            for first in range(0, len(block), step):
                yield start + first, block[first : first + step]
