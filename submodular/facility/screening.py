"""Compare rows in narrow arithmetic, and settle in float64 what has to be exact.

Both sides are first moved to an origin among the rows at hand. Errors then follow the spread of
those rows, and not their distance from 0.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import Floats, Indices, read_only
from submodular.core.kernels.blocks import Matrix, squared_norms
from submodular.core.kernels.rows import narrow_view
from submodular.core.kernels.similarities import Similarity
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.panels import (
    MOST_COLUMNS,
    PANEL,
    Packed,
    Singles,
    Words,
    fill_scores,
    in_panels,
    packed,
    packed_on_arrays,
    scores_on_arrays,
)
from submodular.core.native.processor import MULTIPLIES_BYTES, READS_FLOAT16
from submodular.core.native.ranking import Scratch, keep_best, reaching, scratch_for
from submodular.core.native.simd import lowest_bit, prefetch, widen
from submodular.facility.comparing import Comparer, Links, Pairs, Part, best_on_arrays, spans

Operands = tuple[Words, Floats, Words, Singles, Singles]  # as `fill_scores` takes them
Points = tuple[NDArray[Any], Indices, Floats]  # a table, some of its rows, and their factors

_FEWEST_BYTE_COLUMNS = 32
# A few times the usual error in a squared distance, as a share of the rows' squared spread.
_BYTE_ERROR, _FLOAT32_ERROR = 1e-2, 1e-5
# float32 tells rows apart whose spread is at least this share of the longest one's length.
_LEAST_CONTRAST = 1e-3
# The usual error of bytes is a thirtieth of its bound.
_LIKELY_SHARE = 0.05
_ORIGIN_ROWS, _PAIRS_AT_ONCE = 8, 2**16
_READ_IN_PLACE = "fde" if READS_FLOAT16 else "fd"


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
        ours, theirs, bias, offsets, _ = self._sides(self._in_place(part), self._in_place(others))
        places = np.full((len(part.rows), count), -1, np.int32)
        scores = np.empty(places.shape, np.float32)
        if self.compiles:
            operands = _operands(ours, theirs, bias)
            _keep_closest(operands, self.in_bytes, scratch_for(operands[-1], count), places, scores)
        else:
            for span in spans(len(places), 16 + self.pairs_per_block // len(bias)):
                some = Packed._make(each[span] for each in ours)
                block = scores_on_arrays(some, theirs, bias, self.in_bytes)
                places[span], scores[span] = best_on_arrays(block, count)
        values = scores + offsets[:, None]
        values *= self._factor
        return Links(places, values if self._is_product else np.minimum(values, 0, out=values))

    def above(self, part: Part, others: Part, bars: Floats, firsts: Indices | None = None) -> Pairs:
        if not self.compiles:
            return super().above(part, others, bars, firsts)
        return self._settled(part, others, bars, firsts, False, 1.0)

    def records(self, part: Part, others: Part, is_thorough: bool) -> Pairs:
        if not self.compiles:
            return super().records(part, others, is_thorough)
        bars = np.full(len(part.rows), -np.inf)
        return self._settled(part, others, bars, None, True, 1.0 if is_thorough else _LIKELY_SHARE)

    def sums(self, part: Part, shares: Matrix) -> Matrix:
        origin = self._origin(part := self._in_place(part))
        totals = np.add.reduceat(shares.data, shares.indptr[:-1], dtype=np.float64)
        return self._spread * (shares @ self._gaps(part, origin) + totals[:, None] * origin)

    def projected(self, part: Part, directions: Floats) -> Floats:
        words = self._packed(self._in_place(part), self._centre).words
        # BLAS would share out a larger product, among threads that compete with ours.
        pieces = words.view(np.float32).reshape(-1, 8, words.shape[1]) @ directions.astype("f")
        gaps = pieces.reshape(len(words), -1)[: len(part.rows)]
        return self._spread * (gaps + self._centre @ directions)

    def _settled(
        self,
        part: Part,
        others: Part,
        bars: Floats,
        firsts: Indices | None,
        rises: bool,
        doubt: float,
    ) -> Pairs:
        part, others, size = self._in_place(part), self._in_place(others), len(part.rows)
        ours, theirs, bias, offsets, reach = self._sides(part, others)
        operands = _operands(ours, theirs, bias)
        lengths, longest = np.sqrt(ours.squares), math.sqrt(theirs.squares.max())
        errors = (
            1e-7 * (part.table.shape[1] + 8) * (lengths + longest) * (lengths + longest + reach)
        )
        worst = theirs.errors.max()
        errors += 1e-14 * reach**2 + ours.errors * (longest + worst) + lengths * worst
        firsts = np.zeros(size, np.int64) if firsts is None else firsts
        limits = self._factor, offsets + doubt * errors, bars, firsts, rises
        points = (part.table, part.rows, ours.factors), (others.table, others.rows, theirs.factors)
        top, found, room = 0, [], _PAIRS_AT_ONCE + operands[-1].size
        rest: Any = *limits, *points, np.empty(part.table.shape[1]), self._is_product
        out = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        while top < size:
            top, count = _settle(operands, self.in_bytes, top, out, *rest)
            found.append(Pairs._make(each[:count].copy() for each in out))
        return Pairs.joined(found)

    def _sides(self, part: Part, others: Part) -> tuple[Packed, Packed, Singles, Floats, float]:
        """Closeness is `_factor` times the sum of a product, a bias and its row's offset."""
        origin = self._origin(part)
        theirs = self._packed(others, origin, self.in_bytes, True)
        ours = self._packed(part, origin, self.in_bytes)
        reach = math.sqrt(origin @ origin) if self._is_product else 0.0
        # The two engines' sums differ in their last bits, which float32 drops.
        bias, offsets = (
            (side.leans if self._is_product else -0.5 * side.squares).astype(np.float32)
            for side in (theirs, ours)
        )
        return ours, theirs, bias, reach**2 + offsets.astype(np.float64), reach

    def _in_place(self, part: Part) -> Part:
        """Return the part in a table that compiled code reads."""
        table, rows, are_points = part = part.read()
        if self.similarity.prepares and not are_points:
            table, rows, are_points = self.points(part), np.arange(len(rows)), True
        elif table.dtype.char not in _READ_IN_PLACE or not table.flags.c_contiguous:
            table = table[rows].astype(np.promote_types(table.dtype, "f"))
            rows = np.arange(len(rows))
        return Part(narrow_view(table) if self.compiles else table, read_only(rows), are_points)

    def _origin(self, part: Part) -> Floats:
        """Return a middle of some rows, in units of the spread. A stray row must not move it."""
        some = read_only(part.rows[:: 1 + len(part.rows) // _ORIGIN_ROWS])
        gaps = self._gaps(part._replace(rows=some), self._centre)
        if not self.takes_float32:
            gaps = np.sort(gaps, axis=0)[len(gaps) // 4 : len(gaps) - len(gaps) // 4]
        return self._centre + gaps.sum(axis=0) / len(gaps)

    def _gaps(self, part: Part, origin: Floats) -> Singles:
        return self._packed(part, origin).words[: len(part.rows)].view(np.float32)

    def _packed(self, part: Part, origin: Floats, *form: bool) -> Packed:
        normalises = self.takes_float32 and not part.are_points
        terms = normalises, 1 / self._spread, origin
        if self.compiles:
            return packed(part.table, part.rows, *terms, *form)
        return packed_on_arrays(part.table[part.rows], *terms, *form[:1])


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

    suits_bytes = MULTIPLIES_BYTES and _FEWEST_BYTE_COLUMNS <= len(sample.T) <= MOST_COLUMNS
    if not resolves(_FLOAT32_ERROR):
        return Comparer(similarity)
    spread = 2.0 ** round(math.log2(square) / 2)  # Dividing by it rounds nothing.
    return Screen(similarity, sample[0], spread, suits_bytes and resolves(_BYTE_ERROR))


def _operands(ours: Packed, theirs: Packed, bias: Singles) -> Operands:
    scores = np.empty((PANEL, len(theirs.words)), np.float32)
    return ours.words, ours.scales, *in_panels(theirs, bias), scores


@jit_in_place
def _keep_closest(
    operands: Operands, in_bytes: bool, scratch: Scratch, places: NDArray[np.int32], values: Singles
) -> None:
    for row in range(len(places)):
        if row % PANEL == 0:
            fill_scores(operands, in_bytes, row, 0)
        keep_best(operands[4][row % PANEL], scratch, places[row], values[row])


@jit_in_place
def _settle(
    operands: Operands,
    in_bytes: bool,
    top: int,
    out: tuple[NDArray[np.int32], NDArray[np.int32], Floats],
    factor: float,
    lifts: Floats,
    bars: Floats,
    firsts: Indices,
    rises: bool,
    ours: Points,
    theirs: Points,
    own: Floats,
    is_product: bool,
) -> tuple[int, np.int64]:
    """Work out each pair whose score leaves it a chance, and list those that do pass the bar.

    It goes from row `top` while there is room, and returns the next row and the number of pairs.
    """
    (own_table, own_rows, own_factors), (table, others, factors) = ours, theirs
    scores, (rows, places, closeness), count = operands[4], out, np.int64(0)
    for row in range(top, len(own_rows)):
        if row % PANEL == 0:
            if count > _PAIRS_AT_ONCE:
                return row, count
            fill_scores(operands, in_bytes, row, firsts[row] // PANEL)
        bar, line, is_read = bars[row], scores[row % PANEL], False
        least, coming = np.float32(bar / factor - lifts[row]), own_rows[row + 1 - len(own_rows)]
        for column in range(0, len(own) * rises, 64 // own_table.itemsize):
            prefetch(own_table, coming, column)
        for first in range(firsts[row] // PANEL * PANEL, len(line), PANEL):
            mask = reaching(line, first, least)
            while mask:
                place, mask = first + lowest_bit(mask), mask & mask - 1
                if (line[place] > least) & (place >= firsts[row]):
                    for column in range(0 if is_read else len(own)):
                        own[column] = own_factors[row] * widen(own_table[own_rows[row], column])
                    other, exact, is_read = others[place], 0.0, True
                    for column in range(len(own) * is_product):
                        exact += own[column] * widen(table[other, column])
                    for column in range(0 if is_product else len(own)):
                        gap = own[column] - widen(table[other, column])
                        exact -= gap * gap
                    exact *= factors[place]
                    rows[count], places[count], closeness[count] = row, place, exact
                    count += exact > bar
                    if rises & (exact > bar):
                        bar, least = exact, np.float32(exact / factor - lifts[row])
    return len(own_rows), count
