"""One whole Cholesky column for each pick (Chen et al. 2018).

While the factor fits in the cache and entries are cheap, this beats keeping track of who is behind.
"""

import math
from typing import Any

import numpy as np

from dpp_greedy.exact.ledger import Scoring
from dpp_greedy.exact.problem import Picks, Problem
from dpp_greedy.exact.repeats import new_repeats
from dpp_greedy.exact.triangular import entry_rank_floor
from submodular.arrays import NO_INTEGERS
from submodular.compiling import jit, jitable_in_place
from submodular.kernels import CallableKernel, MatrixKernel
from submodular.kernels.pairs import pair_buffer, subtract_rows

_MOST_PICKS, _MOST_ENTRIES, _MOST_ENTRY_COST = 64, 2**21, 64
_CHUNK = 512


def pick_by_columns(problem: Problem) -> Picks | None:
    """Return greedy's picks, or None unless the job is small, unconstrained and well posed.

    Rank, indefiniteness and repeated rows are all left to the general solver.
    """
    kernel, constraints, k = problem.kernel, problem.constraints, problem.constraints.most_picks
    if k > _MOST_PICKS or k * kernel.n > _MOST_ENTRIES or kernel.entry_cost > _MOST_ENTRY_COST:
        return None
    if isinstance(kernel, CallableKernel) or problem.stops_at_baseline:
        return None
    extras = constraints.given, constraints.exclude, constraints.group, constraints.costs
    if any(map(len, (*extras, problem.bonus, problem.precedence, problem.forced))):
        return None
    picks = Picks(np.empty(k, np.int64), np.empty(k), NO_INTEGERS)
    scoring = problem.scoring(entry_rank_floor(kernel), by_cost=False)
    if not _pick(
        kernel.entries(), kernel.base_diagonal, scoring, *problem.watched_rows(), *picks[:2]
    ):
        return None
    if isinstance(kernel, MatrixKernel):
        kernel.check_for(picks.indices)
    return picks


@jit
def _pick(
    entries: Any, diagonal: Any, scoring: Scoring, rows: Any, watched: int, picks: Any, pivots: Any
) -> bool:
    n, k = len(diagonal), len(picks)
    columns, buffer, weights = np.empty((k, n)), pair_buffer(1, _CHUNK), np.empty(k)
    residual, items, repeats = np.empty(n), np.empty(n, np.int64), new_repeats(rows, watched, k)
    for item in range(n):
        residual[item], items[item] = diagonal[item] + scoring.ridge, item
    for step in range(k):
        pick = _best_item(scoring, diagonal, residual)
        if pick < 0 or repeats.repeats_a_pick(pick):
            return False
        repeats.remember_pick(pick)
        picks[step], pivots[step] = pick, max(residual[pick], scoring.ridge)
        for earlier in range(step):
            weights[earlier] = columns[earlier, pick]
        weights[step], residual[pick] = math.sqrt(pivots[step]), np.nan
        for start in range(0, n if step + 1 < k else 0, _CHUNK):
            entries.fill_block(items[start : start + _CHUNK], picks[step : step + 1], buffer)
            form_column(buffer[0], weights, columns, step, start, residual[start : start + _CHUNK])
    return True


@jitable_in_place
def _best_item(scoring: Scoring, diagonal: Any, residual: Any) -> int:
    """Return −1 if the best residual might be rounding, or any is negative. Picks hold NaN."""
    largest, negatives = 0, 0
    for item in range(len(residual)):  # Positive floats order as their bits do, which vectorises.
        bits: Any = np.float64(residual[item]).view(np.int64)
        largest = max(largest, bits if residual[item] > 0 else 0)
        negatives += residual[item] < -scoring.negative_floor * diagonal[item]
    most = np.int64(largest).view(np.float64)
    if negatives or not most > math.sqrt(scoring.rank_floor) * scoring.unit:
        return -1
    best, best_priority = -1, scoring.priority_of(0, most, most)
    while True:  # The first item that ties with the largest.
        best = _first_above(residual, best + 1, most * (1 - 1e-10))
        if best < 0 or scoring.priority_of(best, residual[best], most) == best_priority:
            return best


@jitable_in_place
def _first_above(values: Any, start: int, bar: float) -> int:
    for first in range(start, len(values), 64):
        some, found = values[first : first + 64], 64
        for i in range(len(some)):
            found = min(found, i if some[i] > bar else 64)
        if found < 64:
            return first + found
    return -1


@jitable_in_place
def form_column(
    entries: Any, pick_row: Any, columns: Any, step: int, start: int, residual: Any
) -> None:
    """Turn the pick's kernel `entries` into `columns[step, start:]`, and lower the residuals."""
    count = len(residual)
    subtract_rows(pick_row[:step], columns, start, entries[:count])
    scale, column = 1 / pick_row[step], columns[step, start:]
    for i in range(count):
        column[i] = scale * entries[i]
        residual[i] -= column[i] * column[i]
