"""Sweeps over items that are held in this process's memory."""

from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.exact.directions import DirectionStore
from dpp_greedy.exact.leaders import leaders
from dpp_greedy.exact.ledger import DROPPED, Ledger, Scoring, new_ledger
from dpp_greedy.exact.pool import REACHED, Pool, condition_on, pick_from_pool
from dpp_greedy.exact.problem import Picks, Problem
from dpp_greedy.exact.refresh import Run, Scratch, new_scratch, open_items, refresh
from dpp_greedy.exact.repeats import new_repeats
from dpp_greedy.exact.triangular import TriangularStore
from submodular.arrays import is_sparse
from submodular.compiling import jit_in_place
from submodular.kernels.checks import refuse_negative_variance
from submodular.kernels.features import ProductKernel
from submodular.kernels.rows import READ_COST
from submodular.threads import map_ranges

# Compiled code returns after about this many multiply-adds, for Ctrl-C and the progress bar.
_WORK_PER_CALL = 2e9
# Items are grouped by lag this many at a time, so that short rows are read in one pass.
_GROUPED = 16384
# A round this short does not repay its sweep, so the pool grows.
_FEW_PICKS = 10


class InMemory:
    """The driver's `Items`, for arrays and kernel objects."""

    def __init__(self, problem: Problem, by_cost: bool, *, needs_factor: bool = False) -> None:
        kernel, constraints = problem.kernel, problem.constraints
        self._problem, self._by_cost = problem, by_cost
        self._most_picks = most = len(constraints.given) + constraints.most_picks
        self._store: DirectionStore | TriangularStore
        if (
            isinstance(kernel, ProductKernel)
            and not needs_factor
            and _suits_directions(kernel.X, most)
        ):
            self._store = DirectionStore(kernel, most)
        else:
            self._store = TriangularStore(kernel, most, may_stop_early=problem.stops_at_baseline)
        self.run = Run(
            new_ledger(kernel.base_diagonal + kernel.ridge, most),
            problem.scoring(self._store.rank_floor, by_cost),
            constraints.start(),
            new_repeats(*problem.watched_rows(), most),
            self._store.factor,
        )
        self._open()
        self._scratch, self._last_sweep = new_scratch(1), 0
        self._everything = np.arange(kernel.n)
        self._found = np.empty(kernel.n, np.int64)
        work = kernel.n * most * self._store.update_cost(most // 2)
        # `reach` is how many of the leading items a sweep updates to find the pool among them.
        self._pool_size = self._reach = _first_pool_size(kernel.n, work)
        if constraints.given.size or problem.forced.size:
            self._make_picks(np.concatenate([constraints.given, problem.forced]))

    @property
    def made(self) -> int:
        return int(self.run.ledger.made[0])

    @property
    def new_picks(self) -> NDArray[np.int64]:
        return self.run.ledger.picks[len(self._problem.constraints.given) : self.made]

    def sweep(self) -> Pool | None:
        """Update the items that might belong in the next pool, and return that pool."""
        n, everything = len(self._everything), Pool(self._everything, 0, DROPPED)
        if self.made > _FEW_PICKS > self.made - self._last_sweep:
            self._pool_size = max(self._pool_size, min(n // 12, self._pool_size * 3 // 2))
        size, growth, self._last_sweep = self._pool_size, 2, self.made
        if size >= n:
            return self._in_tie_order(self._leaders(everything, n))
        while True:
            contenders = self._leaders(everything, self._reach)
            self.update(contenders.members)
            pool = self._leaders(contenders, size)
            # The rival is new if more than enough contenders stayed ahead of the old one.
            has_plenty = pool[1:] != contenders[1:]
            if has_plenty or len(pool.members) >= size // 8 or pool.rival_priority == DROPPED:
                break
            # Ever faster, but a large input is worth several tries, which may spare a part of it.
            self._reach = min(n, self._reach * growth, self._reach + max(n // 5, 50_000))
            growth = min(16, 2 * growth)
        self._reach = max(size, min(n, int(self._reach * (0.7 if has_plenty else 1.1))))
        return self._in_tie_order(pool)

    def pick(self, pool: Pool) -> bool:
        """Make some picks, and say whether the pool may yield more."""
        if len(pool.members) > self._scratch.lists.shape[1]:
            self._scratch = new_scratch(2 * len(pool.members))
        stop = self._next_stop(len(pool.members))
        return self._advance(pick_from_pool, pool, stop)

    def admit_repeats(self) -> bool:
        """Make rows that equal a pick ordinary items, and say whether they were not already."""
        repeats = self.run.repeats
        if not repeats.hashes.size:
            return False
        self.run = self.run._replace(repeats=new_repeats(repeats.rows, 0, 0))
        self._open()
        self._store.start_over(self.run.ledger)
        return True

    def finish(self) -> Picks:
        """Check the supplied rows that the picks rest on, and return the picks."""
        picks, pivots = self.run.ledger.picks[: self.made], self.run.ledger.pivots[: self.made]
        self._store.check(picks)
        given = len(self._problem.constraints.given)
        return Picks(self.new_picks.copy(), pivots[given:], picks[:given][pivots[:given] > 0])

    def update(self, items: NDArray[np.int64]) -> None:
        """Bring these items up to date with every pick."""
        if self.made and len(items):
            sample = self.run.ledger.seen[items[:: 1 + len(items) // 16]].tolist()
            lag = self.made - sum(sample) / len(sample)
            work = len(items) * ((lag + READ_COST) * self._store.update_cost(self.made) + 200)
            map_ranges(partial(_refresh_range, self.run, items), len(items), work)

    def _open(self) -> None:
        ledger, n = self.run.ledger, self._problem.kernel.n
        map_ranges(partial(_open_range, ledger, self.run.scoring), n, 100 * n)

    def _make_picks(self, items: NDArray[np.int64]) -> None:
        for item in self._problem.forced:
            self.run.allowance.take(item)
        while self.made < len(items):
            stop = self._next_stop(1)
            self._advance(condition_on, items[self.made : stop])

    def _leaders(self, among: Pool, count: int) -> Pool:
        ledger, scoring, allowance = self.run[:3]
        members, rival, priority = among
        found, rival, priority = leaders(
            ledger.priority, scoring, allowance, members, count, rival, priority, self._found
        )
        return Pool(self._found[:found], rival, priority)

    def _in_tie_order(self, pool: Pool) -> Pool | None:
        if not len(pool.members):
            return None
        precedence = self.run.scoring.precedence
        if precedence.size:
            return pool._replace(members=pool.members[precedence[pool.members].argsort()])
        return pool

    def _next_stop(self, pool_size: int) -> int:
        """Make room for at least one more pick, and return the count at which to come back."""
        made, store = self.made, self._store
        room = store.make_room(self.run.ledger)
        if store.factor is not self.run.factor:
            self.run = self.run._replace(factor=store.factor)
        affordable = 1 + int(_WORK_PER_CALL / ((pool_size + made) * store.update_cost(made + 500)))
        return min(self._most_picks, made + min(room, affordable))

    def _advance(self, routine: Any, *arguments: Any) -> bool:
        status = routine(self.run, *arguments, self._scratch)
        if status >= 0:
            self.refuse_indefinite(status)
        self._store.note_picks(self.run.ledger)
        if self._store.rank_floor != self.run.scoring.rank_floor:  # A callback returned float32.
            scoring = self._problem.scoring(self._store.rank_floor, self._by_cost)
            self.run = self.run._replace(scoring=scoring)
        return status == REACHED

    def refuse_indefinite(self, item: int) -> NoReturn:
        self._store.check(self.run.ledger.picks[: self.made])  # A bad entry is the likelier cause.
        refuse_negative_variance(self._problem.kernel, item, self.made)


def _first_pool_size(n: int, work: float) -> int:
    """A small job is one compiled call. A pool is one thread's work, so others keep it short."""
    if n <= 128 or (n <= 1024 and work < 3e8):
        return n
    return max(128, min(256 if work > 1e10 else 384, n // 4), n // 64)


def _suits_directions(X: Any, most_picks: int) -> bool:
    """Say whether directions in feature space are cheaper than rows of a Cholesky factor."""
    n, d = X.shape
    return n > d or (not is_sparse(X) and 8 * most_picks < n)


@jit_in_place
def _open_range(ledger: Ledger, scoring: Scoring, start: int, stop: int) -> None:
    open_items(ledger, scoring, start, stop)


def _refresh_range(run: Run, items: Any, start: int, stop: int) -> None:
    _refresh_groups(run, items[start:stop], new_scratch(min(stop - start, _GROUPED)))


@jit_in_place
def _refresh_groups(run: Run, items: Any, scratch: Scratch) -> None:
    for first in range(0, len(items), _GROUPED):
        refresh(run, items[first : first + _GROUPED], scratch)
