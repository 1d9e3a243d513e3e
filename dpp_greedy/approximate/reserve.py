"""The exact solver's run, over the picks and the few other items whose gains are kept true.

Each of them has a *slot*, which is its number in that run. The run reads only the blocks of the
kernel that it is handed, so one compiled form serves every kind of kernel.
"""

import weakref
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.arrays.factors import solve_lower
from dpp_greedy.greedy.factors.triangular import Triangular
from dpp_greedy.greedy.picker import Picker
from dpp_greedy.greedy.pool import Pool
from dpp_greedy.greedy.problem import NO_ROWS, Problem
from dpp_greedy.greedy.refresh import CompiledRun, refresh_many
from dpp_greedy.greedy.repeats import new_repeats
from dpp_greedy.greedy.scoring import DROPPED, SUSPECT, Scoring
from dpp_greedy.greedy.state import Floats, GreedyState, Integers, Store, new_state
from submodular.core.checks.arrays import NO_INTEGERS, to_host
from submodular.core.constraints import restricted
from submodular.core.kernels import Kernel
from submodular.core.kernels.pairs import aligned_empty
from submodular.core.memory import require_memory
from submodular.core.native.compiling import compiled_methods, jit_in_place
from submodular.core.native.threads import map_ranges

_GIVEN_AT_ONCE, _FIRST_CAPACITY = 16, 512


def block_of(kernel: Kernel, rows: Integers, columns: Integers) -> Floats:
    """Return K[rows, columns] on the host."""
    if kernel.reads_by_row and len(rows) > len(columns):
        return np.ascontiguousarray(kernel.base_block(columns, rows).T)
    block = to_host(kernel.base_block(kernel.xp.asarray(rows), kernel.xp.asarray(columns)))
    return np.ascontiguousarray(block)


@compiled_methods
class BlockEntries(NamedTuple):
    table: Floats
    row_of: Integers  # by slot
    column_of: Integers

    def fill_block(self, items: Integers, others: Integers, out: Floats) -> None:
        for j in range(len(others)):
            row = self.table[self.row_of[others[j]]]
            for i in range(len(items)):
                out[j, i] = row[np.uint64(self.column_of[np.uint64(items[i])])]


class Reserve(Picker, Store):
    """It is its own `Store`.

    Attributes
    ----------
    items : array
        The item in each slot.
    members : array
        The slots of the candidates.
    whole : Allowance
        That of all the items, which shares its counts with that of the slots.
    """

    updater: Triangular
    _gpu_factor: Floats = np.empty((0, 0))  # the rows of the picks that a GPU has been sent

    def __init__(self, problem: Problem, most_members: int) -> None:
        super().__init__(problem, weakref.proxy(self))  # A cycle would keep the factor.
        self.kernel, most = problem.kernel, problem.most_picks
        if self.kernel.ridge and not problem.stops_at_baseline:  # Nothing will end the run early.
            _require_room(most)
        self._most_members = most_members = max(most_members, _GIVEN_AT_ONCE)
        count = min(self.kernel.n, most + most_members)
        self.items, self.members = np.zeros(count, np.int64), NO_INTEGERS
        self.scoring = problem.scoring(self.kernel.rank_floor, False)
        self.whole = problem.constraints.start()
        self._caught_up = self._stop = 0
        self._entries = BlockEntries(np.empty((0, 0)), self.items.copy(), self.items.copy())
        self.updater = Triangular(self._entries, np.empty((0, 0)), np.empty(most), np.empty(most))
        bonus = self.scoring.bonus[self.items] if self.scoring.bonus.size else self.scoring.bonus
        scoring = self.scoring._replace(bonus=bonus, precedence=self.items)
        state = new_state(np.empty(count), most)
        self.run = CompiledRun(state, scoring, self.updater, new_repeats(NO_ROWS, 0, 0), None)
        self._grow(min(most, _FIRST_CAPACITY))
        given = problem.constraints.given
        for first in range(0, len(given), _GIVEN_AT_ONCE):
            slots = self.admit(given[first : first + _GIVEN_AT_ONCE])
            self._hand_over(slots, slots)
            self.condition_on(slots)
            self.members = NO_INTEGERS

    @property
    def picks(self) -> Integers:
        """The given and picked items."""
        return self.items[self.run.state.picks[: self.made]]

    @property
    def best_priority(self) -> int:
        return int(self.run.state.priority[self.members].max(initial=DROPPED))

    def gains(self, slots: Integers) -> Floats:
        residuals = np.maximum(self.run.state.residual[slots], self.kernel.ridge or 5e-324)
        bonus = self.problem.bonus
        return np.log(residuals) + (bonus[self.items[slots]] if bonus.size else 0.0)

    def coordinates(self, slots: Integers) -> Floats:
        """Return these members' rows of the Cholesky factor."""
        return self.updater.lower[slots, : self.made]

    def release(self, kept: int) -> tuple[Integers, Floats, Integers]:
        """Update the members, and keep the best. Return the others, with residual and priority."""
        state, is_pick = self.run.state, np.zeros(len(self.items), bool)
        is_pick[state.picks[self._caught_up : self.made]] = True
        members = self.members[~is_pick[self.members]]
        if kept:
            self._update(members, self._caught_up)
        self._caught_up, priority = self.made, state.priority[members]
        leaving = max(len(members) - kept, int((priority == DROPPED).sum()))
        if 0 < leaving < len(members):
            members = members[priority.argpartition(leaving)]
        self.members, gone = members[leaving:], members[:leaving]
        return self.items[gone], state.residual[gone], state.priority[gone]

    def admit(self, items: Integers) -> Integers:
        """Give these items their true gains, and return their slots."""
        state, is_vacant = self.run.state, np.ones(len(self.updater.lower), bool)
        is_vacant[state.picks[: self.made]] = is_vacant[self.members] = False
        slots = np.flatnonzero(is_vacant)[: len(items)]
        self.items[slots], self.members = items, np.concatenate([self.members, slots])
        self.allowance = restricted(self.whole, self.items)
        if self.scoring.bonus.size:
            self.run.scoring.bonus[slots] = self.scoring.bonus[items]
        variance = self.kernel.base_diagonal[items] + self.kernel.ridge
        state.variance[slots], state.residual[slots], state.seen[slots] = variance, variance, 0
        if not self.made:  # Nothing would rank them, since they have missed no pick.
            state.residual[slots] = np.inf
            tighten(state, self.run.scoring, slots, variance)
        self._update(slots, 0)
        return slots

    def shortlist(self, size: int) -> tuple[Integers, int]:
        """Get the best members ready to be picked. Return them, and the best priority left out."""
        priority = self.run.state.priority
        slots = self.members[priority[self.members] != DROPPED]
        if size < len(slots):
            slots = slots[priority[slots] >= np.partition(priority[slots], -size - 1)[-size - 1]]
        slots = slots[np.lexsort((self.items[slots], -priority[slots]))]
        best = slots[:size][self.items[slots[:size]].argsort()]
        self._hand_over(best, best)
        return best, int(priority[slots[size]]) if size < len(slots) else DROPPED

    def take(self, slots: Integers, least: int, count: int) -> int:
        """Pick up to `count` of these greedily, down to a priority, and return how many."""
        made, pool = self.made, Pool(slots, 0, max(least - 1, DROPPED))
        self._stop = min(made + count, self.problem.most_picks)
        while len(slots) and self.made < self._stop and self.pick(pool):
            pass
        return self.made - made

    def update_cost(self, made: int) -> float:
        return 2 * made + 64

    def make_room(self, state: GreedyState) -> int:
        if self.made == self._capacity:
            self._grow(min(2 * self.made, self.problem.most_picks))
        return min(self._capacity, max(self._stop, self._given)) - self.made

    def check(self, picks: Integers) -> None:
        """A member that has become a suspect may have a bad entry of its own."""
        residual = self.run.state.residual[self.members]
        suspects = self.members[
            (self.run.state.priority[self.members] == SUSPECT) | ~(residual < np.inf)
        ]
        items = self.items[np.union1d(picks, suspects)]
        self.kernel.check(items) if self.kernel.reads_by_row else self.kernel.check_for(items)

    def _in_callers_data(self, items: Integers) -> Integers:
        return self.items[items]

    def _update(self, slots: Integers, seen: int) -> None:
        """Bring members that have seen at least so many picks up to date."""
        if seen < self.made and len(slots):
            if self.kernel.is_cuda and not seen:
                self._solve_on_gpu(slots)
            else:
                self._hand_over(self.run.state.picks[seen : self.made], slots)
                run, work = self.run, len(slots) * (self.made - seen) * (self.made + 64)
                map_ranges(lambda a, b: refresh_many(run, slots[a:b], self.store), len(slots), work)
            if not np.isfinite(self.run.state.residual[slots]).all():
                self.check(self.run.state.picks[: self.made])

    def _solve_on_gpu(self, slots: Integers) -> None:
        """Find whole rows of the factor there, which is the part that takes O(k²) for each."""
        xp, state, lower, made = self.kernel.xp, self.run.state, self.updater.lower, self.made
        # A dependent pick has a column of zeros, which a row of the identity gives.
        is_live, sent = self.updater.inverse_roots[:made, None] > 0, len(self._gpu_factor)
        new = np.tril(lower[state.picks[sent:made], :made], sent)
        factor = xp.zeros((made, made))
        factor[sent:] = xp.asarray(np.where(is_live[sent:], new, np.eye(len(new), made, sent)))
        factor[:sent, :sent], self._gpu_factor = xp.asarray(self._gpu_factor), factor
        entries = self.kernel.base_block(xp.asarray(self.picks), xp.asarray(self.items[slots]))
        lower[slots, :made] = rows = solve_lower(factor, entries * xp.asarray(is_live)).get().T
        state.residual[slots], state.seen[slots] = np.inf, made
        left = state.variance[slots] - np.einsum("ij,ij->i", rows, rows)
        tighten(state, self.run.scoring, slots, left)

    def _hand_over(self, rows: Integers, columns: Integers) -> None:
        _, row_of, column_of = self._entries
        row_of[rows], column_of[columns] = np.arange(len(rows)), np.arange(len(columns))
        table = block_of(self.kernel, self.items[rows], self.items[columns])
        self.updater = self.updater._replace(entries=BlockEntries(table, row_of, column_of))
        # A callback may just have returned a narrow dtype.
        scoring = self.run.scoring._replace(rank_floor=self.kernel.rank_floor)
        self.run = self.run._replace(updater=self.updater, scoring=scoring)

    def _grow(self, capacity: int) -> None:
        _require_room(capacity)
        old, self._capacity = self.updater.lower, capacity
        # Rows are an odd number of cache lines apart, so that they share no cache sets.
        shape = min(len(self.items), capacity + self._most_members), 8 * ((capacity + 7) // 8 | 1)
        self.updater = self.updater._replace(lower=aligned_empty(*shape, np.float64))
        self.updater.lower[: len(old), : self.made] = old[:, : self.made]


@jit_in_place
def tighten(state: GreedyState, scoring: Scoring, items: Integers, bounds: Floats) -> None:
    """Give each item this bound on its residual, if it is lower than the one that it has."""
    for place in range(len(items)):
        item = items[place]
        if bounds[place] < state.residual[item]:
            state.residual[item] = bounds[place]
            state.priority[item] = scoring.priority_of(item, bounds[place], state.variance[item])


def _require_room(picks: int) -> None:
    require_memory(16.0 * picks**2, f"holding {picks:,} picks", "lower k")
