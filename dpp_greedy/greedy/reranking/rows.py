"""The candidates' rows: rounded to words for screening, and read in float64 for each decision."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import Floats, Indices
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.processor import READS_FLOAT16
from submodular.core.native.simd import prefetch, widen
from submodular.core.native.vectors import add_multiple, dot
from submodular.core.native.words import LINE, Words, cosine_error, greatest_cosine, pack

Singles = NDArray[np.float32]

# Below this, or above its inverse, a squared length is not safe in float32.
LEAST_SQUARE = 1e-30
EQUAL = 2.0
_ROWS_PER_SUM = 64


class Rows(NamedTuple):
    table: NDArray[np.uint8]  # the bytes of any floats, so that one compiled loop serves them all
    words: Words  # the unit rows, and after them room for other vectors
    # (n,), 1 / length, or 0 for a row of zeros. Its sign is negative once the words are written.
    scales: Floats
    wide: Floats  # (3, d), the leader's row, and room for others


@jitable_in_place
def survey(rows: Rows, scores: Floats, probe: int, adds_up: bool, cosines: Floats) -> float:
    """Measure every row in float32, and its cosine to the row `probe`.

    Return the squared length of the sum of the candidates' unit rows if `adds_up`, or else 0; and
    NaN if a row is not finite, or of an unusual length.
    """
    table, row, total = rows.table, rows.wide[0], rows.wide[1]
    scale, narrow, d = read_row(table, probe, row), rows.wide[2].view(np.float32), len(row)
    for column in range(d):
        narrow[column], narrow[d + column], total[column] = scale * row[column], 0.0, 0.0
    job = scores, adds_up, narrow[:d], narrow[d:], total, rows.scales, cosines
    if READS_FLOAT16 and table.shape[1] == 2 * d:
        is_sound = _survey(table.view(np.uint16), job)
    elif table.shape[1] == 4 * d:
        is_sound = _survey(table.view(np.float32), job)
    else:
        is_sound = _survey(table.view(np.float64), job)
    return dot(total, total) if is_sound else np.nan


@jitable_in_place
def exact_squared_sum(rows: Rows, scores: Floats) -> float:
    """Return what `survey` does, but in float64."""
    row, total = rows.wide[1], rows.wide[2]
    for column in range(len(total)):
        total[column] = 0.0
    for item in range(len(scores)):
        if scores[item] > -np.inf:
            add_multiple(total, read_row(rows.table, item, row), row)
    return dot(total, total)


@jitable_in_place
def read_row(table: NDArray[np.uint8], item: int, out: Floats) -> float:
    """Copy a row, and return what scales it to a length of 1."""
    if READS_FLOAT16 and table.shape[1] == 2 * len(out):
        square = _copy(table.view(np.uint16)[item], out)
    elif table.shape[1] == 4 * len(out):
        square = _copy(table.view(np.float32)[item], out)
    else:
        square = _copy(table.view(np.float64)[item], out)
    return 1 / math.sqrt(square) if square else 0.0


@inlined
def fetch(rows: Rows, item: int) -> None:
    """Start to load a row's words, and the row itself if they are yet to be written."""
    for word in range(0, rows.words.shape[1], LINE):
        prefetch(rows.words, item, word)
    for byte in range(0, rows.table.shape[1] if rows.scales[item] > 0 else 0, 4 * LINE):
        prefetch(rows.table, item, byte)


@inlined
def require_words(rows: Rows, item: np.uint64) -> None:
    """Most rows never contend, so each is rounded on its first use."""
    table, scale, d = rows.table, rows.scales[item], rows.wide.shape[1]
    if math.copysign(1.0, scale) > 0:
        rows.scales[item] = -scale
        if READS_FLOAT16 and table.shape[1] == 2 * d:
            pack(table.view(np.uint16)[item], scale, rows.words[item])
        elif table.shape[1] == 4 * d:
            pack(table.view(np.float32)[item], scale, rows.words[item])
        else:
            pack(table.view(np.float64)[item], scale, rows.words[item])


@jitable_in_place
def closest(rows: Rows, item: int, picks: Indices, least: float, enough: float) -> float:
    """Return an item's greatest cosine to a pick, or EQUAL if one's row is equal.

    Cosines below `least` may be overlooked, and any that is above `enough` may be returned.
    """
    ours, theirs, best, scale = rows.wide[0], rows.wide[1], -np.inf, -1.0
    error = cosine_error(len(ours))
    for first in range(0, len(picks), 8):
        stop = min(first + 8, len(picks))
        rough = greatest_cosine(rows.words, item, picks, first, stop)
        if rough - error > enough:
            return rough - error
        for step in range(first, stop if rough + error >= max(least, best) else first):
            if greatest_cosine(rows.words, item, picks, step, step + 1) + error >= max(least, best):
                scale = read_row(rows.table, item, ours) if scale < 0 else scale
                other_scale = read_row(rows.table, picks[step], theirs)
                best = max(best, dot(ours, theirs) * scale * other_scale)
                if (best > 1 - 1e-9 or not scale) and _are_equal(ours, theirs):
                    return EQUAL
    return best


@jitable_in_place
def _survey(table: NDArray[Any], job: tuple[Any, ...]) -> bool:
    scores, adds_up, probe, partial_sum, total, scales, cosines = job
    n, d = table.shape
    for first in range(0, n + 4, 4):
        for item in range(np.uint64(first), np.uint64(min(first + 4, n))):
            row, square, product = table[item], np.float32(0), np.float32(0)
            for column in range(d):
                square += _single(row[column]) * _single(row[column])
                product += _single(row[column]) * probe[column]
            is_usual = LEAST_SQUARE < square < 1 / LEAST_SQUARE
            scale = np.float32(1) / np.sqrt(square) if is_usual else np.float32(0)
            scales[item], cosines[item] = scale, scale * product
            if not is_usual and not _is_zero(row):
                return False
        if adds_up and first:  # The last four's roots are ready by now.
            _add_four(table, scores, scales, first - 4, partial_sum)
            for column in range(d if first % _ROWS_PER_SUM == 0 or first >= n else 0):
                total[column], partial_sum[column] = total[column] + partial_sum[column], 0.0
    return True


@inlined
def _add_four(
    table: NDArray[Any], scores: Floats, scales: Floats, first: int, out: Singles
) -> None:
    t, a = _term(table, scores, scales, first)
    u, b = _term(table, scores, scales, first + 1)
    v, c = _term(table, scores, scales, first + 2)
    w, d = _term(table, scores, scales, first + 3)
    for i in range(len(out)):
        out[i] += a * _single(t[i]) + b * _single(u[i]) + c * _single(v[i]) + d * _single(w[i])


@inlined
def _term(table: NDArray[Any], scores: Floats, scales: Floats, item: int) -> tuple[Any, np.float32]:
    row = np.uint64(min(item, len(table) - 1))
    return table[row], np.float32(scales[row] if item < len(table) and scores[row] > -np.inf else 0)


@inlined
def _single(stored: float) -> np.float32:
    return np.float32(widen(stored))


@inlined
def _is_zero(row: NDArray[Any]) -> bool:
    for column in range(len(row)):  # noqa: SIM110
        if widen(row[column]) != 0:
            return False
    return True


@inlined
def _are_equal(ours: Floats, theirs: Floats) -> bool:
    for column in range(len(ours)):  # noqa: SIM110
        if ours[column] != theirs[column]:
            return False
    return True


@inlined
def _copy(row: NDArray[Any], out: Floats) -> float:
    square = 0.0
    for column in range(len(out)):
        value = widen(row[column])
        out[column], square = value, square + value * value
    return square
