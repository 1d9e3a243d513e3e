"""Improve a set's log det by exchanging one item at a time, until no exchange helps.

A pass over all items finds those that could enter. Swaps among them are then low-rank updates.
"""

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.conditioning import (
    Conditioned,
    Floats,
    Indices,
    first_best,
    substitute,
)
from dpp_greedy.greedy.problem import Picks, Problem
from submodular.core.checks.arrays import NO_INTEGERS, best_first, largest
from submodular.core.constraints import allowed_instead, open_items

_CANDIDATES = 512
_LEAST_GAIN = 1e-9
_EQUAL = 1e-12  # Items this close, as the kernel measures it, repeat each other.


def swap_until_stable(problem: Problem, picks: Picks) -> Indices:
    """Return the picks after swaps. An item that enters takes the place of the one that leaves.

    Where the size is free, a pick that lowers the value is dropped.
    """
    search, given = _Search(problem, len(picks.given)), len(picks.given)
    best = chosen = np.concatenate([picks.given, picks.indices])
    best_value = -np.inf
    while True:
        state = Conditioned(problem.kernel, chosen)
        value = 2 * np.log(state.lower.diagonal()).sum() + search.bonus(chosen).sum()
        if len(state.chosen) < len(chosen) or value <= best_value:
            break  # The updates saw a gain that a fresh factorisation does not: it was rounding.
        best, best_value = chosen, value
        root = substitute(state.lower, np.eye(len(chosen)))
        inverse = root.T @ root
        if (place := search.burden(chosen, inverse.diagonal())) is not None:
            chosen = np.delete(chosen, place)
        elif len(chosen) > given and len(candidates := search.promising(state, inverse)):
            chosen = search.swap_among(state, inverse, candidates)
        else:
            break
    return best[given:]


class _Search:
    """Weighs changes to a set, whose first `given` members stay."""

    def __init__(self, problem: Problem, given: int) -> None:
        self.problem, self.given = problem, given
        self.items = open_items(problem.constraints.start())
        self._members, self._rows = NO_INTEGERS, np.empty((0, 0))

    def bonus(self, items: Indices) -> Floats:
        return self.problem.bonus[items] if self.problem.bonus.size else np.zeros(len(items))

    def burden(self, chosen: Indices, precision: Floats) -> int | None:
        """Return the place of the pick that is best dropped, if dropping one helps."""
        if not self.problem.stops_at_baseline:
            return None
        picks = chosen[self.given :]
        allowance = self.problem.constraints.after(picks)
        worth = self.bonus(picks) - np.log(precision[self.given :])
        for place in np.argsort(worth)[: np.count_nonzero(worth < -_LEAST_GAIN)]:
            if allowance.can_spare(picks[place]):
                return self.given + int(place)
        return None

    def promising(self, state: Conditioned, inverse: Floats) -> Indices:
        """Return the items with the best swaps, or none if no swap helps."""
        best, spans = np.full(state.kernel.n, -np.inf), state.spans(len(self.items))
        for items in (self.items[span] for span in spans):
            entries = self._kept_rows(state) if len(spans) == 1 else None
            table = self._regress(state, items, entries)
            best[items] = self._scores(state.chosen, items, inverse.diagonal(), *table).max(axis=0)
        best[state.chosen] = -np.inf
        if not largest(best) > _LEAST_GAIN:
            return NO_INTEGERS
        # Near misses come too: one swap often makes another worth while, and passes are dear.
        leading = best_first(best, _CANDIDATES)
        return np.sort(leading[best[leading] > -np.inf])

    def swap_among(self, state: Conditioned, inverse: Floats, candidates: Indices) -> Indices:
        """Make the best swap again and again, and return the set."""
        size, both = len(inverse), np.concatenate([state.chosen, candidates])
        chosen, candidates = both[:size], both[size:]
        table, residual, clashes = self._regress(state, both)
        table[:, :size], residual = -inverse, residual[size:]
        for _ in range(4 * size):  # Then start afresh, before rounding builds up.
            others = table[:, size:], residual, clashes[:, size:]
            scores = self._scores(chosen, candidates, -table.diagonal(), *others)
            entering = first_best(scores.max(axis=0))
            leaving = first_best(scores[:, entering])
            if not scores[leaving, entering] > _LEAST_GAIN:
                break
            leaving, entering = self.given + leaving, size + entering
            item = both[entering : entering + 1]
            entries = state.kernel.block(item, both)
            clashes[leaving] = self._clashes(item, both, entries)
            clashes[:, entering] = clashes[:, leaving]
            clashes[:, leaving] = clashes[leaving, :size]
            _exchange(table, residual, entries[0], leaving, entering)
            both[leaving], both[entering] = both[entering], both[leaving]
        return chosen

    def _regress(
        self, state: Conditioned, items: Indices, entries: Floats | None = None
    ) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Return the items' regression weights on the set, their residuals and their clashes."""
        entries = state.kernel.block(state.chosen, items) if entries is None else entries
        clashes = self._clashes(state.chosen, items, entries)
        factor, residual = state.project(items, entries)
        return substitute(state.lower, factor, transposed=True), np.maximum(residual, 0), clashes

    def _clashes(self, members: Indices, items: Indices, entries: Floats) -> NDArray[np.bool_]:
        """Mark the pairs that greedy keeps apart while it can: repeats and near-copies."""
        clashes = entries > self.problem.max_similarity
        if self.problem.repeats_last:
            diagonal = self.problem.kernel.base_diagonal
            clashes |= entries >= (0.5 - _EQUAL) * (diagonal[members, None] + diagonal[items])
        return clashes

    def _scores(
        self,
        chosen: Indices,
        items: Indices,
        precision: Floats,
        weights: Floats,
        residual: Floats,
        clashes: NDArray[np.bool_],
    ) -> Floats:
        """Score each pick's swap for each item. A score rises with the gain, and equals it near 0.

        A swap multiplies the determinant by weight² + precision · residual.
        """
        constraints, given, picks = self.problem.constraints, self.given, chosen[self.given :]
        scores = np.square(weights[given:])
        scores += precision[given:, None] * residual
        if self.problem.bonus.size:
            np.log(np.maximum(scores, 1e-300, out=scores), out=scores)
            scores += self.bonus(items) - self.bonus(picks)[:, None]
        else:
            scores -= 1
        if constraints.has_limits:
            is_allowed = allowed_instead(constraints.after(picks), items[None], picks[:, None])
            np.copyto(scores, -np.inf, where=~is_allowed)
        if (close := np.flatnonzero(clashes.any(axis=0))).size:
            # An item that clashes with a member can replace only that one.
            with_others = clashes[:, close].sum(axis=0) > clashes[given:, close]
            scores[:, close] = np.where(with_others, -np.inf, scores[:, close])
        return scores

    def _kept_rows(self, state: Conditioned) -> Floats:
        """Return the set's entries with every item, working out only those of new members."""
        if len(self._members) == len(state.chosen):
            changed = state.chosen != self._members
            self._rows[changed] = state.kernel.block(state.chosen[changed], self.items)
        else:
            self._rows = state.kernel.block(state.chosen, self.items)
        self._members = state.chosen
        return self._rows.copy()


def _exchange(table: Floats, residual: Floats, entries: Floats, old: int, new: int) -> None:
    """Let the member in column `old` and the candidate in column `new` change places.

    The sweep operator on the set turns the kernel into [[−inverse, weights], [weightsᵀ, rest]].
    `table` holds the upper blocks, and `residual` the diagonal of the rest. This pivots on the
    pair. `entries` is the candidate's row of the kernel.
    """
    size = len(table)
    pair = np.empty((2, len(entries)))
    pair[0], pair[1, :size] = table[old], table[:, new]
    pair[1, size:] = entries[size:] - entries[:size] @ table[:, size:]
    a, b, c = pair[0, old], pair[1, old], residual[new - size]
    pivot_inverse = np.array([[c, -b], [-b, a]]) / (a * c - b * b)
    # With these in the pair's own block, the one update below also fills the pair's places.
    table[old] = table[:, old] = table[:, new] = residual[new - size] = 0
    pair[:, old], pair[:, new] = (0, -1), (1, 0)
    solved = pivot_inverse @ pair
    table -= solved[:, :size].T @ pair
    residual -= np.einsum("ij,ij->j", solved[:, size:], pair[:, size:])
