"""A typical re-ranking in one compiled call, by a lazy heap.

Scores keep most candidates out of contention, so setting up pools would cost more than the picks.
"""

import math
from typing import Any

import numpy as np

from dpp_greedy.greedy.reranking.query import LARGEST_MMR_SCORE, Tradeoff
from dpp_greedy.greedy.reranking.relevance import near_copy_limit, standardise
from dpp_greedy.greedy.scoring import STEPS_PER_NAT
from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.checks.arrays import NO_INTEGERS, best_first
from submodular.core.constraints import Allowance, Constraints, unlimited
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.features import is_moderate
from submodular.core.kernels.pairs import (
    aligned_empty,
    float32_products,
    pair_buffer,
    products,
    subtract_rows,
)
from submodular.core.kernels.rows import DenseRows, compiled_view
from submodular.core.native.compiling import jit, jitable, jitable_in_place
from submodular.core.native.heaps import Heap
from submodular.core.native.simd import widen
from submodular.core.native.vectors import dot
from submodular.core.selection import Selection, StopReason

_MOST_ITEMS, _MOST_PICKS, _MOST_NUMBERS = 2**14, 128, 2**22
# Past this many candidates times picks, pools win unless the scores have some weight.
_MOST_WITHOUT_SCORES, _LEAST_WEIGHT = 5000, 0.4
# A smaller ridge needs the pool's care for rounding.
_LEAST_RIDGE = 1e-5
# An allowance's fields, which compiled code is quicker to take than the named tuple.
Limits = tuple[Any, ...]
_NO_LIMITS = tuple(Constraints(0, None).start())
# An item catches up with so many picks at a time, and so many rows stay in the cache.
_AT_ONCE = 8


def solve_by_heap(
    X: Matrix, scores: Floats, constraints: Constraints, tradeoff: Tradeoff
) -> Selection | None:
    """Return what `solve_query` would, or None for a job that is large or needs care.

    That is one with unusual values, a budget, minimums, a window, or picks that had to wait.
    """
    n, k, given = constraints.n, constraints.k, constraints.given
    is_mmr, diversity, ridge, window, limit, share, weight, scale = tradeoff
    if type(X) is not np.ndarray or X.size > _MOST_NUMBERS or window or not (k and diversity):
        return None
    if not k <= n <= _MOST_ITEMS or k + len(given) > _MOST_PICKS:
        return None
    limits = _NO_LIMITS
    if constraints.has_limits or constraints.exclude.size or given.size:
        if constraints.budget is not None or constraints.minimums.owed.size:
            return None
        limits = tuple(constraints.start())
    if not scores.flags.writeable:  # That would be compiled for anew.
        scores = scores.copy()
    indices, gains = np.empty(k, np.int64), np.empty(k)
    job = compiled_view(X), scores, limits, given, limit, weight, scale, indices, gains
    if is_mmr:
        value = _by_mmr(*job)
    elif ridge < _LEAST_RIDGE or (weight < _LEAST_WEIGHT and n * k > _MOST_WITHOUT_SCORES):
        return None
    else:
        value = _by_log_det(*job, share, ridge, NO_INTEGERS if weight else best_first(scores, n))
    return None if math.isnan(value) else Selection(indices, gains, value, StopReason.SIZE)


@jit
def _by_log_det(
    table: Matrix,
    scores: Floats,
    limits: Limits,
    given: Integers,
    limit: float,
    weight: float,
    scale: float,
    indices: Integers,
    gains: Floats,
    share: float,
    ridge: float,
    tie_order: Integers,
) -> float:
    rows, (n, d), total = DenseRows(table), table.shape, len(given) + len(indices)
    unit_rows, cosines = aligned_empty(total + 1, d, np.float64), pair_buffer(_AT_ONCE, 1)
    row_scale, bonus, residual, weights = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    kept, unit_sum = 0, unit_rows[total]
    for column in range(d):
        unit_sum[column] = 0.0
    for item in range(n):
        row_scale[item] = _row_scale(rows.squared_norm(item), scores[item])
        if not row_scale[item]:
            return np.nan
        is_kept, first = scores[item] > -np.inf, item - item % _AT_ONCE
        weights[item], residual[item], kept = row_scale[item] * is_kept, 1 + ridge, kept + is_kept
        if share and item + 1 == min(n, first + _AT_ONCE):
            subtract_rows(weights[first : item + 1], table[first:], 0, unit_sum)
    limit = near_copy_limit(share, kept, kept, dot(unit_sum, unit_sum)) if share else limit
    standardise(scores, weight, bonus)
    allowance, heap, numbers, top = _begin(limits, scores, bonus, total)
    for place in range(n):
        item = tie_order[place] if tie_order.size else place
        if allowance.free[item]:
            heap.push(place, np.rint((bonus[item] - top) * STEPS_PER_NAT))

    picks, seen, factor = np.empty(total, np.int64), np.zeros(n, np.int64), np.empty((n, total))
    made, value = 0, 0.0
    while made < total and heap.length[0]:
        place, step = heap.items[0], made - len(given)
        item = given[made] if step < 0 else tie_order[place] if tie_order.size else place
        if step >= 0 and not allowance.allows(item):
            heap.drop_top()
        elif seen[item] < made:
            missed = numbers[seen[item] : min(made, seen[item] + _AT_ONCE)]
            products(table, numbers[item : item + 1], unit_rows, missed, d, cosines)
            for column in missed:
                entry, pick = row_scale[item] * cosines[column - seen[item], 0], picks[column]
                if entry > limit or (entry > 1 - 1e-9 and rows.are_equal(item, rows, pick)):
                    allowance.free[item] = False
                for earlier in range(column):
                    entry -= factor[item, earlier] * factor[pick, earlier]
                entry = factor[item, column] = entry * factor[pick, column]
                residual[item] = max(residual[item] - entry * entry, ridge)
            seen[item] += len(missed)
            if step >= 0:
                gain = math.log(residual[item] / (1 + ridge)) + (bonus[item] - top)
                heap.replace_top(place, np.rint(gain * STEPS_PER_NAT))
        else:
            rows.copy_row(item, row_scale[item], unit_rows[made])
            factor[item, made] = 1 / math.sqrt(residual[item])  # The diagonal is kept inverted.
            picks[made], made = item, made + 1
            if step >= 0:
                allowance.take(item)
                indices[step], gains[step] = item, scale * (math.log(residual[item]) + bonus[item])
                value += gains[step]
    return value if made == total else np.nan


@jit
def _by_mmr(
    table: Matrix,
    scores: Floats,
    limits: Limits,
    given: Integers,
    limit: float,
    weight: float,
    scale: float,
    indices: Integers,
    gains: Floats,
) -> float:
    """Narrow rows are screened in float32, less its error. Each pick is confirmed in float64."""
    rows, (n, d), total = DenseRows(table), table.shape, len(given) + len(indices)
    unit_rows, narrow = aligned_empty(total, d, np.float64), aligned_empty(total, d, np.float32)
    row_scale, bonus, closest = np.empty(n), np.empty(n), np.empty(n)
    for item in range(n):
        bonus[item] = weight * scores[item]
    allowance, heap, numbers, top = _begin(limits, scores, bonus, total)
    first = given[0] if given.size else -1
    for item in range(0 if given.size else n):
        if allowance.allows(item) and (first < 0 or scores[item] > scores[first]):
            first = item
    if first < 0:
        return np.nan
    # The first pick lowers every gain by much, so its cosines come with the rows' lengths.
    leader = unit_rows[0]
    rows.copy_row(first, 1 / math.sqrt(rows.squared_norm(first)), leader)
    for item in range(n):
        row, square, product = table[item], 0.0, 0.0
        for column in range(d):
            entry = widen(row[column])
            square, product = square + entry * entry, product + entry * leader[column]
        row_scale[item] = _row_scale(square, scores[item])
        if not row_scale[item]:
            return np.nan
        closest[item] = row_scale[item] * product
    for item in range(n):
        if allowance.free[item]:
            heap.push(item, np.rint((1 - closest[item] + (bonus[item] - top)) * STEPS_PER_NAT))

    seen, confirmed, cosines = np.zeros(n, np.int64), np.zeros(n, np.int64), pair_buffer(total, 1)
    made, value, error = 0, 0.0, 2.0**-23 * (8 + d / 4)
    while made < total and heap.length[0]:
        step = made - len(given)
        item = given[made] if step < 0 else heap.items[0] if made else first
        if step >= 0 and not (allowance.allows(item) and (closest[item] <= limit or not made)):
            heap.drop_top()
        elif step >= 0 and confirmed[item] < made:
            own, screens = numbers[item : item + 1], table.itemsize <= 4 and seen[item] < made
            start = seen[item] if screens else confirmed[item]
            missed = numbers[start : min(made, start + _AT_ONCE)]
            if screens:
                float32_products(table, own, narrow, missed, d, cosines)
                seen[item] += len(missed)
            else:
                products(table, own, unit_rows, missed, d, cosines)
                confirmed[item] += len(missed)
            for i in range(len(missed)):
                closest[item] = max(
                    closest[item], row_scale[item] * cosines[i, 0] - screens * error
                )
            heap.replace_top(
                item, np.rint((1 - closest[item] + (bonus[item] - top)) * STEPS_PER_NAT)
            )
        else:
            rows.copy_row(item, row_scale[item], unit_rows[made])
            for column in range(d):
                narrow[made, column] = unit_rows[made, column]
            if step >= 0:
                allowance.take(item)
                indices[step], gains[step] = (
                    item,
                    scale * (bonus[item] - closest[item] * (made > 0)),
                )
                value += gains[step]
            made += 1
    return value if made == total else np.nan


@jitable_in_place
def _row_scale(squared_norm: float, score: float) -> float:
    """Return 0 if either number is unusual."""
    is_usual = is_moderate(squared_norm) and (abs(score) <= LARGEST_MMR_SCORE or score == -np.inf)
    return 1 / math.sqrt(squared_norm) if is_usual else 0.0


@jitable
def _begin(
    limits: Limits, scores: Floats, bonus: Floats, picks: int
) -> tuple[Allowance, Heap, Integers, float]:
    """Return the allowance, an empty heap, the numbers from 0 on, and the largest bonus."""
    n, top = len(scores), -np.inf
    allowance = Allowance(*limits) if limits[0].size else unlimited(np.empty(n, np.bool_))
    for item in range(n):
        allowance.free[item] = scores[item] > -np.inf and (not limits[0].size or limits[0][item])
        top = max(top, bonus[item]) if scores[item] > -np.inf else top
    numbers = np.empty(max(n, picks), np.int64)
    for number in range(len(numbers)):
        numbers[number] = number
    return allowance, Heap(np.empty(n), np.empty(n, np.int64), np.zeros(1, np.int64)), numbers, top
