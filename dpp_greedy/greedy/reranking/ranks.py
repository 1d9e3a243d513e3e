"""Upper bounds on the candidates' gains. A heap would cost more for an item than its products."""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.scoring import STEPS_PER_NAT
from submodular.core.checks.arrays import Floats
from submodular.core.native.compiling import inlined, jitable_in_place
from submodular.core.native.maxima import BLOCK, split_block
from submodular.core.native.simd import lowest_bit

# An unsigned index spares compiled code the test for a negative one.
Index = int | np.uint64


class Gain(NamedTuple):
    """A bonus plus a residual's *worth*: its log or, for MMR, itself: −(the greatest cosine)."""

    is_mmr: bool
    ridge: float
    bonus: Floats  # (n,), less the highest or, with costs, the lowest
    per_cost: Floats  # (n,), or empty to ignore costs
    origin_worth: float  # ranks are measured from this


class Ranks(NamedTuple):
    """Each array is padded to whole blocks. An item that is out has the rank −inf."""

    of_item: Floats
    of_block: Floats  # the highest in each block of items
    is_lowered: Floats  # for each block, whether a rank may have fallen since `restore`
    tie_scores: Floats  # the best wins a tie; or empty for the first


@inlined
def worth_of(gain: Gain, residual: float) -> float:
    return residual if gain.is_mmr else math.log(max(residual, gain.ridge))


@inlined
def rank_of(gain: Gain, item: Index, worth: float) -> float:
    """Round as `Scoring` does, so that equal gains tie."""
    above = (worth - gain.origin_worth) + gain.bonus[item]
    steps = np.rint(above * STEPS_PER_NAT)
    return steps * gain.per_cost[item] if gain.per_cost.size and steps > 0 else steps


@inlined
def set_rank(ranks: Ranks, item: int, rank: float) -> None:
    ranks.of_item[item] = rank
    ranks.of_block[item // BLOCK] = split_block(ranks.of_item, item // BLOCK, np.inf)[1]


@jitable_in_place
def restore(ranks: Ranks, gain: Gain) -> None:
    """Give each item that is not out its rank from before any pick."""
    worth = math.log(1 + gain.ridge)
    for block in range(len(ranks.of_item) // BLOCK):
        if ranks.is_lowered[block]:
            for item in range(np.uint64(block * BLOCK), np.uint64((block + 1) * BLOCK)):
                if ranks.of_item[item] > -np.inf:
                    ranks.of_item[item] = rank_of(gain, item, worth)
            ranks.of_block[block] = split_block(ranks.of_item, block, np.inf)[1]
            ranks.is_lowered[block] = False


@jitable_in_place
def leader(ranks: Ranks) -> int:
    """Return the item of highest rank, or −1 if all are out."""
    of_item, of_block, _, scores = ranks
    first, top = -1, -np.inf
    for group in range(len(of_block) // BLOCK):
        highest = split_block(of_block, group, np.inf)[1]
        first, top = group if highest > top else first, max(top, highest)
    if first < 0:
        return -1
    first = BLOCK * first + lowest_bit(split_block(of_block, first, top)[0])
    best = BLOCK * first + lowest_bit(split_block(of_item, first, top)[0])
    for block in range(first, len(of_block) if scores.size else 0):
        tied = split_block(of_item, block, top)[0] if of_block[block] == top else 0
        while tied:
            item, tied = BLOCK * block + lowest_bit(tied), tied & (tied - 1)
            best = item if scores[item] > scores[best] else best
    return best
