"""Greedy that tracks chunks of consecutive items, where pool and sweep tracks each item.

The ledger's `priority` and `seen` here have one entry for each chunk, and an item that is out of
the run has a residual of NaN. So a pick costs each item little more than its update.
"""

import math
from typing import Any

import numpy as np

from dpp_greedy.greedy.ledger import DROPPED, RUN_BLOCK, SUSPECT, priority_from
from dpp_greedy.greedy.pool import REACHED, SPENT, first_largest, record_pick
from dpp_greedy.greedy.refresh import Run
from submodular.core.kernels.pairs import aligned_empty
from submodular.core.native.compiling import inlined, jit, jitable_in_place
from submodular.core.native.teams import Crew

_LEAST_WIDTH, _MOST_WIDTH = 256, 2048
# Beside REACHED and SPENT: the best item's residual may be rounding, or one is negative.
DELICATE = -3
_UNOPENED = -1


@jitable_in_place
def chunk_layout(n: int) -> tuple[int, int]:
    """Return the chunks' number and length. They come in eights, which threads share evenly."""
    width = max(_LEAST_WIDTH, n // (8 + n // (8 * _MOST_WIDTH) * 8) // 32 * 32 + 32)
    return (n + width - 1) // width, width


@jit
def pick_by_chunks(run: Run, opening: Any, given: int, stop: int, crew: Crew, seat: int) -> int:
    """Pick until `stop` picks are made (REACHED), none is left (SPENT) or one is DELICATE.

    The first picks are the `opening`, whose first `given` take nothing from the allowance.
    """
    ledger, scoring, allowance, _, factor = run
    chunks, width = chunk_layout(len(ledger.variance))
    buffer, numbers = aligned_empty(RUN_BLOCK, width, np.float64), np.empty(width, np.int64)
    if seat:
        _share_update(run, chunks, buffer, numbers, crew, seat)
        return SPENT
    for chunk in range(0 if ledger.made[0] else chunks):
        ledger.priority[chunk], ledger.seen[chunk] = SUSPECT, _UNOPENED
    for made in range(ledger.made[0], stop):
        if made < len(opening):
            item = opening[made]
            _catch_up(run, item // width, buffer, numbers)
        else:
            _share_update(run, chunks, buffer, numbers, crew, seat)
            item, priority = _best_item(run, chunks, buffer, numbers)
            if priority in (DROPPED, SUSPECT):
                return SPENT if priority == DROPPED else DELICATE
        if not ledger.residual[item] > math.sqrt(scoring.rank_floor) * ledger.variance[item]:
            return DELICATE
        if made >= given:
            allowance.take(item)
        record_pick(run, item, factor.confirm(ledger, scoring, item))
        ledger.residual[item] = np.nan
    return REACHED


@jit
def catch_up_chunks(run: Run, start: int, stop: int) -> None:
    width = chunk_layout(len(run.ledger.variance))[1]
    buffer, numbers = aligned_empty(RUN_BLOCK, width, np.float64), np.empty(width, np.int64)
    for chunk in range(start, stop):
        _catch_up(run, chunk, buffer, numbers)


@jitable_in_place
def _share_update(run: Run, chunks: int, buffer: Any, numbers: Any, crew: Crew, seat: int) -> None:
    """Update each chunk that might beat those before it in its part."""
    priority = run.ledger.priority
    if not seat:
        crew.post()
    while True:
        part, bar = crew.claim(seat), DROPPED + 1
        if part < 0:
            return
        for chunk in range(chunks * part // crew.seats, chunks * (part + 1) // crew.seats):
            if priority[chunk] >= bar:
                _catch_up(run, chunk, buffer, numbers)
                bar = max(bar, priority[chunk])
        crew.finish_part()


@jitable_in_place
def _catch_up(run: Run, chunk: int, buffer: Any, numbers: Any) -> None:
    """`numbers` is scratch of a chunk's length."""
    ledger, scoring, width = run.ledger, run.scoring, len(numbers)
    start, seen = chunk * width, ledger.seen[chunk]
    if seen == ledger.made[0]:
        return
    residual, variance = ledger.residual[start : start + width], ledger.variance[start:]
    for i in range(len(residual) if seen == _UNOPENED else 0):
        residual[i] = variance[i]
    for i in range(len(residual)):
        numbers[i] = start + i
    run.factor.catch_up_run(ledger, numbers[: len(residual)], max(seen, 0), buffer)
    ledger.seen[chunk] = ledger.made[0]
    if not (scoring.bonus.size or scoring.per_cost.size):  # Only the largest needs a logarithm.
        largest = negatives = 0
        for i in range(len(residual)):  # Positive floats order as their bits do, which vectorises.
            bits: Any = np.float64(residual[i]).view(np.int64)
            largest = max(largest, bits if residual[i] > 0 else 0)
            negatives += residual[i] < 0
        most = np.int64(largest).view(np.float64)
        if most > scoring.rank_floor * scoring.unit and not negatives:
            ledger.priority[chunk] = priority_from(scoring, most, most, 0.0, 1.0)
            return
    _rank(run, chunk, numbers)


@jitable_in_place
def _rank(run: Run, chunk: int, priorities: Any) -> None:
    """Write the priorities of a chunk's items, and enter the highest as the chunk's."""
    ledger, scoring, width = run.ledger, run.scoring, len(priorities)
    start, best = chunk * width, DROPPED
    residual, variance = ledger.residual[start : start + width], ledger.variance[start:]
    # An array that is not in use is read from a stand-in, so that the loop takes no branch.
    has_bonus, has_costs = scoring.bonus.size > 0, scoring.per_cost.size > 0
    bonuses = scoring.bonus[start:] if has_bonus else variance
    per_costs = scoring.per_cost[start:] if has_costs else variance
    for i in range(len(residual)):
        bonus, per_cost = bonuses[i], per_costs[i]
        priority = priority_from(
            scoring,
            residual[i],
            variance[i],
            bonus if has_bonus else 0.0,
            per_cost if has_costs else 1.0,
        )
        priorities[i] = priority = DROPPED if math.isnan(residual[i]) else priority
        best = max(best, priority)
    ledger.priority[chunk] = best


@jitable_in_place
def _best_item(run: Run, chunks: int, buffer: Any, priorities: Any) -> tuple[int, int]:
    """Return the best allowed item and its priority. The likeliest chunk is tried first."""
    scoring, priority, width = run.scoring, run.ledger.priority, len(priorities)
    likeliest, best, to_beat = first_largest(priority[:chunks]), -1, DROPPED
    for turn in range(-1, chunks):
        chunk = likeliest if turn < 0 else turn
        may_win_a_tie = best >= 0 and (chunk * width < best or scoring.precedence.size > 0)
        bar = to_beat if may_win_a_tie else to_beat + 1
        if turn != likeliest and to_beat != SUSPECT and priority[chunk] >= bar:
            _catch_up(run, chunk, buffer, priorities)
            item = _best_in_chunk(run, chunk, bar, priorities)
            if item >= 0 and scoring.outranks(priority[chunk], item, to_beat, best):
                best, to_beat = item, priority[chunk]
    return best, to_beat


@inlined
def _best_in_chunk(run: Run, chunk: int, bar: int, priorities: Any) -> int:
    """Return the best allowed item that reaches the bar, or −1. Barred items leave on the way."""
    ledger, scoring, start = run.ledger, run.scoring, chunk * len(priorities)
    residual = ledger.residual[start : start + len(priorities)]
    while ledger.priority[chunk] >= bar:
        _rank(run, chunk, priorities)
        top, item = ledger.priority[chunk], start + first_largest(priorities[: len(residual)])
        for i in range(len(residual) if scoring.precedence.size else 0):
            if priorities[i] == top and scoring.outranks(top, start + i, top, item):
                item = start + i
        if top >= bar and (top == SUSPECT or _is_open(run, item)):
            return item
        for i in range(len(residual) if top >= bar else 0):
            if not _is_open(run, start + i):
                residual[i] = np.nan
    return -1


@inlined
def _is_open(run: Run, item: int) -> bool:
    # A pick's twin is left with at most twice the ridge.
    may_repeat = run.ledger.residual[item] <= 2 * run.scoring.ridge + 1e-10 * run.scoring.unit
    return run.allowance.allows(item) and not (may_repeat and run.repeats.repeats_a_pick(item))
