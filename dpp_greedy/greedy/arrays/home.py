"""The driver's `Home` on arrays. With a GPU, the host hears of the picks once in a round."""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.arrays import fused
from dpp_greedy.greedy.arrays.candidates import Candidates, Cutoff
from dpp_greedy.greedy.arrays.factors import (
    Cholesky,
    DirectionFactor,
    choose_factor,
    nearest_distances,
    require_room,
)
from dpp_greedy.greedy.arrays.waiting import Waiting
from dpp_greedy.greedy.problem import Picks, Problem
from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, to_host
from submodular.core.constraints import moved_to
from submodular.core.kernels.blocks import Array, Indices, Matrix
from submodular.core.kernels.checks import refuse_negative_variance

# Python goes over the pool at each pick, and a GPU forms its Gram matrix.
_HOST_POOL, _LEAST_GPU_POOL, _MOST_GPU_POOL = 128, 512, 4096
# A small pool soon runs out. Sweeping a shortlist then spares most sweeps of all the rows.
_SHORTLIST_SHARE, _MOST_SHORTLISTED = 12, 16384
_MOST_PICKS_PER_ROUND = 256
_BYTES_PER_ITEM = 128
# After so many rounds in a row of a single pick, float32 no longer tells the leaders apart.
_MOST_SHORT_ROUNDS = 4
# That soon passes in the first rounds, where all gains are close. If it recurs, it will last.
_MOST_STALLS = 3


class ArrayPool(NamedTuple):
    source: Candidates
    positions: Array  # in the source, in the order that breaks ties
    cutoff: Cutoff


class CopiedLeaders(NamedTuple):
    """A copy of the leading items, which is swept on its own until the cutoff might win."""

    candidates: Candidates
    rows: Matrix
    cutoff: Cutoff
    swept: int  # how many of the factor's `unswept` rows it has seen
    made: int  # and how many picks


class OnArrays:
    """A sweep may screen in float32. The pool's gains are then worked out afresh, in float64."""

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
        gpu_pool = min(max(n // 32, _LEAST_GPU_POOL), _MOST_GPU_POOL)
        self._pool_size = gpu_pool if kernel.is_cuda else _HOST_POOL
        self._shortlist: CopiedLeaders | None = None
        self._picks, self._pivots = NO_INTEGERS, NO_FLOATS
        self._given, self._most = len(constraints.given), problem.most_picks
        self._swept = self._short_rounds = self._stalls = 0
        self._has_stalled = False
        with np.errstate(all="ignore"):
            self._begin_with(np.concatenate([constraints.given, problem.forced]))

    @property
    def made(self) -> int:
        return len(self._picks)

    @property
    def new_picks(self) -> Indices:
        return self._picks[self._given :]

    @np.errstate(all="ignore")
    def sweep(self) -> ArrayPool | None:
        if (short := self._shortlist) is not None:
            self._update(short.rows, short.candidates, short.swept, short.made)
            self._shortlist = short._replace(swept=len(self._factor.unswept), made=self.made)
            pool = self._leaders(short.candidates, self._pool_size, short.cutoff)
            if len(pool.positions):
                return pool
        if self._swept < self.made or len(self._factor.unswept):
            for start, rows in self._kernel.data.blocks(self._factor.working_bytes()):
                some = self._all.subset(slice(start, start + rows.shape[0]))
                self._update(rows, some, 0, self._swept)
        self._factor.unswept, self._swept = self._factor.unswept[:0], self.made
        self._shortlist, source, cutoff = None, self._all, Cutoff()
        size = min(self._kernel.n // _SHORTLIST_SHARE, _MOST_SHORTLISTED)
        has_rows = self._kernel.X is not None and not self._kernel.is_cuda
        if has_rows and size > 2 * self._pool_size and not self._has_stalled:
            _, positions, cutoff = self._leaders(source, size, cutoff)
            source, rows = source.subset(positions), self._kernel.data.take(positions)
            self._shortlist = CopiedLeaders(source, rows, cutoff, 0, self.made)
        pool = self._leaders(source, self._pool_size, cutoff)
        return pool if len(pool.positions) else None

    @np.errstate(all="ignore")
    def pick(self, pool: ArrayPool) -> bool:
        is_fresh, factor, count = self._swept == self.made, self._factor, self._pick_among(pool)
        if not is_fresh and count <= 1:  # The shortlist is running out; float32 is not to blame.
            self._shortlist = self._shortlist if count else None
            return False
        self._short_rounds = self._short_rounds + 1 if count == 1 else 0
        # What a round without picks has learnt must reach all the items, not just a copy.
        self._has_stalled, self._shortlist = not count, self._shortlist if count else None
        if factor.screens and (not count or self._short_rounds > _MOST_SHORT_ROUNDS):
            assert isinstance(factor, DirectionFactor)
            self._stalls, self._short_rounds, self._shortlist = self._stalls + 1, 0, None
            factor.screens, factor.unswept = False, factor.basis
            self._all.residual[:] = self._all.variance
        elif count and self._stalls <= _MOST_STALLS:
            factor.screens = factor.can_screen
        return False

    def admit_repeats(self) -> bool:
        self._all.may_go.fill(True)
        self._shortlist, self._swept = None, 0  # The next sweep finds those that still wait.
        return self._waiting.relax()

    def finish(self) -> Picks:
        self._kernel.check_for(self._picks)
        given, pivots = self._given, np.maximum(self._pivots, self._scoring.ridge)
        return Picks(self.new_picks, pivots[given:], self._picks[:given][pivots[:given] > 0])

    @property
    def _error(self) -> float:
        """As in compiled code, but BLAS may add a row's products up in one chain."""
        return 2.0**-23 * (8 + self._kernel.data.shape[1] / 4) if self._factor.screens else 0.0

    def _leaders(self, source: Candidates, count: int, cutoff: Cutoff) -> ArrayPool:
        priority = source.priorities(self._scoring, self._error)
        return ArrayPool(source, *source.leaders(priority, count, cutoff))

    def _update(self, rows: Matrix, some: Candidates, swept: int, made: int) -> None:
        """Bring up to date items that have seen `swept` of the factor's rows and `made` picks."""
        if len(unswept := self._factor.unswept[swept:]):
            self._factor.lower(rows, some, unswept)
        if made < self.made:
            self._note(rows, some, self._kernel.xp.asarray(self._picks[made:]))

    def _note(self, rows: Matrix, some: Candidates, picks: Array) -> None:
        """Note what these picks change, apart from the residuals."""
        self._waiting.mark(rows, some, picks, self._error)
        if some.remoteness is not None and len(far := np.flatnonzero(some.untouched())):
            (kernel, _), items = self._kernel.distances or (self._kernel, 1.0), some.items[far]
            rows = rows[far] if kernel is self._kernel else kernel.data.take(items)
            squares = nearest_distances(kernel, rows, items, picks)
            some.remoteness[far] = np.minimum(some.remoteness[far], squares)

    def _begin_with(self, first: Indices) -> None:
        """Make these picks, whatever their gains."""
        while self.made < len(first):
            members = self._kernel.xp.asarray(first[self.made :][: self._pool_size])
            pool, rows = self._all.subset(members), self._kernel.data.take(members)
            least = self._open(rows, pool, len(members))
            pivots: list[float] = []
            while (place := len(pivots)) < len(members) and pool.residual[place] >= least[place]:
                pivots.append(float(pool.residual[place]))
                self._factor.add(pool, place)
            self._close(pool, self._kernel.xp.arange(len(pivots)), np.array(pivots))

    def _pick_among(self, leaders: ArrayPool) -> int:
        """Run the pool step, and return how many picks it made."""
        (source, positions, cutoff), factor, scoring = leaders, self._factor, self._scoring
        pool = source.subset(positions)
        rows = self._kernel.data.take(pool.items)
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
        is_fused = self._kernel.is_cuda and not (scoring.tie_scale and pool.untouched().any())
        if is_fused and isinstance(factor, Cholesky):
            entries = fused.PoolEntries(
                factor.entries(slice(None)), *self._waiting.of_pool(rows, pool)
            )
            picked = fused.pick_items(
                scoring, pool, priority[None], entries, most, least, cutoff, is_trusted
            )
            count, factor.columns = int(picked.counts[0]), picked.columns[0]
            chosen, pivots = picked.picks[0, :count], picked.pivots[0, :count].get()
        else:
            chosen, pivots = self._pick_singly(rows, pool, most, least, cutoff, is_trusted)
        source.allowance.free[positions[chosen]] = False
        self._close(pool, chosen, pivots)
        return len(pivots)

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
        return self._kernel.xp.asarray(np.array(chosen, np.int64)), np.array(pivots)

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
        self._factor.close_pool(pool, chosen, self._kernel.xp.asarray(pivots))
        self._record(pool.items[chosen], pivots)

    def _record(self, picks: Array, pivots: Array) -> None:
        self._all.allowance.free[picks] = False
        self._picks = np.concatenate([self._picks, to_host(picks)])
        self._pivots = np.concatenate([self._pivots, pivots])
