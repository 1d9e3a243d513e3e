"""Greedy that tracks chunks of consecutive items, where pool and sweep tracks each item.

The ledger's `priority` and `seen` here have one entry for each chunk, and an item that is out of
the run has a residual of NaN. So a pick costs each item little more than its update.
"""

import math
from typing import Any

import numpy as np

from dpp_greedy.exact.ledger import DROPPED, RUN_BLOCK, SUSPECT, priority_from
from dpp_greedy.exact.pool import REACHED, SPENT, first_largest, record_pick
from dpp_greedy.exact.refresh import Run
from submodular.compiling import jit, jitable_in_place
from submodular.crew import Crew
from submodular.kernels.pairs import aligned_empty

LEAST_CHUNK, _MOST_CHUNK = 256, 2048
# Beside REACHED and SPENT: the best item's residual may be rounding, or one is negative.
DELICATE = -3
_UNOPENED = -1


@jit
def pick_by_chunks(run: Run, opening: Any, given: int, stop: int, crew: Crew, seat: int) -> int:
    """Pick until `stop` picks are made (REACHED), none is left (SPENT) or one is DELICATE.

    The first picks are the `opening`, whose first `given` take nothing from the allowance.
    """
    ledger, scoring, allowance, _, factor = run
    n = len(ledger.variance)
    # Chunks come in eights, which threads can share evenly, and fill whole vectors.
    width = max(LEAST_CHUNK, (n // (8 + n // (8 * _MOST_CHUNK) * 8)) // 32 * 32 + 32)
    chunks = (n + width - 1) // width
    buffer, numbers = aligned_empty(RUN_BLOCK, width, np.float64), np.empty(width, np.int64)
    for chunk in range(0 if seat or ledger.made[0] else chunks):
        ledger.priority[chunk], ledger.seen[chunk] = SUSPECT, _UNOPENED
    while seat or ledger.made[0] < stop:
        if seat or ledger.made[0] >= len(opening):
            if not seat:
                crew.post()
            while True:
                part = crew.claim(seat)
                if part < 0:
                    break
                bar = DROPPED + 1
                for chunk in range(chunks * part // crew.seats, chunks * (part + 1) // crew.seats):
                    if ledger.priority[chunk] >= bar:
                        _catch_up(run, chunk, buffer, numbers)
                        bar = max(bar, ledger.priority[chunk])
                crew.finish_part()
            if seat:
                break
            item, priority = _best_item(run, chunks, buffer, numbers)
            if priority in (DROPPED, SUSPECT):
                return SPENT if priority == DROPPED else DELICATE
        else:
            item = opening[ledger.made[0]]
            _catch_up(run, item // width, buffer, numbers)
        if not ledger.residual[item] > math.sqrt(scoring.rank_floor) * ledger.variance[item]:
            return DELICATE
        if ledger.made[0] >= given:
            allowance.take(item)
        record_pick(run, item, factor.confirm(ledger, scoring, item))
        ledger.residual[item] = np.nan
    return REACHED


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
    ledger, scoring, allowance, repeats, _ = run
    likeliest, best, to_beat = first_largest(ledger.priority[:chunks]), -1, DROPPED
    for turn in range(-1, chunks):
        chunk = likeliest if turn < 0 else turn
        start = chunk * len(priorities)
        residual = ledger.residual[start : start + len(priorities)]
        # With a precedence, any item of the chunk could win a tie.
        while turn != likeliest and ledger.priority[chunk] >= to_beat + (
            best < 0 or (best < start and not scoring.precedence.size)
        ):
            if ledger.seen[chunk] < ledger.made[0]:
                _catch_up(run, chunk, buffer, priorities)
                continue
            _rank(run, chunk, priorities)
            top, item = ledger.priority[chunk], start + first_largest(priorities[: len(residual)])
            for i in range(len(residual) if scoring.precedence.size else 0):
                if priorities[i] == top and scoring.outranks(top, start + i, top, item):
                    item = start + i
            if not scoring.outranks(top, item, to_beat, best):
                break
            # A pick's twin is left with at most twice the ridge.
            limit = 2 * scoring.ridge + 1e-10 * scoring.unit
            if top == SUSPECT or (
                allowance.allows(item)
                and not (ledger.residual[item] <= limit and repeats.repeats_a_pick(item))
            ):
                best, to_beat = item, top
                break
            for i in range(len(residual)):
                if not allowance.allows(start + i) or (
                    residual[i] <= limit and repeats.repeats_a_pick(start + i)
                ):
                    residual[i] = np.nan
    return best, to_beat
