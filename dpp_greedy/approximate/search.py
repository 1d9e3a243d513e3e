"""The state of one approximate selection: score cheaply, evaluate the leaders, take a pick."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dpp_greedy.approximate import reserve
from dpp_greedy.approximate.bounds import Floats, Indices, pair_bounds, partition_bounds
from dpp_greedy.approximate.factor import Factor, new_factor, project, require_room
from dpp_greedy.approximate.front import Front
from dpp_greedy.approximate.methods import ApproximateMethod
from dpp_greedy.approximate.reserve import SOUND, Reserve, Standings
from dpp_greedy.approximate.soundness import check_rows_of
from dpp_greedy.approximate.sparse import with_quick_blocks
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.scoring import DROPPED, RANK_FLOOR, Scoring
from submodular.core.kernels import CallableKernel
from submodular.core.kernels.checks import refuse_negative_variance

# Gains that differ by less than this tie.
TIE = 1e-9
_LONGEST_PAIR_DELAY = 15
_MOST_ENTRIES_AT_ONCE = 2**18


class Search:
    """Items are ranked on K + ridge · I, and their qualities enter through `problem.bonus`."""

    def __init__(
        self, problem: Problem, method: ApproximateMethod, rng: np.random.Generator
    ) -> None:
        self.problem, self.method, self.rng = problem, method, rng
        self.kernel = kernel = with_quick_blocks(problem.kernel.unweighted())
        self.scoring = problem.scoring(self._rank_floor(), False)
        self.allowance = problem.constraints.start()
        self.picks: list[int] = []
        self._pivots: list[float] = []
        # The given and picked items, less any that the earlier ones span.
        self.basis = np.empty(0, np.int64)
        self._paired = self._dealt = 0  # The basis's size when each kind of bound was last taken.
        # A callback's rows cost no less together than apart.
        self._longest_delay = 0 if isinstance(kernel, CallableKernel) else _LONGEST_PAIR_DELAY
        self._most_rows = problem.most_picks + 1
        if kernel.ridge and not problem.stops_at_baseline:  # Nothing will end the run early.
            require_room(self._most_rows - 1)

        n, slots = kernel.n, min(method.reserve, kernel.n)
        self.standings = Standings(kernel.diagonal(), np.full(n, np.inf), np.full(n, DROPPED))
        self.reserve = Reserve(
            np.zeros(slots, np.int64), np.full(slots, DROPPED), np.empty((slots, 1))
        )
        self._factor = new_factor(1)
        self._front = Front(
            self.standings.priority, self.reserve.members, self.scoring, self.allowance, self.gains
        )
        free = np.flatnonzero(self.allowance.free)
        reserve.tighten(self.standings, self.scoring, free, self.standings.variance[free])
        for item in problem.constraints.given:
            self._condition_on(item)
        self._given = self.basis

    def gains(self, items: Any) -> Any:
        """Return the gains of members of the reserve, and upper bounds for other items."""
        gains = np.log(np.maximum(self.standings.residual[items], self.kernel.ridge or 5e-324))
        return gains + self.problem.bonus[items] if self.problem.bonus.size else gains

    def evaluate_leaders(self, count: int) -> float | None:
        """Give true gains to the `count` best items outside the reserve, or more if need be.

        Returns the least gain that a pick may have, which the best member does, or None if no
        item is worth picking.
        """
        count = min(count, self.kernel.n)
        self._refresh_bounds(count)
        while True:
            items, beyond = self._front.leaders(count)
            if len(items):
                coordinates, residuals = self._project(items)
                self._check(reserve.admit(*self._state, items, coordinates, residuals))
            slot = self._best_slot()
            if slot is not None:
                best = self.gains(self.reserve.members[slot])
                least = max(best, beyond) - self.method.max_loss - TIE
                if best >= least:
                    return least
            elif not len(items) and beyond == -math.inf:
                return None
            count = min(2 * count, max(count, _MOST_ENTRIES_AT_ONCE // (len(self.basis) + 64)))

    def correlations(self, slots: Indices) -> Floats:
        """Return the kernel between these members given the picks, scaled to a unit diagonal."""
        items = self.reserve.members[slots]
        coordinates = self.reserve.coordinates[slots, : len(self.basis)]
        block = self.kernel.block(items, items) - coordinates @ coordinates.T
        roots = np.sqrt(np.maximum(self.standings.residual[items], self.kernel.ridge))
        limits = np.outer(roots, roots)
        block = np.clip(block, -limits, limits) / limits
        np.fill_diagonal(block, 1)
        return block

    def confirm(self, slot: int) -> bool:
        """Make a member ready for `take`, and say whether it is still worth picking."""
        if self.reserve.priority[slot] != DROPPED:
            self._check(reserve.confirm_member(*self._state, slot))
        return self.reserve.priority[slot] != DROPPED

    def take(self, slot: int) -> None:
        """Pick the member that was last confirmed."""
        item = int(self.reserve.members[slot])
        self.picks.append(item)
        self._pivots.append(max(self.standings.residual[item], self.kernel.ridge))
        reserve.spend(self.reserve, self.allowance, item)
        self._condition_members(slot)

    def take_best(self) -> None:
        slot = self._best_slot()
        if slot is not None:
            self.take(slot)

    def finish(self) -> Picks:
        """Check the supplied rows that the picks rest on, and return the picks."""
        check_rows_of(self.kernel, self._chosen())
        return Picks(np.array(self.picks, np.int64), np.array(self._pivots), self._given)

    @property
    def _state(self) -> tuple[Standings, Reserve, Scoring, Factor]:
        return self.standings, self.reserve, self.scoring, self._factor

    def _best_slot(self) -> int | None:
        """Return the slot of the best member, ready for `take`."""
        while True:
            slot = reserve.strongest(self.reserve, self.scoring)
            priority = self.reserve.priority[slot]
            if priority == DROPPED:
                return None
            if self.confirm(slot) and self.reserve.priority[slot] == priority:
                return slot

    def _condition_members(self, slot: int) -> None:
        item = int(self.reserve.members[slot])
        self.reserve.priority[slot] = DROPPED
        if self.standings.residual[item] > 0:
            entries = self.kernel.block([item], self.reserve.members)[0]
            self._check(reserve.condition_members(*self._state, entries))
            self._extend_basis(item)

    def _condition_on(self, item: int) -> None:
        """Pass a given item through the reserve, which is still empty."""
        coordinates, residuals = self._project(np.array([item]))
        self.standings.residual[item] = residuals[0]
        self.reserve.members[0] = item
        self.reserve.coordinates[0, : len(self.basis)] = coordinates[0]
        self._check(reserve.confirm_member(*self._state, 0))
        self._condition_members(0)

    def _project(self, items: Indices) -> tuple[Floats, Floats]:
        """Return the items' rows of the Cholesky factor, and their residuals."""
        block = self.kernel.block(items, self.basis)
        if self.scoring.rank_floor != self._rank_floor():  # A callback has returned a narrow dtype.
            self.scoring = self.scoring._replace(rank_floor=self._rank_floor())
        return block, self.standings.variance[items] - project(self._factor, block)

    def _extend_basis(self, item: int) -> None:
        self.basis = np.append(self.basis, item)
        size = len(self.basis)
        if size == self.reserve.coordinates.shape[1]:
            # Not a power of two, at which rows would compete for the same cache sets.
            capacity = min(2 * size + 70, self._most_rows)
            self._factor = new_factor(capacity, self._factor)
            coordinates = np.empty((len(self.reserve.members), capacity))
            coordinates[:, :size] = self.reserve.coordinates
            self.reserve = self.reserve._replace(coordinates=coordinates)

    def _refresh_bounds(self, count: int) -> None:
        size = len(self.basis)
        if size > self._dealt * (1 + self.method.redeal):
            self._dealt = size
            self._tighten_all(
                partial(partition_bounds, self.kernel, self.basis, self.method, self.rng)
            )
        # Several picks' rows cost little more than one, since the data is then read once.
        recent = self.basis[self._paired :]
        is_overdue = len(recent) > min(size // 8, self._longest_delay)
        if is_overdue or (len(recent) and self._leaders_are_near(recent, count)):
            self._paired = size
            self._tighten_all(partial(pair_bounds, self.kernel, recent))

    def _leaders_are_near(self, recent: Indices, count: int) -> bool:
        """Say whether most leaders lead only because their bounds ignore the recent picks."""
        items = self._front.leaders(count)[0]
        lowered = pair_bounds(self.kernel, recent, items) < self.standings.residual[items]
        return 2 * int(lowered.sum()) > len(items)

    def _tighten_all(self, bounds_of: Callable[[Indices], Floats]) -> None:
        items = np.flatnonzero(self.standings.priority != DROPPED)
        if len(items):
            reserve.tighten(self.standings, self.scoring, items, bounds_of(items))

    def _rank_floor(self) -> float:
        is_product = self.kernel.feature_count is not None
        return RANK_FLOOR if is_product else self.kernel.rank_floor

    def _chosen(self) -> Indices:
        return np.append(self.problem.constraints.given, np.array(self.picks, np.int64))

    def _check(self, status: int) -> None:
        if status != SOUND:
            check_rows_of(self.kernel, np.union1d(self._chosen(), [status]))
            refuse_negative_variance(self.kernel, status, len(self.basis))
