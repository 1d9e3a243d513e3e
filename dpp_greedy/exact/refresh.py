"""Bring items up to date with the picks, in batches that fill a matrix-product tile."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.exact.directions import BLOCK, Directions
from dpp_greedy.exact.ledger import DROPPED, Ledger, Scoring
from dpp_greedy.exact.repeats import Repeats
from dpp_greedy.exact.triangular import Triangular
from submodular.compiling import jitable, jitable_in_place
from submodular.constraints import Allowance
from submodular.kernels.pairs import pair_buffer

_BATCH = 128
_BUCKETS = 512


class Run(NamedTuple):
    """The whole state of one selection."""

    ledger: Ledger
    scoring: Scoring
    allowance: Allowance
    repeats: Repeats
    factor: Directions | Triangular


class Scratch(NamedTuple):
    """One thread's working memory."""

    buffer: NDArray[np.float64]
    ordered: NDArray[np.int64]
    bucket_ends: NDArray[np.int64]


@jitable
def new_scratch(most_items: int) -> Scratch:
    return Scratch(
        # Not a multiple of 128 wide, or all of a column would share one cache set.
        pair_buffer(BLOCK + 2, min(most_items, _BATCH) + 8),
        np.empty(most_items, np.int64),
        np.empty(_BUCKETS + 1, np.int64),
    )


@jitable_in_place
def open_items(ledger: Ledger, scoring: Scoring, start: int, stop: int) -> None:
    """Enter items that have seen no pick."""
    priority, known = DROPPED, np.nan
    alike = scoring.bonus.size == 0 and scoring.per_cost.size == 0
    for item in range(start, stop):
        variance = ledger.variance[item]
        if not (alike and variance == known):
            priority, known = scoring.priority_of(item, variance, variance), variance
        ledger.residual[item], ledger.priority[item], ledger.seen[item] = variance, priority, 0


@jitable_in_place
def refresh(run: Run, items: Any, scratch: Scratch) -> None:
    """Update the items' residuals and priorities."""
    ledger, scoring, _, repeats, factor = run
    made, error = ledger.made[0], factor.screening_error()
    if len(items) > 1:
        items = scratch.ordered[: _order_by_lag(ledger, items, scratch)]
    start = 0
    while start < len(items):
        seen, stop = ledger.seen[items[start]], start + 1
        while stop < min(len(items), start + _BATCH) and ledger.seen[items[stop]] == seen:
            stop += 1
        factor.catch_up(ledger, items[start:stop], seen, scratch.buffer)
        for item in items[start:stop]:
            residual, variance = ledger.residual[item], ledger.variance[item]
            margin = error * math.sqrt(variance * (variance - residual)) if error else 0.0
            # A pick's twin is left with at most twice the ridge.
            is_small = residual - margin <= 2 * scoring.ridge + 1e-10 * variance
            if is_small and repeats.repeats_a_pick(item):
                ledger.priority[item] = DROPPED
            else:
                ledger.priority[item] = scoring.priority_of(item, residual + margin, variance)
            ledger.seen[item] = made
        start = stop


@jitable_in_place
def _order_by_lag(ledger: Ledger, items: Any, scratch: Scratch) -> int:
    """Group the items that are behind by how far, in `scratch.ordered`, and return their number."""
    made, ends = ledger.made[0], scratch.bucket_ends
    buckets = min(made, _BUCKETS)
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for item in items:
        if ledger.seen[item] < made:
            ends[1 + ledger.seen[item] % _BUCKETS] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for item in items:
        if ledger.seen[item] < made:
            bucket = ledger.seen[item] % _BUCKETS
            scratch.ordered[ends[bucket]] = item
            ends[bucket] += 1
    return ends[buckets]
