"""A proven upper bound on the best log det. docs/architecture.md explains it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dpp_greedy.greedy.conditioning import (
    Conditioned,
    Floats,
    Indices,
    squares,
    substitute,
)
from dpp_greedy.greedy.partial_factor import PartialFactor
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.relaxation import Ascent, Dual
from submodular.core.checks.arrays import best_first
from submodular.core.constraints import best_allowed, fair_sample, fitted_shares, open_items
from submodular.core.progress import Progress

# The shares are fitted on a working set of the items, which each round renews.
_LEAST_WORKING, _WORKING_PER_PICK, _MOST_WORKING_ENTRIES = 2048, 32, 2**26
_ROUNDS, _STEPS, _SCALES_PACE = 4, 48, 0.35
_SPARE_RANK = 16  # F has so many columns, and two more for each pick.
_WORTH_HAVING = 0.07  # The work ends once less than this share of the gap could still go.
_CLOSE_ENOUGH = 1e-4  # nats a pick
_MOST_FOR_EXCHANGE, _MOST_FOR_SPECTRUM = 512, 64


def upper_bound(problem: Problem, picks: Picks, progress: bool | None = None) -> float:
    """Bound the value of any allowed set with as many items as `picks` or more."""
    proof = _Proof(problem, picks)
    if not proof.items.size or not (picks.indices.size or problem.stops_at_baseline):
        return 0.0
    with Progress(_STEPS, progress, unit="step") as bar:
        bound = proof.factorisation_bound(bar)
    if len(proof.items) <= _MOST_FOR_EXCHANGE and proof.has_gap(bound):
        bound = min(bound, proof.dense_bound())
    return float(bound + 1e-9 * len(picks.indices) + 1e-14 * abs(bound))


class _Proof:
    """Each bound is one on K with its diagonal raised by `jitter`, which outweighs all rounding."""

    def __init__(self, problem: Problem, picks: Picks) -> None:
        kernel, self.constraints = problem.kernel, problem.constraints
        self.kernel, self.picks, count = kernel, picks, len(picks.indices)
        self.items = open_items(self.constraints.start())
        self.bonus = problem.bonus if problem.bonus.size else np.zeros(kernel.n)
        self.value = float(problem.gains(picks).sum())
        # A budget or a cap can stop greedy short of a size that another set reaches.
        self.sizes = 0 if problem.stops_at_baseline else count, self.constraints.most_picks
        self.rank = min(2 * count + _SPARE_RANK, len(self.items))
        order = len(picks.given) + self.rank + count
        self.jitter = kernel.rank_floor + order * (kernel.precision + 2.0**-47)

    def has_gap(self, bound: float) -> bool:
        return bound - self.value > _CLOSE_ENOUGH * len(self.picks.indices)

    def best_total(self, items: Indices, terms: Floats) -> float:
        """Return the largest sum of terms and bonuses over the allowed sets of these items."""
        terms = terms + self.bonus[items]
        totals = np.append(0, terms[best_allowed(self.constraints, items, terms)].cumsum())
        return float(totals[min(self.sizes[0], len(totals) - 1) :].max())

    def factorisation_bound(self, bar: Progress) -> float:
        """Start from Hadamard's bound, and lower it round by round."""
        items, rng = self.items, np.random.default_rng(0)
        given = self._factor(self.picks.given[:0])
        variance = np.concatenate([variance for _, variance in self._features(given)])
        terms = np.log(variance + self.kernel.ridge)
        bound, steps = self.best_total(items, terms), 0
        size = min(_WORKING_PER_PICK * len(self.picks.indices), _MOST_WORKING_ENTRIES // self.rank)
        size, shares = max(size, _LEAST_WORKING, self.rank), np.zeros(self.kernel.n)
        shares[self.picks.indices] = 0.1
        terms += rng.gumbel(size=len(items))  # The first working set is a sample.
        for rounds_left in range(_ROUNDS if len(items) > size else 1, 0, -1):
            if not self.has_gap(bound):
                break
            working = self._working_set(shares, terms, size)
            factor = self._anchored_factor(working, rng)
            last = steps + (_STEPS - steps) // rounds_left
            dual, reached, steps = self._ascend(factor, shares, range(steps, last), bar)
            if len(working) == len(items):
                return min(bound, reached)
            if bound - reached < _WORTH_HAVING * (bound - self.value):
                break  # The other items could only raise it.
            leverages = [dual.leverages(*block) for block in self._features(factor)]
            terms = dual.terms(np.concatenate(leverages))
            bound = min(bound, dual.offset + self.best_total(items, terms))
        return bound

    def dense_bound(self) -> float:
        """Return the lesser of two bounds that read a small kernel whole."""
        self.kernel.check()
        items, picks, bound = self.items, self.picks, np.inf
        state = Conditioned(self.kernel, np.concatenate([picks.given, picks.indices]))
        factor, residual = state.project(items)
        matrix = state.kernel.block(items, items)
        rounding = len(items) * self.kernel.rank_floor * matrix.diagonal().max() + 1e-300
        matrix -= factor[: len(picks.given)].T @ factor[: len(picks.given)]
        if len(items) <= _MOST_FOR_SPECTRUM:  # Eigenvalues interlace.
            logs = np.log(np.maximum(np.linalg.eigvalsh(matrix), 0) + rounding)
            totals = np.append(0, (logs + np.sort(self.bonus[items]))[::-1].cumsum())
            bound = totals[self.sizes[0] : self.sizes[1] + 1].max()
        try:
            np.linalg.cholesky(matrix - 1e9 * rounding * np.eye(len(items)))
        except np.linalg.LinAlgError:
            return bound
        # Every eigenvalue is far above rounding. Adding an item gains at most its present gain.
        # Dropping one loses at least its gain given every other item.
        inside, lower = np.isin(items, picks.indices), np.linalg.cholesky(matrix).astype(float)
        residual[inside] = 1 / squares(substitute(lower, np.eye(len(items))[:, inside]))
        terms = np.log(residual)
        kept = self.value - (terms + self.bonus[items])[inside].sum()
        return min(bound, kept + self.best_total(items, terms))

    def _working_set(self, shares: Floats, terms: Floats, size: int) -> Indices:
        """Return the picks, the items with the largest shares and those with the highest terms."""
        if len(self.items) <= size:
            return self.items
        held = best_first(shares, min(size // 2, int(np.count_nonzero(shares))))
        ranked = self.items[np.argsort(-(terms + self.bonus[self.items]))]
        ranked = ranked[~np.isin(ranked, held)]
        leading = fair_sample(self.constraints.start(), ranked, size - len(held), self.sizes[1])
        return np.unique(np.concatenate([self.picks.indices, held, leading]))

    def _factor(self, working: Indices) -> PartialFactor:
        """Begin a factor of K on the given items and these, by conditioning on the former."""
        given = self.picks.given
        items, capacity = np.concatenate([given, working]), len(given) + self.rank
        factor = PartialFactor(self.kernel.reweighted(), items, capacity, self.jitter)
        factor.pivot_on(np.arange(len(given)), ridge=self.kernel.ridge)
        return factor

    def _anchored_factor(self, working: Indices, rng: np.random.Generator) -> PartialFactor:
        """Pivot on the picks, and then at random until little of K is left."""
        factor, given = self._factor(working), len(self.picks.given)
        factor.pivot_on(given + np.searchsorted(working, self.picks.indices), least=1e-6)
        bonus, most = self.bonus[working], given + self.rank
        weights = np.append(np.zeros(given), np.exp(bonus - bonus.max()))
        negligible = 1e-3 * self.picks.pivots.min(initial=np.inf) * weights.sum()
        while (room := most - len(factor.chosen)) and weights @ factor.residual > negligible:
            if not factor.pivot_by_odds(weights, room, rng):
                break
        self.kernel.check_for(factor.chosen)
        return factor

    def _split(self, items: Indices, rows: Floats) -> tuple[Floats, Floats]:
        """Return Fᵀ and K's diagonal, both conditioned on the given items."""
        given, diagonal = len(self.picks.given), self.kernel.base_diagonal[items]
        explained = squares(rows[given:])
        rest = abs(diagonal - squares(rows[:given]) - explained)
        return rows[given:], explained + rest + self.jitter * diagonal + 1e-280

    def _features(self, factor: PartialFactor) -> Iterator[tuple[Floats, Floats]]:
        """Yield `_split` for all the items, a block at a time."""
        for items in (self.items[span] for span in factor.spans(len(self.items))):
            yield self._split(items, factor.project(items)[0])

    def _ascend(
        self, factor: PartialFactor, shares: Floats, steps: range, bar: Progress
    ) -> tuple[Dual, float, int]:
        """Improve the working set's shares. Return the best Θ, its bound there, and the step."""
        given, (fewest, most) = len(self.picks.given), self.sizes
        items = factor.items[given:]
        rows, variance = self._split(items, factor.rows[:, given:])
        fit = partial(fitted_shares, self.constraints, items, sizes=self.sizes)
        missing = max(len(self.picks.indices) - shares[items].sum(), 0.1 * len(self.picks.indices))
        ascent, best = Ascent(shares[items] + missing / len(items), fit), None
        bonus, scales, drift = self.bonus[items], np.ones(len(items)), 0.0
        for step in steps:
            x = ascent.shares
            dual = Dual.at(x, scales, rows, variance, self.kernel.ridge)
            leverages = dual.leverages(rows, variance)
            bound = dual.offset + self.best_total(items, dual.terms(leverages))
            best = (dual, bound) if best is None or bound < best[1] else best
            bar.update(step + 1)
            terms, reached = dual.terms(leverages, scales), float(dual.relaxed + x @ bonus)
            attainable = dual.offset + self.best_total(items, terms) - min(reached, bound)
            if attainable < _WORTH_HAVING * (best[1] - self.value) or not self.has_gap(best[1]):
                break
            # The size has a price only while it is at one of its limits.
            price = float(np.average(terms + bonus, weights=x * (1.000001 - x)))
            if x.sum() < most - 0.1 if price > 0 else x.sum() > fewest + 0.1:
                price = 0.0
            unit = np.average(scales * leverages, weights=x)
            ascent.step(reached + drift, (terms + bonus - price) / unit)
            # Better scales lower what the shares reach, which must not pass for an overshoot.
            scales *= (dual.best_scales(leverages) / scales) ** _SCALES_PACE
            drift += float(x @ (terms - dual.terms(leverages, scales)))
        shares[:] = 0
        shares[items] = ascent.shares
        assert best is not None
        return *best, step + 1
