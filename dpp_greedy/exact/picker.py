"""The pick step of a run: what every kind of `Items` shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.exact.directions import DirectionStore
from dpp_greedy.exact.pool import REACHED, Pool, condition_on, pick_from_pool
from dpp_greedy.exact.problem import Picks
from dpp_greedy.exact.recomputed import RecomputedStore
from dpp_greedy.exact.refresh import Run, new_scratch
from dpp_greedy.exact.repeats import new_repeats
from dpp_greedy.exact.triangular import TriangularStore

Store = DirectionStore | TriangularStore | RecomputedStore

# Compiled code returns after about this many multiply-adds, for Ctrl-C and the progress bar.
_WORK_PER_CALL = 2e9


class Picker:
    """Makes picks among the rows that its run holds. A subclass adds the sweep."""

    def __init__(self, run: Run, store: Store, given: int) -> None:
        self.run, self._store, self._given = run, store, given
        self._scratch = new_scratch(1, run.factor.buffer_width())

    @property
    def made(self) -> int:
        return int(self.run.ledger.made[0])

    @property
    def new_picks(self) -> NDArray[np.int64]:
        return self._in_callers_data(self.run.ledger.picks[self._given : self.made])

    def pick(self, pool: Pool) -> bool:
        """Make some picks, and say whether the pool may yield more."""
        if len(pool.members) > self._scratch.lists.shape[1]:
            self._scratch = new_scratch(2 * len(pool.members), self.run.factor.buffer_width())
        stop = self._next_stop(len(pool.members))
        return self._advance(pick_from_pool, pool, stop)

    def admit_repeats(self) -> bool:
        """Stop looking for rows that equal a pick, and say whether the run still was."""
        repeats = self.run.repeats
        self.run = self.run._replace(repeats=new_repeats(repeats.rows, 0, 0))
        return repeats.hashes.size > 0

    def finish(self) -> Picks:
        ledger, given = self.run.ledger, self._given
        independent = self._in_callers_data(ledger.picks[:given][ledger.pivots[:given] > 0])
        return Picks(self.new_picks.copy(), ledger.pivots[given : self.made], independent)

    def _in_callers_data(self, items: NDArray[np.int64]) -> NDArray[np.int64]:
        return items

    def _begin_with(self, given: NDArray[np.int64], forced: NDArray[np.int64]) -> None:
        for item in forced:
            self.run.allowance.take(item)
        items = np.concatenate([given, forced])
        while self.made < len(items):
            stop = self._next_stop(1)
            self._advance(condition_on, items[self.made : stop])

    def _next_stop(self, pool_size: int) -> int:
        """Make room for at least one more pick, and return the count at which to come back."""
        made, store = self.made, self._store
        room = store.make_room(self.run.ledger)
        if store.factor is not self.run.factor:
            self.run = self.run._replace(factor=store.factor)
        affordable = 1 + int(_WORK_PER_CALL / ((pool_size + made) * store.update_cost(made + 500)))
        return min(len(self.run.ledger.picks), made + min(room, affordable))

    def _advance(self, routine: Any, *arguments: Any) -> bool:
        status = routine(self.run, *arguments, self._scratch)
        self._after_picks(status)
        return status == REACHED

    def _after_picks(self, status: int) -> None:
        """Kernels on features need no checks."""
