"""The driver's side: it holds only the picks and the pool, in the slots of one table."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources import RowSource
from dpp_greedy.greedy.directions import ITEMS_SWEPT, DirectionStore
from dpp_greedy.greedy.ledger import new_ledger
from dpp_greedy.greedy.picker import Picker
from dpp_greedy.greedy.pool import Pool
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.recomputed import RecomputedStore
from dpp_greedy.greedy.refresh import Run
from dpp_greedy.greedy.repeats import new_repeats
from dpp_greedy.greedy.sharded.messages import Candidates, News, Summary, Terms
from dpp_greedy.greedy.sharded.mirror import factor_rows
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.kernels.features import DistanceKernel, kernel_by_name

# The first slot stands for the rival, so that ties with it are broken by its index.
_RIVAL = 0


class Shards(Protocol):
    """All the items of one call, wherever they live."""

    source: RowSource
    pool_size: int
    passes: int

    def place(self) -> None:
        """Get the rows ready to be read many times."""

    def open(self, kernel: str, length_scale: float | None) -> list[Summary]:
        """Make the first pass."""

    def sweep(self, driver: "Gathered") -> Candidates:
        """Tell the shards the news, and return up to `pool_size` leaders in ascending order."""

    def identity(self) -> Any:
        """Return what a checkpoint should hash to recognise the data."""


class Gathered(Picker):
    """The driver's `Items` for shards. The problem's kernel reads the table of slots."""

    def __init__(self, shards: Shards, name: str, problem: Problem, by_cost: bool) -> None:
        kernel: Any = problem.kernel
        constraints, slots = problem.constraints, kernel.n
        most = problem.most_picks
        store: RecomputedStore | DirectionStore
        if isinstance(kernel, DistanceKernel):
            store = RecomputedStore(kernel, most)
        else:
            store = DirectionStore(kernel, most)
            # Giving up on float32 would slow the sweep of every row, not just of the table's.
            store.factor.tally[ITEMS_SWEPT] = constraints.n
        self._shards, self._kernel, self._constraints = shards, kernel, constraints
        self._scoring = scoring = problem.scoring(store.rank_floor, by_cost)
        self._index_of = np.zeros(slots, np.int64)
        per_item = scoring.bonus, scoring.per_cost, constraints.group, constraints.costs
        bonus, per_cost, group, costs = per_slot = [
            np.zeros(slots if array.size else 0, array.dtype) for array in per_item
        ]
        self._columns = [pair for pair in zip(per_item, per_slot, strict=True) if pair[0].size]
        run = Run(
            new_ledger(np.empty(slots), most),
            scoring._replace(bonus=bonus, per_cost=per_cost, precedence=self._index_of),
            constraints.start()._replace(free=np.ones(slots, bool), group=group, costs=costs),
            new_repeats(*problem.watched_rows(), most),
            store.factor,
        )
        super().__init__(run, store, len(constraints.given))
        self._members, self._told = NO_INTEGERS, 0
        self.is_new_run = True
        self._load_first_picks(name, np.concatenate([constraints.given, problem.forced]))

    def sweep(self) -> Pool | None:
        found = self._shards.sweep(self)
        self.is_new_run, self._told = False, self.made
        is_vacant = np.ones(self._kernel.n, np.bool_)
        is_vacant[self.run.ledger.picks[: self.made]] = is_vacant[_RIVAL] = False
        self._members = slots = np.flatnonzero(is_vacant)[: len(found.items)]
        self._load(slots, found.items, found.rows, found.variance, found.row_scale)
        ledger = self.run.ledger
        ledger.residual[slots], ledger.priority[slots] = found.residual, found.priority
        ledger.seen[slots], self._index_of[_RIVAL] = self.made, found.rival.item
        return Pool(slots, _RIVAL, found.rival.priority) if slots.size else None

    def admit_repeats(self) -> bool:
        self.is_new_run = True
        return super().admit_repeats()

    def terms(self, spans: NDArray[np.int64]) -> Terms:
        """Return the terms of this run for the shard that holds these ranges of rows."""

        def part(array: NDArray[Any]) -> NDArray[Any]:
            parts = [array[start:stop] for start, stop in spans]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        scoring, constraints, factor = self._scoring, self._constraints, self.run.factor
        barred = constraints.exclude
        # An odd number of edges lie at or below an index that is within a span.
        barred = barred[np.searchsorted(spans.ravel(), barred, "right") % 2 == 1]
        return Terms(
            scoring._replace(bonus=part(scoring.bonus), per_cost=part(scoring.per_cost)),
            len(self.run.ledger.picks),
            len(getattr(factor, "basis", ())),
            barred,
            part(constraints.group),
            part(constraints.costs),
            self.run.allowance.budget,
            self.run.repeats.hashes.size > 0,
        )

    def news(self, *, from_start: bool) -> News:
        since, allowance = 0 if from_start else self._told, self.run.allowance
        slots = self.run.ledger.picks[since : self.made]
        groups = np.arange(len(allowance.room)) if from_start else NO_INTEGERS
        if allowance.group.size and not from_start:
            groups = allowance.group[slots]
        news = News(
            self._shards.passes,
            self._index_of[slots],
            self._kernel.X[slots],
            factor_rows(self.run.factor, since, self.made),
            groups[allowance.room[groups] <= 0],
            float(allowance.spent[0]),
        )
        if from_start or slots.size:
            return news
        # The shards would offer the same items again.
        members = self._members
        return replace(news, lowered=(self._index_of[members], self.run.ledger.priority[members]))

    def _in_callers_data(self, items: NDArray[np.int64]) -> NDArray[np.int64]:
        return self._index_of[items]

    def _load_first_picks(self, name: str, indices: NDArray[np.int64]) -> None:
        if not indices.size:
            return
        length_scale = getattr(self._kernel, "length_scale", None)
        theirs = kernel_by_name(self._shards.source.take(indices), name, length_scale)
        slots, ledger = 1 + np.arange(len(indices)), self.run.ledger
        variance = theirs.base_diagonal + self._kernel.ridge
        self._load(slots, indices, theirs.X, variance, getattr(theirs, "row_scale", 1.0))
        ledger.residual[slots], ledger.seen[slots] = variance, 0
        self._begin_with(slots[: self._given], slots[self._given :])

    def _load(self, slots: Any, indices: Any, rows: Any, variance: Any, row_scale: Any) -> None:
        self._index_of[slots], self._kernel.X[slots] = indices, rows
        self.run.ledger.variance[slots], self._kernel.row_scale[slots] = variance, row_scale
        self.run.repeats.hashes[slots if self.run.repeats.hashes.size else NO_INTEGERS] = 0
        for per_item, per_slot in self._columns:
            per_slot[slots] = per_item[indices]
