"""Greedy picks where an item is compared only with the last few picks (Chen et al. 2018).

Gains rise when a pick leaves the window, so stale gains bound nothing. But no gain exceeds the
item's first, so items join the run in that order, and only once they could win.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.factors.triangular import NEGLIGIBLE
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.refresh import open_all
from dpp_greedy.greedy.repeats import Repeats, new_repeats
from dpp_greedy.greedy.scoring import DROPPED, RANK_FLOOR, Scoring
from dpp_greedy.greedy.state import GreedyState, new_state
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Allowance
from submodular.core.kernels.pairs import pair_buffer, subtract_rows
from submodular.core.memory import require_memory
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.progress import Progress

_JOIN_AT_ONCE = 32
_WORK_PER_CALL = 1e9


class Window(NamedTuple):
    """Arrays over items are in `order`, of which the first `joined[0]` are kept up to date."""

    entries: Any
    order: NDArray[np.int64]
    columns: NDArray[np.float64]  # (width + 1, n), the Cholesky factor's columns
    triangle: NDArray[np.float64]  # (width + 1, width + 1), the rows of the picks in the window
    leftover: NDArray[np.float64]  # (n,), residuals
    joined: NDArray[np.int64]  # (1,)


def pick_in_window(problem: Problem, window: int, by_cost: bool, bar: Progress) -> Picks:
    kernel, given, width = problem.kernel, problem.constraints.given, window - 1
    n, most = kernel.n, problem.most_picks
    require_memory(8.0 * n * window, f"a window of {window:,} over {n:,} items", "shorten it")
    greedy = new_state(kernel.base_diagonal + kernel.ridge, most)
    scoring = problem.scoring(RANK_FLOOR, by_cost)
    allowance = problem.constraints.start()
    repeats = new_repeats(*problem.watched_rows(), most)
    open_all(greedy, scoring)
    ranking = greedy.priority.copy()
    ranking[given] = np.iinfo(np.int64).max
    order = np.argsort(-ranking)
    order[: len(given)] = given
    state = Window(
        kernel.entries(),
        order,
        pair_buffer(window + 1, n),  # The row after the columns takes kernel entries.
        np.empty((window, window)),
        np.empty(n),
        np.zeros(1, np.int64),
    )
    step = 1 + int(_WORK_PER_CALL / (n * (kernel.entry_cost + 8 * window)))
    while (made := int(greedy.made[0])) < most:
        stop = min(most, made + step)
        _pick_until(state, greedy, scoring, allowance, repeats, width, len(given), stop)
        if greedy.made[0] < len(given) and greedy.made[0] < stop:
            raise ValueError(
                f"given item {given[greedy.made[0]]} depends linearly on those before it, "
                "which a window allows only with ridge > 0"
            )
        if greedy.made[0] < stop:
            if not repeats.hashes.size:
                break
            repeats = new_repeats(repeats.rows, 0, 0)
        bar.update(max(0, int(greedy.made[0]) - len(given)))
    new = slice(len(given), greedy.made[0])
    return Picks(greedy.picks[new].copy(), greedy.pivots[new], NO_INTEGERS)


@jit_in_place
def _pick_until(
    state: Window,
    greedy: GreedyState,
    scoring: Scoring,
    allowance: Allowance,
    repeats: Repeats,
    width: int,
    given: int,
    stop: int,
) -> None:
    order = state.order
    for made in range(greedy.made[0], stop):
        held = min(made, width)
        best, best_priority = -1, DROPPED
        for place in range(made if made < given else 0, made + 1 if made < given else len(order)):
            item = order[place]
            if greedy.priority[item] < best_priority:
                break
            if place >= state.joined[0]:
                _join(state, greedy, greedy.picks[made - held : made])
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
        if width > 0:
            for earlier in range(held):
                state.triangle[held, earlier] = state.columns[earlier, best]
            state.triangle[held, held] = math.sqrt(max(pivot, RANK_FLOOR))
            _form_column(state, held, greedy.picks[made : made + 1], 0, state.joined[0])
            if held == width:
                _forget_oldest(state, width)


@jitable_in_place
def _join(state: Window, greedy: GreedyState, picks: Any) -> None:
    start = state.joined[0]
    stop = state.joined[0] = min(start + _JOIN_AT_ONCE, len(state.order))
    for place in range(start, stop):
        state.leftover[place] = greedy.variance[state.order[place]]
    for step in range(len(picks)):
        _form_column(state, step, picks[step : step + 1], start, stop)


@jitable_in_place
def _form_column(state: Window, step: int, pick: Any, start: int, stop: int) -> None:
    columns, scratch = state.columns, state.columns[len(state.triangle) :]
    state.entries.fill_block(state.order[start:stop], pick, scratch)
    entries, leftover = scratch[0, : stop - start], state.leftover[start:stop]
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
