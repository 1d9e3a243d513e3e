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
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.maxima import BLOCK
from submodular.core.native.teams import Team
from submodular.core.native.words import LINE

_FLOATS_IN_LINE, _LISTS, _NUMBERS = 8, 20, 16 + BOARD_SIZE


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
    cosines: Floats  # (n,), to that pick
    checked: Indices  # (n,), how many picks an item is known to be no copy of


def memory_size(n: int, d: int, held: int, capacity: int) -> int:
    """`held` is the most picks that count at once, and `capacity` the most vectors."""
    padded = -(-d // (2 * LINE)) * 2 * LINE
    lists = _LISTS * _list_length(n, capacity)
    rows = (n + capacity) * padded // 4 + 3 * padded + held * d + (held + 1) * held
    return _NUMBERS + lists + rows + 10 * _FLOATS_IN_LINE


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
    padded = -(-d // (2 * LINE)) * 2 * LINE
    words, rest = _cut(memory[_NUMBERS:], n + capacity, padded // 4)
    wide, rest = _cut(rest, 3, d)
    directions, rest = _cut(rest, held, d)
    triangle, rest = _cut(rest, held + 1, held)
    lists, rest = _cut(rest, _LISTS, _list_length(n, capacity))
    whole, numbers = lists.view(np.int64), memory[:_NUMBERS].view(np.int64)
    rows = Rows(table, words.view(np.int32), lists[0][:n], wide)
    slides, vectors = capacity > held and not tradeoff.is_mmr, (whole[1], lists[2].view(np.float32))
    screen = Screen(
        slides, whole[18][:n], *vectors, lists[3], whole[4], whole[14], lists[15], memory[16:]
    )
    # With no diversity, every set has log det 0.
    is_mmr, ridge = (tradeoff.is_mmr, tradeoff.ridge) if tradeoff.diversity else (False, 0.0)
    items, blocks = BLOCK * (n // BLOCK + 1), BLOCK * (n // BLOCK**2 + 1)
    ties = scores[: 0 if is_mmr else n]
    if 0 < tradeoff.diversity < 1:
        ties = lists[19][: n * slides]
    ranks = Ranks(lists[5][:items], lists[6][:blocks], lists[7], ties)
    gain = Gain(is_mmr, ridge, lists[8], lists[9], memory[4:5])
    allowance = Allowance(
        lists[10].view(np.bool_),
        limits.group,
        whole[11],
        limits.costs,
        memory[5:6],
        limits.budget,
        whole[12][: n if limits.fewest else len(limits.owed)],
        numbers[6:7],
        lists[13][: len(limits.prices)],
        limits.first_price,
    )
    if not team.counts.size:
        team = Team(numbers[8:12], 1)
        fill(team.counts, 0)
    search = Search(rows, screen, ranks, gain, allowance, team)
    return (
        search,
        Directions(directions, triangle),
        Notes(memory[:2], numbers[7:8], memory[2:4], lists[17][:n], whole[16]),
    )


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


@inlined
def _list_length(n: int, capacity: int) -> int:
    return n + capacity + 2 * BLOCK + min(MOST_SEATS, n // ITEMS_PER_SEAT) * BLOCK**2


@jitable_in_place
def _cut(memory: Floats, rows: int, columns: int) -> tuple[Floats, Floats]:
    """Return a matrix that starts on a cache line, and the memory after it."""
    start = -np.int64(memory.ctypes.data) // memory.itemsize % _FLOATS_IN_LINE
    stop = start + rows * columns
    return memory[start:stop].reshape((rows, columns)), memory[stop:]
