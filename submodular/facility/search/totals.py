"""What is reported about the picks, from passes over all the rows."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.entries import Entries
from submodular.core.kernels.pairs import pair_buffer
from submodular.core.native.compiling import jit, jit_in_place
from submodular.core.native.masks import MASK_WIDTH, collect_above, exceeding, lowest_bit
from submodular.facility.search.space import LANES, Indices, Space


class Totals(NamedTuple):
    """The true worth of some picks, in the kernel's own units."""

    picks: Indices
    gains: NDArray[np.float64]  # (picks,)
    covered: NDArray[np.float64]  # (n,), by the given items and the picks

    @property
    def value(self) -> float:
        return float(self.gains.sum())


@singledispatch
def true_totals(space: Space, given: Indices, picks: Indices) -> Totals:
    """Add up every row's gains, in one pass."""
    items, rows = np.append(given, picks), np.arange(space.n)
    entries_for = space.data.entries_with(items)
    gains, covered = np.zeros((LANES, len(items))), np.zeros(space.n)
    margin = 2 * space.rounding if space.in_integers else 0.0
    least = space.least_closeness - margin
    space.sweep(
        rows,
        space.points(items),
        lambda lane, span, scores: _add_gains(
            *entries_for(rows[span]), scores, least, margin, gains[lane], covered[span]
        ),
        rank_only=True,
    )
    return Totals(picks, gains.sum(axis=0)[len(given) :], covered)


def most_similar(space: Space, items: Indices) -> Indices:
    """Return the place of each row's most similar item; of equal ones, the first."""
    rows, owners = np.arange(space.n), np.empty(space.n, np.int64)
    entries_for = space.data.entries_with(items)

    def visit(lane: int, span: slice, scores: NDArray[np.float64]) -> None:
        _first_best(scores, len(items), owners[span])
        if space.dtype == np.float32:
            _settle_ties(*entries_for(rows[span]), scores, 2 * space.rounding, owners[span])

    space.sweep(rows, space.points(items), visit, rank_only=True)
    return owners


@jit_in_place
def _first_best(scores: Any, points: int, owners: Any) -> None:
    """NumPy's argmax would first copy the scores, to drop their padding."""
    for row in range(len(owners)):
        line, best = scores[row], 0
        for first in range(0, points, MASK_WIDTH):
            mask = exceeding(line, first, points, line[best])
            while mask:
                place = first + lowest_bit(mask)
                mask &= mask - 1
                best = place if line[place] > line[best] else best
        owners[row] = best


@jit
def _settle_ties(
    entries: Entries, rows: Any, items: Any, scores: Any, margin: float, owners: Any
) -> None:
    """Let the kernel decide among the items whose scores are within the margin of the best."""
    places, exact = np.empty(len(items), np.int64), pair_buffer(len(items), 1)
    for position in range(len(rows)):
        line = scores[position]
        count = collect_above(line, len(items), line[owners[position]] - margin, places)
        if count > 1:
            entries.fill_block(rows[position : position + 1], items[places[:count]], exact)
            owners[position] = places[exact[:count, 0].argmax()]


@jit
def _add_gains(
    entries: Entries,
    rows: Any,
    items: Any,
    scores: Any,
    least: float,
    margin: float,
    gains: Any,
    covered: Any,
) -> None:
    """The scores only say where a row's best similarity may rise. The kernel says by how much."""
    rises, exact = np.empty(len(items), np.int64), pair_buffer(len(items), 1)
    risers = np.empty(len(items), np.int64)
    for position in range(len(rows)):
        line, bar, count = scores[position], least, 0
        for first in range(0, len(items), MASK_WIDTH):
            mask = exceeding(line, first, len(items), bar)
            while mask:
                place = first + lowest_bit(mask)
                mask &= mask - 1
                if line[place] > bar:
                    bar = max(bar, line[place] - margin)
                    rises[count], risers[count] = place, items[place]
                    count += 1
        entries.fill_block(rows[position : position + 1], risers[:count], exact)
        best = 0.0
        for rise in range(count):
            gains[rises[rise]] += max(exact[rise, 0] - best, 0.0)
            best = max(best, exact[rise, 0])
        covered[position] = best
