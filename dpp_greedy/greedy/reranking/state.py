"""The state of a lazy run, cut from one allocation so that it needs no reference counts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.reranking.directions import Directions
from dpp_greedy.greedy.reranking.ranks import Gain, Ranks
from dpp_greedy.greedy.reranking.rows import Rows
from dpp_greedy.greedy.reranking.screening import (
    BOARD_SIZE,
    ITEMS_PER_SEAT,
    MOST_SEATS,
    Screen,
    Search,
)
from dpp_greedy.greedy.reranking.tradeoff import Tradeoff
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.constraints import Allowance
from submodular.core.native.compiling import jitable_in_place
from submodular.core.native.maxima import BLOCK
from submodular.core.native.teams import Team
from submodular.core.native.words import LINE

_FLOATS_IN_LINE = 8
# The rows of a table of lists, each long enough for any of them.
_SCALES, _COSINES, _CHECKED, _FREE, _ROOM, _OWED, _PRICES, _BONUS, _PER_COST = range(9)
_ORDER, _VECTORS, _WEIGHTS, _RESIDUAL, _SEEN, _BATCH, _SCRATCH = range(9, 16)
_OF_ITEM, _OF_BLOCK, _IS_LOWERED, _TIES, _LISTS = range(16, 21)
# And those of a table of a few numbers each.
_MADE, _PROBE, _LIMIT, _WAITED, _PATIENCE, _ORIGIN, _SPENT, _SPARE, _TEAM, _SMALLS = range(10)
_SMALL_LENGTH = 4


class Limits(NamedTuple):
    """The fields of `Constraints`. If `room` is empty, each group has the limits at the end."""

    given: Indices
    exclude: Indices
    group: Indices
    room: Indices
    costs: Floats
    budget: float
    owed: Indices
    spare: Indices
    prices: Floats
    first_price: Indices
    most: int = 0
    fewest: int = 0


class Notes(NamedTuple):
    """What only the leading thread uses."""

    made: Floats  # (2,), the picks in each run so far, given items included
    probe: Indices  # (1,), the likely first pick
    limit: Floats  # (2,), bounds on the cosine above which an item is a near-copy
    has_waited: NDArray[np.bool_]  # (1,), whether a copy has been put off
    cosines: Floats  # (n,), to the probe
    checked: Indices  # (n,), how many picks an item is known to be no copy of


def memory_size(n: int, d: int, held: int, capacity: int) -> int:
    """`held` is the most picks that count at once, and `capacity` the most vectors."""
    shapes = _shapes(n, d, held, capacity)
    return sum(rows * columns + _FLOATS_IN_LINE for rows, columns in shapes)


@jitable_in_place
def _shapes(n: int, d: int, held: int, capacity: int) -> tuple[tuple[int, int], ...]:
    """Return the shapes, in float64, of the tables that `lay_out` cuts."""
    # Each thread's part of a batch is rounded up to whole groups of blocks.
    longest = n + capacity + 2 * BLOCK + min(MOST_SEATS, n // ITEMS_PER_SEAT) * BLOCK**2
    words = n + capacity, -(-d // (2 * LINE)) * _FLOATS_IN_LINE
    small = _SMALLS, _SMALL_LENGTH
    return small, (1, BOARD_SIZE), words, (3, d), (held, d), (held + 1, held), (_LISTS, longest)


@jitable_in_place
def lay_out(
    memory: Floats,
    table: NDArray[np.uint8],
    scores: Floats,
    settings: tuple[Any, ...],
    limits: Limits,
    team: Team,
) -> tuple[Search, Directions, Notes]:
    """If the team is empty, this thread is alone."""
    tradeoff, n, (d, held, capacity) = Tradeoff(*settings[0]), len(scores), settings[1:]
    shapes = _shapes(n, d, held, capacity)
    small, rest = _cut(memory, shapes[0])
    board, rest = _cut(rest, shapes[1])
    words, rest = _cut(rest, shapes[2])
    wide, rest = _cut(rest, shapes[3])
    vectors, rest = _cut(rest, shapes[4])
    triangle, rest = _cut(rest, shapes[5])
    floats, rest = _cut(rest, shapes[6])
    integers, counts = floats.view(np.int64), small.view(np.int64)

    rows = Rows(table, words.view(np.int32), floats[_SCALES][:n], wide)
    screen = Screen(
        capacity > held and not tradeoff.is_mmr,
        integers[_ORDER][:n],
        integers[_VECTORS],
        floats[_WEIGHTS].view(np.float32),
        floats[_RESIDUAL],
        integers[_SEEN],
        integers[_BATCH],
        floats[_SCRATCH],
        board[0],
    )
    # With no diversity, every set has log det 0.
    is_mmr, ridge = (tradeoff.is_mmr, tradeoff.ridge) if tradeoff.diversity else (False, 0.0)
    gain = Gain(is_mmr, ridge, floats[_BONUS], floats[_PER_COST], small[_ORIGIN])
    ties = scores[: 0 if is_mmr else n]
    if 0 < tradeoff.diversity < 1:  # The first item wins, wherever a window's sorting has put it.
        ties = floats[_TIES][: n * screen.slides]
    items, blocks = BLOCK * (n // BLOCK + 1), BLOCK * (n // BLOCK**2 + 1)
    ranks = Ranks(
        floats[_OF_ITEM][:items],
        floats[_OF_BLOCK][:blocks],
        floats[_IS_LOWERED],
        ties,
        counts[_PATIENCE],
    )
    allowance = Allowance(
        floats[_FREE].view(np.bool_),
        limits.group,
        integers[_ROOM],
        limits.costs,
        small[_SPENT],
        limits.budget,
        integers[_OWED][: n if limits.fewest else len(limits.owed)],
        counts[_SPARE],
        floats[_PRICES][: len(limits.prices)],
        limits.first_price,
    )
    if not team.counts.size:
        team = Team(counts[_TEAM], 1)
        fill(team.counts, 0)
    notes = Notes(
        small[_MADE],
        counts[_PROBE],
        small[_LIMIT],
        small[_WAITED].view(np.bool_),
        floats[_COSINES][:n],
        integers[_CHECKED],
    )
    search = Search(rows, screen, ranks, gain, allowance, team)
    return search, Directions(vectors, triangle), notes


@jitable_in_place
def reset(allowance: Allowance, limits: Limits, scores: Floats, k: int) -> bool:
    """Begin a run as `Constraints.start` does. Say whether k covers the minimums."""
    free, group, room, _, spent, _, owed, spare, prices, _ = allowance
    for item in range(len(scores)):
        free[item] = scores[item] > -np.inf
    for item in limits.exclude:
        free[item] = False
    spent[0] = 0.0
    for place in range(len(prices)):
        prices[place] = limits.prices[place]
        spent[0] += prices[place]
    is_even = len(group) > len(limits.room) == 0
    fill(room[: len(group)], limits.most)
    fill(owed, 0)
    for place in range(len(limits.room)):
        room[place] = limits.room[place]
    for place in range(len(owed)):
        owed[group[place] if is_even else place] = limits.fewest if is_even else limits.owed[place]
    for item in limits.given:
        free[item] = False
        if is_even:
            room[group[item]] -= 1
        if is_even and len(owed):
            owed[group[item]] -= 1
    spare[0] = limits.spare[0] if len(limits.spare) else k - still_owed(allowance)
    return spare[0] >= 0


@jitable_in_place
def still_owed(allowance: Allowance) -> int:
    total = 0
    for group in range(len(allowance.owed)):
        total += max(allowance.owed[group], 0)
    return total


@jitable_in_place
def fill(array: NDArray[Any], value: float) -> None:
    for place in range(len(array)):
        array[place] = value


@jitable_in_place
def _cut(memory: Floats, shape: tuple[int, int]) -> tuple[Floats, Floats]:
    """Return a matrix that starts on a cache line, and the memory after it."""
    start = -np.int64(memory.ctypes.data) // memory.itemsize % _FLOATS_IN_LINE
    stop = start + shape[0] * shape[1]
    return memory[start:stop].reshape(shape), memory[stop:]
