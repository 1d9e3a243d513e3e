"""Small jobs in one compiled call, where Python's share would otherwise dominate.

Each function returns what `solve` would, or None for a job that is large or needs care: bad or
extreme values, a kernel of low rank, fewer than k picks, given items or a budget.
"""

import math
from typing import Any

import numpy as np
from numba import int64
from numpy.typing import NDArray

from dpp_greedy.greedy.chunks import pick_by_chunks
from dpp_greedy.greedy.columns import new_columns
from dpp_greedy.greedy.directions import RANK_FLOOR, can_screen, new_directions
from dpp_greedy.greedy.eager import is_tiny
from dpp_greedy.greedy.ledger import DROPPED, Ledger, Scoring, new_ledger
from dpp_greedy.greedy.pool import REACHED, Pool, pick_from_pool
from dpp_greedy.greedy.problem import NO_ROWS, negative_floor
from dpp_greedy.greedy.refresh import Run, new_scratch, open_items
from dpp_greedy.greedy.repeats import new_repeats
from dpp_greedy.greedy.triangular import entry_rank_floor
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Allowance, Constraints
from submodular.core.kernels import Kernel, MatrixKernel
from submodular.core.kernels.features import FeatureKernel, is_moderate
from submodular.core.kernels.rows import DenseRows, compiled_view
from submodular.core.native.compiling import jit, jitable, jitable_in_place
from submodular.core.native.teams import new_crew
from submodular.core.selection import Selection, StopReason

_MOST_ITEMS, _MOST_PICKS, _MOST_NUMBERS = 2048, 128, 2**20


def solve_small_cosine(
    X: Any,
    ridge: float,
    constraints: Constraints,
    bonus: NDArray[np.float64],
    scale: float = 1.0,
    tie_order: NDArray[np.int64] = NO_INTEGERS,
) -> Selection | None:
    """Run the pool step on all the rows of `X`, before any kernel is built."""
    n, k, given, exclude, group, room, _, budget, _, minimums = constraints
    if minimums.owed.size:
        return None
    if type(X) is not np.ndarray or X.size > _MOST_NUMBERS or given.size or budget is not None:
        return None
    if not (k and k <= _MOST_PICKS and k <= n <= _MOST_ITEMS):
        return None
    if X.shape[1] < 32 and n * k > 6000:  # Ranking such rows costs more than updating them all.
        return None
    indices, gains = np.empty(k, np.int64), np.empty(k)
    rules = tie_order, exclude, group, room.copy()
    value = _by_pool(compiled_view(X), ridge, bonus, scale, *rules, indices, gains)
    return None if math.isnan(value) else Selection(indices, gains, value, StopReason.SIZE)


def solve_small(
    kernel: Kernel, constraints: Constraints, *, repeats_last: bool
) -> Selection | None:
    """Run the eager route on a dense kernel, without qualities."""
    n, k, given, exclude, group, room, _, budget, _, minimums = constraints
    if minimums.owed.size:
        return None
    if given.size or budget is not None or kernel.quality is not None:
        return None
    if not (k and k <= n and is_tiny(kernel, k)):
        return None
    indices, gains = np.empty(k, np.int64), np.empty(k)
    rows = kernel.rows if isinstance(kernel, FeatureKernel) else NO_ROWS
    value = _by_columns(
        kernel.entries(),
        kernel.base_diagonal,
        kernel.ridge,
        entry_rank_floor(kernel),
        negative_floor(kernel),
        rows[0],
        repeats_last,
        exclude,
        group,
        room.copy(),
        indices,
        gains,
    )
    if math.isnan(value):
        return None
    if isinstance(kernel, MatrixKernel):
        kernel.check_for(indices)
    return Selection(indices, gains, value, StopReason.SIZE)


@jit
def _by_pool(
    table: Any,
    ridge: float,
    bonus: Any,
    scale: float,
    tie_order: Any,
    exclude: Any,
    group: Any,
    room: Any,
    indices: Any,
    gains: Any,
) -> float:
    rows, (n, d), k = DenseRows(table), table.shape, len(indices)
    row_scale, variance, relative = np.empty(n), np.empty(n), np.empty(len(bonus))
    members, top = np.empty(n, np.int64), -np.inf
    for item in range(n):
        row_scale[item] = rows.squared_norm(item)
        if not is_moderate(row_scale[item]):
            return np.nan
    for item in range(n):
        row_scale[item] = 1 / math.sqrt(row_scale[item])
        variance[item], members[item] = 1 + ridge, tie_order[item] if tie_order.size else item
    for item in range(len(bonus)):
        top = max(top, bonus[item])
    for item in range(len(bonus)):
        relative[item] = bonus[item] - top
    run = Run(
        new_ledger(variance, k),
        Scoring(relative, 1 + ridge, ridge, RANK_FLOOR, np.inf, 0.0, False, gains[:0], indices[:0]),
        _allowance(n, exclude, group, room, gains[:0]),
        new_repeats(rows, n, k),
        new_directions(rows, row_scale, d, k, can_screen(table, d)),
    )
    open_items(run.ledger, run.scoring, 0, n)
    pool, board = Pool(members, int64(0), int64(DROPPED)), np.empty(n + 1, np.int64)
    if pick_from_pool(run, pool, k, board, new_scratch(n), None, int64(0)) != REACHED:
        return np.nan
    return _report(run.ledger, bonus, scale, indices, gains)


@jit
def _by_columns(
    entries: Any,
    diagonal: Any,
    ridge: float,
    rank_floor: float,
    negative: float,
    table: Any,
    repeats_last: bool,
    exclude: Any,
    group: Any,
    room: Any,
    indices: Any,
    gains: Any,
) -> float:
    n, k, no_floats, no_integers = len(diagonal), len(indices), gains[:0], indices[:0]
    variance, unit = np.empty(n), 0.0
    for item in range(n):
        variance[item] = diagonal[item] + ridge
        unit = max(unit, variance[item])
    run = Run(
        new_ledger(variance, k),
        Scoring(no_floats, unit, ridge, rank_floor, negative, 0.0, False, no_floats, no_integers),
        _allowance(n, exclude, group, room, no_floats),
        new_repeats(DenseRows(table), n if repeats_last else 0, k),
        new_columns(entries, n, k),
    )
    if not unit or pick_by_chunks(run, no_integers, int64(0), k, new_crew(1), int64(0)) != REACHED:
        return np.nan
    return _report(run.ledger, no_floats, 1.0, indices, gains)


@jitable
def _allowance(n: int, exclude: Any, group: Any, room: Any, no_floats: Any) -> Allowance:
    free = np.empty(n, np.bool_)
    for item in range(n):
        free[item] = True
    for item in exclude:
        free[item] = False
    return Allowance(
        free, group, room, no_floats, no_floats, np.inf, room[:0], room[:0], no_floats, room[:0]
    )


@jitable_in_place
def _report(ledger: Ledger, bonus: Any, scale: float, indices: Any, gains: Any) -> float:
    value = 0.0
    for step in range(len(indices)):
        item = indices[step] = ledger.picks[step]
        gains[step] = scale * (math.log(ledger.pivots[step]) + (bonus[item] if bonus.size else 0.0))
        value += gains[step]
    return value
