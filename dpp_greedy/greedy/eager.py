"""Update all items at each pick. Where updates are cheap, that beats tracking who is behind."""

from functools import partial
from typing import cast

import numpy as np

from dpp_greedy.greedy.chunks import DELICATE, chunk_layout, pick_by_chunks
from dpp_greedy.greedy.columns import ColumnStore
from dpp_greedy.greedy.directions import DirectionStore
from dpp_greedy.greedy.picker import Picker, new_run
from dpp_greedy.greedy.pool import REACHED
from dpp_greedy.greedy.problem import Problem
from submodular.core.checks.arrays import is_sparse
from submodular.core.constraints import open_items
from submodular.core.kernels import Kernel, MatrixKernel
from submodular.core.kernels.features import FeatureKernel, ProductKernel
from submodular.core.kernels.rows import READ_COST
from submodular.core.kernels.transposed import is_by_columns
from submodular.core.memory import fits_in_memory
from submodular.core.native.teams import with_crew
from submodular.core.progress import Progress

# A cheap entry takes less to compute than its item does to rank, and a trivial one to pass by.
_CHEAP_ENTRY, _TRIVIAL_ENTRY = 80, 32
# Up to so many picks, or multiply-adds for each item, sweeps have too little to batch.
_FEW_PICKS, _FEW_UPDATES = 3, 2500
_CACHED_ENTRIES = 3_000_000


class Eager(Picker):
    """A run by chunks, which leaves rank, indefiniteness and repeated rows to pool and sweep."""

    def __init__(self, problem: Problem, by_cost: bool, *, needs_factor: bool = False) -> None:
        kernel, most = problem.kernel, problem.most_picks
        if isinstance(kernel, FeatureKernel) and _suits_transposing(kernel, most):
            kernel = kernel.transposed()
            problem = problem._replace(kernel=kernel)
        store = (
            DirectionStore(cast(ProductKernel, kernel), most)
            if _suits_directions(kernel, most) and not needs_factor
            else ColumnStore(kernel, most)
        )
        super().__init__(new_run(problem, store, by_cost), store, len(problem.constraints.given))
        self._opening = np.concatenate([problem.constraints.given, problem.forced])

    def pick_all(self, bar: Progress) -> bool:
        """Pick for as long as this route can, and say whether the run is then complete."""
        n, total = len(self.run.ledger.variance), len(self.run.ledger.picks)
        made, status = 0, REACHED
        while status == REACHED and made < total:
            stop = self._next_stop(n)
            routine = partial(pick_by_chunks, self.run, self._opening, self._given, stop)
            work = n * self._store.update_cost((made + stop) // 2) * READ_COST / 4
            status = with_crew(routine, stop - made, work, most_seats=chunk_layout(n)[0])
            made = self.made
            bar.update(max(0, made - self._given))
        if status in (REACHED, DELICATE):
            return status == REACHED
        return not (self.run.repeats.hashes.size and open_items(self.run.allowance).size)


def suits_eager(problem: Problem, *, needs_factor: bool = False) -> bool:
    """Say whether `Eager` should beat pool and sweep. The limits come from benchmarks.corners."""
    kernel, most, cost = problem.kernel, problem.most_picks, problem.kernel.entry_cost
    if is_tiny(kernel, most):
        return True
    if not isinstance(kernel, FeatureKernel):
        return _is_dense(kernel) and _suits_columns(kernel, most)
    has_directions = _suits_directions(kernel, most) and not needs_factor
    # Sweeps would first copy a matrix that is in Fortran order. For distances they stay in float64.
    needs_copy, is_distance = is_by_columns(kernel.X), not isinstance(kernel, ProductKernel)
    if has_directions and needs_copy and not fits_in_memory(kernel.X.nbytes):
        return True
    if cost > _TRIVIAL_ENTRY and problem.has_selective_bonus:
        return False
    if is_sparse(kernel.X):
        return has_directions and most <= _FEW_PICKS
    few_updates = _FEW_UPDATES * (1 + 2 * needs_copy + is_distance)
    is_cheap = cost <= _CHEAP_ENTRY or most <= _FEW_PICKS or most * cost <= few_updates
    return is_cheap and (has_directions or _suits_columns(kernel, most))


def is_tiny(kernel: Kernel, most_picks: int) -> bool:
    """Say whether the whole factor of a dense kernel takes less than setting up a sweep."""
    return kernel.n * most_picks * (kernel.entry_cost + most_picks) <= 1.5e6 and _is_dense(kernel)


def _is_dense(kernel: Kernel) -> bool:
    if isinstance(kernel, FeatureKernel):
        return type(kernel.X) is np.ndarray
    return isinstance(kernel, MatrixKernel) and type(kernel.matrix) is np.ndarray


def _suits_directions(kernel: Kernel, most_picks: int) -> bool:
    return isinstance(kernel, ProductKernel) and not is_tiny(kernel, most_picks)


def _suits_columns(kernel: Kernel, most_picks: int) -> bool:
    """Each pick reads the whole factor, so that must be short or stay in the cache."""
    entries = kernel.n * most_picks
    if most_picks <= 40:
        return fits_in_memory(8.0 * entries + 200 * kernel.n)
    return entries <= (_CACHED_ENTRIES if most_picks <= 160 else _CACHED_ENTRIES // 20)


def _suits_transposing(kernel: FeatureKernel, most_picks: int) -> bool:
    """Rows that fill at most one vector are worth a copy, once they are read often."""
    X = kernel.X
    if is_sparse(X) or is_tiny(kernel, most_picks):
        return False
    return is_by_columns(X) or (X.shape[1] <= 8 and most_picks >= max(6, X.shape[1]))
