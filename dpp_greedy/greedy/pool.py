"""Lazy greedy among the leading items, for as long as no other item could beat them."""

import math
from typing import Any, NamedTuple

import numpy as np

from dpp_greedy.greedy.refresh import CompiledRun, Scratch, refresh
from dpp_greedy.greedy.repeats import NearCopies
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.state import Integers
from submodular.core.constraints import Allowance
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.native.teams import Team

# What the pick step returns, unless it is the item that shows the kernel to be indefinite.
REACHED, SPENT = -1, -2
# No bar and no stages. For plain integers, `refresh` would be compiled once more.
_IN_FULL: tuple[Any, Any] = np.int64(DROPPED), np.int64(0)


class Pool(NamedTuple):
    """The leading items. No other item ranks above the cutoff, which is the best one left out."""

    members: Integers  # in the order that breaks ties
    cutoff_item: int = 0
    cutoff_priority: int = DROPPED
    is_forced: bool = False  # The members are the next picks, whatever their gains.


@jit_in_place
def pick_from_pool(
    run: CompiledRun,
    allowance: Allowance,
    near_copies: NearCopies | None,
    pool: Pool,
    stop: int,
    single_tries: int,
    board: Integers,
    scratch: Scratch,
    team: Team,
    seat: int,
) -> int:
    """Pick until `stop` picks are made (REACHED) or the cutoff might be the best item (SPENT).

    The team shares `board`, which takes the members' priorities and then the bar for an update.
    """
    state, scoring = run.state, run.scoring
    members, size, cutoff = pool.members, len(pool.members), pool.cutoff_priority
    priorities = board[:size]
    if pool.is_forced:
        return _condition_on(run, members, scratch)
    if seat:
        _share_update(run, members, board, scratch, team, seat)
        return SPENT
    for place in range(size):
        priorities[place] = state.priority[members[place]]
    confirmed, residual, tries, to_beat = -1, 0.0, 0, cutoff
    while state.made[0] < stop:
        top = first_largest(priorities)
        item = members[top]
        if not scoring.outranks(priorities[top], item, cutoff, pool.cutoff_item):
            return SPENT
        if not allowance.allows(item):
            for place in range(size):
                if not allowance.allows(members[place]):
                    priorities[place] = state.priority[members[place]] = DROPPED
            to_beat, tries = cutoff, 0
        elif state.seen[item] < state.made[0]:
            # The first few go singly, to learn what is worth beating. Then all that might beat
            # it go at once, which is far quicker for each.
            tries += 1
            is_single = tries <= single_tries
            board[size] = min(max(to_beat, DROPPED + 1), priorities[top])
            if team.seats > 1 and not is_single:
                _share_update(run, members, board, scratch, team, seat)
            else:
                start, end = (top, top + 1) if is_single else (0, size)
                _update(run, members[start:end], priorities[start:end], board[size], scratch)
            to_beat = max(to_beat, priorities[top])
        elif item != confirmed:
            confirmed, residual = item, run.updater.confirm(state, scoring, item)
            if math.isnan(residual):
                return item
            priority = scoring.priority_of(item, residual, state.variance[item])
            if scoring.tie_scale:  # Only the old priority holds the item's distance.
                priority = min(priority, priorities[top])
            if near_copies is not None:
                picks = state.picks[: state.made[0]]
                if near_copies.is_near_a_pick(item, residual, picks, scratch.buffer):
                    priority = DROPPED
            priorities[top] = state.priority[item] = priority
            to_beat, tries = max(priority, cutoff), 0
        else:
            allowance.take(item)
            _record_pick(run, item, residual)
            priorities[top], to_beat, tries = DROPPED, cutoff, 0
    return REACHED


@jitable_in_place
def _update(
    run: CompiledRun, members: Integers, priorities: Integers, bar: int, scratch: Scratch
) -> None:
    """Refresh the members whose priority reaches the bar."""
    places, due, count = scratch.lists[1], scratch.lists[2], 0
    for place in range(len(members)):
        places[np.uint64(count)] = place
        count += priorities[place] >= bar
    for i in range(count):
        due[i] = members[np.uint64(places[i])]
    refresh(run, due[:count], scratch, *_IN_FULL)
    for i in range(count):
        priorities[np.uint64(places[i])] = run.state.priority[np.uint64(due[i])]


@jitable_in_place
def _share_update(
    run: CompiledRun, members: Integers, board: Integers, scratch: Scratch, team: Team, seat: int
) -> None:
    """Parts are fixed ranges of the pool, so that an item tends to stay in one core's cache."""
    size = len(members)
    if not seat:
        team.post()
    while True:
        part = team.claim(seat)
        if part < 0:
            return
        start, end = size * part // team.seats, size * (part + 1) // team.seats
        _update(run, members[start:end], board[start:end], board[size], scratch)
        team.finish_part()


@jitable_in_place
def _condition_on(run: CompiledRun, items: Integers, scratch: Scratch) -> int:
    for position in range(len(items)):
        refresh(run, items[position : position + 1], scratch, *_IN_FULL)
        residual = run.updater.confirm(run.state, run.scoring, items[position])
        if math.isnan(residual):
            return items[position]
        _record_pick(run, items[position], residual)
    return REACHED


@jitable_in_place
def _record_pick(run: CompiledRun, item: int, residual: float) -> None:
    state = run.state
    run.updater.append_pick(state, item, residual)
    run.repeats.remember_pick(item)
    state.picks[state.made[0]], state.priority[item] = item, DROPPED
    state.pivots[state.made[0]] = max(residual, run.scoring.ridge)
    state.made[0] += 1


@jitable_in_place
def first_largest(values: Integers) -> int:
    # Two passes that vectorise beat one that cannot.
    largest, first = DROPPED, len(values)
    for place in range(len(values)):
        largest = max(largest, values[place])
    for place in range(len(values)):
        first = min(first, place if values[place] == largest else len(values))
    return first
