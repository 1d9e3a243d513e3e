"""The driver's `Items` on a GPU. The host hears of the picks once in a round."""

import math
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.arrays import steps
from dpp_greedy.greedy.arrays.factors import Conditional, GpuDirections, GpuInverse
from dpp_greedy.greedy.arrays.steps import Entries, Items, Rival, Rules
from dpp_greedy.greedy.problem import Picks, Problem
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS
from submodular.core.gpu.runtime import cupy, require_gpu_memory
from submodular.core.kernels.checks import refuse_negative_variance
from submodular.core.kernels.gpu import GpuFeatureKernel

# The pool's Gram matrix grows as the square of this, and one multiprocessor picks from it.
_LEAST_POOL, _MOST_POOL = 512, 4096
_MOST_PICKS_PER_ROUND = 256
_BYTES_PER_ITEM = 96
# The pool's bar is found at this rank in a sample.
_SAMPLE_RANK = 128
# After so many rounds in a row of a single pick, float32 no longer tells the leaders apart.
_MOST_SHORT_ROUNDS = 4
# That soon passes in the first rounds, where all gains are close. If it recurs, it will last.
_MOST_STALLS = 3


class GpuPool(NamedTuple):
    members: Any
    rival: Rival


class OnGpu:
    """Each sweep updates every item. The pool's gains are then worked out afresh, in float64."""

    def __init__(self, problem: Problem, by_cost: bool) -> None:
        cp, constraints = cupy(), problem.constraints
        kernel = cast(Any, problem.kernel)
        self._kernel, self._most = kernel, problem.most_picks
        require_gpu_memory(
            _BYTES_PER_ITEM * kernel.n, f"keeping track of {kernel.n:,} rows", "pass device='cpu'"
        )
        has_rows = isinstance(kernel, GpuFeatureKernel)
        self._factor: Any = (
            GpuDirections(kernel, self._most)
            if has_rows and kernel.nu is None
            else GpuInverse(kernel, 0 if problem.stops_at_baseline else self._most)
        )
        scoring = problem.scoring(self._factor.rank_floor, by_cost)
        allowance = constraints.after(problem.forced)
        self._rules = Rules.of(scoring, allowance.budget)._replace(
            drops_repeats=has_rows and problem.repeats_last and kernel.ridge > 0,
        )
        variance = kernel.gpu_diagonal + kernel.ridge
        options = scoring.bonus, scoring.per_cost, allowance.costs, allowance.group, allowance.room
        self._items = Items._make(
            [variance.copy(), variance, *map(_optional, options), cp.asarray(allowance.spent)]
        )
        self._places = _optional(scoring.precedence)
        self._is_free, self._is_repeat = cp.asarray(allowance.free), cp.zeros(kernel.n, np.bool_)
        self._pool_size = min(max(kernel.n // 32, _LEAST_POOL), _MOST_POOL)
        self._picks, self._pivots, self._given = NO_INTEGERS, NO_FLOATS, len(constraints.given)
        self._swept = self._short_rounds = self._stalls = 0
        first = np.concatenate([constraints.given, problem.forced])
        while self.made < len(first):
            members = cp.asarray(first[self.made :][:_MOST_PICKS_PER_ROUND])
            self._pick_among(members, self._rules._replace(keeps_order=True), Rival())

    @property
    def made(self) -> int:
        return len(self._picks)

    @property
    def new_picks(self) -> NDArray[np.int64]:
        return self._picks[self._given :]

    def sweep(self) -> GpuPool | None:
        rules = self._rules._replace(screening_error=self._factor.screening_error)
        if self._swept < self.made or len(self._factor.unswept):
            self._update(rules)
        priority = self._items.priorities(rules, self._is_free & ~self._is_repeat)
        leaders = self._leaders(priority)
        if len(leaders) <= self._pool_size:
            return GpuPool(leaders, Rival()) if len(leaders) else None
        members, rival = leaders[:-1], leaders[-1:]
        place = rival if self._places is None else self._places[rival]
        return GpuPool(members, Rival(priority[rival].item(), place.item()))

    def pick(self, pool: Any) -> bool:
        count = self._pick_among(pool.members, self._rules, pool.rival)
        self._short_rounds = self._short_rounds + 1 if count == 1 else 0
        factor = self._factor
        if factor.screens and (not count or self._short_rounds > _MOST_SHORT_ROUNDS):
            self._stalls, self._short_rounds = self._stalls + 1, 0
            factor.start_over_in_float64()
            self._items.residual[:] = self._items.variance
        elif count and self._stalls <= _MOST_STALLS:
            factor.screens = factor.can_screen
        return False

    def admit_repeats(self) -> bool:
        was_dropping, self._rules = (
            self._rules.drops_repeats,
            self._rules._replace(drops_repeats=False),
        )
        self._is_repeat.fill(False)
        return was_dropping

    def finish(self) -> Picks:
        self._kernel.check_for(self._picks)
        given, pivots = self._given, np.maximum(self._pivots, self._kernel.ridge)
        return Picks(self.new_picks, pivots[given:], self._picks[:given][pivots[:given] > 0])

    def _update(self, rules: Rules) -> None:
        """Take the new picks out of every residual, and mark their repeats, in one pass."""
        cp, kernel, factor, items = cupy(), self._kernel, self._factor, self._items
        picks = cp.asarray(self._picks[self._swept :])
        if looks := rules.drops_repeats and len(picks):
            picked = kernel.rows.take(picks), kernel.lengths[picks], len(picks)
        packed = rules.packed()
        for start, rows in kernel.rows.blocks(factor.working_bytes()):
            count, span = len(rows), slice(start, start + len(rows))
            residual = items.residual[span]
            if len(factor.unswept):
                overlaps = cp.ascontiguousarray(factor.overlaps(rows, span))
                divisors = None if factor.divisors is None else factor.divisors[span]
                steps.lower_residuals.for_each(count, overlaps, *overlaps.shape, divisors, residual)
            if looks:
                own = rows, *rows.shape, kernel.lengths[span], items.variance[span], residual
                steps.mark_repeats.for_each(count, packed, *own, *picked, self._is_repeat[span])
        factor.unswept, self._swept = factor.unswept[:0], self.made

    def _leaders(self, priority: Any) -> Any:
        """Return the pool and then its rival, best first, as far as there are so many items."""
        cp, size = cupy(), self._pool_size
        sample = priority[:: max(1, 3 * size // (2 * _SAMPLE_RANK))]
        bar = cp.sort(sample)[-_SAMPLE_RANK] if len(sample) > _SAMPLE_RANK else -math.inf
        found = cp.flatnonzero((priority >= bar) & (priority > -math.inf))
        if len(found) <= size:  # The sample misled, or few are left.
            found = cp.flatnonzero(priority > -math.inf)
        if self._places is not None:
            found = found[self._places[found].argsort()]
        return found[(-priority[found]).argsort()[: size + 1]]  # CuPy's sort is stable.

    def _pick_among(self, members: Any, rules: Rules, rival: Rival) -> int:
        """Run the pool step, and return how many picks it made."""
        cp, kernel = cupy(), self._kernel
        rows = kernel.rows.take(members)
        conditional = self._factor.condition(rows, members)
        residual, least = self._resolved(conditional, members)
        items = self._items.subset(members)._replace(residual=residual.copy())
        if rules.keeps_order:
            priority = cp.zeros(len(members))
        else:
            priority = items.priorities(rules)
            # If the sweep's best item stands clear of 0, only rounding can favour the rival.
            is_clear = (self._items.residual[members[:1]] > 0) & (residual[:1] > 0)
            is_trusted = bool((is_clear & (priority[:1] > -math.inf)).all())
            rival = rival._replace(trusts_first=is_trusted and not self._factor.screens)
            # Gains only fall, so a dropped item stays so.
            self._items.residual[members], self._is_free[members] = residual, priority > -math.inf
        entries = Entries(cp.ascontiguousarray(conditional.gram), None, 0, None, least)
        if rules.drops_repeats:
            entries = entries._replace(rows=rows, d=rows.shape[1], lengths=kernel.lengths[members])
        places = members if self._places is None else self._places[members]
        most = min(self._most - self.made, len(members), _MOST_PICKS_PER_ROUND)
        picked = steps.pick_items(rules, items, priority[None], entries, places, rival, most)
        if count := int(picked.counts[0]):
            self._record(
                members,
                conditional,
                picked.factor[0],
                picked.picks[0, :count],
                picked.pivots[0, :count],
            )
        return count

    def _resolved(self, conditional: Conditional, members: Any) -> tuple[Any, Any]:
        """Return the residuals, with 0 for rounding, and how far each may fall within a round."""
        cp, rules = cupy(), self._rules
        residual, size = conditional.residual, conditional.size
        if rules.negative_floor < math.inf:
            is_sound = residual >= -rules.negative_floor * size - rules.rank_floor * rules.unit
            if not bool(is_sound.all()):
                self._refuse(int(members[int(is_sound.argmin())]))
        residual = cp.where(residual > rules.rank_floor * size, residual, 0.0)
        doubtful = cp.minimum(math.sqrt(rules.rank_floor) * size, residual / 4)
        return residual, cp.where(residual > 0, cp.maximum(1e-4 * residual, doubtful), -math.inf)

    def _record(
        self, members: Any, conditional: Conditional, columns: Any, chosen: Any, pivots: Any
    ) -> None:
        cp, picks, pivots = cupy(), members[chosen], pivots.get()
        self._is_free[picks] = False
        self._picks, self._pivots = (
            np.append(self._picks, picks.get()),
            np.append(self._pivots, pivots),
        )
        if pivots.any():  # A pick that the others explain adds no direction.
            steps_made = cp.asarray(np.flatnonzero(pivots))
            chosen = chosen[steps_made]
            lower = cp.tril(columns[steps_made][:, chosen].T)
            self._factor.append(members[chosen], conditional.parts[chosen], lower)

    def _refuse(self, item: int) -> NoReturn:
        self._kernel.check_for(self._picks)  # A bad entry is the likelier cause.
        refuse_negative_variance(self._kernel, item, self.made)


def _optional(array: NDArray[Any]) -> Any:
    return cupy().asarray(array) if array.size else None
