"""Bring the leading candidates' ranks up to date, in rounds that threads share.

A candidate catches up with a pick by one rough cosine, whose error is allowed for. Usually few
contend, and each has missed many picks, so they go one by one. With a window the same ones contend
at every pick: those that score best. They are then sorted, and go a block at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.reranking.ranks import Gain, Ranks, leader, rank_block, rank_of, worth_of
from dpp_greedy.greedy.reranking.rows import LEAST_SQUARE, Rows, Singles, fetch, require_words
from dpp_greedy.greedy.scoring import STEPS_PER_NAT
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.constraints import Allowance, allowed
from submodular.core.native import words
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.maxima import BLOCK, split_block
from submodular.core.native.simd import lowest_bit
from submodular.core.native.teams import Team
from submodular.core.native.vectors import dot

MOST_SEATS, ITEMS_PER_SEAT = 8, 1024
# A round takes the items that are within *reach* of the leader. That adapts to the gaps in gains.
_FIRST_REACH, _LEAST_REACH = STEPS_PER_NAT / 8, STEPS_PER_NAT / 4096
_BELOW_ALL, _AHEAD = -1e300, np.uint64(3)
_VECTORS_AT_ONCE = 32  # They stay in the first-level cache, while the items pass by.
# The places in a `board`: a round's job, the size of its first part, and each part's best rank.
_COUNT, _FORGOTTEN, _BAR, _REACH, _SIZE, _BESTS = range(6)
BOARD_SIZE = _BESTS + MOST_SEATS


class Screen(NamedTuple):
    """The picks' vectors in the order in which they came, and what each item has seen of them."""

    slides: bool  # whether picks will leave a window
    order: Indices  # (n,), the item at each *place*: its own, unless picks will leave
    vectors: Indices  # (capacity,), rows of the words
    weights: Singles  # (capacity + 3,), their squared lengths: negative, unless one leaves
    residual: Floats  # by place, an upper bound given the vectors that the item has seen
    seen: Indices  # by place, counted from the start of the run, forgotten vectors included
    batch: Indices  # room for a round's items
    scratch: Floats  # and for a number on each
    board: Floats


class Search(NamedTuple):
    rows: Rows
    screen: Screen
    ranks: Ranks
    gain: Gain
    allowance: Allowance
    team: Team


@jitable_in_place
def clear(screen: Screen) -> None:
    """Begin a run, with each item in its own place."""
    screen.board[_FORGOTTEN], screen.board[_REACH] = 0.0, _FIRST_REACH
    for place in range(len(screen.order)):
        screen.order[place] = place


@inlined
def shorten_reach(screen: Screen) -> None:
    """After a pick, a round that is too small costs less than one that is too large."""
    screen.board[_REACH] = max(screen.board[_REACH] / 2, _LEAST_REACH)


@jitable_in_place
def record(rows: Rows, screen: Screen, step: int, vector: Floats, sign: float) -> None:
    """Show a direction to the items: one that joins if `sign` is −1, or else one that leaves."""
    square, row = max(dot(vector, vector), LEAST_SQUARE), len(rows.scales) + step
    words.pack(vector, 1 / math.sqrt(square), rows.words[row])
    screen.vectors[step], screen.weights[step] = row, sign * square
    screen.weights[step + 1] = screen.weights[step + 2] = screen.weights[step + 3] = 0.0


@inlined
def forget(screen: Screen, count: int) -> None:
    """Drop the `count` vectors, so that every item starts again."""
    screen.board[_FORGOTTEN] += count


@jitable_in_place
def show_first(rows: Rows, screen: Screen, ranks: Ranks, gain: Gain, cosines: Floats) -> None:
    """Let every item see the first pick, by its cosine from the survey."""
    error = words.cosine_error(rows.wide.shape[1])
    for place in range(len(cosines)):
        item = np.uint64(screen.order[place])
        explained = max(abs(cosines[item]) - error, 0.0) ** 2 * (1 / (1 + gain.ridge))
        residual = error - cosines[item] if gain.is_mmr else _variance(rows, gain, item) - explained
        screen.residual[place], screen.seen[place] = residual, 1
    for block in range(len(ranks.of_item) // BLOCK):
        rank_block(ranks, gain, screen.residual, block)


@jitable_in_place
def screened_leader(search: Search, count: int) -> int:
    """Run rounds until the leader has seen all `count` vectors. Return its place, or −1."""
    best, board = _BELOW_ALL, search.screen.board
    wanted = BLOCK**2 if search.screen.slides else BLOCK + len(search.rows.scales) / 160
    while True:
        place = leader(search.ranks)
        if place < 0 or not count or search.screen.seen[place] == board[_FORGOTTEN] + count:
            return place
        reach = board[_REACH]
        board[_COUNT], board[_BAR] = count, max(best, search.ranks.of_item[place] - reach)
        is_whole_reach = board[_BAR] > best
        search.team.post()
        do_parts(search, 0)
        for part in range(search.team.seats):
            best = max(best, board[_BESTS + part])
        if is_whole_reach:
            wanted += board[_SIZE] / 4
            board[_REACH] = min(reach * min(wanted / (board[_SIZE] + 1), 3.0), -_BELOW_ALL)


@jitable_in_place
def do_parts(search: Search, seat: int) -> None:
    rows, screen, ranks, gain, allowance, team = search
    part = team.claim(seat)
    while part >= 0:
        if screen.slides:
            best, size = _by_blocks(rows, screen, ranks, gain, part, team.seats)
        else:
            first = part * (len(rows.scales) // team.seats + BLOCK**2)
            size = _gather(screen, ranks, allowance, first, part, team.seats)
            best = _by_items(rows, screen, ranks, gain, np.uint64(first), np.uint64(first + size))
        screen.board[_BESTS + part] = best
        if not part:
            screen.board[_SIZE] = size
        team.finish_part()
        part = team.claim(seat)


@inlined
def _by_blocks(
    rows: Rows, screen: Screen, ranks: Ranks, gain: Gain, part: int, parts: int
) -> tuple[float, int]:
    """Show all the vectors to this part's blocks that contend. Return their best rank and size."""
    board, order, squares = screen.board, screen.order, screen.scratch.view(np.float32)
    count, forgotten, bar = int(board[_COUNT]), int(board[_FORGOTTEN]), board[_BAR]
    best, size, error = -np.inf, 0, words.cosine_error(rows.wide.shape[1])
    for group in range(part, len(ranks.of_block) // BLOCK, parts):
        blocks = split_block(ranks.of_block, group, max(bar, best))[0]
        while blocks:
            block, blocks = BLOCK * group + lowest_bit(blocks), blocks & (blocks - 1)
            if ranks.of_block[block] < best:
                continue
            first, stop = BLOCK * block, min(BLOCK * (block + 1), len(order))
            seen = max(screen.seen[first] - forgotten, 0)
            # A block that is new to the screen, or starts again, needs words and variances.
            for place in range(np.uint64(first), np.uint64(stop if seen <= 1 else first)):
                item = np.uint64(order[place])
                if screen.seen[place] <= 1:
                    fetch(rows, order[min(int(np.int64(place)) + 2, len(order) - 1)])
                    require_words(rows, item)
                screen.residual[place] = (
                    screen.residual[place] if seen else _variance(rows, gain, item)
                )
            for step in range(seen, count):
                weight = screen.weights[step]
                shift = math.copysign(error, weight)
                words.fill_squares(
                    rows.words, screen.vectors[step], order, first, stop, squares, shift
                )
                for place in range(np.uint64(first), np.uint64(first + BLOCK)):
                    screen.residual[place] = min(
                        screen.residual[place] + weight * squares[place], 1 + gain.ridge
                    )
            for place in range(np.uint64(first), np.uint64(first + BLOCK)):
                screen.seen[place] = forgotten + count
            rank_block(ranks, gain, screen.residual, block)
            best, size = max(best, ranks.of_block[block]), size + BLOCK
    return best, size


@inlined
def _gather(
    screen: Screen, ranks: Ranks, allowance: Allowance, first: int, part: int, parts: int
) -> int:
    """List this part's items that reach the bar, and take them out of their blocks' ranks."""
    size, bar = 0, screen.board[_BAR]
    for group in range(part, len(ranks.of_block) // BLOCK, parts):
        blocks = split_block(ranks.of_block, group, bar)[0]
        while blocks:
            block, blocks = BLOCK * group + lowest_bit(blocks), blocks & (blocks - 1)
            items, ranks.of_block[np.uint64(block)] = split_block(ranks.of_item, block, bar)
            while items:
                item, items = BLOCK * block + lowest_bit(items), items & (items - 1)
                if allowed(allowance, item):
                    screen.batch[np.uint64(first + size)], size = item, size + 1
                else:
                    ranks.of_item[item] = -np.inf
    return size


@inlined
def _by_items(
    rows: Rows, screen: Screen, ranks: Ranks, gain: Gain, start: np.uint64, end: np.uint64
) -> float:
    """Show the vectors to a part of the batch, to each item until it falls below the bar.

    Return the best rank of those that saw them all.
    """
    batch, worths, one = screen.batch, screen.scratch, np.uint64(1)
    best, count, bar = -np.inf, int(screen.board[_COUNT]), screen.board[_BAR]
    for stop in range((count - 1) % _VECTORS_AT_ONCE + 1, count + 1, _VECTORS_AT_ONCE):
        first = start  # Those that are past these vectors sit this turn out, at the front.
        for i in range(start, end if stop < count else start):
            batch[i], batch[first] = batch[first], batch[i]
            first += np.uint64(screen.seen[np.uint64(batch[first])] >= stop)
        for i in range(first, end):
            fetch(rows, batch[min(i + _AHEAD, end - one)])
            worths[i] = _lower(rows, screen, gain, np.uint64(batch[i]), stop, count)
        for i in range(first, first if gain.is_mmr else end):  # A loop of its own vectorises.
            worths[i] = worth_of(gain, worths[i])
        listed, end = range(first, end), first
        for i in listed:
            item = np.uint64(batch[i])
            rank, is_behind = rank_of(gain, item, worths[i]), screen.seen[item] < count
            goes_on, block = is_behind & (rank >= bar), item // np.uint64(BLOCK)
            batch[end], end, ranks.of_item[item] = item, end + np.uint64(goes_on), rank
            ranks.of_block[block] = max(ranks.of_block[block], -np.inf if goes_on else rank)
            best = max(best, -np.inf if is_behind else rank)
    return best


@inlined
def _lower(rows: Rows, screen: Screen, gain: Gain, item: np.uint64, stop: int, count: int) -> float:
    """Show the item the vectors up to `stop`, or a few more to fill a four. Return its residual."""
    seen, error = screen.seen[item], words.cosine_error(rows.wide.shape[1])
    stop = min(seen + (stop - seen + 3) // 4 * 4, count)
    residual = (
        screen.residual[item] if seen else 2.0 if gain.is_mmr else _variance(rows, gain, item)
    )
    require_words(rows, item)
    missed = rows.words, item, screen.vectors, seen, stop
    if gain.is_mmr:
        residual = min(residual, error - words.greatest_cosine(*missed))
    else:
        residual += words.sum_of_squares(*missed, screen.weights, -error)
    screen.residual[item], screen.seen[item] = residual, stop
    return residual


@inlined
def _variance(rows: Rows, gain: Gain, item: np.uint64) -> float:
    return (rows.scales[item] != 0) + gain.ridge
