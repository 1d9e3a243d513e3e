"""Compare dense rows in narrow arithmetic, and settle in float64 what has to be exact.

Both sides are first moved to an origin among the rows at hand. Errors then follow the spread of
those rows, and not their distance from 0.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import read_only
from submodular.core.kernels.blocks import Matrix, squared_norms
from submodular.core.kernels.rows import narrow_view
from submodular.core.kernels.similarities import Similarity
from submodular.core.native import byte_products as narrow
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.processor import MULTIPLIES_BYTES, READS_FLOAT16
from submodular.core.native.ranking import best_in_rows
from submodular.core.native.simd import prefetch, widen
from submodular.facility.comparing import Comparer, Floats, Links, Pairs, Part, spans

Singles = NDArray[np.float32]

_FEWEST_BYTE_COLUMNS = 32
# A few times the usual error in a squared distance, as a share of the rows' squared spread.
_BYTE_ERROR, _FLOAT32_ERROR = 1e-2, 1e-5
# float32 tells rows apart whose spread is at least this share of the longest one's length.
_LEAST_CONTRAST = 1e-3
# The usual error of bytes is a thirtieth of its bound.
_LIKELY_SHARE = 0.1
_ORIGIN_ROWS, _ROWS_PER_BLOCK, _CHUNK = 7, 240, 16
_READ_IN_PLACE = "fde" if READS_FLOAT16 else "fd"


class Block(NamedTuple):
    """Closeness is `factor * scores + offsets`. Each row's scores are right to within `errors`."""

    span: slice
    scores: Singles  # with more columns as padding, which hold −inf
    offsets: Floats
    errors: Floats


class Screen(Comparer):
    """`closest` has the errors of its arithmetic. `above` and `records` are exact."""

    def __init__(self, similarity: Similarity, spread: float, in_bytes: bool) -> None:
        super().__init__(similarity)
        self.in_bytes, self._spread, self._is_product = in_bytes, spread, similarity.is_product
        self._factor = spread**2 * (1 if self._is_product else 2)

    def closest(self, part: Part, others: Part, count: int) -> Links:
        shape = len(part.rows), count
        links = Links(np.empty(shape, np.int32), np.empty(shape))
        for block in self._screened(part, others):
            links.places[block.span], scores = best_in_rows(block.scores, count)
            links.values[block.span] = self._factor * scores.astype(float) + block.offsets[:, None]
        if not self._is_product:
            np.minimum(links.values, 0, out=links.values)
        return links

    def above(self, part: Part, others: Part, bars: Floats) -> Pairs:
        return self._settled(part, others, bars, False, 1.0)

    def records(self, part: Part, others: Part, is_thorough: bool) -> Pairs:
        bars = np.full(len(part.rows), -np.inf)
        return self._settled(part, others, bars, True, 1.0 if is_thorough else _LIKELY_SHARE)

    def sums(self, part: Part, shares: Matrix) -> Matrix:
        part = self._in_place(part)
        origin = self._origin(part)
        sums = shares.astype(np.float32) @ self._moved(part, origin)[0]
        return self._spread * sums.astype(float) + shares.sum(axis=1)[:, None] * origin

    def _settled(self, part: Part, others: Part, bars: Floats, rises: bool, doubt: float) -> Pairs:
        part, others, found = self._in_place(part), self._in_place(others), []
        room = min(len(part.rows), _ROWS_PER_BLOCK) * len(others.rows)
        out = Pairs(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
        points = self._exact(others)
        for span, scores, offsets, errors in self._screened(part, others):
            own, lifts = self._exact(part.cut(span)), offsets + doubt * self._factor * errors
            limits = self._factor, lifts, bars[span], rises
            count = _settle(scores, *limits, own, points, self._is_product, *out)
            rows, places, closeness = (each[:count].copy() for each in out)
            found.append(Pairs(span.start + rows, places, closeness))
        return Pairs.joined(found)

    def _screened(self, part: Part, others: Part) -> Iterator[Block]:
        part = self._in_place(part)
        origin = self._origin(part)
        theirs, squares, leans = self._moved(self._in_place(others), origin)
        size, longest = len(theirs), float(np.sqrt(squares.max()))
        bias = np.full(-(-size // narrow.PANEL) * narrow.PANEL, -np.inf, np.float32)
        bias[:size] = leans if self._is_product else -squares / 2
        if self.in_bytes:
            rounded = narrow.rounded(theirs, squares, narrow.PANEL)
            panels, worst = narrow.as_panels(rounded), float(rounded.errors.max())
        else:
            columns = np.zeros((theirs.shape[1], len(bias)), np.float32)
            columns[:, :size] = theirs.T
        reach = float(np.sqrt(origin @ origin)) / self._spread if self._is_product else 0.0
        for span in spans(len(part.rows), _ROWS_PER_BLOCK):
            ours, squares, leans = self._moved(part.cut(span), origin)
            lengths = np.sqrt(squares, dtype=float)
            errors = 2e-7 * (len(origin) + 8) * (lengths + longest) * (lengths + longest + reach)
            if self.in_bytes:
                rounded = narrow.rounded(ours, squares)
                scores = narrow.byte_products(rounded, panels, bias)[: len(ours)]
                errors += rounded.errors[: len(ours)] * (longest + worst) + lengths * worst
            else:
                scores = ours @ columns
                scores += bias
            offsets = reach**2 + leans.astype(float) if self._is_product else -squares / 2
            yield Block(span, scores, self._factor * offsets.astype(float), errors)

    def _in_place(self, part: Part) -> Part:
        """Return the part in a table that compiled code reads."""
        table, rows, are_points = part = part.read()
        if self.similarity.prepares and not are_points:
            return Part(self.points(part), np.arange(len(rows)), True)
        if table.dtype.char in _READ_IN_PLACE and table.flags.c_contiguous:
            return part
        dtype = np.promote_types(table.dtype, np.float32)
        return Part(np.ascontiguousarray(table[rows], dtype), np.arange(len(rows)), are_points)

    def _origin(self, part: Part) -> Floats:
        """A median, so that a stray row does not move it."""
        some = self._exact(part.cut(slice(None, None, -(-len(part.rows) // _ORIGIN_ROWS))))
        some.sort(axis=0)
        return some[len(some) // 4 : len(some) - len(some) // 4].mean(axis=0)

    def _exact(self, part: Part) -> Floats:
        points = np.empty((len(part.rows), part.table.shape[1]))
        _gather(narrow_view(part.table), read_only(part.rows), self._normalises(part), points)
        return points

    def _moved(self, part: Part, origin: Floats) -> tuple[Singles, Singles, Singles]:
        """Return the points from the origin, their squared lengths and their products with it."""
        count, scale = len(part.rows), 1 / self._spread
        moved, (squares, leans) = (
            np.empty((count, len(origin)), np.float32),
            np.empty((2, count), np.float32),
        )
        table, rows = narrow_view(part.table), read_only(part.rows)
        _move(table, rows, self._normalises(part), scale, scale * origin, moved, squares, leans)
        return moved, squares, leans

    def _normalises(self, part: Part) -> bool:
        return self._is_product and self.similarity.is_normalised and not part.are_points


def comparer_for(similarity: Similarity, sample: Floats, longest: float) -> Comparer:
    """Choose the narrowest arithmetic that will do, from dense points and the longest of all.

    It follows the values and not their dtype, so that equal values give equal picks.
    """
    gaps = squared_norms(sample - np.roll(sample, 1, axis=0))
    square = float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0
    is_narrow = similarity.is_product or similarity.profile is not None
    least = _LEAST_CONTRAST if similarity.is_product else _LEAST_CONTRAST**3
    if not is_narrow or square <= (least * longest) ** 2:
        return Comparer(similarity)

    def resolves(error: float) -> bool:
        blurred = similarity.from_closeness(np.array([-error * square]))
        return similarity.is_product or bool(blurred[0] > 0.9)

    suits_bytes = MULTIPLIES_BYTES and _FEWEST_BYTE_COLUMNS <= len(sample.T) <= narrow.MOST_COLUMNS
    if not resolves(_FLOAT32_ERROR):
        return Comparer(similarity)
    return Screen(similarity, square**0.5, suits_bytes and resolves(_BYTE_ERROR))


@jit_in_place
def _gather(table: Any, rows: Any, normalises: bool, points: Floats) -> None:
    for place in range(len(rows)):
        row, square = table[rows[place]], 0.0
        for column in range(len(row) if normalises else 0):
            square += widen(row[column]) * widen(row[column])
        factor = 1 / np.sqrt(square) if square > 0 else 1.0
        for column in range(len(row)):
            points[place, column] = factor * widen(row[column])


@jit_in_place
def _move(
    table: Any,
    rows: Any,
    normalises: bool,
    scale: float,
    origin: Floats,
    moved: Singles,
    squares: Singles,
    leans: Singles,
) -> None:
    for place in range(len(rows)):
        row, square = table[rows[place]], 0.0
        for column in range(0, len(row), 64 // table.itemsize):
            prefetch(table, rows[min(place + 2, len(rows) - 1)], column)
        for column in range(len(row) if normalises else 0):
            square += widen(row[column]) * widen(row[column])
        factor, length, lean = scale / np.sqrt(square) if square > 0 else scale, 0.0, 0.0
        for column in range(len(row)):
            gap = factor * widen(row[column]) - origin[column]
            moved[place, column] = gap
            length += gap * gap
            lean += gap * origin[column]
        squares[place], leans[place] = length, lean


@jit_in_place
def _settle(
    scores: Singles,
    factor: float,
    lifts: Floats,
    bars: Floats,
    rises: bool,
    own: Floats,
    points: Floats,
    is_product: bool,
    rows: Any,
    places: Any,
    closeness: Floats,
) -> int:
    """Work out each pair whose score leaves it a chance, and list those that do pass the bar."""
    count = 0
    for row in range(len(own)):
        bar = bars[row]
        least = np.float32((bar - lifts[row]) / factor)
        for first in range(0, scores.shape[1], _CHUNK):
            chunk, has_chance = scores[row, first:], False
            for offset in range(_CHUNK):
                has_chance |= chunk[offset] > least
            for offset in range(_CHUNK if has_chance else 0):
                if chunk[offset] > least:
                    point, exact = points[first + offset], 0.0
                    for column in range(len(point) if is_product else 0):
                        exact += own[row, column] * point[column]
                    for column in range(0 if is_product else len(point)):
                        gap = own[row, column] - point[column]
                        exact -= gap * gap
                    rows[count], places[count], closeness[count] = row, first + offset, exact
                    count += exact > bar
                    if rises and exact > bar:
                        bar, least = exact, np.float32((exact - lifts[row]) / factor)
    return count
