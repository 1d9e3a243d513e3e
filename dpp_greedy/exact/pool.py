"""Lazy greedy among the leading items, for as long as no other item could beat them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.exact.ledger import DROPPED
from dpp_greedy.exact.refresh import Run, Scratch, refresh
from submodular.compiling import jit_in_place, jitable_in_place

# What the routines here return, unless it is the item that shows the kernel to be indefinite.
REACHED, SPENT = -1, -2


class Pool(NamedTuple):
    """The leading items. No other item ranks above the rival."""

    members: NDArray[np.int64]  # in the order that breaks ties
    rival: int
    rival_priority: int


@jit_in_place
def pick_from_pool(run: Run, pool: Pool, stop: int, scratch: Scratch) -> int:
    """Pick until `stop` picks are made (REACHED) or the rival might be the best item (SPENT)."""
    ledger, scoring, allowance, _, factor = run
    members, size = pool.members, len(pool.members)
    priorities, places, due = scratch.lists[1, :size], scratch.lists[2], scratch.lists[3]
    for place in range(size):
        priorities[place] = ledger.priority[members[place]]
    confirmed, residual, tries, to_beat = -1, 0.0, 0, pool.rival_priority
    while ledger.made[0] < stop:
        top = first_largest(priorities)
        item, made = members[top], ledger.made[0]
        if not scoring.outranks(priorities[top], item, pool.rival_priority, pool.rival):
            return SPENT
        if not allowance.allows(item):
            for place in range(size):
                if not allowance.allows(members[place]):
                    priorities[place] = ledger.priority[members[place]] = DROPPED
        elif ledger.seen[item] < made:
            # The first few go singly, to learn what is worth beating. Then all that might beat
            # it go at once, which is far quicker for each.
            places[0], due[0], count = top, item, 1
            tries += 1
            if tries > factor.single_tries(ledger):
                count, bar = 0, min(max(to_beat, DROPPED + 1), priorities[top])
                for place in range(size):
                    places[np.uint64(count)] = place
                    count += priorities[place] >= bar
                for i in range(count):
                    due[i] = members[places[i]]
            refresh(run, due[:count], scratch)
            for i in range(count):
                priorities[places[i]] = ledger.priority[due[i]]
                to_beat = max(to_beat, priorities[places[i]])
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
