"""A re-ranking of a few candidates in one compiled call, where Python's share would dominate."""

import math

import numpy as np

from dpp_greedy.greedy.factors.directions import can_screen, new_directions
from dpp_greedy.greedy.nearest import Nearest
from dpp_greedy.greedy.pool import REACHED, Pool, pick_from_pool
from dpp_greedy.greedy.query import LARGEST_MMR_SCORE, Tradeoff
from dpp_greedy.greedy.refresh import CompiledRun, new_scratch, open_items
from dpp_greedy.greedy.relevance import near_copy_limit, standardise
from dpp_greedy.greedy.repeats import new_near_copies, new_repeats
from dpp_greedy.greedy.rules.mmr import FARTHEST
from dpp_greedy.greedy.scoring import DROPPED, RANK_FLOOR, Scoring
from dpp_greedy.greedy.state import Floats, Integers, new_state
from submodular.core.checks.arrays import NO_INTEGERS, best_first
from submodular.core.constraints import Allowance, Constraints, unlimited
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.entries import ProductEntries
from submodular.core.kernels.features import is_moderate
from submodular.core.kernels.pairs import subtract_rows
from submodular.core.kernels.rows import DenseRows, compiled_view
from submodular.core.native.compiling import jit, jitable
from submodular.core.native.teams import new_team
from submodular.core.native.vectors import dot
from submodular.core.selection import Selection, StopReason

_MOST_ITEMS, _MOST_PICKS, _MOST_NUMBERS = 2048, 128, 2**20
_NO_LIMITS = tuple(Constraints(0, None).start())
# So many rows are still in the cache when they are read for the second time.
_ROWS_AT_ONCE = 8


def solve_small_query(
    X: Matrix, scores: Floats, constraints: Constraints, tradeoff: Tradeoff
) -> Selection | None:
    """Return what `solve_query` would, from one pool of all the rows and without a kernel.

    Return None for a job that is large or needs care: bad or extreme values, fewer than k picks
    that need not wait, given items, a budget, minimums or a window.
    """
    n, k = constraints.n, constraints.k
    is_mmr, diversity, ridge, window, limit, share, weight, scale = tradeoff
    if type(X) is not np.ndarray or X.size > _MOST_NUMBERS or n > _MOST_ITEMS or window:
        return None
    if not (k and diversity) or k > n or k > _MOST_PICKS or constraints.given.size:
        return None
    limits = _NO_LIMITS
    if constraints.has_limits or constraints.exclude.size:
        if constraints.budget is not None or constraints.minimums.owed.size:
            return None
        limits = tuple(constraints.start())  # Compiled code is slow to take the named tuple.
    if not scores.flags.writeable:  # That would be compiled for anew.
        scores = scores.copy()
    indices, gains = np.empty(k, np.int64), np.empty(k)
    job = compiled_view(X), scores, limits, weight, scale, limit, indices, gains
    if is_mmr:
        value = _by_mmr(*job)
    else:
        value = _by_log_det(*job, share, ridge, NO_INTEGERS if weight else best_first(scores, n))
    return None if math.isnan(value) else Selection(indices, gains, value, StopReason.SIZE)


@jit
def _by_log_det(
    table: Matrix,
    scores: Floats,
    limits: Allowance,
    weight: float,
    scale: float,
    limit: float,
    indices: Integers,
    gains: Floats,
    share: float,
    ridge: float,
    tie_order: Integers,
) -> float:
    rows, (n, d), k = DenseRows(table), table.shape, len(indices)
    row_scale, total, bonus = np.empty(n), np.zeros(d if share else 0), np.empty(n)
    count = _measure(rows, scores, np.inf, row_scale, total)
    if count < k:
        return np.nan
    limit = near_copy_limit(share, count, count, dot(total, total)) if share else limit
    standardise(scores, weight, bonus)
    directions = new_directions(rows, row_scale, d, k, can_screen(table, d), n)
    state, scoring = new_state(np.empty(n), k), _scoring(bonus, 1 + ridge, ridge, k < 0)
    for item in range(n):
        state.variance[item] = 1 + ridge
    run = CompiledRun(state, scoring, directions, new_repeats(rows, n, k), None)
    if not _pick(run, _allowance(limits, scores), row_scale, limit, tie_order):
        return np.nan
    value = 0.0
    for step in range(k):
        item = indices[step] = state.picks[step]
        gains[step] = scale * (math.log(state.pivots[step]) + bonus[item])
        value += gains[step]
    return value


@jit
def _by_mmr(
    table: Matrix,
    scores: Floats,
    limits: Allowance,
    weight: float,
    scale: float,
    limit: float,
    indices: Integers,
    gains: Floats,
) -> float:
    rows, n, k = DenseRows(table), len(table), len(indices)
    row_scale, bonus, state = np.empty(n), np.empty(n), new_state(np.empty(n), k)
    if _measure(rows, scores, LARGEST_MMR_SCORE, row_scale, gains[:0]) < k:
        return np.nan
    allowance, first, best = _allowance(limits, scores), 0, -np.inf
    for item in range(n):
        bonus[item], state.variance[item] = weight * max(scores[item], -LARGEST_MMR_SCORE), FARTHEST
        if scores[item] > best and allowance.allows(item):
            first, best = item, scores[item]
    state.variance[first] += 1  # The best score goes first, even where scores have no weight.
    entries = ProductEntries(rows, row_scale)
    updater = Nearest(entries, entries, 1.0, -1.0)
    scoring = _scoring(bonus, 1.0, 0.0, k > 0)
    run = CompiledRun(state, scoring, updater, new_repeats(rows, np.int64(0), k), None)
    if not _pick(run, allowance, row_scale, limit, indices[:0]) or state.picks[0] != first:
        return np.nan
    value = 0.0
    for step in range(k):
        item = indices[step] = state.picks[step]
        gains[step] = scale * (bonus[item] + (state.pivots[step] - 1 if step else 0.0))
        value += gains[step]
    return value


@jitable
def _measure(rows: DenseRows, scores: Floats, most: float, row_scale: Floats, total: Floats) -> int:
    """Return how many scores are above −inf, or 0 if a value is unusual.

    Set `row_scale`, and take those candidates' unit rows from `total` unless it is empty.
    """
    count, weights = 0, np.empty(_ROWS_AT_ONCE)
    for first in range(0, len(scores), _ROWS_AT_ONCE):
        size = min(_ROWS_AT_ONCE, len(scores) - first)
        for i in range(size):
            square, score = rows.squared_norm(first + i), scores[first + i]
            if not (is_moderate(square) and (abs(score) < most or score == -np.inf)):
                return 0
            row_scale[first + i] = 1 / math.sqrt(square)
            weights[i] = row_scale[first + i] if score > -np.inf else 0.0
            count += score > -np.inf
        if total.size:
            subtract_rows(weights[:size], rows.table[first:], np.int64(0), total)
    return count


@jitable
def _allowance(limits: Allowance, scores: Floats) -> Allowance:
    allowance = Allowance(*limits) if limits[0].size else unlimited(np.empty(len(scores), np.bool_))
    for item in range(len(scores)):
        allowance.free[item] = scores[item] > -np.inf and (not limits[0].size or limits[0][item])
    return allowance


@jitable
def _scoring(bonus: Floats, unit: float, ridge: float, is_linear: bool) -> Scoring:
    relative, top = np.empty(len(bonus)), -np.inf
    for item in range(len(bonus)):
        top = max(top, bonus[item])
    for item in range(len(bonus)):
        relative[item] = bonus[item] - top
    floors = ridge, -1.0 if is_linear else RANK_FLOOR, np.inf
    unused = 0.0, False, relative[:0], np.empty(0, np.int64)
    return Scoring(relative, unit, *floors, *unused, is_linear, 0.0)


@jitable
def _pick(
    run: CompiledRun, allowance: Allowance, row_scale: Floats, limit: float, tie_order: Integers
) -> bool:
    """Make all the picks, and say whether there were enough."""
    rows, k, members = run.repeats.rows, len(run.state.picks), np.empty(len(row_scale), np.int64)
    (n, d), zero = rows.table.shape, np.int64(0)  # A literal would be compiled for anew.
    for item in range(n):
        members[item] = tie_order[item] if tie_order.size else item
    open_items(run.state, run.scoring, zero, n)
    near_copies = new_near_copies(rows, row_scale, d, run.scoring.ridge, limit)
    pool = Pool(members, zero, zero + DROPPED, k < 0)
    memory = np.empty(n + 1, np.int64), new_scratch(n), new_team(zero + 1)
    return pick_from_pool(run, allowance, near_copies, pool, k, zero + 3, *memory, zero) == REACHED
