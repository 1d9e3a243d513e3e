"""Compare dense rows in narrow arithmetic, and settle in float64 what has to be exact.

Both sides are first moved to an origin among the rows at hand. Errors then follow the spread of
those rows, and not their distance from 0.
"""

import math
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
from submodular.core.native.ranking import LANES, best_in_rows, reaching
from submodular.core.native.simd import lowest_bit, prefetch, widen
from submodular.facility.comparing import Comparer, Floats, Links, Pairs, Part, spans, thin_product

Singles = NDArray[np.float32]

_FEWEST_BYTE_COLUMNS = 32
# A few times the usual error in a squared distance, as a share of the rows' squared spread.
_BYTE_ERROR, _FLOAT32_ERROR = 1e-2, 1e-5
# float32 tells rows apart whose spread is at least this share of the longest one's length.
_LEAST_CONTRAST = 1e-3
# The usual error of bytes is a thirtieth of its bound.
_LIKELY_SHARE = 0.1
_ORIGIN_ROWS, _ROWS_PER_BLOCK = 8, 400
_READ_IN_PLACE = "fde" if READS_FLOAT16 else "fd"


class Moved(NamedTuple):
    """Points as seen from an origin, in units of the spread."""

    gaps: Singles
    squares: Singles
    leans: Singles  # each gap's product with the origin
    factors: Floats  # what turns each stored row into its point


class Block(NamedTuple):
    """Closeness is `factor * (scores + offsets)`, to within `factor * errors`."""

    span: slice
    scores: Singles  # with more columns as padding, which hold −inf
    offsets: Floats
    errors: Floats  # empty unless asked for
    factors: tuple[Floats, Floats]  # those of the rows and of the others


class Screen(Comparer):
    """`closest` has the errors of its arithmetic. `above` and `records` are exact."""

    def __init__(
        self, similarity: Similarity, centre: Floats, spread: float, in_bytes: bool
    ) -> None:
        super().__init__(similarity)
        self.in_bytes, self._spread, self._is_product = in_bytes, spread, similarity.is_product
        self._centre = centre / spread
        self.takes_float32 = similarity.is_product and similarity.is_normalised
        self._factor = spread**2 * (1 if self._is_product else 2)

    def closest(self, part: Part, others: Part, count: int) -> Links:
        shape = len(part.rows), count
        links = Links(np.empty(shape, np.int32), np.empty(shape))
        for block in self._screened(self._in_place(part), self._in_place(others), False):
            links.places[block.span], scores = best_in_rows(block.scores, count)
            np.add(scores, block.offsets[:, None], out=links.values[block.span])
        np.multiply(links.values, self._factor, out=links.values)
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
        return self._spread * (sums + shares.sum(axis=1)[:, None] * origin)

    def projected(self, part: Part, directions: Floats) -> Floats:
        gaps = self._moved(self._in_place(part), self._centre).gaps
        return self._spread * (
            thin_product(gaps, directions.astype("f")) + self._centre @ directions
        )

    def _settled(self, part: Part, others: Part, bars: Floats, rises: bool, doubt: float) -> Pairs:
        part, others, found = self._in_place(part), self._in_place(others), []
        room = min(len(part.rows), _ROWS_PER_BLOCK) * len(others.rows)
        out = Pairs(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
        scratch = np.empty(part.table.shape[1])
        for span, scores, offsets, errors, factors in self._screened(part, others, True):
            limits: Any = self._factor, offsets + doubt * errors, bars[span], rises
            points = part.table, part.rows[span], others.table, others.rows, *factors
            count = _settle(scores, *limits, *points, scratch, self._is_product, *out)  # type: ignore[call-arg]
            rows, places = span.start + out.rows[:count], out.places[:count].copy()
            found.append(Pairs(rows, places, out.closeness[:count].copy()))
        return Pairs.joined(found)

    def _screened(self, part: Part, others: Part, with_errors: bool) -> Iterator[Block]:
        origin = self._origin(part)
        theirs, size = self._moved(others, origin), len(others.rows)
        bias = np.full(-(-size // narrow.PANEL) * narrow.PANEL, -np.inf, np.float32)
        bias[:size] = theirs.leans if self._is_product else -0.5 * theirs.squares
        if self.in_bytes:
            panels = narrow.rounded(theirs.gaps, theirs.squares, in_panels=True)
        else:
            columns = np.zeros((len(origin), len(bias)), np.float32)
            columns[:, :size] = theirs.gaps.T
        reach, errors = math.sqrt(origin @ origin) if self._is_product else 0.0, np.empty(0)
        for span in spans(len(part.rows), _ROWS_PER_BLOCK):
            gaps, squares, leans, factors = self._moved(part.cut(span), origin)
            if self.in_bytes:
                rounded = narrow.rounded(gaps, squares)
                scores = narrow.byte_products(rounded, panels, bias)[: len(gaps)]
            else:
                scores = thin_product(gaps, columns)
                scores += bias
            if with_errors:
                lengths, longest = np.sqrt(squares, dtype=float), math.sqrt(theirs.squares.max())
                errors = (
                    1e-7 * (len(origin) + 8) * (lengths + longest) * (lengths + longest + reach)
                )
                errors += 1e-14 * reach**2
                if self.in_bytes:
                    worst = float(panels.errors.max())
                    errors += rounded.errors[: len(gaps)] * (longest + worst) + lengths * worst
            offsets = (
                np.float64(reach**2) + leans if self._is_product else np.float64(-0.5) * squares
            )
            yield Block(span, scores, offsets, errors, (factors, theirs.factors))

    def _in_place(self, part: Part) -> Part:
        """Return the part in a table that compiled code reads."""
        table, rows, are_points = part = part.read()
        if self.similarity.prepares and not are_points:
            table, rows, are_points = self.points(part), np.arange(len(rows)), True
        elif table.dtype.char not in _READ_IN_PLACE or not table.flags.c_contiguous:
            table, rows = (
                table[rows].astype(np.promote_types(table.dtype, "f")),
                np.arange(len(rows)),
            )
        return Part(narrow_view(table), read_only(rows), are_points)

    def _origin(self, part: Part) -> Floats:
        """Return a middle of some rows, in units of the spread. A stray row must not move it."""
        some = read_only(part.rows[:: 1 + len(part.rows) // _ORIGIN_ROWS])
        gaps = self._moved(part._replace(rows=some), self._centre).gaps
        if not (self._is_product and self.similarity.is_normalised):
            gaps = np.sort(gaps, axis=0)[len(gaps) // 4 : len(gaps) - len(gaps) // 4]
        return self._centre + gaps.sum(axis=0) / len(gaps)

    def _moved(self, part: Part, origin: Floats) -> Moved:
        count = len(part.rows)
        gaps, sums = np.empty((count, len(origin)), np.float32), np.empty((2, count), np.float32)
        moved = Moved(gaps, sums[0], sums[1], np.empty(count))
        _move(part.table, part.rows, self._normalises(part), 1 / self._spread, origin, *moved)
        return moved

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
    return Screen(similarity, sample[0], square**0.5, suits_bytes and resolves(_BYTE_ERROR))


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
    factors: Floats,
) -> None:
    for place in range(len(rows)):
        row, square = table[rows[place]], 0.0
        for column in range(0, len(row), 64 // table.itemsize):
            prefetch(table, rows[min(place + 2, len(rows) - 1)], column)
        for column in range(len(row) if normalises else 0):
            square += widen(row[column]) * widen(row[column])
        factors[place] = 1 / np.sqrt(square) if square > 0 else 1.0
        factor, length, lean = scale * factors[place], 0.0, 0.0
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
    own_table: Any,
    own_rows: Any,
    table: Any,
    others: Any,
    own_factors: Floats,
    factors: Floats,
    own: Floats,
    is_product: bool,
    rows: Any,
    places: Any,
    closeness: Floats,
) -> int:
    """Work out each pair whose score leaves it a chance, and list those that do pass the bar."""
    count = 0
    for row in range(len(own_rows)):
        bar, stored = bars[row], own_table[own_rows[row]]
        for column in range(len(own)):
            own[column] = own_factors[row] * widen(stored[column])
        least = np.float32(bar / factor - lifts[row])
        for first in range(0, scores.shape[1], LANES):
            mask = reaching(scores[row], first, least)
            while mask:
                place, mask = first + lowest_bit(mask), mask & mask - 1
                if scores[row, place] > least:
                    point, exact = table[others[place]], 0.0
                    for column in range(len(point) if is_product else 0):
                        exact += own[column] * widen(point[column])
                    for column in range(0 if is_product else len(point)):
                        gap = own[column] - widen(point[column])
                        exact -= gap * gap
                    exact *= factors[place]
                    rows[count], places[count], closeness[count] = row, place, exact
                    count += exact > bar
                    if rises and exact > bar:
                        bar, least = exact, np.float32(exact / factor - lifts[row])
    return count
