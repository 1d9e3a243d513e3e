"""The compiled pick step, which the homes in memory, in files and on Dask share."""

import math
from time import perf_counter

import numpy as np

from dpp_greedy.greedy.nearest import Nearest, nearest_among
from dpp_greedy.greedy.pool import REACHED, Pool, pick_from_pool
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.refresh import CompiledRun, new_scratch
from dpp_greedy.greedy.repeats import NearCopies, new_near_copies, new_repeats
from dpp_greedy.greedy.scoring import DROPPED, Scoring
from dpp_greedy.greedy.state import GreedyState, Integers, Store
from submodular.core.constraints import Allowance
from submodular.core.kernels import Kernel
from submodular.core.kernels.checks import refuse_negative_variance
from submodular.core.native.teams import Team, with_team
from submodular.core.native.threads import WORK_PER_SECOND

# Compiled code returns after about this many multiply-adds, for Ctrl-C and the progress bar.
_WORK_PER_CALL, _PICKS_PER_CALL = 2e9, 500
_LEAST_MEMBERS_PER_SEAT = 48


class Picker:
    """Makes picks among the rows that its run holds. A subclass adds the sweep."""

    run: CompiledRun
    allowance: Allowance
    _near_copies: NearCopies | None = None

    def __init__(self, problem: Problem, store: Store) -> None:
        self.problem, self.store, self._given = problem, store, len(problem.constraints.given)
        self._last_call = 0, 0.0  # how many picks it made, and the work for each

    @property
    def made(self) -> int:
        return int(self.run.state.made[0])

    @property
    def new_picks(self) -> Integers:
        return self._in_callers_data(self.run.state.picks[self._given : self.made])

    def pick(self, pool: Pool, most: int = _PICKS_PER_CALL) -> bool:
        """Make up to so many picks, and say whether the pool may yield more."""
        made, size, store = self.made, len(pool.members), self.store
        stop = min(self._next_stop(1 if pool.is_forced else size), made + most)
        board = np.empty(size + 1, np.int64)
        tries = store.single_tries(made if pool.cutoff_priority > DROPPED else (made + stop) // 2)
        if pool.is_forced:
            pool, size = pool._replace(members=pool.members[: stop - made]), 1
        fixed = self.run, self.allowance, self._near_copies

        def take_seat(team: Team, seat: int) -> int:
            scratch = new_scratch(size, store.buffer_width)
            return pick_from_pool(*fixed, pool, stop, tries, board, scratch, team, seat)

        # How many members a pick makes due depends on the data, so the last call is the guide.
        guess = self._last_call
        if pool.cutoff_priority == DROPPED:  # This call may be the whole run.
            guess = stop - made, size * store.update_cost((made + stop) // 2)
        started = perf_counter()
        status = with_team(take_seat, *guess, most_seats=size // _LEAST_MEMBERS_PER_SEAT)
        if (steps := self.made - made) and not pool.is_forced:
            self._last_call = steps, (perf_counter() - started) * WORK_PER_SECOND / steps
        if status >= 0:
            store.check(self.run.state.picks[: self.made])  # A bad entry is the likelier cause.
            item = int(self._in_callers_data(np.array(status)))
            refuse_negative_variance(self.problem.kernel, item, self.made)
        store.note_picks(self.run.state)
        if store.rank_floor > max(self.run.scoring.rank_floor, 0):  # A callback returned float32.
            scoring = self.run.scoring._replace(rank_floor=store.rank_floor)
            slack = self.problem.rule.scoring(self.problem.kernel, 0.0).negative_floor
            self.run = self.run._replace(scoring=scoring._replace(negative_floor=slack))
        return status == REACHED

    def condition_on(self, items: Integers) -> None:
        """Make these picks, whatever their gains, without asking the allowance."""
        first = self.made
        while (done := self.made - first) < len(items):
            self.pick(Pool(items[done:], is_forced=True))

    def admit_repeats(self) -> bool:
        problem, run = self.problem, self.run
        if self._near_copies and problem.max_similarity < math.inf:
            self.problem = problem._replace(max_similarity=math.inf)
            self._near_copies = self._near_copies._replace(most_residual=-math.inf)
            return True
        self.problem = problem._replace(repeats_last=False)
        self.run = run._replace(repeats=new_repeats(run.repeats.rows, 0, 0))
        return run.repeats.hashes.size > 0

    def finish(self) -> Picks:
        """Check the supplied rows that the picks rest on, and return the picks."""
        state, given = self.run.state, self._given
        self.store.check(state.picks[: self.made])
        independent = self._in_callers_data(state.picks[:given][state.pivots[:given] > 0])
        return Picks(self.new_picks.copy(), state.pivots[given : self.made], independent)

    def _start_run(
        self, kernel: Kernel, state: GreedyState, scoring: Scoring, allowance: Allowance
    ) -> None:
        """Let the run hold this kernel's items."""
        problem, self.allowance = self.problem._replace(kernel=kernel), allowance
        if kernel.feature_count is not None:
            rows = kernel.rows, kernel.row_scale, kernel.feature_count
            self._near_copies = new_near_copies(*rows, kernel.ridge, problem.max_similarity)
        repeats = new_repeats(*problem.watched_rows(), len(state.picks))
        ties = ties_between(kernel, kernel)
        self.run = CompiledRun(state, scoring, self.store.updater, repeats, ties)

    def _in_callers_data(self, items: Integers) -> Integers:
        return items

    def _next_stop(self, pool_size: int) -> int:
        """Make room for at least one more pick, and return the count at which to come back."""
        made, store = self.made, self.store
        room = store.make_room(self.run.state)
        if store.updater is not self.run.updater:
            self.run = self.run._replace(updater=store.updater)
        last = made + _PICKS_PER_CALL
        affordable = 1 + int(_WORK_PER_CALL / ((pool_size + last) * store.update_cost(last)))
        return min(len(self.run.state.picks), last, made + min(room, affordable))


def ties_between(items: Kernel, picked: Kernel) -> Nearest | None:
    ours, theirs = items.distances, picked.distances
    return nearest_among(ours[0], theirs[0]) if ours and theirs else None
