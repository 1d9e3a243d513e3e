"""Lazy greedy among the leading items, for as long as no other item could beat them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.ledger import DROPPED
from dpp_greedy.greedy.refresh import Run, Scratch, refresh
from submodular.core.native.compiling import inlined, jit_in_place, jitable_in_place
from submodular.core.native.teams import Crew

# What the routines here return, unless it is the item that shows the kernel to be indefinite.
REACHED, SPENT = -1, -2


class Pool(NamedTuple):
    """The leading items. No other item ranks above the rival."""

    members: NDArray[np.int64]  # in the order that breaks ties
    rival: int
    rival_priority: int


@jit_in_place
def pick_from_pool(
    run: Run, pool: Pool, stop: int, board: Any, scratch: Scratch, crew: Crew | None, seat: int
) -> int:
    """Pick until `stop` picks are made (REACHED) or the rival might be the best item (SPENT).

    The crew shares `board`, which takes the members' priorities and then the bar for an update.
    """
    ledger, scoring, allowance, _, factor = run
    members, size = pool.members, len(pool.members)
    priorities = board[:size]
    if crew is not None and seat:
        _share_update(run, members, board, scratch, crew, seat)
        return SPENT
    for place in range(size):
        priorities[place] = ledger.priority[members[place]]
    confirmed, residual, tries, to_beat = -1, 0.0, 0, pool.rival_priority
    while ledger.made[0] < stop:
        top = first_largest(priorities)
        item = members[top]
        if not scoring.outranks(priorities[top], item, pool.rival_priority, pool.rival):
            return SPENT
        if not allowance.allows(item):
            for place in range(size):
                if not allowance.allows(members[place]):
                    priorities[place] = ledger.priority[members[place]] = DROPPED
            to_beat, tries = pool.rival_priority, 0
        elif ledger.seen[item] < ledger.made[0]:
            # The first few go singly, to learn what is worth beating. Then all that might beat
            # it go at once, which is far quicker for each.
            tries += 1
            is_single = tries <= factor.single_tries(ledger)
            board[size] = min(max(to_beat, DROPPED + 1), priorities[top])
            if crew is not None and not is_single:
                _share_update(run, members, board, scratch, crew, seat)
            else:
                start, end = (top, top + 1) if is_single else (0, size)
                _update(run, members[start:end], priorities[start:end], board[size], scratch)
            to_beat = max(to_beat, priorities[top])
        elif item != confirmed:
            confirmed, residual = item, factor.confirm(ledger, scoring, item)
            if math.isnan(residual):
                return item
            priority = scoring.priority_of(item, residual, ledger.variance[item])
            priorities[top] = ledger.priority[item] = priority
            to_beat, tries = max(priority, pool.rival_priority), 0
        else:
            allowance.take(item)
            record_pick(run, item, residual)
            priorities[top] = ledger.priority[item] = DROPPED
            to_beat, tries = pool.rival_priority, 0
    return REACHED


@inlined
def _update(run: Run, members: Any, priorities: Any, bar: int, scratch: Scratch) -> None:
    """Refresh the members whose priority reaches the bar."""
    places, due, count = scratch.lists[1], scratch.lists[2], 0
    for place in range(len(members)):
        places[np.uint64(count)] = place
        count += priorities[place] >= bar
    for i in range(count):
        due[i] = members[np.uint64(places[i])]
    refresh(run, due[:count], scratch)
    for i in range(count):
        priorities[np.uint64(places[i])] = run.ledger.priority[np.uint64(due[i])]


@jitable_in_place
def _share_update(
    run: Run, members: Any, board: Any, scratch: Scratch, crew: Crew, seat: int
) -> None:
    """Parts are fixed ranges of the pool, so that an item tends to stay in one core's cache."""
    size = len(members)
    if not seat:
        crew.post()
    while True:
        part = crew.claim(seat)
        if part < 0:
            return
        start, end = size * part // crew.seats, size * (part + 1) // crew.seats
        _update(run, members[start:end], board[start:end], board[size], scratch)
        crew.finish_part()


@jit_in_place
def condition_on(run: Run, given: Any, scratch: Scratch) -> int:
    """Make these picks, whatever their gains."""
    for position in range(len(given)):
        refresh(run, given[position : position + 1], scratch)
        residual = run.factor.confirm(run.ledger, run.scoring, given[position])
        if math.isnan(residual):
            return given[position]
        record_pick(run, given[position], residual)
        run.ledger.priority[given[position]] = DROPPED
    return REACHED


@jitable_in_place
def record_pick(run: Run, item: int, residual: float) -> None:
    ledger = run.ledger
    run.factor.append_pick(ledger, item, residual)
    run.repeats.remember_pick(item)
    ledger.picks[ledger.made[0]] = item
    ledger.pivots[ledger.made[0]] = max(residual, run.scoring.ridge)
    ledger.made[0] += 1


@jitable_in_place
def first_largest(values: Any) -> int:
    # Two passes that vectorise beat one that cannot.
    largest, first = DROPPED, len(values)
    for place in range(len(values)):
        largest = max(largest, values[place])
    for place in range(len(values)):
        first = min(first, place if values[place] == largest else len(values))
    return first
