"""Compare rows that are mostly 0, at a cost that follows the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import Floats, Indices, read_only
from submodular.core.native.compiling import jit_in_place
from submodular.facility.comparing import Comparer, Part, spans

Compressed = tuple[NDArray[Any], ...]  # a sparse array's `indptr`, `indices` and `data`


class SparseProducts(Comparer):
    """The others are listed by column, so only pairs that share a column cost a product."""

    def _best(self, scores: Floats, count: int) -> tuple[NDArray[np.int32], NDArray[np.floating]]:
        if self.similarity.is_normalised:  # The engines' last bits differ, and must break no tie.
            scores[:] = scores.astype(np.float32)
        return super()._best(scores, count)

    def _blocks(self, part: Part, others: Part) -> Iterator[tuple[slice, Floats]]:
        if not self.compiles:
            yield from super()._blocks(part, others)
            return
        if not part.are_points:
            part = Part(self.points(part), np.arange(len(part.rows)), True)
        ours, rows = part.table, read_only(part.rows)
        sides = [
            tuple(map(read_only, (M.indptr, M.indices, M.data)))
            for M in (ours, self.points(others).tocsc())
        ]
        for span in spans(len(rows), 1 + self.pairs_per_block // len(others.rows)):
            scores = np.zeros((span.stop - span.start, len(others.rows)))
            _add_products(sides[0], rows[span], sides[1], scores)
            yield span, scores


class SharedBits(Comparer):
    """Tanimoto's similarity of fingerprints, from the others' columns at each row's set bits."""

    def _blocks(self, part: Part, others: Part) -> Iterator[tuple[slice, Floats]]:
        from scipy.sparse import csr_array

        if part.are_points:
            yield from super()._blocks(part, others)
            return
        ours = self._bits(part)
        theirs = self.points(others) if others.are_points else self._bits(others)
        width = ours.shape[1]
        by_column = theirs.T.astype(np.result_type(theirs, np.min_scalar_type(width)), order="C")
        totals = theirs.sum(axis=1, dtype=np.float64)
        for span in spans(len(ours), max(64, self.pairs_per_block // len(theirs))):
            places = np.flatnonzero(ours[span])
            starts = places.searchsorted(np.arange(span.stop - span.start + 1) * width)
            bits = np.ones(len(places), by_column.dtype), places % width, starts
            shared = csr_array(bits, (len(starts) - 1, width)) @ by_column
            either = np.maximum(np.diff(starts), 1)[:, None] + totals
            either -= shared
            yield span, np.divide(shared, either, out=either)

    def _bits(self, part: Part) -> NDArray[np.bool_]:
        table, rows, _ = part.read()
        return np.unpackbits(self.similarity.prepare(table[rows]), axis=1).view(np.bool_)


@jit_in_place
def _add_products(ours: Compressed, rows: Indices, theirs: Compressed, out: Floats) -> None:
    """Multiply some rows of a CSR array by the rows of a CSC array."""
    (row_start, columns, values), (column_start, places, their_values) = ours, theirs
    for place, row in enumerate(rows):
        line = out[place]
        for entry in range(row_start[row], row_start[row + 1]):
            value, column = values[entry], columns[entry]
            for at in range(np.uint64(column_start[column]), np.uint64(column_start[column + 1])):
                line[np.uint64(places[at])] += value * their_values[at]
