"""Lazy greedy on dense rows, compiled from the first pick to the last.

Each candidate holds an upper bound on its gain. Those that lead are screened against the picks
that they have missed, until the leader has seen them all. Its gain is then confirmed in float64,
and the best one confirmed so far, the *champion*, is picked once it leads.
"""

import numpy as np

from dpp_greedy.greedy.reranking import screening
from dpp_greedy.greedy.reranking.copies import must_wait
from dpp_greedy.greedy.reranking.directions import (
    Directions,
    add_direction,
    explained,
    keep_products,
    turn_out,
)
from dpp_greedy.greedy.reranking.ranks import (
    leader,
    rank_of,
    restore,
    set_rank,
    sort_roughly,
    worth_of,
)
from dpp_greedy.greedy.reranking.rows import (
    closest,
    read_row,
    require_words,
)
from dpp_greedy.greedy.reranking.screening import Search, forget, record, screened_leader
from dpp_greedy.greedy.reranking.state import Notes, fill
from dpp_greedy.greedy.reranking.tradeoff import LEAST_RIDGE, Tradeoff
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.constraints import Allowance, allowed
from submodular.core.native.compiling import jitable_in_place

NEEDS_DRIVER = -1


@jitable_in_place
def add_picks(
    search: Search,
    directions: Directions,
    notes: Notes,
    scores: Floats,
    tradeoff: Tradeoff,
    picks: Indices,
    gains: Floats,
    forced: int,
) -> int:
    """Add to the `forced` picks, and return the new number or NEEDS_DRIVER."""
    rows, screen, ranks, gain, allowance, _ = search
    first = best_allowed(allowance, scores) if gain.is_mmr and not forced else -1
    if first >= 0:
        picks[0], gains[0], forced = first, gain.bonus[first], 1
        allowance.take(first)
    # Forced picks pass through the loop only for the sake of their vectors.
    row, window, is_plain = rows.wide[0], len(directions.vectors), not tradeoff.diversity
    made = forced if is_plain else 0 if gain.is_mmr else max(0, forced - window + 1)
    held, count, reach, scale, residual = 0, 0, screening.FIRST_REACH, 0.0, 1.0
    # Whether near-copies are kept out, and whether equal rows are.
    bars, has_waited = (notes.limit[1] < np.inf, not (gain.is_mmr or is_plain)), False
    share = tradeoff.near_copy_share
    # Only among masses of equal gains does screening leave so many to confirm.
    slides = 0 if gain.is_mmr else max(0, len(picks) - window)
    misses_left = len(scores) * (4 + slides // 4) + 32 * len(picks)
    fill(screen.board[: screening.BOARD_SIZE], 0.0)
    for place in range(len(scores)):
        screen.order[place] = place
    if screen.slides and 0 < tradeoff.diversity < 1:
        sort_roughly(ranks, gain, screen.order, screen.batch, screen.scratch)
    for item in picks[:forced]:
        require_words(rows, np.uint64(item))
    _let_all_in(search, notes)
    champion, champion_rank, champion_residual = -1, -np.inf, 0.0
    while made < len(picks):
        is_forced = made < forced
        place, reach = (0, reach) if is_forced else screened_leader(search, count, reach)
        item = picks[made] if is_forced else screen.order[place]
        if place < 0:
            if not has_waited:
                break
            # Admit the near-copies, and after them the equal rows.
            bars, has_waited = (False, bars[0] and bars[1]), False
            _let_all_in(search, notes)
            continue
        if item != champion:
            require_words(rows, np.uint64(item))
            if not is_forced:
                is_out, unchecked = not allowed(allowance, item), picks[notes.checked[item] : made]
                if not is_out and must_wait(rows, notes, scores, share, item, unchecked, bars):
                    is_out = has_waited = True
                notes.checked[item] = made
                if is_out:
                    set_rank(ranks, place, -np.inf)
                    continue
            own = 1.0 if rows.scales[item] else 0.0
            if gain.is_mmr and not is_forced:
                residual = -min(
                    closest(rows, item, picks[:made], -screen.residual[place], np.inf), own
                )
            elif not (gain.is_mmr or is_plain):
                scale = read_row(rows.table, item, row)
                residual = max(own - explained(directions, held, row, scale), 0.0) + gain.ridge
            rank, bound = rank_of(gain, place, worth_of(gain, residual)), ranks.of_item[place]
            if is_forced or rank >= champion_rank:
                champion, champion_rank, champion_residual = item, rank, residual
                keep_products(directions, held)
            if not is_forced:
                screen.residual[place] = residual
                set_rank(ranks, place, rank)
                if item != champion or (rank < bound and leader(ranks) != place):
                    misses_left -= 1
                    if misses_left < 0:
                        return NEEDS_DRIVER
                    continue
        elif not (gain.is_mmr or is_plain):
            scale = read_row(rows.table, item, row)
        residual, champion, champion_rank = champion_residual, -1, -np.inf
        if not is_forced:
            set_rank(ranks, place, -np.inf)
            allowance.take(item)
            picks[made], gains[made] = item, gain.bonus[place] + worth_of(gain, residual)
        if not gain.is_mmr and residual < LEAST_RIDGE:
            return NEEDS_DRIVER
        made, reach = made + 1, max(reach / 2, screening.LEAST_REACH)
        if gain.is_mmr:
            screen.vectors[count], count = item, count + 1
        elif made < len(picks) and not is_plain:
            add_direction(directions, held, row, scale, residual)
            record(rows, screen, count, directions.vectors[held], -1.0)
            held, count = held + 1, count + 1
        if count == 1 and item == notes.probe[0] and rows.scales[item] and window + gain.is_mmr > 1:
            screening.show_first(rows, screen, ranks, gain, notes.cosines)
        if held == window:
            held, count = held - 1, _slide(search, directions, count)
    return made


@jitable_in_place
def _let_all_in(search: Search, notes: Notes) -> None:
    """Rank every free item as if it had seen no pick."""
    ranks, free, n = search.ranks, search.allowance.free, len(search.rows.scales)
    fill(ranks.of_item, -np.inf)
    fill(ranks.of_block, -np.inf)
    fill(ranks.is_lowered[: len(ranks.of_block)], 1.0)
    for item in range(n):
        ranks.of_item[item] = 0.0 if free[np.uint64(search.screen.order[item])] else -np.inf
        search.screen.seen[item] = notes.checked[item] = 0
    restore(ranks, search.gain)


@jitable_in_place
def _slide(search: Search, directions: Directions, count: int) -> int:
    """Let the oldest pick leave a full window, and return the new number of vectors."""
    rows, screen, staying = search.rows, search.screen, len(directions.vectors) - 1
    turn_out(directions)
    restore(search.ranks, search.gain)
    if len(rows.scales) + count + 2 <= len(rows.words):
        record(rows, screen, count, directions.vectors[staying], 1.0)
        return count + 1
    forget(screen, count)
    for place in range(staying):
        record(rows, screen, place, directions.vectors[place], -1.0)
    return staying


@jitable_in_place
def best_allowed(allowance: Allowance, scores: Floats) -> int:
    best, top = -1, -np.inf
    for item in range(len(scores)):
        if scores[item] > top and allowed(allowance, item):
            best, top = item, scores[item]
    return best
