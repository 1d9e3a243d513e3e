"""Bring items up to date with the picks, in batches that fill a matrix-product tile."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.directions import BLOCK
from dpp_greedy.greedy.ledger import DROPPED, Ledger, Scoring, priority_from
from dpp_greedy.greedy.repeats import Repeats
from submodular.core.constraints import Allowance
from submodular.core.kernels.pairs import pair_buffer
from submodular.core.native.compiling import jit_in_place, jitable, jitable_in_place
from submodular.core.native.threads import map_ranges

_BATCH = 128
# Items are grouped by lag this many at a time, so that short rows are read in one pass.
_GROUPED = 16384
_BUCKETS = 512


class Run(NamedTuple):
    """The whole state of one selection."""

    ledger: Ledger
    scoring: Scoring
    allowance: Allowance
    repeats: Repeats
    factor: Any  # `Directions`, `Triangular`, `Recomputed` or `Columns`


class Scratch(NamedTuple):
    """One thread's working memory."""

    buffer: NDArray[np.float64]  # a factor's `catch_up` may overwrite all of it
    lists: NDArray[np.int64]  # (3, items); `refresh` takes the first
    tallies: NDArray[np.int64]  # for buckets, and then for a batch


@jitable
def new_scratch(most_items: int, least_width: int = 0) -> Scratch:
    return Scratch(
        # Not a multiple of 128 wide, or all of a column would share one cache set.
        pair_buffer(BLOCK + 2, max(min(most_items, _BATCH), least_width) + 8),
        np.empty((3, most_items), np.int64),
        np.empty(_BUCKETS + 1, np.int64),
    )


def open_all(ledger: Ledger, scoring: Scoring) -> None:
    """Call `open_items` for every item, on all threads."""
    n = len(ledger.variance)
    map_ranges(partial(_open_range, ledger, scoring), n, 100 * n)


def refresh_many(run: Run, items: NDArray[np.int64]) -> None:
    """Call `refresh` for any number of items, on this thread."""
    _refresh_groups(run, items, new_scratch(min(len(items), _GROUPED), run.factor.buffer_width()))


@jit_in_place
def _open_range(ledger: Ledger, scoring: Scoring, start: int, stop: int) -> None:
    open_items(ledger, scoring, start, stop)


@jit_in_place
def _refresh_groups(run: Run, items: Any, scratch: Scratch) -> None:
    for first in range(0, len(items), _GROUPED):
        refresh(run, items[first : first + _GROUPED], scratch)


@jitable_in_place
def open_items(ledger: Ledger, scoring: Scoring, start: int, stop: int) -> None:
    """Enter items that have seen no pick."""
    variance, priority = ledger.variance[start:stop], ledger.priority[start:stop]
    residual, seen = ledger.residual[start:stop], ledger.seen[start:stop]
    # The residuals' place holds the bonuses for a moment.
    for i in range(len(variance)):
        residual[i], seen[i] = scoring.bonus[start + i] if scoring.bonus.size else 0.0, 0
    if scoring.per_cost.size:
        for i in range(len(variance)):
            priority[i] = scoring.priority_of(start + i, variance[i], variance[i])
    else:
        for i in range(len(variance)):
            priority[i] = priority_from(scoring, variance[i], variance[i], residual[i], 1.0)
    for i in range(len(variance)):
        residual[i] = variance[i]


@jitable_in_place
def refresh(run: Run, items: Any, scratch: Scratch) -> None:
    """Update the residuals and priorities of those items that are behind."""
    ledger, error = run.ledger, run.factor.screening_error()
    if len(items) != 1 or ledger.seen[items[0]] == ledger.made[0]:
        items = scratch.lists[0, : _order_by_lag(ledger, items, scratch)]
    start = 0
    while start < len(items):
        seen, stop = ledger.seen[items[start]], min(len(items), start + _BATCH)
        for position in range(start + 1, stop):
            if ledger.seen[items[position]] != seen:
                stop = position
                break
        run.factor.catch_up(ledger, items[start:stop], seen, scratch.buffer)
        _rank(ledger, run.scoring, run.repeats, error, items[start:stop], scratch)
        start = stop


@jitable_in_place
def _rank(
    ledger: Ledger, scoring: Scoring, repeats: Repeats, error: float, items: Any, scratch: Scratch
) -> None:
    """Set the priorities of items that have just caught up. Each loop is simple, to vectorise."""
    made, count = ledger.made[0], len(items)
    buffer = scratch.buffer
    bound, variance, bonus, per_cost = buffer[0], buffer[1], buffer[2], buffer[3]
    priority = scratch.tallies
    for i in range(count):
        item = np.uint64(items[i])
        bound[i], variance[i], ledger.seen[item] = (
            ledger.residual[item],
            ledger.variance[item],
            made,
        )
        bonus[i] = scoring.bonus[item] if scoring.bonus.size else 0.0
        per_cost[i] = scoring.per_cost[item] if scoring.per_cost.size else 1.0
    for i in range(count if error else 0):
        bound[i] += error * math.sqrt(variance[i] * (variance[i] - bound[i]))
    # A pick's twin is left with at most twice the ridge.
    twin_limit, doubt, small = 2 * scoring.ridge, 2 * error + 1e-10, 0
    for i in range(count):
        priority[i] = priority_from(scoring, bound[i], variance[i], bonus[i], per_cost[i])
        small += bound[i] <= twin_limit + doubt * variance[i]
    for i in range(count if small else 0):
        if bound[i] <= twin_limit + doubt * variance[i] and repeats.repeats_a_pick(items[i]):
            priority[i] = DROPPED
    for i in range(count):
        ledger.priority[np.uint64(items[i])] = priority[i]


@jitable_in_place
def _order_by_lag(ledger: Ledger, items: Any, scratch: Scratch) -> int:
    """Group the items that are behind by how far, in `scratch.lists[0]`; return their number."""
    made, ends, ordered = ledger.made[0], scratch.tallies, scratch.lists[0]
    count, least, most = 0, made, 0
    for item in items:
        seen = ledger.seen[np.uint64(item)]
        if seen < made:
            ordered[np.uint64(count)] = item
            count, least, most = count + 1, min(least, seen), max(most, seen)
    if least >= most:
        return count
    buckets = min(most - least + 1, _BUCKETS)
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for item in ordered[:count]:
        ends[1 + ((ledger.seen[np.uint64(item)] - least) & (_BUCKETS - 1))] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for item in items:
        seen = ledger.seen[np.uint64(item)]
        if seen < made:
            bucket = (seen - least) & (_BUCKETS - 1)
            ordered[np.uint64(ends[bucket])] = item
            ends[bucket] += 1
    return count
