"""Compare some rows with some others, and keep only what a search needs.

*Points* are rows as a similarity compares them, such as unit vectors for the cosine. *Closeness*
rises with the similarity and never underflows. A `Comparer` holds no rows, so it can go to them.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import Floats, is_sparse, to_host
from submodular.core.kernels.blocks import Array, Indices, Matrix, array_module
from submodular.core.kernels.similarities import Similarity
from submodular.core.native.ranking import best_in_rows


class Part(NamedTuple):
    """Some rows of a table, which is a matrix or has a `take` method. Nothing is read yet."""

    table: Matrix
    rows: Indices
    are_points: bool = False

    def read(self) -> "Part":
        """Return the same rows in a table that is in memory."""
        if isinstance(self.table, np.ndarray) or is_sparse(self.table):
            return self
        return self._replace(table=self.table.take(self.rows), rows=np.arange(len(self.rows)))

    def cut(self, span: slice | Indices) -> "Part":
        return self._replace(rows=self.rows[span])


class Links(NamedTuple):
    """For each row, its closest others, best first."""

    places: NDArray[np.int32]  # (rows, count)
    values: NDArray[np.floating]  # (rows, count)


class Pairs(NamedTuple):
    """Pairs of a row and another, sorted by both, and their closeness in float64."""

    rows: NDArray[np.integer]
    places: NDArray[np.integer]
    closeness: Floats

    @classmethod
    def joined(cls, parts: "list[Pairs]") -> "Pairs":
        empty = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        fields = zip(empty, *parts, strict=True)
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, fields))


class Comparer:
    """It works in float64, on dense or sparse rows, on the host or on a GPU."""

    pairs_per_block = 2**17
    compiles = True
    takes_float32 = False  # Whether points lose nothing that matters when so rounded.

    def __init__(self, similarity: Similarity) -> None:
        self.similarity = similarity

    def on_arrays(self) -> "Comparer":
        """Return one that finds the same, and compiles nothing."""
        comparer = copy.copy(self)
        comparer.compiles = False
        return comparer

    def points(self, part: Part) -> Matrix:
        table, rows, are_points = part.read()
        return table[rows] if are_points else self.similarity.points(table[rows])

    def closest(self, part: Part, others: Part, count: int) -> Links:
        """Return each row's `count` closest others, and their closeness."""
        found = [self._best(scores, count) for _, scores in self._blocks(part, others)]
        return Links(*map(np.concatenate, zip(*found, strict=True)))

    def above(self, part: Part, others: Part, bars: Floats, firsts: Indices | None = None) -> Pairs:
        """Return all the pairs that are closer than their row's bar.

        With `firsts`, which must not fall, each row meets only the others from that place on.
        """
        found = []
        for span, scores in self._blocks(part, others):
            is_kept = scores > array_module(scores).asarray(bars[span, None])
            if firsts is not None:
                is_kept &= np.arange(len(others.rows)) >= firsts[span, None]
            found.append(kept_pairs(span, scores, is_kept))
        return Pairs.joined(found)

    def records(self, part: Part, others: Part, is_thorough: bool) -> Pairs:
        """Return the pairs that are closer than their row's pairs with all earlier others.

        Unless it `is_thorough`, a faster comparer may miss a pair that wins by very little.
        """
        return Pairs.joined(
            [
                kept_pairs(span, scores, _is_record(scores))
                for span, scores in self._blocks(part, others)
            ]
        )

    def sums(self, part: Part, shares: Matrix) -> Matrix:
        """Return a CSR array times the points, on the host."""
        return shares @ to_host(self.points(part))

    def projected(self, part: Part, directions: Floats) -> Matrix:
        """Return the points times a few columns."""
        return self.points(part) @ directions

    def _best(self, scores: Array, count: int) -> tuple[NDArray[np.int32], NDArray[np.floating]]:
        xp = array_module(scores)
        if xp is np:
            return (best_in_rows if self.compiles else best_on_arrays)(scores, count)
        places = scores.argmax(axis=1)[:, None] if count == 1 else xp.argsort(-scores, 1)[:, :count]
        return places.get().astype(np.int32), xp.take_along_axis(scores, places, 1).get()

    def _blocks(self, part: Part, others: Part) -> Iterator[tuple[slice, Array]]:
        left, right = self.points(part), self.points(others)
        for span in spans(len(part.rows), max(64, self.pairs_per_block // len(others.rows))):
            yield span, self.similarity.closeness(left[span], right)


def closeness_at(similarity: Similarity, values: Floats) -> Floats:
    """Return the greatest closenesses whose similarities are no greater than the values."""
    if similarity.profile is None:
        return values
    # A bisection on squared distances, which are in the order of their bits.
    low, high = np.zeros(len(values), np.int64), np.full(len(values), 1e300).view(np.int64)
    for _ in range(63):
        middle = low + (high - low) // 2
        is_far = similarity.from_closeness(-middle.view(np.float64)) <= values
        low, high = np.where(is_far, low, middle), np.where(is_far, middle, high)
    return -high.view(np.float64)


def spans(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def best_on_arrays(values: NDArray[np.floating], count: int) -> Links:
    """Like `best_in_rows`, with nothing to compile."""
    if count == 1:
        return Links(*best_in_rows(values, 1))
    is_kept = values >= np.partition(values, -count)[:, -count, None]
    if np.count_nonzero(is_kept) > count * len(values):
        tied = np.flatnonzero(np.count_nonzero(is_kept, axis=1) > count)
        is_kept[tied[:, None], (-values[tied]).argsort(kind="stable")[:, count:]] = False
    kept = np.flatnonzero(is_kept).reshape(-1, count)
    kept = np.take_along_axis(kept, (-values.take(kept)).argsort(kind="stable"), 1)
    return Links((kept % values.shape[1]).astype(np.int32), values.take(kept))


def _is_record(scores: Array) -> Array:
    xp = array_module(scores)
    if xp is np:
        best = np.maximum.accumulate(scores, axis=1)
    else:  # CuPy has no running maximum.
        best = scores.copy()
        for power in range(scores.shape[1].bit_length()):
            best[:, 2**power :] = xp.maximum(best[:, 2**power :], best[:, : -(2**power)])
    is_record = xp.ones(scores.shape, bool)
    is_record[:, 1:] = scores[:, 1:] > best[:, :-1]
    return is_record


def kept_pairs(span: slice, scores: Array, is_kept: Array) -> Pairs:
    kept = array_module(scores).flatnonzero(is_kept)
    rows, places = np.divmod(to_host(kept), scores.shape[1])
    return Pairs(span.start + rows, places, to_host(scores.ravel()[kept]))
