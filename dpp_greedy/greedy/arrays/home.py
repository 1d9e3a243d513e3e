"""The driver's `Home` on arrays. With a GPU, the host hears of the picks once in a round."""

import copy
import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.arrays import fused
from dpp_greedy.greedy.arrays.candidates import Candidates, Cutoff
from dpp_greedy.greedy.arrays.factors import (
    Cholesky,
    DirectionFactor,
    choose_factor,
    distances_with,
    require_room,
)
from dpp_greedy.greedy.arrays.waiting import Waiting
from dpp_greedy.greedy.driver import Guessing
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.scoring import Scoring
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, to_host
from submodular.core.constraints import counters, moved_to, unlimited, with_counters
from submodular.core.gpu.rows import GpuRows
from submodular.core.gpu.runtime import free_gpu_memory, is_quick_in_float64
from submodular.core.kernels.blocks import Array, Indices, Matrix
from submodular.core.kernels.checks import refuse_negative_variance

# Python goes over the pool at each pick. A GPU forms its Gram matrix, in float64.
_HOST_POOL, _LEAST_GPU_POOL, _MOST_GPU_POOL = 128, 512, 4096
# A small pool soon runs out. Sweeping a shortlist then spares most sweeps of all the rows.
_SHORTLIST_SHARE, _MOST_SHORTLISTED = 12, 16384
# On a GPU it grows with the cost of a sweep, which is far higher for rows that stream.
_GPU_SHORTLIST_SHARE, _STREAMED_SHORTLIST_SHARE = 96, 24
# Guesses are picked twice, which pays only where a pick costs a sweep so many multiply-adds.
_LEAST_GUESSED_COST = 2**27
_MOST_PICKS_PER_ROUND = 256
_BYTES_PER_ITEM, _SHORTLIST_BYTES_AT_ONCE = 160, 2**29
# After so many rounds in a row of a single pick, float32 no longer tells the leaders apart.
_MOST_SHORT_ROUNDS = 4
# That soon passes in the first rounds, where all gains are close. If it recurs, it will last.
_MOST_STALLS = 3
# All gains are equal under this, so that items are picked in their order.
_IN_ORDER = Scoring(unit=math.inf, ridge=1.0)


class CopiedLeaders(NamedTuple):
    """The shortlist: a copy of the leading items, from which pool after pool is drawn."""

    candidates: Candidates
    rows: Matrix
    swept: int  # how many of the factor's `unswept` rows it has seen
    made: int  # and how many picks


class Outlook(NamedTuple):
    """All the items, after so many of the factor's `unswept` rows and so many picks."""

    candidates: Candidates
    swept: int
    made: int


class OnArrays(Guessing[Cutoff]):
    """A sweep may screen in float32. The pool's gains are then worked out afresh, in float64.

    The driver's pool is the shortlist, which it knows by its cutoff.
    """

    def __init__(self, problem: Problem, by_cost: bool) -> None:
        self._kernel = kernel = problem.kernel
        xp, n, constraints = kernel.xp, kernel.n, problem.constraints
        require_room(kernel, _BYTES_PER_ITEM * n, f"a run over {n:,} items", "select from parts")
        self._factor, self._waiting = choose_factor(problem), Waiting(problem)
        self._scoring = scoring = problem.scoring(self._factor.rank_floor, by_cost)
        items, variance = xp.arange(n), xp.asarray(problem.rule.start(kernel, kernel.base_diagonal))
        self._all = Candidates(
            items,
            xp.asarray(scoring.precedence) if scoring.precedence.size else items,
            variance,
            variance.copy(),
            xp.ones(n, np.bool_),
            xp.asarray(scoring.bonus) if scoring.bonus.size else None,
            xp.asarray(scoring.per_cost) if scoring.per_cost.size else None,
            xp.full(n, math.inf) if scoring.tie_scale else None,
            moved_to(constraints.after(problem.forced), xp),
        )
        self._pool_size, size = _HOST_POOL, min(n // _SHORTLIST_SHARE, _MOST_SHORTLISTED)
        self._is_guessing = n * kernel.entry_cost >= _LEAST_GUESSED_COST
        if isinstance(kernel.data, GpuRows):
            self._pool_size, size = _share_out_gpu(kernel.data)
            self._is_guessing |= kernel.data.held is None
        has_shortlist = kernel.X is not None and size > 2 * self._pool_size
        self._shortlist_size = size if has_shortlist else self._pool_size
        self._shortlist: CopiedLeaders | None = None
        self._guesses: list[OnArrays] = []  # for each stage, a twin that has got so far
        self._outlooks = [Outlook(self._all, 0, 0)]  # the last that came true, and those after it
        self._picks, self._pivots = NO_INTEGERS, NO_FLOATS
        self._given, self._most = len(constraints.given), problem.most_picks
        self._short_rounds = self._stalls = 0
        self._is_fresh = False  # whether the shortlist is a plain sweep's, and still unused
        with np.errstate(all="ignore"):
            self._begin_with(np.concatenate([constraints.given, problem.forced]))

    @property
    def made(self) -> int:
        return len(self._picks)

    @property
    def new_picks(self) -> Indices:
        return self._picks[self._given :]

    @np.errstate(all="ignore")
    def sweep(self) -> Cutoff | None:
        self._outlooks, self._shortlist = self._update_all(), None
        self._all, self._factor.unswept = self._outlooks[0].candidates, self._factor.unswept[:0]
        found = [
            some.leaders(
                some.priorities(self._scoring, self._error), self._shortlist_size, Cutoff()
            )
            for some, _, _ in self._outlooks
        ]
        positions, self._cutoffs = found[0][0], [cutoff for _, cutoff in found]
        if self._guesses:
            positions = np.unique(np.concatenate([each for each, _ in found]))
        self._guesses, self._is_fresh = [], not self._guesses
        rows = self._kernel.data.take(positions)
        self._shortlist = CopiedLeaders(self._all.subset(positions), rows, 0, self.made)
        return self._cutoffs.pop(0) if len(positions) else None

    def accept_stage(self, pool: Cutoff) -> Cutoff:
        del self._outlooks[0]
        return self._cutoffs.pop(0)

    @np.errstate(all="ignore")
    def guess(self, pool: Cutoff, stops: list[int]) -> list[Indices]:
        twin, stages = self, []
        for stop in stops if self._is_guessing else ():
            if (short := twin._shortlist) is None:
                break
            twin, first = copy.copy(twin), twin.made
            twin._factor, twin._most = copy.copy(twin._factor), stop
            twin._shortlist, twin._guesses = (
                short._replace(candidates=short.candidates.branch()),
                [],
            )
            while twin.made < stop and twin.pick(Cutoff()):
                pass
            if twin.made == first:
                break
            self._guesses.append(twin)
            stages.append(twin._picks[first:])
        return stages

    @np.errstate(all="ignore")
    def pick(self, pool: Cutoff) -> bool:
        if (short := self._shortlist) is None:
            return False
        positions, cutoff = short.candidates.leaders(self._rank_shortlist(), self._pool_size, pool)
        count = self._pick_among(short, positions, cutoff) if len(positions) else 0
        if self._is_fresh:
            self._is_fresh = False
            self._review_screening(count)
        return count > 0 and (len(short.candidates.items) > self._pool_size or pool == Cutoff())

    def admit_repeats(self) -> bool:
        self._all.may_go.fill(True)
        self._outlooks = [Outlook(self._all, 0, 0)]  # The next sweep finds those that still wait.
        return self._waiting.relax()

    def finish(self) -> Picks:
        self._kernel.check_for(self._picks)
        given, pivots = self._given, np.maximum(self._pivots, self._scoring.ridge)
        return Picks(self.new_picks, pivots[given:], self._picks[:given][pivots[:given] > 0])

    @property
    def _error(self) -> float:
        """As in compiled code, but BLAS may add a row's products up in one chain."""
        return 2.0**-23 * (8 + self._kernel.data.shape[1] / 4) if self._factor.screens else 0.0

    def _review_screening(self, count: int) -> None:
        """Hear how many picks the first pool after a sweep made."""
        factor = self._factor
        self._short_rounds = self._short_rounds + 1 if count == 1 else 0
        if factor.screens and (not count or self._short_rounds > _MOST_SHORT_ROUNDS):
            assert isinstance(factor, DirectionFactor)
            self._stalls, self._short_rounds, self._shortlist = self._stalls + 1, 0, None
            factor.screens, factor.unswept = False, factor.basis
            self._all.residual[:] = self._all.variance
        elif count and self._stalls <= _MOST_STALLS:
            factor.screens = factor.can_screen

    def _update_all(self) -> list[Outlook]:
        """Make the pass, and return the outlook now and after each stage of the guesses."""
        (known, first, seen), xp = self._outlooks[0], self._kernel.xp
        allowance, homes = self._all.allowance, [self, *self._guesses]
        allowance.free[xp.asarray(self._picks)] = False
        outlooks = [Outlook(known._replace(allowance=allowance), 0, self.made)]
        now, factor = len(self._factor.unswept), homes[-1]._factor
        for twin in homes[1:]:
            used = counters(twin._shortlist.candidates.allowance)  # type: ignore[union-attr]
            ahead = known.branch()._replace(allowance=with_counters(allowance, used))
            outlooks.append(Outlook(ahead, len(twin._factor.unswept) - now, twin.made))
        unswept, picks = factor.unswept[first:], xp.asarray(homes[-1]._picks[seen:])
        if not (len(unswept) or len(picks)):
            return outlooks
        for start, rows in self._kernel.data.blocks(factor.working_bytes()):
            span, before, row, pick = slice(start, start + rows.shape[0]), None, 0, 0
            overlaps = (
                factor.overlaps(rows, known.items[span], unswept) if len(unswept) else unswept
            )
            for everyone, swept, made in outlooks:
                some, last_row, last_pick = everyone.subset(span), now - first + swept, made - seen
                if before is not None:
                    some.follow(before)
                if row < last_row:
                    factor.lower(some, overlaps[row:last_row])
                if pick < last_pick:
                    self._note(rows, some, picks[pick:last_pick])
                before, row, pick = some, last_row, last_pick
        return outlooks

    def _rank_shortlist(self) -> Array:
        """Bring the shortlist up to date, and return its priorities."""
        assert self._shortlist is not None
        (some, rows, swept, made), factor = self._shortlist, self._factor
        if len(unswept := factor.unswept[swept:]):
            step = 1 + _SHORTLIST_BYTES_AT_ONCE // factor.working_bytes()
            for start in range(0, len(some.items), step):
                part = some.subset(span := slice(start, start + step))
                factor.lower(part, factor.overlaps(rows[span], part.items, unswept))
        if made < self.made:
            self._note(rows, some, self._kernel.xp.asarray(self._picks[made:]))
        self._shortlist = CopiedLeaders(some, rows, len(factor.unswept), self.made)
        return some.priorities(self._scoring, self._error)

    def _note(self, rows: Matrix, some: Candidates, picks: Array) -> None:
        """Note what these picks change, apart from the residuals."""
        self._waiting.mark(rows, some, picks, self._error)
        if some.remoteness is not None and len(far := np.flatnonzero(some.untouched())):
            squares = self._squares(picks, rows[far], some.items[far]).min(axis=0)
            some.remoteness[far] = np.minimum(some.remoteness[far], squares)

    def _squares(self, picks: Array, rows: Matrix, items: Array) -> Array:
        """Return the squared distances that settle ties."""
        kernel, _ = self._kernel.distances or (self._kernel, 1.0)
        rows = rows if kernel is self._kernel else kernel.data.take(items)
        return distances_with(kernel, picks, rows, items)

    def _begin_with(self, first: Indices) -> None:
        """Make these picks, whatever their gains."""
        xp, step = self._kernel.xp, min(self._pool_size, _MOST_PICKS_PER_ROUND)
        while count := len(members := xp.asarray(first[self.made :][:step])):
            pool, rows = self._all.subset(members), self._kernel.data.take(members)
            least, found = self._open(rows, pool, count), list[float]()
            if self._kernel.is_cuda:
                free, order = moved_to(unlimited(np.ones(count, np.bool_)), xp), xp.arange(count)
                plain = Candidates(members, order, *pool[2:5], None, None, None, free)
                limits = xp.zeros(count), count, least, Cutoff(), False
                found = self._pick_at_once(_IN_ORDER, plain, fused.PoolEntries(), *limits)[1]
            else:
                while (place := len(found)) < count and pool.residual[place] >= least[place]:
                    found.append(float(pool.residual[place]))
                    self._factor.add(pool, place)
            self._close(pool, xp.arange(len(found)), np.array(found))

    def _pick_among(self, short: CopiedLeaders, positions: Array, cutoff: Cutoff) -> int:
        """Run the pool step, and return how many picks it made."""
        source, factor, scoring = short.candidates, self._factor, self._scoring
        pool, rows = source.subset(positions), short.rows[positions]
        most = min(self._most - self.made, len(positions), _MOST_PICKS_PER_ROUND)
        top = pool.priorities(scoring).argmax().reshape(1)
        least = self._open(rows, pool, most)
        priority = pool.priorities(scoring)
        # If the sweep's best item stands clear of 0, only rounding can favour the cutoff.
        is_clear = (source.residual[positions[top]] > 0) & (pool.residual[top] > 0)
        is_trusted = not factor.screens and bool((is_clear & (priority[top] > -math.inf)).all())
        source.residual[positions] = pool.residual
        # Gains only fall, so a dropped item stays so.
        source.allowance.free[positions] = pool.allowance.free[:] = priority > -math.inf
        if self._is_fresh:  # Or else a round without picks would be repeated.
            self._all.residual[pool.items] = pool.residual
            self._all.allowance.free[pool.items] = pool.allowance.free
        limits = most, least, cutoff, is_trusted
        if self._kernel.is_cuda:
            entries = fused.PoolEntries(None, *self._waiting.of_pool(rows, pool))
            if pool.remoteness is not None and pool.untouched().any():
                squares = self._squares(pool.items, rows, pool.items)
                entries = entries._replace(squares=self._kernel.xp.ascontiguousarray(squares))
            chosen, pivots = self._pick_at_once(scoring, pool, entries, priority, *limits)
        else:
            chosen, pivots = self._pick_singly(rows, pool, *limits)
        source.allowance.free[positions[chosen]] = False
        self._close(pool, chosen, pivots)
        return len(pivots)

    def _pick_at_once(
        self,
        scoring: Scoring,
        pool: Candidates,
        entries: fused.PoolEntries,
        priority: Array,
        *limits: Array,
    ) -> tuple[Array, Array]:
        """Do as `_pick_singly` does, in one launch."""
        factor = self._factor
        gram = self._kernel.xp.ascontiguousarray(factor.entries(slice(None)))
        entries = entries._replace(gram=gram, are_distances=not isinstance(factor, Cholesky))
        picked = fused.pick_items(scoring, pool, priority[None], entries, *limits)
        if isinstance(factor, Cholesky):
            factor.columns = picked.columns[0]
        count = int(picked.counts[0])
        return picked.picks[0, :count], picked.pivots[0, :count].get()

    def _pick_singly(
        self,
        rows: Matrix,
        pool: Candidates,
        most: int,
        least: Array,
        cutoff: Cutoff,
        trusts_first: bool,
    ) -> tuple[Array, Array]:
        """Return the places and residuals of the picks, made while they beat the cutoff."""
        chosen: list[int] = []
        pivots: list[float] = []
        while len(chosen) < most:
            priority = pool.priorities(self._scoring)
            best = int(priority.argmax())
            is_ahead = cutoff.is_below(float(priority[best]), int(pool.places[best]))
            pivot = float(pool.residual[best])
            if not (is_ahead or (trusts_first and not chosen)) or not pivot >= least[best]:
                break
            chosen.append(best)
            pivots.append(pivot)
            pool.allowance.take(best)
            self._factor.add(pool, best)
            self._note(rows, pool, pool.items[best : best + 1])
        return np.array(chosen, np.int64), np.array(pivots)

    def _open(self, rows: Matrix, pool: Candidates, most: int) -> Array:
        """Make the residuals exact, or 0 for rounding. Return how far they may then fall."""
        scoring, residual = self._scoring, pool.residual
        if (size := self._factor.open_pool(rows, pool, most)) is None:
            return self._kernel.xp.full(len(residual), -math.inf)
        if scoring.negative_floor < math.inf:
            floor = -scoring.negative_floor * size - scoring.rank_floor * scoring.unit
            if not bool((is_sound := residual >= floor).all()):
                self._kernel.check_for(self._picks)  # A bad entry is the likelier cause.
                item = int(pool.items[int(is_sound.argmin())])
                refuse_negative_variance(self._kernel, item, self.made)
        residual[:] = np.where(residual > scoring.rank_floor * size, residual, 0.0)
        doubtful = np.minimum(math.sqrt(scoring.rank_floor) * size, residual / 4)
        return np.where(residual > 0, np.maximum(1e-4 * residual, doubtful), -math.inf)

    def _close(self, pool: Candidates, chosen: Array, pivots: Array) -> None:
        self._factor.close_pool(pool, chosen, pivots)
        self._record(pool.items[chosen], pivots)

    def _record(self, picks: Array, pivots: Array) -> None:
        self._picks = np.concatenate([self._picks, to_host(picks)])
        self._pivots = np.concatenate([self._pivots, pivots])


def _share_out_gpu(rows: GpuRows) -> tuple[int, int]:
    """Return the sizes of the pool and the shortlist, and fill what memory they leave with rows."""
    n, most = rows.shape[0], _MOST_GPU_POOL if is_quick_in_float64() else _LEAST_GPU_POOL
    share = _STREAMED_SHORTLIST_SHARE if rows.held is None else _GPU_SHORTLIST_SHARE
    each = 4 * rows.row_bytes  # A sweep copies the leaders of up to four outlooks.
    size = min(n // share, free_gpu_memory() // 3 // each)
    rows.hold_what_fits(_BYTES_PER_ITEM * n + each * size)
    return min(max(n // 32, _LEAST_GPU_POOL), most), size
