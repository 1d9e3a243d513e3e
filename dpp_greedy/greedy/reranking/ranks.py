"""Upper bounds on the candidates' gains. A heap would cost more for an item than its products."""

from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.scoring import STEPS_PER_NAT
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.elementary import log
from submodular.core.native.maxima import BLOCK, split_block
from submodular.core.native.simd import lowest_bit

# An unsigned index spares compiled code the test for a negative one.
Index = int | np.uint64


class Gain(NamedTuple):
    """A bonus plus a residual's *worth*: log(residual / (1 + ridge)) or, for MMR, itself.

    MMR's residual is −(the greatest cosine to a pick).
    """

    is_mmr: bool
    ridge: float
    bonus: Floats  # (n,), less the highest or, with costs, the lowest
    per_cost: Floats  # (n,)
    origin: Floats  # (1,), the worth from which ranks are measured


class Ranks(NamedTuple):
    """Each array is padded to whole blocks. An item that is out has the rank −inf."""

    of_item: Floats
    of_block: Floats  # the highest in each block of items
    is_lowered: Floats  # for each block, whether a rank may have fallen since `restore`
    tie_scores: Floats  # the best wins a tie; or empty for the first
    patience: Indices  # (1,), how many more ties to look through before the driver is called


@inlined
def worth_of(gain: Gain, residual: float) -> float:
    share = max(residual, max(gain.ridge, 1e-300)) / (1 + gain.ridge)
    return residual if gain.is_mmr else log(share, share - 1)


@inlined
def rank_of(gain: Gain, item: Index, worth: float) -> float:
    """Round as `Scoring` does, so that equal gains tie."""
    above = (worth - gain.origin[0]) + gain.bonus[item]
    steps = np.rint(above * STEPS_PER_NAT)
    return max(steps, 0.0) * gain.per_cost[item] + min(steps, 0.0)


@inlined
def set_rank(ranks: Ranks, item: int, rank: float) -> None:
    ranks.of_item[item] = rank
    ranks.of_block[item // BLOCK] = split_block(ranks.of_item, item // BLOCK, np.inf)[1]


@jitable_in_place
def restore(ranks: Ranks, gain: Gain) -> None:
    """Give each item that is not out its rank from before any pick."""
    worth = 2.0 if gain.is_mmr else 0.0
    for block in range(len(ranks.of_item) // BLOCK):
        if ranks.is_lowered[block]:
            for item in range(np.uint64(block * BLOCK), np.uint64((block + 1) * BLOCK)):
                rank = rank_of(gain, item, worth)
                ranks.of_item[item] = rank if ranks.of_item[item] > -np.inf else -np.inf
            ranks.of_block[block] = split_block(ranks.of_item, block, np.inf)[1]
            ranks.is_lowered[block] = False


@jitable_in_place
def rank_block(ranks: Ranks, gain: Gain, residuals: Floats, block: int) -> None:
    """Rank each of a block's items that is not out by its residual."""
    for item in range(np.uint64(block * BLOCK), np.uint64((block + 1) * BLOCK)):
        rank = rank_of(gain, item, worth_of(gain, residuals[item]))
        ranks.of_item[item] = rank if ranks.of_item[item] > -np.inf else -np.inf
    ranks.of_block[block] = split_block(ranks.of_item, block, np.inf)[1]
    ranks.is_lowered[block] = True


@jitable_in_place
def sort_roughly(ranks: Ranks, gain: Gain, order: Indices, starts: Indices, spare: Floats) -> None:
    """Put the items in buckets by their first ranks, and move their terms of `gain` with them."""
    n, low, high = len(order), np.inf, -np.inf
    for item in range(n):
        spare[item] = rank_of(gain, item, 0.0)
        low, high, starts[item] = min(low, spare[item]), max(high, spare[item]), 0
    factor, total = (n // 8) / max(high - low, 1.0), 0
    for item in range(n):
        starts[np.uint64((high - spare[item]) * factor)] += 1
    for bucket in range(n // 8 + 1):
        starts[bucket], total = total, total + starts[bucket]
    for item in range(n):
        own = np.uint64((high - spare[item]) * factor)
        slot = np.uint64(starts[own])
        order[slot], ranks.tie_scores[slot], starts[own] = item, -item, starts[own] + 1
    for terms in gain.bonus, gain.per_cost:
        for place in range(n):
            spare[place] = terms[np.uint64(order[place])]
        for place in range(n):
            terms[place] = spare[place]


@jitable_in_place
def leader(ranks: Ranks) -> int:
    """Return the item of highest rank, or −1 if all are out."""
    of_item, of_block, _, scores, patience = ranks
    first, top = -1, -np.inf
    for group in range(len(of_block) // BLOCK):
        highest = split_block(of_block, group, np.inf)[1]
        first, top = group if highest > top else first, max(top, highest)
    if first < 0:
        return -1
    first = BLOCK * first + lowest_bit(split_block(of_block, first, top)[0])
    best = BLOCK * first + lowest_bit(split_block(of_item, first, top)[0])
    count = 0
    for group in range(first // BLOCK, len(of_block) // BLOCK if scores.size else 0):
        blocks = split_block(of_block, group, top)[0]
        while blocks:
            block, blocks = BLOCK * group + lowest_bit(blocks), blocks & (blocks - 1)
            tied = split_block(of_item, block, top)[0]
            while tied:
                item, tied = BLOCK * block + lowest_bit(tied), tied & (tied - 1)
                best = item if scores[item] > scores[best] else best
                count += 1
    patience[0] -= count
    return best
