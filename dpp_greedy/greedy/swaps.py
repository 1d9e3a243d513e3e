"""Improve a set by exchanging one item at a time, until no exchange helps.

A pass over all items finds those that could enter. Swaps among them are then low-rank updates.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.conditioning import STRIP, Conditioned, Passes
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.repeats import first_equal_rows
from submodular.core.checks.arrays import NO_INTEGERS, best_first, largest
from submodular.core.kernels.pairs import subtract_rows
from submodular.core.native.compiling import jit
from submodular.core.native.elementary import log
from submodular.core.native.threads import map_ranges

_CANDIDATES = 512
_LEAST_GAIN = 1e-9
_SCORE_COST = 16
_ANY = -1


class _Swaps(NamedTuple):
    """Scores swaps against the set `chosen`, whose first `given` items stay."""

    problem: Problem
    twin: NDArray[np.int64]  # equal rows share a value; empty if repeats are ordinary items
    chosen: NDArray[np.int64]
    given: int

    def best(self, items: Any, weights: Any, residual: Any, precision: Any) -> tuple[Any, Any]:
        """Return the score of each item's best swap, −inf if all are barred, and who leaves.

        `weights` regress the items on the picks, and `precision` is the diagonal of the picks'
        inverse kernel. A score rises with the gain, and equals it near 0.
        """
        constraints, twin, picks = self.problem.constraints, self.twin, self.chosen[self.given :]
        group, room, costs, spare = constraints.group, constraints.room, constraints.costs, np.inf
        if group.size:
            room = room - np.bincount(group[picks], minlength=len(room))
        if constraints.budget is not None:
            spare = _spare(costs[picks], constraints.budget)
        taken = np.zeros(len(twin), np.bool_)
        if twin.size:
            taken[twin[constraints.given]] = taken[twin[picks]] = True
        rules = self.problem.bonus, group, room, costs, spare, twin, taken
        best = np.empty(len(items)), np.empty(len(items), np.int64)
        task = partial(_score, rules, picks, precision, items, weights, residual, best)
        map_ranges(task, len(items), _SCORE_COST * len(picks) * len(items))
        return best


@jit
def _score(
    rules: Any,
    picks: Any,
    precision: Any,
    items: Any,
    weights: Any,
    residual: Any,
    best: Any,
    start: int,
    stop: int,
) -> None:
    """A swap multiplies the determinant by weight² + precision · residual."""
    bonus, group, room, costs, spare, twin, taken = rules
    # An item of a full group can replace only one of that group, and a repeat only its twin.
    its_group, its_twin = np.empty(STRIP, np.int64), np.empty(STRIP, np.int64)
    its_cost, its_bonus, row = np.empty(STRIP), np.empty(STRIP), np.empty(STRIP)
    for first in range(start, stop, STRIP):
        some, variance = items[first : min(first + STRIP, stop)], residual[first:]
        scores, leaving = best[0][first:], best[1][first:]
        for i, item in enumerate(some):
            its_group[i] = group[item] if group.size and room[group[item]] <= 0 else _ANY
            its_twin[i] = twin[item] if twin.size and taken[twin[item]] else _ANY
            its_cost[i], scores[i], leaving[i] = costs[item] if costs.size else 0.0, -np.inf, 0
            its_bonus[i] = bonus[item] if bonus.size else 0.0
        for place, pick in enumerate(picks):
            weight, own_precision = weights[place, first:], precision[place]
            for i in range(len(some)):
                row[i] = weight[i] * weight[i] + own_precision * variance[i]
            if bonus.size:
                own_bonus = bonus[pick]
                for i in range(len(some)):
                    ratio = max(row[i], 1e-300)
                    row[i] = log(ratio, ratio - 1) + (its_bonus[i] - own_bonus)
            else:  # The ratios order as their logarithms do.
                for i in range(len(some)):
                    row[i] -= 1
            own_group, own_twin = group[pick] if group.size else 0, twin[pick] if twin.size else 0
            own_cost = costs[pick] if costs.size else 0.0
            for i in range(len(some)):
                is_better = (
                    (row[i] > scores[i])
                    & ((its_group[i] == _ANY) | (its_group[i] == own_group))
                    & ((its_twin[i] == _ANY) | (its_twin[i] == own_twin))
                    & (its_cost[i] - own_cost <= spare)
                )
                if is_better:
                    scores[i], leaving[i] = row[i], place


def swap_until_stable(problem: Problem, picks: Picks) -> NDArray[np.int64]:
    """Return the picks after swaps. An item that enters takes the place of the one that leaves."""
    kernel, given = problem.kernel, len(picks.given)
    chosen = np.concatenate([picks.given, picks.indices])
    rows, watched = problem.watched_rows()
    twin = first_equal_rows(rows, watched) if watched else NO_INTEGERS
    passes = Passes(problem.constraints.start().free.nonzero()[0])
    best, best_value = chosen, -np.inf
    while len(chosen) > given:
        state = Conditioned(kernel, chosen)
        value = state.log_det + (problem.bonus[chosen].sum() if problem.bonus.size else 0)
        if len(state.chosen) < len(chosen) or value <= best_value:
            break  # The updates saw a gain that a fresh factorisation does not: it was rounding.
        best, best_value = chosen, value
        swaps = _Swaps(problem, twin, chosen.copy(), given)
        inverse = state.solve(state.solve(np.eye(len(chosen))), transposed=True)
        candidates = _promising(swaps, state, passes, inverse.diagonal()[given:].copy())
        if not candidates.size:
            break
        chosen = _swap_among(swaps, state, inverse, candidates)
    return best[given:]


def _promising(swaps: _Swaps, state: Conditioned, passes: Passes, precision: Any) -> Any:
    best = np.full(state.kernel.n, -np.inf)
    for span, factor, residual in passes.blocks(state):
        some, weights = passes.items[span], state.solve(factor, transposed=True)[swaps.given :]
        best[some] = swaps.best(some, weights, residual, precision)[0]
    best[state.chosen] = -np.inf
    if not largest(best) > _LEAST_GAIN:
        return NO_INTEGERS
    # Near misses come too: one swap often makes another worth while, and passes are dear.
    leading = best_first(best, _CANDIDATES)
    return leading[best[leading] > -np.inf]


def _swap_among(swaps: _Swaps, state: Conditioned, inverse: Any, candidates: Any) -> Any:
    """Make the best swap again and again, and return the set."""
    chosen, given = swaps.chosen, swaps.given
    factor, residual = state.project(candidates)
    weights = state.solve(factor, transposed=True)
    for _ in range(4 * len(chosen)):  # Then start afresh, before rounding builds up.
        precision = inverse.diagonal()[given:].copy()
        scores, places = swaps.best(candidates, weights[given:], residual, precision)
        entering = int(scores.argmax())
        if not scores[entering] > _LEAST_GAIN:
            break
        leaving, item = given + int(places[entering]), candidates[entering]
        (entries,) = state.kernel.block([item], np.concatenate([chosen, candidates]))
        _exchange(inverse, weights, residual, entries, leaving, entering)
        chosen[leaving], candidates[entering] = item, chosen[leaving]
    return chosen


@jit
def _exchange(
    inverse: Any, weights: Any, residual: Any, entries: Any, leaving: int, entering: int
) -> None:
    """Let a member and a candidate change places. `entries` is the latter's row of the kernel.

    The sweep operator on the set turns the kernel into [[−inverse, weights], [weightsᵀ, rest]].
    This pivots on the pair. Of the rest, the conditional kernel, only the diagonal is held.
    """
    size = len(inverse)
    # The pair's rows of that table, each in two parts: by member, and by candidate.
    old, old_far = inverse[leaving].copy(), weights[leaving].copy()
    new, new_far = np.empty(size), entries[size:]
    subtract_rows(entries[:size], weights, 0, new_far)
    for member in range(size):
        old[member], new[member] = -old[member], weights[member, entering]
    a, b, c = old[leaving], new[leaving], residual[entering]
    scale = 1 / (a * c - b * b)
    a, b, c = c * scale, -b * scale, a * scale  # the pivot's inverse
    # With these in the pair's own block, the one update below also fills the pair's places.
    for member in range(size):
        inverse[member, leaving] = inverse[leaving, member] = weights[member, entering] = 0.0
    for i in range(len(residual)):
        weights[leaving, i] = 0.0
    old[leaving], new[leaving], old_far[entering], new_far[entering] = 0.0, -1.0, 1.0, 0.0
    residual[entering] = 0.0
    for member in range(size):
        by_old, by_new = a * old[member] + b * new[member], b * old[member] + c * new[member]
        for other in range(size):
            inverse[member, other] += by_old * old[other] + by_new * new[other]
        for i in range(len(residual)):
            weights[member, i] -= by_old * old_far[i] + by_new * new_far[i]
    for i in range(len(residual)):
        x, y = old_far[i], new_far[i]
        residual[i] -= (a * x + b * y) * x + (b * x + c * y) * y


def _spare(costs: NDArray[np.float64], budget: float) -> float:
    """Return the unspent budget, less what a sum in another order could add by rounding."""
    is_exact = np.array_equal(costs, np.rint(costs))
    return max(0.0, budget * (1 if is_exact else 1 - 1e-15 * len(costs)) - float(costs.sum()))
