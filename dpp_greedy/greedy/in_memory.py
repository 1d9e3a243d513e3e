"""The compiled home for rows in this process's memory."""

import numpy as np

from dpp_greedy.greedy.leaders import SAMPLE_RANK, leaders, sample_for
from dpp_greedy.greedy.patches import patches_for
from dpp_greedy.greedy.picker import Picker
from dpp_greedy.greedy.pool import Pool
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.refresh import open_all, refresh_many
from dpp_greedy.greedy.rules.base import StoreNeeds, has_short_rows
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.state import Integers, new_state
from submodular.core.checks.arrays import largest, smallest
from submodular.core.constraints import allowed
from submodular.core.kernels.blocks import HostRows
from submodular.core.kernels.rows import READ_COST
from submodular.core.memory import require_memory
from submodular.core.native.threads import map_ranges

# A round this short does not repay its sweep, so the pool grows.
_FEW_PICKS, _LEAST_POOL = 10, 640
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
        self._pool_size = _first_pool_size(problem, work)
        self._patches = patches_for(self)
        if self._patches:  # Each member of a pool then needs every pick at once.
            self._pool_size = min(self._pool_size, _LEAST_POOL)
        self.condition_on(np.concatenate([constraints.given, problem.forced]))

    def sweep(self) -> Pool | None:
        """Update the items that might belong in the next pool, and return that pool."""
        n, everything = len(self._everything), Pool(self._everything)
        last_round, self._last_sweep = self.made - self._last_sweep, self.made
        if self.made > _FEW_PICKS > last_round:
            self._pool_size = max(self._pool_size, min(n // 12, self._pool_size * 3 // 2))
        if (size := self._pool_size) >= n:
            return self._in_tie_order(self._leaders(everything, n))
        left = len(self.run.state.picks) - self.made
        if is_last := left < 1.5 * last_round:  # The pool need only last the run out.
            size = max(size // 4, size * left**2 // last_round**2)
        # An item that stops early must be read again, unless the run ends or one pick settles it.
        stops_early = is_last or self.problem.rule.keeps_nearest
        while True:
            # Once a sample is up to date, the cutoff that it gives is where the new pool ends.
            self._update_best(sample_for(n, size))
            contenders = self._leaders(everything, size)
            bar = contenders.cutoff_priority if stops_early else DROPPED
            self._tighten(contenders.members, bar)
            pool = self._leaders(contenders, 2 * size)
            if len(pool.members) or pool.cutoff_priority == DROPPED:
                break
        if self._patches:
            self.update(pool.members)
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
            run, store = self.run, self.store
            sample = run.state.seen[items[:: 1 + len(items) // 16]].tolist()
            lag = self.made - sum(sample) / len(sample)
            work = len(items) * ((lag + READ_COST) * store.update_cost(self.made) + 200)
            map_ranges(lambda a, b: refresh_many(run, items[a:b], store, bar), len(items), work)
            if isinstance(data := getattr(self.problem.kernel, "data", None), HostRows):
                data.note_reading(len(items))

    def _tighten(self, items: Integers, bar: int = DROPPED) -> None:
        if self._patches:
            self._patches.tighten(items)
        else:
            self.update(items, bar)

    def _update_best(self, sample: Integers) -> None:
        """Update more and more of a sample, until the rest cannot be among its best."""
        priority, count = self.run.state.priority, len(sample) if self._patches else 2 * SAMPLE_RANK
        priority[sample[~allowed(self.allowance, sample)]] = DROPPED
        sample = sample[priority[sample] > DROPPED]
        sample = sample[priority[sample].argsort()[::-1]]
        while self.made:
            self._tighten(sample[:count])
            rest = priority[sample[count : count + 1]]
            if not len(rest) or (priority[sample[:count]] > rest[0]).sum() > SAMPLE_RANK:
                return
            count *= 6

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
    is_skewed = largest(sample) - smallest(sample) > 1
    if work > 1e10 or n > (8192 if has_short_rows(problem.kernel) else 16384) or is_skewed:
        return min(n, max(_LEAST_POOL, n // 64, min(n // 8, 2048)))
    return n // 3 if 3 * problem.most_picks > n > 512 else n
