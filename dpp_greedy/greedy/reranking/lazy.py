"""The compiled entry of a query on dense rows: one run of picks, or under a budget two."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.reranking import screening
from dpp_greedy.greedy.reranking.copies import set_limit
from dpp_greedy.greedy.reranking.picking import NEEDS_DRIVER, add_picks, best_allowed
from dpp_greedy.greedy.reranking.ranks import worth_of
from dpp_greedy.greedy.reranking.rows import survey
from dpp_greedy.greedy.reranking.state import Limits, fill, lay_out, reset, still_owed
from dpp_greedy.greedy.reranking.tradeoff import Tradeoff, fill_bonus
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.constraints import Allowance, allowed, second_is_better
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.native.teams import Team
from submodular.core.native.vectors import add_up

_FAILED = 0, NEEDS_DRIVER, NEEDS_DRIVER, 0.0, False


@jit_in_place
def pick_lazily(
    table: NDArray[np.uint8],
    scores: Floats,
    settings: tuple[Any, ...],
    fields: tuple[Any, ...],
    memory: Floats,
    picks: Indices,
    gains: Floats,
    start: int,
    stop: int,
    counts: Indices,
    seats: int,
    seat: int,
) -> tuple[int, int, int, float, bool]:
    """Fill `picks` and `gains` up to `stop`: a row by gain and, under a budget, one per cost.

    `start` is the last call's `stop`, or 0. Plain tuples are quicker to pass than named ones:
    `fields` are `Limits`, and `counts` and `seats` make a `Team`.

    Return the better row, its end, the longer row's end, the value, and whether the budget is
    what bars the other items. The ends may be NEEDS_DRIVER.
    """
    tradeoff, limits, team = Tradeoff(*settings[0]), Limits(*fields), Team(counts, seats)
    search, directions, notes = lay_out(memory, table, scores, settings, limits, team)
    if seat:
        screening.do_parts(search, seat)
        return _FAILED
    gain, allowance, given = search.gain, search.allowance, len(limits.given)
    # With costs, gains count from the lowest that is possible.
    least = -1.0 if gain.is_mmr else worth_of(gain, 0.0) if gain.ridge else 0.0
    best, longest, best_outlay = _FAILED, 0, 0.0
    for run in range(len(picks)):
        own, made = picks[run], int(notes.made[run]) if start else given
        kept, origin = fill_bonus(scores, tradeoff, run > 0, gain.bonus)
        if not (kept and reset(allowance, limits, scores, len(own) - given)):
            return _FAILED
        if not (start or run):
            notes.probe[0] = limits.given[0] if given else max(best_allowed(allowance, scores), 0)
            rows, share = search.rows, tradeoff.near_copy_share
            squared_sum = survey(rows, scores, notes.probe[0], share > 0, notes.cosines)
            if not squared_sum >= 0:
                return _FAILED
            notes.limit[0] = notes.limit[1] = tradeoff.max_similarity
            if share:  # Allow for the float32 of the survey.
                set_limit(rows, notes, scores, share, squared_sum, 2.0**-21 * (64 + settings[1]))
        origin += math.log(1 + gain.ridge)
        gain.origin[0] = least if run else 0.0
        _weigh_costs(limits.costs[: run * len(scores)], gain.per_cost)
        for step in range(made):
            if step < given:
                own[step] = limits.given[step]
            else:
                allowance.take(own[step])
        end = add_picks(search, directions, notes, scores, tradeoff, own[:stop], gains[run], made)
        if end == NEEDS_DRIVER or ((end < stop or stop == len(own)) and still_owed(allowance)):
            return _FAILED
        for step in range(made, end):
            gains[run, step] = tradeoff.scale * (gains[run, step] + origin)
        notes.made[run], longest = end, max(longest, end)
        value, outlay = add_up(gains[run][given:end]), allowance.spent[0]
        baseline = tradeoff.scale * (origin + least)
        values = best[3] - (best[1] - given) * baseline, value - (end - given) * baseline
        if not run or second_is_better(values, (best_outlay, outlay)):
            best, best_outlay = (run, end, 0, value, _is_any_too_dear(allowance)), outlay
    return best[0], best[1], longest, best[3], best[4]


@jitable_in_place
def _weigh_costs(costs: Floats, out: Floats) -> None:
    """Write 1 / `Constraints.relative_costs`, or 1 if there are no costs."""
    fill(out, 1.0)
    dearest = 0.0
    for cost in costs:
        dearest = max(dearest, cost)
    for item in range(len(costs)):
        out[item] = 1 / max(costs[item] / (dearest or 1.0), 1e-60)


@jitable_in_place
def _is_any_too_dear(allowance: Allowance) -> bool:
    free, group, room, costs, spent, budget, owed, spare, prices, first = allowance
    gratis = Allowance(free, group, room, costs[:0], spent, budget, owed, spare, prices, first)
    for item in range(len(costs)):  # noqa: SIM110
        if allowed(gratis, item):
            return True
    return False
