"""The home for rows in files or on a cluster. The driver holds only the picks and the pool."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np

from dpp_greedy.files.sources import RowSource
from dpp_greedy.greedy.driver import Guessing
from dpp_greedy.greedy.pool import Pool
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.sharded.messages import News, ShardLeaders, ShardSummary, Stage, Terms
from dpp_greedy.greedy.sharded.table import HeldRows, scoring_of
from dpp_greedy.greedy.state import Integers
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS
from submodular.core.constraints import Constraints, counters, restricted, with_counters
from submodular.core.kernels import Kernel
from submodular.core.kernels.similarities import Similarity

T = TypeVar("T")


class Shards(Protocol):
    """All the items of one call, wherever they live."""

    source: RowSource
    pool_size: int
    passes: int

    def place(self) -> None:
        """Get the rows ready to be read many times."""

    def open(self, similarity: Similarity) -> list[ShardSummary]:
        """Make the first pass."""

    def sweep(self, driver: "Gathered") -> ShardLeaders:
        """Tell the shards the news, and return about `pool_size` leaders for each stage."""

    def map_blocks(self, function: Callable[[int, Kernel], T]) -> list[T]:
        """Make a pass that calls `function(first index, kernel on the rows)` for each block."""

    def identity(self) -> object:
        """Return what a checkpoint should hash to recognise the data."""


class Gathered(HeldRows, Guessing[Pool]):
    """The driver's `Home` for shards."""

    def __init__(self, shards: Shards, problem: Problem, by_cost: bool) -> None:
        first = np.concatenate([problem.constraints.given, problem.forced])
        rows = shards.source.take(first)
        super().__init__(problem, by_cost, rows[:0])
        self._shards, self._told, self.is_new_run = shards, 0, True
        self._guesses: list[Stage] = []
        self.condition_on(self.hold(first, rows))

    def sweep(self) -> Pool | None:
        self.whole_allowance.free[self.new_picks] = False
        if self._told < self.made:  # The news needs nothing more of the old pool.
            self.hold(NO_INTEGERS, self.rows[:0])
        found = self._shards.sweep(self)
        self.is_new_run, self._told = False, self.made
        places, state = self.hold(found.items, found.rows), self.run.state
        state.residual[places], state.priority[places] = found.residual, found.priority
        state.seen[places] = self.made
        # Places keep the order of the indices, so the cutoff's breaks ties as its index would.
        self._pools = [
            Pool(places, self.made + int(np.searchsorted(found.items, item)), priority)
            for priority, item in found.cutoffs
        ]
        return self._pools.pop(0) if places.size else None

    def accept_stage(self, pool: Pool) -> Pool:
        return self._pools.pop(0)

    def guess(self, pool: Pool, stops: list[int]) -> list[Integers]:
        state, made, self._guesses = self.run.state, self.made, []
        last = made + self.store.make_room(state) if stops else made
        self.allowance = with_counters(self.allowance, counters(self.allowance))
        with self.store.on_trial(state):
            for stop in stops:
                first, stop = self.made, min(stop, last)
                while self.made < stop and self.pick(Pool(pool.members), stop - self.made):
                    pass
                if self.made == first:
                    break
                places, used = state.picks[first : self.made], counters(self.allowance)
                self._guesses.append(Stage(self.indices[places], self.rows[places], used))
        return [stage.items for stage in self._guesses]

    def admit_repeats(self) -> bool:
        self.is_new_run = True
        return super().admit_repeats()

    def terms(self, spans: Integers) -> Terms:
        """Return the terms of this run for the shard that holds these ranges of rows."""
        items: slice | Integers = slice(*spans[0])
        if len(spans) > 1:
            items = np.concatenate([np.arange(*span) for span in spans])
        limits, most = self.problem.constraints, self.problem.most_picks
        bare = self.problem._replace(bonus=NO_FLOATS, forced=NO_INTEGERS)
        return Terms(
            bare._replace(constraints=Constraints(most, most)),
            scoring_of(self.scoring, items),
            restricted(self.whole_allowance, items),
            limits.has_limits,
        )

    def news(self, *, from_start: bool) -> News:
        state = self.run.state
        picks = state.picks[0 if from_start else self._told : self.made]
        stage = Stage(self.indices[picks], self.rows[picks], counters(self.whole_allowance))
        news = News(self._shards.passes, stage, self._guesses, self.store.screens)
        if from_start or picks.size:
            return news
        # The shards would offer the same items again.
        return replace(news, lowered=(self.indices[self.made :], state.priority[self.made :]))
