"""The compiled home for rows in this process's memory."""

import numpy as np

from dpp_greedy.greedy.leaders import leaders, sample_for
from dpp_greedy.greedy.picker import Picker
from dpp_greedy.greedy.pool import Pool
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.refresh import open_all, refresh_many
from dpp_greedy.greedy.rules.base import StoreNeeds
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.state import Integers, new_state
from submodular.core.checks.arrays import largest, smallest
from submodular.core.kernels.rows import READ_COST
from submodular.core.memory import require_memory
from submodular.core.native.threads import map_ranges

# A round this short does not repay its sweep, so the pool grows.
_FEW_PICKS = 10
_BYTES_PER_ITEM = 76


class InMemory(Picker):
    """The driver's `Home` for arrays and kernel objects."""

    def __init__(self, problem: Problem, by_cost: bool) -> None:
        kernel, constraints, most = problem.kernel, problem.constraints, problem.most_picks
        n = kernel.n
        store = problem.rule.store(kernel, StoreNeeds(n, most, problem.stops_at_baseline))
        require_memory(_BYTES_PER_ITEM * n, f"a run over {n:,} items", "select from parts of them")
        super().__init__(problem, store)
        state = new_state(problem.rule.start(kernel, kernel.base_diagonal), most)
        scoring = problem.scoring(store.rank_floor, by_cost)
        self._start_run(kernel, state, scoring, constraints.after(problem.forced))
        open_all(state, scoring)
        self._last_sweep, self._everything, self._found = 0, np.arange(n), np.empty(n, np.int64)
        work = n * most * store.update_cost(most // 2)
        # `reach` is how many of the leading items a sweep updates to find the pool among them.
        self._pool_size = self._reach = _first_pool_size(problem, work)
        # A single near pick puts most items below a true cutoff, which spares them the others.
        self._stops_early = problem.rule.keeps_nearest and not problem.bonus.size
        self.condition_on(np.concatenate([constraints.given, problem.forced]))

    def sweep(self) -> Pool | None:
        """Update the items that might belong in the next pool, and return that pool."""
        n, everything = len(self._everything), Pool(self._everything)
        if self.made > _FEW_PICKS > self.made - self._last_sweep:
            self._pool_size = max(self._pool_size, min(n // 12, self._pool_size * 3 // 2))
        size, growth, self._last_sweep = self._pool_size, 2, self.made
        if size >= n:
            return self._in_tie_order(self._leaders(everything, n))
        stops_early = self._stops_early
        self._reach = size if stops_early else self._reach
        while True:
            if stops_early:
                sample = sample_for(n, self._reach)
                self.update(sample[self.run.state.priority[sample] > DROPPED])
            contenders = self._leaders(everything, self._reach)
            self.update(contenders.members, contenders.cutoff_priority if stops_early else DROPPED)
            pool = self._leaders(contenders, size)
            # The cutoff is new if more than enough contenders stayed ahead of the old one.
            has_plenty = pool[1:] != contenders[1:]
            if has_plenty or len(pool.members) >= size // 8 or pool.cutoff_priority == DROPPED:
                break
            # Ever faster, but a large input is worth several tries, which may spare a part of it.
            self._reach = min(n, self._reach * growth, self._reach + max(n // 5, 50_000))
            growth = min(16, 2 * growth)
        self._reach = max(size, min(n, int(self._reach * (0.7 if has_plenty else 1.1))))
        return self._in_tie_order(pool)

    def admit_repeats(self) -> bool:
        if not super().admit_repeats():
            return False
        open_all(self.run.state, self.run.scoring)
        self.store.start_over(self.run.state)
        return True

    def update(self, items: Integers, bar: int = DROPPED) -> None:
        """Bring these items up to date with every pick, or until they fall below the bar."""
        if self.made and len(items):
            run, width = self.run, self.store.buffer_width
            sample = run.state.seen[items[:: 1 + len(items) // 16]].tolist()
            lag = self.made - sum(sample) / len(sample)
            work = len(items) * ((lag + READ_COST) * self.store.update_cost(self.made) + 200)
            map_ranges(lambda a, b: refresh_many(run, items[a:b], width, bar), len(items), work)

    def _leaders(self, among: Pool, count: int) -> Pool:
        state, scoring, allowance = self.run.state, self.run.scoring, self.allowance
        found, item, priority = leaders(
            state.priority, scoring, allowance, among.members, count, *among[1:3], self._found
        )
        return Pool(self._found[:found], item, priority)

    def _in_tie_order(self, pool: Pool) -> Pool | None:
        if not len(pool.members):
            return None
        precedence = self.run.scoring.precedence
        if precedence.size:
            return pool._replace(members=pool.members[precedence[pool.members].argsort()])
        return pool


def _first_pool_size(problem: Problem, work: float) -> int:
    """Pools spare sweeps and Python, but update their members for fewer picks at a time."""
    n, sample = problem.kernel.n, problem.bonus[:: 1 + len(problem.bonus) // 64]
    # Bonuses that are spread this widely keep most items out of contention.
    if work > 1e10 or n > 8192 or largest(sample) - smallest(sample) > 1:
        return min(n, max(640, n // 64))
    return n // 3 if 3 * problem.most_picks > n > 512 else n
