"""Compare rows that are mostly 0, at a cost that follows the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import Floats, Indices, read_only
from submodular.core.kernels.tanimoto import BitTanimoto
from submodular.core.native.compiling import jit_in_place
from submodular.facility.comparing import Comparer, Part, spans

Compressed = tuple[NDArray[Any], ...]  # a sparse array's `indptr`, `indices` and `data`

_MOST_SHARES = 2**25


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


class SharedCounts(Comparer):
    """Tanimoto's similarity of fingerprints, as a sparse product.

    A table says what each count in each column shares with the others. A row adds up its lines.
    """

    def _blocks(self, part: Part, others: Part) -> Iterator[tuple[slice, Floats]]:
        from scipy.sparse import csr_array

        ours, theirs = self._counts(part), self._counts(others)
        tops, width = ours.max(axis=0, initial=0), ours.shape[1]
        lines = tops.sum(dtype=np.float64)
        # Large counts make lines that no row uses.
        most_lines = max(width, min(_MOST_SHARES / len(theirs), ours.size / 4))
        if not _are_whole(ours) or lines > most_lines:
            yield from super()._blocks(part, others)
            return
        kind = np.min_scalar_type(int(lines)) if _are_whole(theirs) else np.dtype(np.float64)
        table, tops = np.minimum(theirs, tops).T.astype(kind, order="C"), tops.astype(np.int64)
        before = tops.cumsum() - tops - 1  # A count's line is so far after this.
        levels = (np.arange(tops.sum()) - before.repeat(tops)).astype(kind)
        table = np.minimum(table.repeat(tops, axis=0), levels[:, None])
        totals = theirs.sum(axis=1, dtype=np.float64)
        for span in spans(len(ours), max(64, self.pairs_per_block // len(theirs))):
            places = np.flatnonzero((block := ours[span]).astype(np.bool_, copy=False))
            starts = places.searchsorted(np.arange(len(block) + 1) * width)
            used = before[places % width] + block.take(places).astype(np.int64)
            rows = csr_array((np.ones(len(used), kind), used, starts), (len(block), len(table)))
            shared, either = rows @ table, np.maximum(rows @ levels, 1)[:, None] + totals
            either -= shared
            yield span, np.divide(shared, either, out=either)

    def _counts(self, part: Part) -> NDArray[Any]:
        table, rows, are_points = part.read()
        if are_points or not isinstance(self.similarity, BitTanimoto):
            return table[rows]
        return np.unpackbits(self.similarity.prepare(table[rows]), axis=1).view(np.bool_)


def _are_whole(counts: NDArray[Any]) -> bool:
    return counts.dtype.kind != "f" or bool((counts == counts.round()).all())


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
