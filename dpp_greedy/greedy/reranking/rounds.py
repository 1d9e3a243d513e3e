"""The state of a lazy run, and the rounds of screening that its threads share.

All arrays are cut from one allocation. Compiled code then needs no reference counts, which would
take a fifth of a small query's time.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.reranking import screening
from dpp_greedy.greedy.reranking.directions import Directions
from dpp_greedy.greedy.reranking.ranks import Gain, Ranks, leader, rank_of, set_rank
from dpp_greedy.greedy.reranking.screening import TILE_ITEMS, TILE_VECTORS, Chains, Screen
from dpp_greedy.greedy.reranking.tradeoff import Tradeoff
from dpp_greedy.greedy.scoring import STEPS_PER_NAT
from submodular.core.checks.arrays import Floats
from submodular.core.constraints import Allowance
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.maxima import BLOCK
from submodular.core.native.teams import Team

# The memory starts with a *board*: what `survey` returned or else −1, the gain that costs are
# weighed against, a lone thread's team, and then a round's job and its results.
SURVEYED, BASELINE, _TEAM, _VECTORS, _BAR, _BESTS = 0, 1, 2, 6, 7, 8
MOST_SEATS, ITEMS_PER_SEAT = 8, 1024
_PRODUCTS, _LINE = (TILE_VECTORS + 3) * TILE_ITEMS, 8
# A round takes the items that are within *reach* of the leader. That adapts to the gaps in gains.
FIRST_REACH, _LEAST_REACH = STEPS_PER_NAT / 8, STEPS_PER_NAT / 4096
_BELOW_ALL = -1e300


class Search(NamedTuple):
    screen: Screen
    chains: Chains
    ranks: Ranks
    gain: Gain
    allowance: Allowance
    board: Floats
    team: Team


def memory_size(n: int, d: int, held: int, capacity: int) -> int:
    """`held` is the most picks that count at once, and `capacity` the most vectors."""
    seats, size = min(MOST_SEATS, n // ITEMS_PER_SEAT + 1), n + capacity + 2 * BLOCK
    vectors = capacity * (d + 1) // 2 + held * (d + held)
    return (12 + 2 * seats) * size + seats * _PRODUCTS + vectors + 64


@jitable_in_place
def lay_out(
    memory: Floats,
    table: NDArray[Any],
    scores: Floats,
    settings: tuple[Any, ...],
    limits: tuple[Any, ...],
    per_cost: Floats,
    team: Team,
    seat: int,
) -> tuple[Search, Directions]:
    """`limits` are an allowance's fields. If they or the team are empty, they are made here."""
    tradeoff, held, capacity = Tradeoff(*settings[0]), settings[1], settings[2]
    # With no diversity, every set has log det 0.
    is_mmr, ridge = (tradeoff.is_mmr, tradeoff.ridge) if tradeoff.diversity else (False, 0.0)
    (n, d), size, held = table.shape, len(table) + capacity + 2 * BLOCK, 1 if is_mmr else held
    vectors, rest = _cut(memory[_BESTS + MOST_SEATS :], 1, capacity * (d + 1) // 2)
    directions, rest = _cut(rest, held, d)
    triangle, rest = _cut(rest, held, held)
    rows, own = rest[: 12 * size].reshape((12, size)), rest[12 * size :]
    own = own[seat * (2 * size + _PRODUCTS) :][: 2 * size + _PRODUCTS]
    integers, lists = rows[9:].view(np.int64), own.view(np.int64)
    narrow = vectors[0].view(np.float32)[: capacity * d].reshape((capacity, d))
    screen = Screen(table, rows[0], rows[1], rows[2], integers[0, :n], narrow, rows[3], integers[1])
    products = own[2 * size :].reshape((TILE_VECTORS + 3, TILE_ITEMS))
    chains = Chains(lists[:size], integers[2], lists[size:], products)
    items, blocks = BLOCK * (n // BLOCK + 1), BLOCK * (n // BLOCK**2 + 1)
    ties = scores[: 0 if is_mmr or 0 < tradeoff.diversity < 1 else n]
    ranks = Ranks(rows[4, :items], rows[5, :blocks], rows[6], ties)
    least = -1.0 if is_mmr else math.log(ridge) if ridge else 0.0
    gain = Gain(is_mmr, ridge, rows[7], per_cost, least if per_cost.size else math.log(1 + ridge))
    allowance, free = Allowance(*limits), rows[8].view(np.bool_)[:n]
    if not allowance.free.size:
        allowance = Allowance(free, *limits[1:])
        for item in range(n):
            free[item] = True
    if not team.counts.size:
        team = Team(memory[_TEAM:_VECTORS].view(np.int64), 1)
        for place in range(_TEAM, _VECTORS):
            memory[place] = 0
    search = Search(screen, chains, ranks, gain, allowance, memory, team)
    return search, Directions(directions, triangle)


@jitable_in_place
def let_all_in(search: Search, scores: Floats) -> None:
    """Rank every allowed item as if it had seen no pick, or for MMR only the first."""
    screen, ranks, gain = search.screen, search.ranks, search.gain
    worth, error = math.log(1 + gain.ridge), screening.product_error(screen)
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


@inlined
def screened_leader(search: Search, count: int, reach: float) -> tuple[int, float]:
    """Run rounds until the leader has seen all `count` vectors. Return it, and the next reach."""
    item, best, board = leader(search.ranks), _BELOW_ALL, search.board
    while item >= 0 and search.screen.seen[item] < count:
        board[_VECTORS], board[_BAR] = count, max(best, search.ranks.of_item[item] - reach)
        reach *= 2 if board[_BAR] > best else 1
        search.team.post()
        screen_parts(search, 0)
        for part in range(search.team.seats):
            best = max(best, board[_BESTS + part])
        item = leader(search.ranks)
    return item, max(reach / 6, _LEAST_REACH)


@jitable_in_place
def screen_parts(search: Search, seat: int) -> None:
    screen, chains, ranks, gain, allowance, board, team = search
    part = team.claim(seat)
    while part >= 0:
        count, bar, seats = int(board[_VECTORS]), board[_BAR], team.seats
        screening.chain_contenders(chains, ranks, allowance, screen.seen, count, bar, part, seats)
        board[_BESTS + part] = screening.catch_up(screen, chains, ranks, gain, count, bar)
        team.finish_part()
        part = team.claim(seat)


@inlined
def _cut(memory: Floats, rows: int, columns: int) -> tuple[Floats, Floats]:
    """Return a matrix that starts on a cache line, and the memory after it."""
    start = -np.int64(memory.ctypes.data) // memory.itemsize % _LINE
    stop = start + rows * columns
    return memory[start:stop].reshape((rows, columns)), memory[stop:]
