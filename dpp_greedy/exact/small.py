"""A small cosine selection in one compiled call, where Python's share would otherwise dominate."""

import math
from typing import Any

import numpy as np
from numba import int64
from numpy.typing import NDArray

from dpp_greedy.exact.directions import RANK_FLOOR, can_screen, new_directions
from dpp_greedy.exact.ledger import DROPPED, Scoring, new_ledger
from dpp_greedy.exact.pool import REACHED, Pool, pick_from_pool
from dpp_greedy.exact.refresh import Run, new_scratch, open_items
from dpp_greedy.exact.repeats import new_repeats
from submodular.compiling import jit
from submodular.constraints import Allowance
from submodular.kernels.features import is_moderate
from submodular.kernels.rows import DenseRows, compiled_view
from submodular.selection import Selection, StopReason

_MOST_ITEMS, _MOST_PICKS, _MOST_NUMBERS = 2048, 128, 2**20


def solve_small(
    X: Any, k: int, ridge: float, bonus: NDArray[np.float64], scale: float
) -> Selection | None:
    """Return what `solve` would without constraints, or None unless the job is small and plain.

    Bad or extreme values, zero rows, and k rows that are not distinct are all left to `solve`.
    """
    is_dense = type(X) is np.ndarray
    if not (
        is_dense and k <= _MOST_PICKS and k <= len(X) <= _MOST_ITEMS and X.size <= _MOST_NUMBERS
    ):
        return None
    indices, gains = np.empty(k, np.int64), np.empty(k)
    value = _solve(compiled_view(X), ridge, bonus, scale, indices, gains)
    return None if math.isnan(value) else Selection(indices, gains, value, StopReason.SIZE)


@jit
def _solve(table: Any, ridge: float, bonus: Any, scale: float, indices: Any, gains: Any) -> float:
    rows, (n, d), k = DenseRows(table), table.shape, len(indices)
    row_scale, variance, relative = np.empty(n), np.empty(n), np.empty(len(bonus))
    members, free = np.empty(n, np.int64), np.empty(n, np.bool_)
    top = -np.inf
    for item in range(n):
        row_scale[item] = rows.squared_norm(item)
        if not is_moderate(row_scale[item]):
            return np.nan
    for item in range(n):
        row_scale[item] = 1 / math.sqrt(row_scale[item])
        variance[item], members[item], free[item] = 1 + ridge, item, True
    for item in range(len(bonus)):
        top = max(top, bonus[item])
    for item in range(len(bonus)):
        relative[item] = bonus[item] - top

    no_floats, no_integers = gains[:0], indices[:0]
    run = Run(
        new_ledger(variance, k),
        Scoring(relative, 1 + ridge, ridge, RANK_FLOOR, np.inf, 0.0, False, no_floats, no_integers),
        Allowance(free, no_integers, no_integers, no_floats, no_floats, np.inf),
        new_repeats(rows, n, k),
        new_directions(rows, row_scale, d, k, can_screen(table, d)),
    )
    open_items(run.ledger, run.scoring, 0, n)
    if pick_from_pool(run, Pool(members, int64(0), int64(DROPPED)), k, new_scratch(n)) != REACHED:
        return np.nan
    value = 0.0
    for step in range(k):
        item = indices[step] = run.ledger.picks[step]
        gains[step] = scale * (
            math.log(run.ledger.pivots[step]) + (bonus[item] if bonus.size else 0.0)
        )
        value += gains[step]
    return value
