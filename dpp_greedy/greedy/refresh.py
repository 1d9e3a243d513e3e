"""Bring items up to date with the picks, in batches that fill a matrix-product tile."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.nearest import Nearest
from dpp_greedy.greedy.repeats import Repeats
from dpp_greedy.greedy.scoring import DROPPED, UNTOUCHED, Scoring, priority_from, tie_lift
from dpp_greedy.greedy.state import BUFFER_PICKS, Floats, GreedyState, Integers, Store, Updater
from submodular.core.kernels.pairs import pair_buffer
from submodular.core.native.compiling import apart, jit_in_place, jitable_in_place
from submodular.core.native.threads import map_ranges

_BATCH = 128
# Items are grouped by lag this many at a time, so that short rows are read in one pass.
_GROUPED = 16384
_BUCKETS = 512


class CompiledRun(NamedTuple):
    """All that compiled code needs to update an item's priority."""

    state: GreedyState
    scoring: Scoring
    updater: Updater
    repeats: Repeats
    ties: Nearest | None  # for kernels with distances


class Scratch(NamedTuple):
    """One thread's working memory."""

    buffer: Floats  # an updater's `catch_up` may overwrite all of it
    lists: Integers  # (3, items); `refresh` takes the first
    tallies: Integers  # (3, batch); for buckets, and then for a batch and its untouched items


def new_scratch(most_items: int, least_width: int = 0) -> Scratch:
    batch = max(min(most_items, _BATCH), least_width)
    return Scratch(
        # Not a multiple of 128 wide, or all of a column would share one cache set.
        pair_buffer(BUFFER_PICKS + 2, batch + 8),
        np.empty((3, most_items), np.int64),
        np.empty((3, max(batch + 8, _BUCKETS + 1)), np.int64),
    )


def open_all(state: GreedyState, scoring: Scoring) -> None:
    """Enter every item as one that has seen no pick."""
    n = len(state.variance)
    map_ranges(partial(_open_range, state, scoring), n, 100 * n)


def refresh_many(run: CompiledRun, items: Integers, store: Store, bar: int = DROPPED) -> None:
    """Call `refresh` for any number of items, on this thread."""
    made, scratch = run.state.made, new_scratch(min(len(items), _GROUPED), store.buffer_width)
    own = run._replace(state=run.state._replace(made=made.copy()))
    _refresh_groups(own, items, scratch, bar, store.stage(int(made[0])) if bar > DROPPED else 0)


@jit_in_place
def _refresh_groups(
    run: CompiledRun, items: Integers, scratch: Scratch, bar: int, stage: int
) -> None:
    for first in range(0, len(items), _GROUPED):
        refresh(run, items[first : first + _GROUPED], scratch, bar, stage)


@jit_in_place
def _open_range(state: GreedyState, scoring: Scoring, start: int, stop: int) -> None:
    variance, priority = state.variance[start:stop], state.priority[start:stop]
    residual, seen = state.residual[start:stop], state.seen[start:stop]
    # The residuals' place holds the bonuses for a moment.
    for i in range(len(variance)):
        residual[i], seen[i] = scoring.bonus[start + i] if scoring.bonus.size else 0.0, 0
    if scoring.per_cost.size:
        for i in range(len(variance)):
            priority[i] = scoring.priority_of(start + i, variance[i], variance[i])
    else:
        lift = tie_lift(np.inf) if scoring.tie_scale else 0.0
        for i in range(len(variance)):
            priority[i] = priority_from(scoring, variance[i], variance[i], residual[i], 1.0, lift)
    for i in range(len(variance)):
        residual[i] = variance[i]


@apart
def refresh(run: CompiledRun, items: Integers, scratch: Scratch, bar: int, stage: int) -> None:
    """Update the residuals and priorities of those items that are behind.

    Given a `stage`, they take so many picks at a time, and each stops once it is below the bar.
    The run's count of picks must then be this thread's own.
    """
    state, made, priority = run.state, run.state.made[0], scratch.tallies[0]
    items, start = scratch.lists[0, : _order_by_lag(state, items, scratch)], 0
    while start < len(items):
        seen = int(state.seen[items[start]])
        stop = min(len(items), start + scratch.buffer.shape[1] - 8)
        for position in range(start + 1, stop):
            if state.seen[items[position]] != seen:
                stop = position
                break
        batch, start = items[start:stop], stop
        while len(batch) and seen < made:
            if stage:  # Small batches stop at the same picks, so that next time they are one.
                left = max(made - seen - stage, 0)
                state.made[0] = made - left + (left % stage if len(batch) < _BATCH // 2 else 0)
            error = run.updater.catch_up(state, batch, seen, scratch.buffer)
            _rank(state, run.scoring, run.repeats, error, batch, scratch)
            _break_ties(run.ties, state, run.scoring, batch, seen, scratch)
            seen, count = state.made[0], 0
            for i in range(len(batch)):
                item = batch[np.uint64(count)] = batch[i]
                state.priority[np.uint64(item)], state.seen[np.uint64(item)] = priority[i], seen
                count += priority[i] >= bar
            batch = batch[:count]
    if stage:
        state.made[0] = made


@apart
def _rank(
    state: GreedyState,
    scoring: Scoring,
    repeats: Repeats,
    error: float,
    items: Integers,
    scratch: Scratch,
) -> None:
    """Write the priorities of items that have just caught up. Each loop is simple, to vectorise."""
    count, buffer, priority = len(items), scratch.buffer, scratch.tallies[0]
    bound, variance, bonus, per_cost = buffer[0], buffer[1], buffer[2], buffer[3]
    for i in range(count):
        item = np.uint64(items[i])
        bound[i], variance[i] = state.residual[item], state.variance[item]
        bonus[i] = scoring.bonus[item] if scoring.bonus.size else 0.0
        per_cost[i] = scoring.per_cost[item] if scoring.per_cost.size else 1.0
    for i in range(count if error else 0):
        bound[i] += error * math.sqrt(variance[i] * (variance[i] - bound[i]))
    # A pick's twin is left with at most twice the ridge.
    twin_limit, doubt, small = 2 * scoring.ridge, 2 * error + 1e-10, 0
    for i in range(count):
        priority[i] = priority_from(scoring, bound[i], variance[i], bonus[i], per_cost[i], 0.0)
        small += bound[i] <= twin_limit + doubt * variance[i]
    for i in range(count if small and repeats.hashes.size else 0):
        if bound[i] <= twin_limit + doubt * variance[i] and repeats.repeats_a_pick(items[i]):
            priority[i] = DROPPED


@jitable_in_place
def _break_ties(
    ties: Nearest | None,
    state: GreedyState,
    scoring: Scoring,
    items: Integers,
    seen: int,
    scratch: Scratch,
) -> None:
    """Lift the priorities of the untouched items by their distance from the picks."""
    if ties is None:
        return
    priority, places, untouched = scratch.tallies[0], scratch.tallies[1], scratch.tallies[2]
    count = 0
    for i in range(len(items) if scoring.tie_scale else 0):
        item = np.uint64(items[i])
        places[count], untouched[count] = i, items[i]
        count += state.residual[item] >= UNTOUCHED * state.variance[item] and priority[i] > DROPPED
    if not count:
        return
    ties.find_nearest(untouched[:count], state.picks[seen : state.made[0]], scratch.buffer)
    lift = scratch.buffer[-1]
    for i in range(count):
        lift[i] = tie_lift(scoring.tie_scale * lift[i])
    for i in range(count):
        item = np.uint64(untouched[i])
        bonus = scoring.bonus[item] if scoring.bonus.size else 0.0
        per_cost = scoring.per_cost[item] if scoring.per_cost.size else 1.0
        residual, variance = state.residual[item], state.variance[item]
        lifted = priority_from(scoring, residual, variance, bonus, per_cost, lift[i])
        # The old priority stands for the distance from the earlier picks.
        priority[places[i]] = min(lifted, state.priority[item])


@jitable_in_place
def _order_by_lag(state: GreedyState, items: Integers, scratch: Scratch) -> int:
    """Group the items that are behind by how far, in `scratch.lists[0]`; return their number."""
    made, ends, ordered = state.made[0], scratch.tallies[0], scratch.lists[0]
    count, least, most = 0, made, 0
    for item in items:
        seen = state.seen[np.uint64(item)]
        if seen < made:
            ordered[np.uint64(count)] = item
            count, least, most = count + 1, min(least, seen), max(most, seen)
    if least >= most:
        return count
    buckets = min(most - least + 1, _BUCKETS)
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for item in ordered[:count]:
        ends[1 + ((state.seen[np.uint64(item)] - least) & (_BUCKETS - 1))] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for item in items:
        seen = state.seen[np.uint64(item)]
        if seen < made:
            bucket = (seen - least) & (_BUCKETS - 1)
            ordered[np.uint64(ends[bucket])] = item
            ends[bucket] += 1
    return count
