"""Greedy picks where an item is compared only with the last few picks (Chen et al. 2018).

Gains rise when a pick leaves the window, so stale gains bound nothing. But no gain exceeds the
item's first, so items join the run in that order, and only once they could win.
"""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.factors.triangular import NEGLIGIBLE
from dpp_greedy.greedy.problem import Picks, Problem, refuse_dependent
from dpp_greedy.greedy.refresh import open_all
from dpp_greedy.greedy.repeats import Repeats, new_repeats
from dpp_greedy.greedy.scoring import DROPPED, RANK_FLOOR, Scoring
from dpp_greedy.greedy.state import Floats, GreedyState, Integers, new_state
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Allowance
from submodular.core.kernels.entries import Entries
from submodular.core.kernels.pairs import pair_buffer, subtract_rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import jit_in_place, jitable_in_place

_JOIN_AT_ONCE = 32
_WORK_PER_CALL = 1e9


class Window(NamedTuple):
    """Arrays over items are in `order`, of which the first `joined[0]` are kept up to date."""

    entries: Entries
    order: Integers
    columns: Floats  # (width + 1, n), the Cholesky factor's columns
    triangle: Floats  # (width + 1, width + 1), the rows of the picks in the window
    leftover: Floats  # (n,), residuals
    closest: Floats  # (n,), the greatest cosine to a pick, in the window or not
    joined: Integers  # (1,)


class CompiledWindow:
    """The driver's `Home` for a run with a window. Its only pool is all the items."""

    def __init__(self, problem: Problem, by_cost: bool, window: int) -> None:
        kernel, given, n = problem.kernel, problem.constraints.given, problem.kernel.n
        require_memory(8.0 * n * window, f"a window of {window:,} over {n:,} items", "shorten it")
        self._state = state = new_state(kernel.base_diagonal + kernel.ridge, problem.most_picks)
        self._scoring = problem.scoring(RANK_FLOOR, by_cost)
        self._given, self._allowance = given, problem.constraints.start()
        self._repeats = new_repeats(*problem.watched_rows(), problem.most_picks)
        self._limit, self._is_spent = problem.max_similarity, False
        open_all(state, self._scoring)
        ranking = state.priority.copy()
        ranking[given] = np.iinfo(np.int64).max
        order = np.argsort(-ranking)
        order[: len(given)] = given
        self._window = Window(
            kernel.entries(),
            order,
            pair_buffer(window + 1, n),  # The row after the columns takes kernel entries.
            np.empty((window, window)),
            np.empty(n),
            np.full(n, -np.inf),
            np.zeros(1, np.int64),
        )
        self._step = 1 + int(_WORK_PER_CALL / (n * (kernel.entry_cost + 8 * window)))

    @property
    def made(self) -> int:
        return int(self._state.made[0])

    @property
    def new_picks(self) -> Integers:
        return self._state.picks[len(self._given) : self.made]

    def sweep(self) -> Window | None:
        return None if self._is_spent else self._window

    def pick(self, pool: Window) -> bool:
        stop, given = min(len(self._state.picks), self.made + self._step), self._given
        rules = self._scoring, self._allowance, self._repeats, self._limit
        _pick_until(pool, self._state, *rules, len(given), stop)
        if self.made < min(stop, len(given)):
            refuse_dependent(given[self.made])
        self._is_spent = self.made < stop
        return False

    def admit_repeats(self) -> bool:
        self._is_spent = False
        if self._limit < math.inf:
            self._limit = math.inf
            return True
        repeats, self._repeats = self._repeats, new_repeats(self._repeats.rows, 0, 0)
        return repeats.hashes.size > 0

    def finish(self) -> Picks:
        pivots = self._state.pivots[len(self._given) : self.made]
        return Picks(self.new_picks.copy(), pivots, NO_INTEGERS)


@jit_in_place
def _pick_until(
    state: Window,
    greedy: GreedyState,
    scoring: Scoring,
    allowance: Allowance,
    repeats: Repeats,
    max_similarity: float,
    given: int,
    stop: int,
) -> None:
    order, width = state.order, len(state.triangle) - 1
    for made in range(greedy.made[0], stop):
        held = min(made, width)
        best, best_priority = -1, DROPPED
        for place in range(made if made < given else 0, made + 1 if made < given else len(order)):
            item = order[place]
            if greedy.priority[item] < best_priority:
                break
            if place >= state.joined[0]:
                _join(state, greedy, made - held, max_similarity < np.inf)
            if state.closest[place] > max_similarity and made >= given:
                continue
            priority = scoring.priority_of(item, state.leftover[place], greedy.variance[item])
            if scoring.outranks(priority, item, best_priority, order[max(best, 0)]) and (
                made < given or (allowance.allows(item) and not repeats.repeats_a_pick(item))
            ):
                best, best_priority = place, priority
        if best < 0:
            return
        item, pivot = order[best], max(state.leftover[best], scoring.ridge)
        if made >= given:
            allowance.take(item)
        repeats.remember_pick(item)
        greedy.picks[made], greedy.pivots[made], greedy.made[0] = item, pivot, made + 1
        for earlier in range(held):
            state.triangle[held, earlier] = state.columns[earlier, best]
        state.triangle[held, held] = math.sqrt(max(pivot, RANK_FLOOR))
        _form_column(state, held, greedy.picks[made : made + 1], 0, state.joined[0])
        if held == width:
            _forget_oldest(state, width)


@jitable_in_place
def _join(state: Window, greedy: GreedyState, oldest: int, needs_all: bool) -> None:
    """Bring the next few items up to date with the picks from `oldest` on, or with all."""
    start = state.joined[0]
    stop = state.joined[0] = min(start + _JOIN_AT_ONCE, len(state.order))
    for place in range(start, stop):
        state.leftover[place] = greedy.variance[state.order[place]]
    for step in range(0 if needs_all else oldest, greedy.made[0]):
        _form_column(state, step - oldest, greedy.picks[step : step + 1], start, stop)


@jitable_in_place
def _form_column(state: Window, step: int, pick: Integers, start: int, stop: int) -> None:
    """A negative `step` is that of a pick that has left, which counts only for `closest`."""
    columns, scratch = state.columns, state.columns[len(state.triangle) :]
    state.entries.fill_block(state.order[start:stop], pick, scratch)
    entries, leftover = scratch[0, : stop - start], state.leftover[start:stop]
    closest = state.closest[start:stop]
    for i in range(len(entries)):
        closest[i] = max(closest[i], entries[i])
    if step < 0:
        return
    subtract_rows(state.triangle[step, :step], columns, start, entries)
    scale, column = 1 / state.triangle[step, step], columns[step, start:]
    for i in range(len(entries)):
        entry = scale * entries[i]
        column[i] = 0.0 if abs(entry) < NEGLIGIBLE else entry
        leftover[i] -= entry * entry


@jitable_in_place
def _forget_oldest(state: Window, width: int) -> None:
    """Rotate the oldest pick's column out of the factor, and move the others up."""
    triangle, joined = state.triangle, state.joined[0]
    for step in range(width):
        spare, kept = state.columns[step], state.columns[step + 1]
        length = math.hypot(triangle[step + 1, step], triangle[step + 1, step + 1])
        cos, sin = triangle[step + 1, step + 1] / length, triangle[step + 1, step] / length
        for i in range(joined):
            spare[i], kept[i] = cos * kept[i] + sin * spare[i], cos * spare[i] - sin * kept[i]
        for row in range(step + 1, width + 1):
            old, new = triangle[row, step], triangle[row, step + 1]
            triangle[row, step], triangle[row, step + 1] = (
                cos * new + sin * old,
                cos * old - sin * new,
            )
        for earlier in range(step + 1):
            triangle[step, earlier] = triangle[step + 1, earlier]
    for i in range(joined):
        state.leftover[i] += state.columns[width, i] ** 2
