"""The compiled home for max-min on short rows, where a pick changes only its neighbourhood.

The rows are sorted into *buckets* of nearby points, and consecutive buckets form *districts*. Each
knows its bounding box and its best item, so a pick passes by those that it cannot bring closer.
"""

from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.grid import sort_into_buckets
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.scoring import DROPPED, STEPS_PER_NAT, Scoring, priority_from
from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.checks.arrays import read_only
from submodular.core.constraints import Allowance
from submodular.core.memory import require_memory
from submodular.core.native.compiling import inlined, jit_in_place, jitable_in_place

_DISTRICT = 32
_OUT = -1.0  # The residual of an item that is picked or barred.
# Compiled code returns after it has updated so many points, for Ctrl-C and the progress bar.
_POINTS_PER_CALL = 100_000_000


class Boxes(NamedTuple):
    """An entry for each bucket, or for each district."""

    low: Floats  # (d, boxes)
    high: Floats
    reach: Floats  # no residual inside is larger
    priority: Integers  # of the best item
    place: Integers  # where that item is
    gaps: Floats  # scratch


class Points(NamedTuple):
    """The items, in the order of their buckets."""

    items: Integers
    by_column: Floats  # (d, n), float32 if the rows are; arithmetic is in float64
    residual: Floats
    starts: Integers  # of the buckets, and then n
    squares: Floats  # scratch for one bucket
    centre: Floats  # and for one row


class InBuckets:
    """The driver's `Home`. Its one pool is all the items. It needs a given item to start from."""

    def __init__(self, problem: Problem) -> None:
        kernel, constraints = problem.kernel, problem.constraints
        n, d = kernel.X.shape
        require_memory(n * (16 * d + 48), f"sorting {n:,} points", "pass them as a .npy file")
        dtype = np.float32 if kernel.X.dtype == np.float32 else np.float64
        self._rows = read_only(kernel.X.astype(dtype, copy=False))
        items, by_column, starts = sort_into_buckets(self._rows)
        residual = problem.rule.start(kernel, kernel.base_diagonal)
        scratch = np.empty(np.diff(starts).max()), np.empty(d)
        self._points = Points(items, by_column, residual, starts, *scratch)
        self._buckets = _boxes(by_column, by_column, starts[:-1])
        self._districts = _boxes(*self._buckets[:2], np.arange(0, len(starts) - 1, _DISTRICT))
        self._scoring = problem.scoring(0.0, by_cost=False)
        self._allowance, self._given, self.made = constraints.start(), len(constraints.given), 0
        self._picks, self._pivots = (
            np.empty(problem.most_picks, np.int64),
            np.empty(problem.most_picks),
        )
        self._picks[: self._given] = constraints.given
        self._is_spent = False

    @property
    def new_picks(self) -> Integers:
        return self._picks[self._given : self.made]

    def sweep(self) -> bool | None:
        return None if self._is_spent else True

    def pick(self, pool: bool) -> bool:
        fixed = self._rows, self._points, self._buckets, self._districts, self._scoring
        made = _pick(*fixed, self._allowance, self._picks, self._pivots, self._given, self.made)
        self._is_spent, self.made = made == self.made, made
        return not self._is_spent

    def admit_repeats(self) -> bool:
        return False

    def finish(self) -> Picks:
        pivots = self._pivots[self._given : self.made]
        return Picks(self.new_picks.copy(), pivots, self._picks[: self._given])


def _boxes(low: Floats, high: Floats, starts: Integers) -> Boxes:
    """Return boxes around these ranges, which the first pick must all visit."""
    low = np.minimum.reduceat(low, starts, axis=1).astype(np.float64)
    high = np.maximum.reduceat(high, starts, axis=1).astype(np.float64)
    count = len(starts)
    priority, place = np.full(count, DROPPED), np.full(count, -1)
    return Boxes(low, high, np.full(count, np.inf), priority, place, np.empty(count))


@jit_in_place
def _pick(
    rows: Floats,
    points: Points,
    buckets: Boxes,
    districts: Boxes,
    scoring: Scoring,
    allowance: Allowance,
    picks: Integers,
    pivots: Floats,
    given: int,
    made: int,
) -> int:
    """Go on from `made` picks, of which the first `given` are filled in. Return the new count."""
    work = 0
    while made < len(picks) and work < _POINTS_PER_CALL:
        if made >= given:
            top = _best_box(points, districts, 0, len(districts.reach))
            if districts.priority[top] == DROPPED:
                break
            place = districts.place[top]
            if not allowance.allows(points.items[place]):
                _drop_barred(points, buckets, districts, scoring, allowance, top)
                continue
            picks[made], pivots[made] = points.items[place], points.residual[place]
            points.residual[place] = _OUT
            allowance.take(picks[made])
        for column in range(len(points.centre)):
            points.centre[column] = rows[picks[made], column]
        work += _lower_around(points.centre, points, buckets, districts, scoring)
        made += 1
    return made


@jitable_in_place
def _lower_around(
    centre: Floats, points: Points, buckets: Boxes, districts: Boxes, scoring: Scoring
) -> int:
    """Take a pick into the residuals that it may lower, and return how many were tried."""
    work = len(districts.reach)
    _measure_gaps(centre, districts, 0, work)
    for district in range(len(districts.reach)):
        if districts.gaps[district] > districts.reach[district]:
            continue
        first, last = district * _DISTRICT, min((district + 1) * _DISTRICT, len(buckets.reach))
        _measure_gaps(centre, buckets, first, last)
        for bucket in range(first, last):
            if buckets.gaps[bucket] > buckets.reach[bucket]:
                continue
            best = buckets.place[bucket]
            before = points.residual[best] if best >= 0 else _OUT
            work += _lower_bucket(centre, points, points.starts[bucket], points.starts[bucket + 1])
            if before == _OUT or points.residual[best] < before:
                _rank_bucket(points, buckets, scoring, bucket)
        _rank_district(points, buckets, districts, district)
    return work


@inlined
def _lower_bucket(centre: Floats, points: Points, start: int, stop: int) -> int:
    """Three columns go in one loop, which is quicker than three loops."""
    residual, squares, d = points.residual[start:stop], points.squares, len(centre)
    for first in range(0, d, 3):
        second, third = min(first + 1, d - 1), min(first + 2, d - 1)
        x, y = points.by_column[first, start:], points.by_column[second, start:]
        z, a, b, c = points.by_column[third, start:], centre[first], centre[second], centre[third]
        has_y, has_z = 1.0 * (first + 1 < d), 1.0 * (first + 2 < d)
        for i in range(len(residual)):
            square = (x[i] - a) ** 2 + has_y * (y[i] - b) ** 2 + has_z * (z[i] - c) ** 2
            square += squares[i] if first else 0.0
            if first + 3 < d:
                squares[i] = square
            else:
                residual[i] = min(residual[i], square)
    return len(residual)


@jitable_in_place
def _measure_gaps(centre: Floats, boxes: Boxes, first: int, last: int) -> None:
    """Write each box's squared distance from the centre."""
    gaps = boxes.gaps[first:last]
    for column in range(len(centre)):
        low, high, middle = boxes.low[column, first:], boxes.high[column, first:], centre[column]
        for i in range(len(gaps)):
            gap = max(max(low[i] - middle, middle - high[i]), 0.0)
            gaps[i] = gap * gap + (gaps[i] if column else 0.0)


@jitable_in_place
def _rank_bucket(points: Points, buckets: Boxes, scoring: Scoring, bucket: int) -> None:
    start = points.starts[bucket]
    residual, bits = points.residual[start : points.starts[bucket + 1]], np.int64(-1)
    for i in range(len(residual)):  # Positive floats order as their bits do, which vectorises.
        bits = max(bits, np.float64(residual[i]).view(np.int64))
    reach = np.int64(bits).view(np.float64) if bits >= 0 else _OUT
    best, top, bar = -1, DROPPED, max(reach * (1 - 2 / STEPS_PER_NAT), 0.0)
    first, last = len(residual), 0
    for i in range(len(residual)):
        first = min(first, i if residual[i] >= bar else len(residual))
        last = max(last, i + 1 if residual[i] >= bar else 0)
    for i in range(first, last):  # These are the few that may tie.
        if residual[i] >= bar:
            priority = priority_from(scoring, residual[i], 1.0, 0.0, 1.0, 0.0)
            if scoring.outranks(priority, points.items[start + i], top, points.items[best]):
                best, top = start + i, priority
    buckets.reach[bucket], buckets.priority[bucket], buckets.place[bucket] = reach, top, best


@jitable_in_place
def _rank_district(points: Points, buckets: Boxes, districts: Boxes, district: int) -> None:
    first, last = district * _DISTRICT, min((district + 1) * _DISTRICT, len(buckets.reach))
    best, reach = _best_box(points, buckets, first, last), _OUT
    for bucket in range(first, last):
        reach = max(reach, buckets.reach[bucket])
    districts.reach[district], districts.place[district] = reach, buckets.place[best]
    districts.priority[district] = buckets.priority[best]


@jitable_in_place
def _best_box(points: Points, boxes: Boxes, first: int, last: int) -> int:
    best, priority, items = first, boxes.priority, points.items
    for box in range(first + 1, last):
        if priority[box] >= priority[best] and (
            priority[box] > priority[best] or items[boxes.place[box]] < items[boxes.place[best]]
        ):
            best = box
    return best


@jitable_in_place
def _drop_barred(
    points: Points,
    buckets: Boxes,
    districts: Boxes,
    scoring: Scoring,
    allowance: Allowance,
    district: int,
) -> None:
    """Drop all the barred items from the bucket of a district's best."""
    bucket = district * _DISTRICT
    while buckets.place[bucket] != districts.place[district]:
        bucket += 1
    for place in range(points.starts[bucket], points.starts[bucket + 1]):
        if not allowance.allows(points.items[place]):
            points.residual[place] = _OUT
    _rank_bucket(points, buckets, scoring, bucket)
    _rank_district(points, buckets, districts, district)
