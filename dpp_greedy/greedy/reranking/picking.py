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
    least_variance,
    turn_out,
)
from dpp_greedy.greedy.reranking.ranks import (
    Gain,
    leader,
    rank_of,
    restore,
    set_rank,
    sort_roughly,
    worth_of,
)
from dpp_greedy.greedy.reranking.rows import Rows, closest, read_row, require_words
from dpp_greedy.greedy.reranking.screening import Search, forget, record, screened_leader
from dpp_greedy.greedy.reranking.state import Notes, fill
from dpp_greedy.greedy.reranking.tradeoff import LEAST_RIDGE, Tradeoff
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.constraints import Allowance, allowed
from submodular.core.native.compiling import jitable_in_place

NEEDS_DRIVER, _NONE_LEFT = -1, -2
# A confirmation in vain takes about as long as looking through so many ties.
_MISS = 256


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
    window, is_log_det = len(directions.vectors), tradeoff.diversity > 0 and not gain.is_mmr
    # Forced picks pass through the loop only for the sake of their vectors.
    made = max(0, forced - window + 1) if is_log_det else 0 if gain.is_mmr else forced
    held = count = 0  # the directions of the picks in the window, and the vectors on the screen
    bars = notes.limit[1] < np.inf, is_log_det  # whether near-copies wait, and whether equals do
    # Only among masses of equal gains does screening leave so much to settle.
    slides = 0 if gain.is_mmr else max(0, len(picks) - window)
    ranks.patience[0] = _MISS * (len(scores) * (4 + slides // 4) + 32 * len(picks))
    _begin(search, notes, tradeoff, picks[:forced])
    while made < len(picks):
        if made < forced:
            residual, scale = _residual(rows, directions, gain, picks[made], held, is_log_det)
            keep_products(directions, held)
        else:
            place, residual, scale = _champion(
                search, directions, notes, scores, tradeoff, picks[:made], held, count, bars
            )
            if place == _NONE_LEFT and notes.has_waited[0]:
                bars = False, bars[0] and bars[1]  # Admit the near-copies, and then the equals.
                _let_all_in(search, notes)
                continue
            if place < 0:
                return made if place == _NONE_LEFT else NEEDS_DRIVER
            picks[made] = screen.order[place]
            gains[made] = gain.bonus[place] + worth_of(gain, residual)
            set_rank(ranks, place, -np.inf)
            allowance.take(picks[made])
        needs_care = is_log_det and gain.ridge < LEAST_RIDGE
        if needs_care and least_variance(directions, held, residual) < LEAST_RIDGE:
            return NEEDS_DRIVER
        item, made = picks[made], made + 1
        screening.shorten_reach(screen)
        if gain.is_mmr:
            screen.vectors[count], count = item, count + 1
        elif is_log_det and made < len(picks):
            add_direction(directions, held, rows.wide[0], scale, residual)
            record(rows, screen, count, directions.vectors[held], -1.0)
            held, count = held + 1, count + 1
        if count == 1 and item == notes.probe[0] and rows.scales[item] and window + gain.is_mmr > 1:
            screening.show_first(rows, screen, ranks, gain, notes.cosines)
        if held == window:
            held, count = held - 1, _slide(search, directions, count)
    return made


@jitable_in_place
def _champion(
    search: Search,
    directions: Directions,
    notes: Notes,
    scores: Floats,
    tradeoff: Tradeoff,
    picks: Indices,
    held: int,
    count: int,
    bars: tuple[bool, bool],
) -> tuple[int, float, float]:
    """Return the next pick's place, or _NONE_LEFT or NEEDS_DRIVER, and as `_residual` does."""
    rows, screen, ranks, gain, allowance, _ = search
    share, is_log_det = tradeoff.near_copy_share, tradeoff.diversity > 0 and not gain.is_mmr
    champion, champion_rank, champion_residual = -1, -np.inf, 0.0
    while ranks.patience[0] >= 0:
        place = screened_leader(search, count)
        if place < 0:
            return _NONE_LEFT, 0.0, 0.0
        item = screen.order[place]
        if place == champion:  # Other rows have been read since.
            return place, champion_residual, read_row(rows.table, item, rows.wide[0])
        require_words(rows, np.uint64(item))
        if not allowed(allowance, item) or must_wait(rows, notes, scores, share, item, picks, bars):
            set_rank(ranks, place, -np.inf)
            continue
        residual, scale = _residual(rows, directions, gain, item, held, is_log_det)
        if gain.is_mmr:  # An equal row counts by its cosine, which is 0 for a row of zeros.
            cosine = closest(rows, item, picks, -screen.residual[place], np.inf)
            residual = -min(cosine, 1.0 if rows.scales[item] else 0.0)
        rank, bound = rank_of(gain, place, worth_of(gain, residual)), ranks.of_item[place]
        screen.residual[place] = residual
        set_rank(ranks, place, rank)
        if rank >= champion_rank:
            champion, champion_rank, champion_residual = place, rank, residual
            keep_products(directions, held)
            if rank >= bound or leader(ranks) == place:
                return place, residual, scale
        ranks.patience[0] -= _MISS
    return NEEDS_DRIVER, 0.0, 0.0


@jitable_in_place
def _residual(
    rows: Rows, directions: Directions, gain: Gain, item: int, held: int, is_log_det: bool
) -> tuple[float, float]:
    """Read the item into `rows.wide[0]`. Return its residual in float64, and the row's scale."""
    if not is_log_det:
        return 1.0, 0.0
    scale = read_row(rows.table, item, rows.wide[0])
    left = (scale != 0) - explained(directions, held, rows.wide[0], scale)
    return max(left, 0.0) + gain.ridge, scale


@jitable_in_place
def _begin(search: Search, notes: Notes, tradeoff: Tradeoff, forced: Indices) -> None:
    rows, screen, ranks, gain, _, _ = search
    screening.clear(screen)
    if screen.slides and 0 < tradeoff.diversity < 1:
        sort_roughly(ranks, gain, screen.order, screen.batch, screen.scratch)
    for item in forced:
        require_words(rows, np.uint64(item))
    _let_all_in(search, notes)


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
    notes.has_waited[0] = False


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
