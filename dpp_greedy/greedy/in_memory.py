"""Sweeps over items that are held in this process's memory."""

from typing import NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.directions import DirectionStore
from dpp_greedy.greedy.leaders import leaders
from dpp_greedy.greedy.ledger import DROPPED
from dpp_greedy.greedy.picker import Picker, SweptStore, new_run
from dpp_greedy.greedy.pool import Pool
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.recomputed import RecomputedStore
from dpp_greedy.greedy.refresh import open_all, refresh_many
from dpp_greedy.greedy.triangular import TriangularStore
from submodular.core.checks.arrays import is_sparse
from submodular.core.kernels.checks import refuse_negative_variance
from submodular.core.kernels.features import DistanceKernel, ProductKernel
from submodular.core.kernels.rows import READ_COST
from submodular.core.memory import fits_in_memory
from submodular.core.native.threads import map_ranges

# A round this short does not repay its sweep, so the pool grows.
_FEW_PICKS = 10
# What a run needs beside its factor, with room to spare.
_BYTES_PER_ITEM = 200


class InMemory(Picker):
    """The driver's `Items`, for arrays and kernel objects."""

    _store: SweptStore

    def __init__(self, problem: Problem, by_cost: bool, *, needs_factor: bool = False) -> None:
        kernel, constraints = problem.kernel, problem.constraints
        self._problem, self._by_cost = problem, by_cost
        most = problem.most_picks
        store = _choose_store(problem, most, needs_factor)
        run = new_run(problem, store, by_cost)
        super().__init__(run, store, len(constraints.given))
        open_all(run.ledger, run.scoring)
        self._last_sweep = 0
        self._everything = np.arange(kernel.n)
        self._found = np.empty(kernel.n, np.int64)
        work = kernel.n * most * store.update_cost(most // 2)
        # `reach` is how many of the leading items a sweep updates to find the pool among them.
        self._pool_size = self._reach = _first_pool_size(problem, work)
        if constraints.given.size or problem.forced.size:
            self._begin_with(constraints.given, problem.forced)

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

    def admit_repeats(self) -> bool:
        """Make rows that equal a pick ordinary items, and say whether they were not already."""
        if not super().admit_repeats():
            return False
        open_all(self.run.ledger, self.run.scoring)
        self._store.start_over(self.run.ledger)
        return True

    def update(self, items: NDArray[np.int64]) -> None:
        """Bring these items up to date with every pick."""
        if self.made and len(items):
            sample = self.run.ledger.seen[items[:: 1 + len(items) // 16]].tolist()
            lag = self.made - sum(sample) / len(sample)
            work = len(items) * ((lag + READ_COST) * self._store.update_cost(self.made) + 200)
            map_ranges(lambda a, b: refresh_many(self.run, items[a:b]), len(items), work)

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

    def _after_picks(self, status: int) -> None:
        if status >= 0:
            self.refuse_indefinite(status)
        self._store.note_picks(self.run.ledger)
        if self._store.rank_floor != self.run.scoring.rank_floor:  # A callback returned float32.
            scoring = self._problem.scoring(self._store.rank_floor, self._by_cost)
            self.run = self.run._replace(scoring=scoring)

    def refuse_indefinite(self, item: int) -> NoReturn:
        self._store.check(self.run.ledger.picks[: self.made])  # A bad entry is the likelier cause.
        refuse_negative_variance(self._problem.kernel, item, self.made)


def _first_pool_size(problem: Problem, work: float) -> int:
    """Pools spare sweeps and Python, but update their members for fewer picks at a time."""
    n = problem.kernel.n
    if work > 1e10 or n > 8192 or problem.has_selective_bonus:
        return min(n, max(640, n // 64))
    return n // 3 if 3 * problem.most_picks > n > 512 else n


def _choose_store(problem: Problem, most_picks: int, needs_factor: bool) -> SweptStore:
    kernel, may_stop_early = problem.kernel, problem.stops_at_baseline
    if isinstance(kernel, ProductKernel) and not needs_factor:
        n, d = kernel.X.shape
        # Otherwise rows of a Cholesky factor are cheaper than directions in feature space.
        if n > d or (not is_sparse(kernel.X) and 8 * most_picks < n):
            return DirectionStore(kernel, most_picks)
    can_recompute = isinstance(kernel, DistanceKernel) and not (needs_factor or may_stop_early)
    if can_recompute and not fits_in_memory(kernel.n * (8.0 * most_picks + _BYTES_PER_ITEM)):
        return RecomputedStore(cast(DistanceKernel, kernel), most_picks)
    return TriangularStore(kernel, most_picks, may_stop_early=may_stop_early)
