"""A re-ranking of a few candidates in one compiled call, where Python's share would dominate."""

import math

import numpy as np

from dpp_greedy.greedy.factors.directions import can_screen, new_directions
from dpp_greedy.greedy.pool import REACHED, Pool, pick_from_pool
from dpp_greedy.greedy.refresh import CompiledRun, new_scratch, open_items
from dpp_greedy.greedy.repeats import new_near_copies, new_repeats
from dpp_greedy.greedy.scoring import DROPPED, RANK_FLOOR, Scoring
from dpp_greedy.greedy.state import Floats, Integers, new_state
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Allowance, Constraints, unlimited
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.features import is_moderate
from submodular.core.kernels.rows import DenseRows, compiled_view
from submodular.core.native.compiling import jit
from submodular.core.native.teams import new_team
from submodular.core.selection import Selection, StopReason

_MOST_ITEMS, _MOST_PICKS, _MOST_NUMBERS = 2048, 128, 2**20
_NO_LIMITS = tuple(Constraints(0, None).start())


def solve_small_cosine(
    X: Matrix,
    ridge: float,
    constraints: Constraints,
    bonus: Floats,
    scale: float = 1.0,
    tie_order: Integers = NO_INTEGERS,
    max_similarity: float = math.inf,
) -> Selection | None:
    """Return what `solve` would, from one pool of all the rows and before any kernel is built.

    Return None for a job that is large or needs care: bad or extreme values, fewer than k picks
    that need not wait, given items or a budget.
    """
    n, k = constraints.n, constraints.k
    if type(X) is not np.ndarray or X.size > _MOST_NUMBERS or n > _MOST_ITEMS:
        return None
    if not k or k > min(n, _MOST_PICKS) or constraints.given.size or constraints.budget is not None:
        return None
    indices, gains = np.empty(k, np.int64), np.empty(k)
    # Compiled code is quicker to take an allowance's fields than the tuple.
    is_limited = constraints.has_limits or constraints.exclude.size
    limits = tuple(constraints.start()) if is_limited else _NO_LIMITS
    job = ridge, bonus, scale, tie_order, max_similarity, limits
    value = _by_pool(compiled_view(X), *job, indices, gains)
    return None if math.isnan(value) else Selection(indices, gains, value, StopReason.SIZE)


@jit
def _by_pool(
    table: Matrix,
    ridge: float,
    bonus: Floats,
    scale: float,
    tie_order: Integers,
    max_similarity: float,
    limits: Allowance,
    indices: Integers,
    gains: Floats,
) -> float:
    rows, (n, d), k = DenseRows(table), table.shape, len(indices)
    row_scale, variance, relative = np.empty(n), np.empty(n), np.empty(n)
    members, free, top = np.empty(n, np.int64), np.empty(n, np.bool_), -np.inf
    for item in range(n):
        row_scale[item], top = rows.squared_norm(item), max(top, bonus[item])
        if not is_moderate(row_scale[item]):
            return np.nan
    for item in range(n):
        row_scale[item], relative[item] = 1 / math.sqrt(row_scale[item]), bonus[item] - top
        variance[item], members[item] = 1 + ridge, tie_order[item] if tie_order.size else item
        free[item] = True
    unused = 0.0, False, gains[:0], indices[:0], False, 0.0
    run = CompiledRun(
        new_state(variance, k),
        Scoring(relative, 1 + ridge, ridge, RANK_FLOOR, np.inf, *unused),
        new_directions(rows, row_scale, d, k, can_screen(table, d), n),
        new_repeats(rows, n, k),
        None,
    )
    allowance = Allowance(*limits) if limits[0].size else unlimited(free)
    near_copies = new_near_copies(rows, row_scale, d, ridge, max_similarity)
    zero = np.int64(0)  # A literal would be compiled for anew.
    open_items(run.state, run.scoring, zero, n)
    pool = Pool(members, zero, zero + DROPPED, k < 0)
    memory = np.empty(n + 1, np.int64), new_scratch(n), new_team(zero + 1)
    if pick_from_pool(run, allowance, near_copies, pool, k, zero + 3, *memory, zero) != REACHED:
        return np.nan
    value = 0.0
    for step in range(k):
        item = indices[step] = run.state.picks[step]
        gains[step] = scale * (math.log(run.state.pivots[step]) + bonus[item])
        value += gains[step]
    return value
