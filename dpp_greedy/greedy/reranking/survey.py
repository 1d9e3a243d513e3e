"""The one pass over all the rows, in float32, which checks them and measures their lengths."""

import math

import numpy as np

from dpp_greedy.greedy.reranking.screening import Screen
from submodular.core.checks.arrays import Floats
from submodular.core.kernels.rows import DenseRows
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.simd import widen
from submodular.core.native.vectors import dot

# Beyond this, or its inverse, a squared length is not safe in float32.
_LARGEST_SQUARE = 1e30
_ROWS_AT_ONCE, _ROWS_PER_SUM = 8, 64


@jitable_in_place
def survey(screen: Screen, scores: Floats, probe: int, total: Floats) -> float:
    """Fill in 1 / length, or 0 for an unusual row. Return NaN if a candidate's is unusual.

    Also fill in the cosines to the row `probe`. If that is −1, return the squared length of the sum
    of the candidates' unit rows instead. `total` is scratch, as long as a row.
    """
    table, row_scale, weights = screen.table, screen.row_scale, screen.first_cosines
    (n, d), narrow = table.shape, screen.vectors[0]
    for column in range(d):
        narrow[column], total[column] = widen(table[probe, column]) if probe >= 0 else 0.0, 0.0
    is_sound = True
    for first in range(0, n, _ROWS_AT_ONCE):
        rows = range(np.uint64(first), np.uint64(min(first + _ROWS_AT_ONCE, n)))
        for item in rows:
            row, square, product = table[item], np.float32(0), np.float32(0)
            for column in range(d if probe >= 0 else 0):
                square += _single(row[column]) * _single(row[column])
                product += _single(row[column]) * narrow[column]
            for column in range(0 if probe >= 0 else d):
                square += _single(row[column]) * _single(row[column])
            row_scale[item], weights[item] = square, product
        for item in rows:  # Apart from the sums, which would wait for each root.
            square, is_kept = _single(row_scale[item]), scores[item] > -np.inf
            is_usual = (square > 1 / _LARGEST_SQUARE) & (square < _LARGEST_SQUARE)
            is_sound &= bool(is_usual | ((square < np.inf) & (not is_kept)))
            row_scale[item] = np.float32(1) / np.sqrt(square) if is_usual else 0.0
            weights[item] = row_scale[item] * (weights[item] if probe >= 0 else is_kept)
        if probe < 0:
            for four in range(first, min(first + _ROWS_AT_ONCE, n), 4):
                _add_four(screen, four, narrow)
            for column in range(
                d if first % _ROWS_PER_SUM == 0 or first + _ROWS_AT_ONCE >= n else 0
            ):
                total[column], narrow[column] = total[column] + narrow[column], 0.0
    for item in range(n if probe >= 0 else 0):
        weights[item] *= row_scale[probe]
    return dot(total, total) if is_sound else np.nan


@jitable_in_place
def exact_squared_sum(screen: Screen, scores: Floats, total: Floats) -> float:
    """Return what `survey` does without a probe, but in float64."""
    for column in range(len(total)):
        total[column] = 0.0
    for item in range(len(scores)):
        if scores[item] > -np.inf and refine_scale(screen, item):
            for column in range(len(total)):
                total[column] += screen.row_scale[item] * widen(screen.table[item, column])
    return dot(total, total)


@jitable_in_place
def refine_scale(screen: Screen, item: int) -> bool:
    """Measure a row in float64, unless it is unusual."""
    if screen.row_scale[item]:
        screen.row_scale[item] = 1 / math.sqrt(DenseRows(screen.table).square_and_product(item)[0])
    return screen.row_scale[item] > 0


@inlined
def _add_four(screen: Screen, first: int, total: Floats) -> None:
    table, weights, last = screen.table, screen.first_cosines[first:], len(screen.table) - 1
    for place in range(last + 1 - first, 4):
        weights[place] = 0.0
    a, b, c, d = _single(weights[0]), _single(weights[1]), _single(weights[2]), _single(weights[3])
    t, u = table[first], table[min(first + 1, last)]
    v, w = table[min(first + 2, last)], table[min(first + 3, last)]
    for i in range(len(total)):
        total[i] += a * _single(t[i]) + b * _single(u[i]) + c * _single(v[i]) + d * _single(w[i])


@inlined
def _single(stored: float) -> np.float32:
    return np.float32(widen(stored))
