"""Bring the leading candidates' ranks up to date, by float32 products with their error added."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.reranking.ranks import Gain, Index, Ranks, rank_of, worth_of
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.constraints import Allowance
from submodular.core.kernels.pairs import float32_products
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.maxima import BLOCK, split_block
from submodular.core.native.simd import lowest_bit

# Products go so many vectors by so many items at a time, which stay in the first-level cache.
TILE_VECTORS, TILE_ITEMS = 12, 128


class Screen(NamedTuple):
    table: NDArray[Any]
    row_scale: Floats  # (n,)
    first_cosines: Floats  # (n,), to MMR's first pick
    residual: Floats  # (n,), an upper bound given the vectors that the item has seen
    seen: Indices  # (n,)
    vectors: NDArray[np.float32]  # (capacity, d), the picks', in the order in which they came
    signs: Floats  # (capacity,), 1 for a direction that has left the window, or else −1
    numbers: Indices  # (capacity,), from 0 on


class Chains(NamedTuple):
    """One thread's items, sorted by how many vectors they have seen."""

    heads: Indices  # (capacity,), the first item with each count, or −1
    links: Indices  # (n,), the next item with the same count, or −1
    batch: Indices  # (n,)
    products: Floats


@inlined
def product_error(screen: Screen) -> float:
    """Bound the error of a float32 product, with a row that is scaled by its float32 length."""
    return 2.0**-23 * (16 + screen.table.shape[1] / 4)


@inlined
def record(screen: Screen, place: int, vector: Floats, sign: float) -> None:
    screen.signs[place], screen.numbers[place], target = sign, place, screen.vectors[place]
    for column in range(len(vector)):
        target[column] = vector[column]


@inlined
def chain_contenders(
    chains: Chains,
    ranks: Ranks,
    allowance: Allowance,
    seen: Indices,
    count: int,
    bar: float,
    part: int,
    parts: int,
) -> None:
    """Take this part's items that reach the bar out of their blocks' ranks, and chain them."""
    for start in range(count + 1):
        chains.heads[start] = -1
    for group in range(part, len(ranks.of_block) // BLOCK, parts):
        blocks = split_block(ranks.of_block, group, bar)[0]
        while blocks:
            block, blocks = np.uint64(BLOCK * group + lowest_bit(blocks)), blocks & (blocks - 1)
            items, ranks.of_block[block] = split_block(ranks.of_item, block, bar)
            ranks.is_lowered[block] = True
            while items:
                place = BLOCK * int(np.int64(block)) + lowest_bit(items)
                item = np.uint64(place)
                items, level = items & (items - 1), np.uint64(seen[item])
                if seen[item] == count:
                    ranks.of_block[block] = max(ranks.of_block[block], ranks.of_item[item])
                elif allowance.allows(place):
                    chains.links[item], chains.heads[level] = chains.heads[level], item
                else:
                    ranks.of_item[item] = -np.inf


@jitable_in_place
def catch_up(
    screen: Screen, chains: Chains, ranks: Ranks, gain: Gain, count: int, bar: float
) -> float:
    """Show `count` vectors to the chained items, to each until it falls below the bar.

    Return the best rank of those that saw them all.
    """
    table, seen, batch = screen.table, screen.seen, chains.batch
    best, size, may_rise = -np.inf, 0, screen.signs[count - 1] > 0
    for base in range(0, count, TILE_VECTORS):
        stop = min(count, base + TILE_VECTORS)
        for item in chains.heads[base:stop]:
            while item >= 0:
                batch[np.uint64(size)], size, item = item, size + 1, chains.links[np.uint64(item)]
        first = kept = 0
        while first < size:
            # A tile takes four items, so some may go over vectors that they have seen.
            start, last = seen[batch[first]], first + 4
            while last < min(size, first + TILE_ITEMS) and seen[batch[last]] == start:
                last += 4
            some, missed = batch[first : min(last, size)], screen.numbers[start:stop]
            float32_products(table, some, screen.vectors, missed, table.shape[1], chains.products)
            for place in range(len(some)):
                item = np.uint64(some[place])
                residual = _lower(screen, gain, item, chains.products[:, place], start, stop)
                rank, block = (
                    rank_of(gain, item, worth_of(gain, residual)),
                    item // np.uint64(BLOCK),
                )
                goes_on = (stop < count) & (may_rise | (rank >= bar))
                batch[np.uint64(kept)], kept, ranks.of_item[item] = item, kept + goes_on, rank
                ranks.of_block[block] = max(ranks.of_block[block], -np.inf if goes_on else rank)
                best = max(best, rank if stop == count else -np.inf)
            first = last
        size = kept
    return best


@inlined
def _lower(
    screen: Screen, gain: Gain, item: Index, products: Floats, start: int, stop: int
) -> float:
    """Take the item's products with the vectors from `start` to `stop` out of its residual."""
    error, scale = product_error(screen), screen.row_scale[item]
    missed, residual = range(screen.seen[item] - start, stop - start), screen.residual[item]
    if gain.is_mmr:
        for step in missed:
            residual = min(residual, error - scale * products[np.uint64(step)])
    else:
        change = squares = 0.0
        for step in missed:
            square = products[np.uint64(step)] ** 2
            change, squares = (
                change + screen.signs[np.uint64(start + step)] * square,
                squares + square,
            )
        margin = error * (2 * scale * math.sqrt(TILE_VECTORS * squares) + TILE_VECTORS * error)
        residual = min(residual + change * scale * scale + margin, 1 + gain.ridge)
    screen.residual[item], screen.seen[item] = residual, stop
    return residual
