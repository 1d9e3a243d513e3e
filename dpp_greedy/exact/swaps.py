"""Improve a set by exchanging one item at a time, until no exchange helps.

A pass over all items finds those that could enter. Swaps among them are then low-rank updates.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.exact.conditioning import Conditioned
from dpp_greedy.exact.problem import Picks, Problem
from dpp_greedy.exact.repeats import first_equal_rows
from submodular.arrays import NO_INTEGERS, best_first
from submodular.compiling import jit_in_place
from submodular.elementary import log

_CANDIDATES = 512
_LEAST_GAIN = 1e-9


class _Swaps(NamedTuple):
    """Scores swaps against the set `chosen`, whose first `given` items stay."""

    problem: Problem
    twin: NDArray[np.int64]  # equal rows share a value; empty if repeats are ordinary items
    chosen: NDArray[np.int64]
    given: int

    def gains(self, items: Any, weights: Any, residual: Any, precision: Any) -> NDArray[np.float64]:
        """Return the gain of replacing each pick by each item, or −inf where that is barred.

        `weights` regress the items on the picks, and `precision` is the diagonal of the picks'
        inverse kernel.
        """
        constraints, bonus = self.problem.constraints, self.problem.bonus
        picks = self.chosen[self.given :]
        gains = np.empty(weights.shape)
        _log_ratios(np.ascontiguousarray(weights), precision.copy(), residual.copy(), gains)
        if bonus.size:
            gains += bonus[items] - bonus[picks, None]
        if constraints.group.size:
            group = constraints.group
            room = constraints.room - np.bincount(group[picks], minlength=len(constraints.room))
            gains[(room[group[items]] <= 0) & (group[items] != group[picks, None])] = -np.inf
        if constraints.budget is not None:
            costs = constraints.costs
            extra = costs[items] - costs[picks, None]
            gains[extra > _spare(costs[picks], constraints.budget)] = -np.inf
        if self.twin.size:
            twin = self.twin
            taken = np.zeros(len(twin), np.bool_)
            taken[twin[constraints.given]] = taken[twin[picks]] = True
            if (repeats := np.flatnonzero(taken[twin[items]])).size:
                is_own = twin[items[repeats]] == twin[picks, None]
                gains[:, repeats] = np.where(is_own, gains[:, repeats], -np.inf)
        return gains


@jit_in_place
def _log_ratios(weights: Any, precision: Any, residual: Any, out: Any) -> None:
    """A swap multiplies the determinant by weight² + precision · residual."""
    for pick in range(len(precision)):
        for item in range(len(residual)):
            ratio = max(weights[pick, item] ** 2 + precision[pick] * residual[item], 1e-300)
            out[pick, item] = log(ratio, ratio - 1)


def swap_until_stable(problem: Problem, picks: Picks) -> NDArray[np.int64]:
    """Return the picks after swaps. An item that enters takes the place of the one that leaves."""
    kernel, given = problem.kernel, len(picks.given)
    chosen = np.concatenate([picks.given, picks.indices])
    rows, watched = problem.watched_rows()
    twin = first_equal_rows(rows, watched) if watched else NO_INTEGERS
    free = problem.constraints.start().free
    best, best_value = chosen, -np.inf
    while len(chosen) > given:
        state = Conditioned(kernel, chosen)
        value = state.log_det + (problem.bonus[chosen].sum() if problem.bonus.size else 0)
        if len(state.chosen) < len(chosen) or value <= best_value:
            break  # The updates saw a gain that a fresh factorisation does not: it was rounding.
        best, best_value = chosen, value
        swaps = _Swaps(problem, twin, chosen.copy(), given)
        inverse_root = state.solve(np.eye(len(chosen)))
        inverse = state.solve(inverse_root, transposed=True)
        outside = free.copy()
        outside[chosen] = False
        candidates = _promising(swaps, state, np.flatnonzero(outside), inverse.diagonal()[given:])
        if not candidates.size:
            break
        chosen = _swap_among(swaps, state, inverse, candidates)
    return best[given:]


def _promising(swaps: _Swaps, state: Conditioned, items: Any, precision: Any) -> NDArray[np.int64]:
    best = np.full(state.kernel.n, -np.inf)
    for some, factor, residual in state.blocks(items):
        weights = state.solve(factor, transposed=True)[swaps.given :]
        best[some] = swaps.gains(some, weights, residual, precision).max(axis=0)
    if not best.max() > _LEAST_GAIN:
        return NO_INTEGERS
    # Near misses come too: one swap often makes another worth while, and passes are dear.
    leading = best_first(best, _CANDIDATES)
    return leading[best[leading] > -np.inf]


def _swap_among(swaps: _Swaps, state: Conditioned, inverse: Any, candidates: Any) -> Any:
    """Make the best swap again and again, and return the set.

    The table is the kernel on the set and the candidates, after the sweep operator has been
    applied to the set: [[−inverse, weights], [weightsᵀ, conditional kernel]].
    """
    from scipy.linalg.blas import dgemm

    chosen, given, size = swaps.chosen, swaps.given, len(swaps.chosen)
    factor = state.solve(state.kernel.block(chosen, candidates))
    weights = state.solve(factor, transposed=True)
    rest = dgemm(
        -1.0, factor, factor, 1.0, state.kernel.block(candidates, candidates), trans_a=True
    )
    table = np.asfortranarray(np.block([[-inverse, weights], [weights.T, rest]]))
    for _ in range(4 * size):  # Then start afresh, before rounding builds up.
        diagonal = table.diagonal()
        gains = swaps.gains(
            candidates, table[size:, given:size].T, diagonal[size:], -diagonal[given:size]
        )
        leaving, entering = divmod(int(gains.argmax()), len(candidates))
        if not gains[leaving, entering] > _LEAST_GAIN:
            break
        pair = [given + leaving, size + entering]
        columns = table[:, pair]
        (a, b), (_, c) = columns[pair]
        pivot_inverse = np.array([[c, -b], [-b, a]]) / (a * c - b * b)
        scaled = dgemm(1.0, columns, pivot_inverse)
        table = dgemm(-1.0, scaled, columns, 1.0, table, trans_b=True, overwrite_c=True)
        # The two change places, and the one that leaves is swept back, which flips its sign.
        scaled = scaled[:, ::-1] * [1, -1]
        scaled[pair] = pivot_inverse[::-1, ::-1] * [[-1, 1], [1, -1]]
        table[:, pair], table[pair] = scaled, scaled.T
        chosen[pair[0]], candidates[entering] = candidates[entering], chosen[pair[0]]
    return chosen


def _spare(costs: NDArray[np.float64], budget: float) -> float:
    """Return the unspent budget, less what a sum in another order could add by rounding."""
    is_exact = np.array_equal(costs, np.rint(costs))
    return max(0.0, budget * (1 if is_exact else 1 - 1e-15 * len(costs)) - float(costs.sum()))
