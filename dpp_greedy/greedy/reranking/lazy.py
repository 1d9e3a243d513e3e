"""Lazy greedy on dense rows, compiled from the first pick to the last.

Each candidate holds an upper bound on its gain. Those that lead are screened against the picks
that they have missed, until the leader has seen them all. Its gain is then confirmed in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.reranking.directions import (
    Directions,
    add_direction,
    explained,
    forget_oldest,
)
from dpp_greedy.greedy.reranking.memory import (
    BAR,
    BESTS,
    LEAST_GAIN,
    SURVEYED,
    TEAM,
    VECTORS,
    lay_out,
)
from dpp_greedy.greedy.reranking.ranks import (
    Gain,
    Ranks,
    leader,
    rank_of,
    restore,
    set_rank,
    worth_of,
)
from dpp_greedy.greedy.reranking.relevance import fill_bonus, near_copy_limit
from dpp_greedy.greedy.reranking.screening import (
    Chains,
    Screen,
    catch_up,
    chain_contenders,
    record,
    screening_error,
)
from dpp_greedy.greedy.reranking.survey import exact_squared_sum, refine_scale, survey
from dpp_greedy.greedy.reranking.tradeoff import Tradeoff
from dpp_greedy.greedy.scoring import STEPS_PER_NAT
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.constraints import Allowance
from submodular.core.kernels.rows import DenseRows
from submodular.core.native.compiling import inlined, jit_in_place, jitable_in_place
from submodular.core.native.maxima import BLOCK
from submodular.core.native.simd import widen
from submodular.core.native.teams import Team

NEEDS_DRIVER = -1
# A round takes the items that are within *reach* of the leader. That adapts to the gaps in gains.
_FIRST_REACH, _LEAST_REACH = STEPS_PER_NAT / 8, STEPS_PER_NAT / 4096
_BELOW_ALL = -1e300


class Search(NamedTuple):
    screen: Screen
    chains: Chains
    ranks: Ranks
    gain: Gain
    allowance: Allowance
    board: Floats
    team: Team


@jit_in_place
def pick_lazily(
    table: NDArray[Any],
    scores: Floats,
    settings: tuple[Any, ...],
    memory: Floats,
    allowance_fields: tuple[Any, ...],
    per_cost: Floats,
    picks: Indices,
    gains: Floats,
    forced: int,
    stop: int,
    team_counts: Indices,
    seats: int,
    seat: int,
) -> int:
    """Fill `picks` and `gains` from `forced` up to `stop`. Return where they end, or NEEDS_DRIVER.

    Plain tuples are quicker to pass than named ones. An empty allowance or team is made here.
    """
    tradeoff, window, capacity, n = Tradeoff(*settings[0]), settings[1], settings[2], len(table)
    # With no diversity, every set has log det 0.
    is_mmr, ridge = (tradeoff.is_mmr, tradeoff.ridge) if tradeoff.diversity else (False, 0.0)
    ties = scores[: 0 if is_mmr or 0 < tradeoff.diversity < 1 else n]
    arrays = lay_out(memory, capacity, table, 1 if is_mmr else window, ties, seat)
    screen, ranks, chains, directions, bonus, free = arrays
    allowance, team = Allowance(*allowance_fields), Team(team_counts, seats)
    if not allowance.free.size:
        allowance = Allowance(free, *allowance_fields[1:])
        for item in range(n):
            free[item] = True
    if not team_counts.size:
        team = Team(memory[TEAM:VECTORS].view(np.int64), 1)
        for place in range(TEAM, VECTORS):
            memory[place] = 0
    least_worth = -1.0 if is_mmr else math.log(ridge) if ridge else 0.0
    gain = Gain(
        is_mmr, ridge, bonus, per_cost, least_worth if per_cost.size else math.log(1 + ridge)
    )
    search = Search(screen, chains, ranks, gain, allowance, memory, team)
    if seat:
        _screen_parts(search, seat)
        return 0

    kept, origin = fill_bonus(scores, tradeoff, per_cost.size > 0, bonus)
    first = picks[0] if forced else _best_allowed(scores, allowance)
    if kept and first >= 0 and memory[SURVEYED] < 0:
        probe = -1 if tradeoff.near_copy_share else first
        memory[SURVEYED] = survey(screen, scores, probe, directions.vectors[0])
    if not (kept and first >= 0 and memory[SURVEYED] >= 0):
        return NEEDS_DRIVER
    memory[LEAST_GAIN], made = tradeoff.scale * (origin + least_worth), forced
    if is_mmr and not forced:
        picks[0], gains[0], made = first, bonus[first], 1
        allowance.take(first)
    _open(search, scores)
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
    limit, share = tradeoff.max_similarity, tradeoff.near_copy_share
    limit = near_copy_limit(share, kept, kept, search.board[SURVEYED]) if share else limit
    doubt = 4 * share * screening_error(search.screen.table.shape[1])  # in that limit
    screen, ranks, gain, allowance = search.screen, search.ranks, search.gain, search.allowance
    rows, variance, window = DenseRows(screen.table), 1 + gain.ridge, len(directions.vectors)
    made, held, count = 0 if gain.is_mmr else max(0, forced - window + 1), 0, 0
    reach, drops_equal, has_waited = _FIRST_REACH, not gain.is_mmr, False
    for item in picks[:made]:
        if not refine_scale(screen, item):
            return NEEDS_DRIVER
    # Only among masses of equal rows does float32 leave so many gains to confirm.
    for _ in range(4 * len(scores) + 8 * len(picks)):
        if made < forced:
            item = picks[made]
        else:
            item, reach = _screened_leader(search, count, reach)
        if item < 0 and has_waited:  # Admit the near-copies, and after them the equal rows.
            limit, drops_equal, has_waited = np.inf, drops_equal and limit < np.inf, False
            _open(search, scores)
            continue
        if item < 0 or not refine_scale(screen, item):
            return made if item < 0 else NEEDS_DRIVER

        unit_row = directions.vectors[held]
        rows.copy_row(item, screen.row_scale[item], unit_row)
        residual = variance - explained(directions, held)
        if made >= forced:
            # A pick that is held leaves little of a row that is close to it.
            most = variance + 1e-9 - max(0.0, min(limit - doubt, 1.0)) ** 2 / variance
            others = picks[: made if residual <= most or held < made else 0]
            cosine, is_equal = _closest(screen, item, unit_row, others)
            if abs(cosine - limit) < doubt:
                squared_sum = exact_squared_sum(screen, scores, unit_row)
                limit, doubt = near_copy_limit(share, kept, kept, squared_sum), 0.0
                continue
            worth = worth_of(gain, -cosine if gain.is_mmr else residual)
            waits = cosine > limit or (is_equal and drops_equal)
            is_out = waits or not allowance.allows(item)
            set_rank(ranks, item, -np.inf if is_out else rank_of(gain, item, worth))
            has_waited |= waits
            if leader(ranks) != item:
                continue
            allowance.take(item)
            set_rank(ranks, item, -np.inf)
            picks[made], gains[made] = item, gain.bonus[item] + worth
        if made + 1 == len(picks):
            return len(picks)

        if not gain.is_mmr:
            add_direction(directions, held, max(residual, gain.ridge))
            held += 1
        record(screen, count, unit_row, -1.0)
        made, count = made + 1, count + 1
        if held == window:
            held, count = held - 1, _slide(screen, ranks, gain, directions, count)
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


@inlined
def _screened_leader(search: Search, count: int, reach: float) -> tuple[int, float]:
    """Run rounds until the leader has seen all `count` vectors. Return it, and the next reach."""
    item, best, board = leader(search.ranks), _BELOW_ALL, search.board
    while item >= 0 and search.screen.seen[item] < count:
        board[VECTORS], board[BAR] = count, max(best, search.ranks.of_item[item] - reach)
        reach *= 2 if board[BAR] > best else 1
        search.team.post()
        _screen_parts(search, 0)
        for part in range(search.team.seats):
            best = max(best, board[BESTS + part])
        item = leader(search.ranks)
    return item, max(reach / 6, _LEAST_REACH)


@jitable_in_place
def _screen_parts(search: Search, seat: int) -> None:
    screen, chains, ranks, gain, allowance, board, team = search
    part = team.claim(seat)
    while part >= 0:
        count, bar = int(board[VECTORS]), board[BAR]
        chain_contenders(chains, ranks, allowance, screen.seen, count, bar, part, team.seats)
        board[BESTS + part] = catch_up(screen, chains, ranks, gain, count, bar)
        team.finish_part()
        part = team.claim(seat)


@jitable_in_place
def _open(search: Search, scores: Floats) -> None:
    """Let in every allowed item, as if it had seen no pick, or for MMR only the first."""
    screen, ranks, gain = search.screen, search.ranks, search.gain
    worth, error = math.log(1 + gain.ridge), screening_error(screen.table.shape[1])
    for block in range(len(ranks.of_block)):
        ranks.of_block[block], ranks.is_lowered[block] = -np.inf, False
    for item in range(len(ranks.of_item)):
        rank = -np.inf
        if item < len(scores) and scores[item] > -np.inf and search.allowance.allows(item):
            residual = error - screen.first_cosines[item] if gain.is_mmr else 1 + gain.ridge
            screen.residual[item], screen.seen[item] = residual, gain.is_mmr
            rank = rank_of(gain, item, residual if gain.is_mmr else worth)
        ranks.of_item[item] = rank
        if item % BLOCK == BLOCK - 1:
            set_rank(ranks, item, rank)


@jitable_in_place
def _slide(screen: Screen, ranks: Ranks, gain: Gain, directions: Directions, count: int) -> int:
    """Let the oldest pick leave a full window, and return the new number of vectors."""
    vectors, staying = directions.vectors, len(directions.vectors) - 1
    forget_oldest(directions)
    restore(ranks, gain)
    if count + 3 <= len(screen.vectors):
        record(screen, count, vectors[staying], 1.0)
        return count + 1
    for place in range(staying):
        record(screen, place, vectors[place], -1.0)
    for item in range(len(screen.seen)):
        screen.residual[item], screen.seen[item] = 1 + gain.ridge, 0
    return staying


@inlined
def _closest(screen: Screen, item: int, unit_row: Floats, picks: Indices) -> tuple[float, bool]:
    """Return the item's greatest cosine to a pick, and whether its row equals one."""
    rows, closest, is_equal = DenseRows(screen.table), -np.inf, False
    for pick in picks:
        row, product = screen.table[pick], 0.0
        for column in range(len(row)):
            product += widen(row[column]) * unit_row[column]
        cosine = product * screen.row_scale[pick]
        closest = max(closest, cosine)
        is_equal |= cosine > 1 - 1e-9 and rows.are_equal(item, rows, pick)
    return closest, is_equal


@inlined
def _best_allowed(scores: Floats, allowance: Allowance) -> int:
    best, top = -1, -np.inf
    for item in range(len(scores)):
        if scores[item] > top and allowance.allows(item):
            best, top = item, scores[item]
    return best
