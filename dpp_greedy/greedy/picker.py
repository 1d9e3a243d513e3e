"""The pick step of a run: what every kind of `Items` shares."""

from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.columns import ColumnStore
from dpp_greedy.greedy.directions import DirectionStore
from dpp_greedy.greedy.ledger import DROPPED, new_ledger
from dpp_greedy.greedy.pool import REACHED, Pool, condition_on, pick_from_pool
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.recomputed import RecomputedStore
from dpp_greedy.greedy.refresh import Run, new_scratch
from dpp_greedy.greedy.repeats import new_repeats
from dpp_greedy.greedy.triangular import TriangularStore
from submodular.core.memory import require_memory
from submodular.core.native.teams import Crew, with_crew
from submodular.core.native.threads import WORK_PER_SECOND

SweptStore = DirectionStore | TriangularStore | RecomputedStore
Store = SweptStore | ColumnStore

# Compiled code returns after about this many multiply-adds, for Ctrl-C and the progress bar.
_WORK_PER_CALL, _PICKS_PER_CALL = 2e9, 500
_LEAST_MEMBERS_PER_SEAT = 48
_BYTES_PER_ITEM = 60


def new_run(problem: Problem, store: Store, by_cost: bool) -> Run:
    """Return a run over items in memory, none of which has been opened."""
    kernel, most = problem.kernel, problem.most_picks
    require_memory(
        _BYTES_PER_ITEM * kernel.n,
        f"a run over {kernel.n:,} items",
        "select from parts of the data",
    )
    return Run(
        new_ledger(kernel.base_diagonal + kernel.ridge, most),
        problem.scoring(store.rank_floor, by_cost),
        problem.constraints.start(),
        new_repeats(*problem.watched_rows(), most),
        store.factor,
    )


class Picker:
    """Makes picks among the rows that its run holds. A subclass adds the sweep."""

    def __init__(self, run: Run, store: Store, given: int) -> None:
        self.run, self._store, self._given = run, store, given
        self._last_call = 0, 0.0  # how many picks it made, and the work for each

    @property
    def made(self) -> int:
        return int(self.run.ledger.made[0])

    @property
    def new_picks(self) -> NDArray[np.int64]:
        return self._in_callers_data(self.run.ledger.picks[self._given : self.made])

    def pick(self, pool: Pool) -> bool:
        """Make some picks, and say whether the pool may yield more."""
        made, size = self.made, len(pool.members)
        stop, board = self._next_stop(size), np.empty(size + 1, np.int64)

        def take_seat(crew: Crew, seat: int) -> int:
            scratch = new_scratch(size, self.run.factor.buffer_width())
            return pick_from_pool(self.run, pool, stop, board, scratch, crew, seat)

        # How many members a pick makes due depends on the data, so the last call is the guide.
        guess = self._last_call
        if pool.rival_priority == DROPPED:  # This call may be the whole run.
            guess = stop - made, size * self._store.update_cost((made + stop) // 2)
        started = perf_counter()
        status = with_crew(take_seat, *guess, most_seats=size // _LEAST_MEMBERS_PER_SEAT)
        if steps := self.made - made:
            self._last_call = steps, (perf_counter() - started) * WORK_PER_SECOND / steps
        self._after_picks(status)
        return status == REACHED

    def admit_repeats(self) -> bool:
        """Stop looking for rows that equal a pick, and say whether the run still was."""
        repeats = self.run.repeats
        self.run = self.run._replace(repeats=new_repeats(repeats.rows, 0, 0))
        return repeats.hashes.size > 0

    def finish(self) -> Picks:
        """Check the supplied rows that the picks rest on, and return the picks."""
        ledger, given = self.run.ledger, self._given
        self._store.check(ledger.picks[: self.made])
        independent = self._in_callers_data(ledger.picks[:given][ledger.pivots[:given] > 0])
        return Picks(self.new_picks.copy(), ledger.pivots[given : self.made], independent)

    def _in_callers_data(self, items: NDArray[np.int64]) -> NDArray[np.int64]:
        return items

    def _begin_with(self, given: NDArray[np.int64], forced: NDArray[np.int64]) -> None:
        for item in forced:
            self.run.allowance.take(item)
        items = np.concatenate([given, forced])
        scratch = new_scratch(1, self.run.factor.buffer_width())
        while self.made < len(items):
            stop = self._next_stop(1)
            self._after_picks(condition_on(self.run, items[self.made : stop], scratch))

    def _next_stop(self, pool_size: int) -> int:
        """Make room for at least one more pick, and return the count at which to come back."""
        made, store = self.made, self._store
        room = store.make_room(self.run.ledger)
        if store.factor is not self.run.factor:
            self.run = self.run._replace(factor=store.factor)
        last = made + _PICKS_PER_CALL
        affordable = 1 + int(_WORK_PER_CALL / ((pool_size + last) * store.update_cost(last)))
        return min(len(self.run.ledger.picks), last, made + min(room, affordable))

    def _after_picks(self, status: int) -> None:
        """Kernels on features need no checks."""
