"""The one pass over all the rows, in float32, which checks them and measures their lengths."""

import numpy as np

from dpp_greedy.greedy.reranking.screening import Screen
from submodular.core.checks.arrays import Floats
from submodular.core.native.compiling import jitable_in_place
from submodular.core.native.simd import widen

# Beyond this, or its inverse, a squared length is not safe in float32.
_LARGEST_SQUARE = 1e30
_ROWS_PER_SUM = 32


@jitable_in_place
def survey(screen: Screen, scores: Floats, probe: int, total: Floats) -> float:
    """Fill in 1 / length, or 0 for an unusual row. Return NaN if a candidate's is unusual.

    Also fill in the cosines to the row `probe`. If that is −1, return the squared length of the sum
    of the candidates' unit rows instead. `total` is scratch, as long as a row.
    """
    table, row_scale, cosines = screen.table, screen.row_scale, screen.first_cosines
    (n, d), weight, previous = table.shape, np.float32(0), table[0]
    partial = screen.vectors[0]
    for column in range(d):
        partial[column], total[column] = widen(table[probe, column]) if probe >= 0 else 0.0, 0.0
    for item in range(n):
        row, square, product = table[item], np.float32(0), np.float32(0)
        if probe >= 0:
            for column in range(d):
                entry = np.float32(widen(row[column]))
                square, product = square + entry * entry, product + entry * partial[column]
        else:  # A row is added while the next one is measured.
            for column in range(d):
                entry = np.float32(widen(row[column]))
                square += entry * entry
                partial[column] += weight * np.float32(widen(previous[column]))
            for column in range(d if item % _ROWS_PER_SUM == 0 else 0):
                total[column], partial[column] = total[column] + partial[column], 0.0
        is_usual, is_kept = 1 / _LARGEST_SQUARE < square < _LARGEST_SQUARE, scores[item] > -np.inf
        if not (is_usual or (square < np.inf and not is_kept)):
            return np.nan
        scale = np.float32(1) / np.sqrt(square) if is_usual else np.float32(0)
        row_scale[item], cosines[item] = scale, scale * product
        weight, previous = scale if is_kept else np.float32(0), row
    squared_sum = 0.0
    for column in range(d):
        squared_sum += (total[column] + partial[column] + weight * widen(previous[column])) ** 2
    for item in range(n if probe >= 0 else 0):
        cosines[item] *= row_scale[probe]
    return squared_sum
