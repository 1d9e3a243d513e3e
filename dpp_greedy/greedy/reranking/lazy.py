"""Lazy greedy on dense rows, compiled from the first pick to the last.

Each candidate holds an upper bound on its gain. Those that lead are screened against the picks
that they have missed, until the leader has seen them all. Its gain is then confirmed in float64.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.reranking import rounds
from dpp_greedy.greedy.reranking.directions import Directions, add_direction, explained, turn_out
from dpp_greedy.greedy.reranking.ranks import leader, rank_of, restore, set_rank, worth_of
from dpp_greedy.greedy.reranking.relevance import fill_bonus, near_copy_limit
from dpp_greedy.greedy.reranking.rounds import BASELINE, FIRST_REACH, SURVEYED, Search
from dpp_greedy.greedy.reranking.screening import Screen, product_error, record
from dpp_greedy.greedy.reranking.survey import exact_squared_sum, refine_scale, survey
from dpp_greedy.greedy.reranking.tradeoff import Tradeoff
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.kernels.rows import DenseRows
from submodular.core.native.compiling import inlined, jit_in_place, jitable_in_place
from submodular.core.native.simd import widen
from submodular.core.native.teams import Team

NEEDS_DRIVER = -1


@jit_in_place
def pick_lazily(
    table: NDArray[Any],
    scores: Floats,
    settings: tuple[Any, ...],
    memory: Floats,
    limits: tuple[Any, ...],
    per_cost: Floats,
    picks: Indices,
    gains: Floats,
    forced: int,
    stop: int,
    counts: Indices,
    seats: int,
    seat: int,
) -> int:
    """Fill `picks` and `gains` from `forced` up to `stop`. Return where they end, or NEEDS_DRIVER.

    Plain tuples are quicker to pass than named ones. `counts` and `seats` make a `Team`.
    """
    team, tradeoff = Team(counts, seats), Tradeoff(*settings[0])
    search, directions = rounds.lay_out(
        memory, table, scores, settings, limits, per_cost, team, seat
    )
    if seat:
        rounds.screen_parts(search, seat)
        return 0
    gain, made = search.gain, forced
    kept, origin = fill_bonus(scores, tradeoff, per_cost.size > 0, gain.bonus)
    first = picks[0] if forced else _best_allowed(search, scores)
    if kept and first >= 0 and memory[SURVEYED] < 0:
        probe = -1 if tradeoff.near_copy_share else first
        memory[SURVEYED] = survey(search.screen, scores, probe, directions.vectors[0])
    if not (kept and first >= 0 and memory[SURVEYED] >= 0):
        return NEEDS_DRIVER
    memory[BASELINE] = tradeoff.scale * (origin + gain.origin_worth)
    if gain.is_mmr and not forced:
        picks[0], gains[0], made = first, gain.bonus[first], 1
        search.allowance.take(first)
    rounds.let_all_in(search, scores)
    if tradeoff.diversity:
        made = _pick(search, directions, scores, tradeoff, kept, picks[:stop], gains, made)
    else:
        made = _pick_by_score(search, picks[:stop], gains, made)
    for step in range(forced, made):
        gains[step] = tradeoff.scale * (gains[step] + origin)
    return made


@jitable_in_place
def _pick(
    search: Search,
    directions: Directions,
    scores: Floats,
    tradeoff: Tradeoff,
    kept: int,
    picks: Indices,
    gains: Floats,
    forced: int,
) -> int:
    screen, ranks, gain, allowance = search.screen, search.ranks, search.gain, search.allowance
    limit, share, error = tradeoff.max_similarity, tradeoff.near_copy_share, product_error(screen)
    limit = near_copy_limit(share, kept, kept, search.board[SURVEYED]) if share else limit
    doubt = 4 * share * error  # how far float32 may have moved that limit
    variance, window = 1 + gain.ridge, len(directions.vectors)
    made, held, count = 0 if gain.is_mmr else max(0, forced - window + 1), 0, 0
    reach, drops_equal, has_waited = FIRST_REACH, not gain.is_mmr, False
    for item in picks[:forced]:
        if not refine_scale(screen, item):
            return NEEDS_DRIVER
    # Only among masses of equal gains does float32 leave so many to confirm.
    slides = 0 if gain.is_mmr else max(0, len(picks) - window)
    for _ in range(len(scores) * (4 + slides // 4) + 8 * len(picks)):
        is_forced, unit_row, cosine = made < forced, directions.vectors[held], 0.0
        item, reach = (
            (picks[made], reach) if is_forced else rounds.screened_leader(search, count, reach)
        )
        if item < 0:
            if not has_waited:
                return made
            # Admit the near-copies, and after them the equal rows.
            limit, drops_equal, has_waited = np.inf, drops_equal and limit < np.inf, False
            rounds.let_all_in(search, scores)
            continue
        refine_scale(screen, item)
        DenseRows(screen.table).copy_row(item, screen.row_scale[item], unit_row)
        if not is_forced:
            # A pick that is held leaves little of a row that is close to it.
            most = variance - max(0.0, min(limit, 1.0)) ** 2 / variance + error * (40 + 2 * made)
            others = picks[: made if screen.residual[item] <= most or held < made else 0]
            enough = 2.0 if gain.is_mmr and limit == np.inf else limit + doubt
            cosine, is_equal = _closest(screen, item, unit_row, others, enough)
            if abs(cosine - limit) < doubt:
                squared_sum = exact_squared_sum(screen, scores, unit_row)
                limit, doubt = near_copy_limit(share, kept, kept, squared_sum), 0.0
                continue
            waits = cosine > limit or (is_equal and drops_equal)
            if waits or not allowance.allows(item):
                set_rank(ranks, item, -np.inf)
                has_waited |= waits
                continue
        residual = (
            -cosine if gain.is_mmr else max(variance - explained(directions, held), gain.ridge)
        )
        if not is_forced:
            worth, screen.residual[item] = worth_of(gain, residual), residual
            set_rank(ranks, item, rank_of(gain, item, worth))
            if leader(ranks) != item:
                continue
            allowance.take(item)
            set_rank(ranks, item, -np.inf)
            picks[made], gains[made] = item, gain.bonus[item] + worth
        if made + 1 == len(picks):
            return len(picks)
        if not gain.is_mmr:
            add_direction(directions, held, residual)
            held += 1
        record(screen, count, unit_row, -1.0)
        made, count = made + 1, count + 1
        if held == window:
            held, count = held - 1, _slide(search, directions, count)
    return NEEDS_DRIVER


@inlined
def _pick_by_score(search: Search, picks: Indices, gains: Floats, made: int) -> int:
    while made < len(picks):
        item = leader(search.ranks)
        if item < 0:
            break
        set_rank(search.ranks, item, -np.inf)
        if search.allowance.allows(item):
            search.allowance.take(item)
            picks[made], gains[made], made = item, search.gain.bonus[item], made + 1
    return made


@jitable_in_place
def _slide(search: Search, directions: Directions, count: int) -> int:
    """Let the oldest pick leave a full window, and return the new number of vectors."""
    screen, vectors, staying = search.screen, directions.vectors, len(directions.vectors) - 1
    turn_out(directions)
    restore(search.ranks, search.gain)
    if count + 3 <= len(screen.vectors):
        record(screen, count, vectors[staying], 1.0)
        return count + 1
    for place in range(staying):
        record(screen, place, vectors[place], -1.0)
    for item in range(len(screen.seen)):
        screen.residual[item], screen.seen[item] = 1 + search.gain.ridge, 0
    return staying


@inlined
def _closest(
    screen: Screen, item: int, unit_row: Floats, picks: Indices, enough: float
) -> tuple[float, bool]:
    """Return the greatest cosine to a pick, or one above `enough`, and whether a row is equal.

    If `enough` is infinite, only the rows that may be equal count.
    """
    rows, closest, is_equal = DenseRows(screen.table), -np.inf, False
    for pick in picks:
        if enough == np.inf and abs(screen.row_scale[pick] / screen.row_scale[item] - 1) > 1e-14:
            continue
        row, product = screen.table[pick], 0.0
        for column in range(len(row)):
            product += widen(row[column]) * unit_row[column]
        cosine = product * screen.row_scale[pick]
        closest = max(closest, cosine)
        is_equal |= cosine > 1 - 1e-9 and rows.are_equal(item, rows, pick)
        if cosine > enough:
            break
    return closest, is_equal


@inlined
def _best_allowed(search: Search, scores: Floats) -> int:
    best, top = -1, -np.inf
    for item in range(len(scores)):
        if scores[item] > top and search.allowance.allows(item):
            best, top = item, scores[item]
    return best
