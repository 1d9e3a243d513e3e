"""Who is near whom: what the search keeps from each sweep.

`cuda.passes` has the GPU's version of each function that is marked `singledispatch`.
"""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance
from submodular.core.native.compiling import jit, jit_in_place, jitable_in_place
from submodular.core.native.masks import MASK_WIDTH, collect_above, exceeding, lowest_bit
from submodular.facility.search.space import LANES, Indices, Space

Links = tuple[NDArray[np.int32], NDArray[np.float64]]

_BISECTIONS = 12


@singledispatch
def closest_points(space: Space, rows: Indices, points: Any, count: int) -> Links:
    """Return each row's `count` closest points, best first, and their closeness.

    Places that no point with a similarity above 0 takes hold point 0 and the least closeness.
    """
    return _links(space, rows, points, count, np.full(len(rows), space.least_closeness), _keep_best)


@singledispatch
def points_above(space: Space, rows: Indices, points: Any, count: int, bars: Any) -> Links:
    """Return up to `count` of the points that are closer than each row's bar, in any order.

    Where there are more, the closest are kept. Other places are as in `closest_points`.
    """
    return _links(space, rows, points, count, bars, _keep_above)


def nearest_points(space: Space, rows: Indices, points: Any, count: int, floors: Any) -> Links:
    """Like `closest_points`, but with similarities, which are raised to each row's floor."""
    found, closeness = closest_points(space, rows, points, count)
    return found, np.maximum(space.similarities(closeness), floors[:, None], out=closeness)


def covered_by(space: Space, rows: Indices, items: Indices) -> NDArray[np.float64]:
    """Return each row's similarity to the nearest of `items`, or 0 if that is higher."""
    if not len(items):
        return np.zeros(len(rows))
    return space.similarities(closest_points(space, rows, space.points(items), 1)[1]).ravel()


@singledispatch
def nearest_substitutes(
    space: Space, rows: Indices, centres: Any, picks: Indices, allowance: Allowance, count: int
) -> Indices:
    """Return the `count` rows nearest each centre, among those that could replace its pick."""
    found = np.full((LANES, len(picks), count), -1, np.int64)
    similarities = np.full(found.shape, space.least_closeness)
    bars = np.full((LANES, len(picks)), space.least_closeness)
    space.sweep(
        rows,
        centres,
        lambda lane, span, scores: _keep_by_point(
            scores, rows[span], picks, allowance, found[lane], similarities[lane], bars[lane]
        ),
        rank_only=True,
    )
    order = np.argsort(-np.hstack(list(similarities)), axis=1, kind="stable")[:, :count]
    best = np.take_along_axis(np.hstack(list(found)), order, axis=1)
    return np.unique(best[best >= 0])


def _links(space: Space, rows: Indices, points: Any, count: int, bars: Any, keep: Any) -> Links:
    found = np.zeros((len(rows), count), np.int32)
    closeness = np.full(found.shape, space.least_closeness)

    def visit(lane: int, span: slice, scores: NDArray[np.float64]) -> None:
        keep(scores, points.shape[0], bars[span], found[span], closeness[span])

    space.sweep(rows, points, visit, rank_only=True)
    return found, closeness


@jit_in_place
def _keep_best(scores: Any, points: int, bars: Any, found: Any, closeness: Any) -> None:
    for row in range(len(found)):
        line, ids, kept, bar = scores[row], found[row], closeness[row], bars[row]
        for first in range(0, points, MASK_WIDTH):
            mask = exceeding(line, first, points, bar)
            while mask:
                point = first + lowest_bit(mask)
                mask &= mask - 1
                if line[point] > bar:
                    bar = _insert(ids, kept, point, line[point])


@jit
def _keep_above(scores: Any, points: int, bars: Any, found: Any, closeness: Any) -> None:
    room, ids, values = found.shape[1], np.empty(points, np.int32), np.empty(points)
    for row in range(len(found)):
        count = collect_above(scores[row], points, bars[row], ids)
        for place in range(count):
            values[place] = scores[row, ids[place]]
        if count > room:
            count = _thin_out(ids, values, count, room)
        for place in range(count):
            if count <= room:
                found[row, place], closeness[row, place] = ids[place], values[place]
            elif values[place] > closeness[row, -1]:
                _insert(found[row], closeness[row], ids[place], values[place])


@jitable_in_place
def _thin_out(ids: Any, values: Any, count: int, room: int) -> int:
    """Move about `room` of the highest entries to the front; more if they nearly tie."""
    low, high = values[0], values[0]
    for place in range(count):
        low, high = min(low, values[place]), max(high, values[place])
    for _ in range(_BISECTIONS):
        middle, passing = (low + high) / 2, 0
        for place in range(count):
            passing += values[place] >= middle
        low, high = (middle, high) if passing >= room - room // 8 else (low, middle)
        if room - room // 8 <= passing <= room:
            break
    kept = 0
    for place in range(count):
        ids[kept], values[kept] = ids[place], values[place]
        kept += values[place] >= low
    return kept


@jit_in_place
def _keep_by_point(
    scores: Any,
    rows: Any,
    picks: Any,
    allowance: Allowance,
    found: Any,
    similarities: Any,
    bars: Any,
) -> None:
    for position, row in enumerate(rows):
        line = scores[position]
        for point in range(len(picks)):
            if line[point] > bars[point] and allowance.allows_instead(row, picks[point]):
                bars[point] = _insert(found[point], similarities[point], row, line[point])


@jitable_in_place
def _insert(ids: Any, values: Any, new_id: int, value: float) -> float:
    """Put an entry into a list in falling order, and return the list's new last value."""
    place = len(values) - 1
    while place and values[place - 1] < value:
        ids[place], values[place] = ids[place - 1], values[place - 1]
        place -= 1
    ids[place], values[place] = new_id, value
    return values[-1]
