"""What the driver and the shards tell each other. Indices are the caller's unless marked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.scoring import DROPPED, Scoring
from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Allowance, Counters
from submodular.core.kernels.blocks import Matrix


class ShardCutoff(NamedTuple):
    """The best item that was left out. Ties go to the lowest index."""

    priority: int = DROPPED
    item: int = 0

    def is_outranked_by(self, priority: Integers, items: Integers) -> NDArray[np.bool_]:
        ties_win = (items < self.item) & (self.priority != DROPPED)
        return (priority > self.priority) | ((priority == self.priority) & ties_win)

    def better(self, *others: "ShardCutoff") -> "ShardCutoff":
        return max([self, *others], key=lambda cutoff: (cutoff.priority, -cutoff.item))


def cutoff_at(rank: int, priority: Integers, items: Integers) -> ShardCutoff:
    """Return the item that exactly `rank` others outrank, if there are so many."""
    if len(items) <= rank:
        return ShardCutoff()
    bar = np.partition(priority, -1 - rank)[-1 - rank]
    place = rank - np.count_nonzero(priority > bar)
    return ShardCutoff(int(bar), int(np.partition(items[priority == bar], place)[place]))


class ShardSummary(NamedTuple):
    """What a shard learns from its first pass."""

    diagonal_sum: float
    extreme_rows: Matrix  # the longest, and the shortest that is not 0
    fault: tuple[int, ValueError] | None  # the first block that was refused, and why


class ShardLeaders(NamedTuple):
    """Items with up-to-date gains. At each stage, no other item ranks above its cutoff."""

    items: Integers
    priority: Integers
    residual: Floats
    rows: Matrix
    cutoffs: list[ShardCutoff]  # before each stage of guesses, and after the last


@dataclass(frozen=True)
class Terms:
    """What holds for a whole run. Arrays with one entry per item cover one shard's items."""

    problem: Problem  # without anything that has an entry for each item
    scoring: Scoring
    allowance: Allowance
    has_limits: bool


class Stage(NamedTuple):
    """Some picks or guesses, and what has been used up after them."""

    items: Integers
    rows: Matrix
    used: Counters


@dataclass(frozen=True)
class News:
    """What happened since the last round or, along with `Terms`, since the start."""

    round: int
    picks: Stage
    guesses: list[Stage]
    screens: bool  # whether products may be taken in float32
    # After a round without a pick: what the pool found the items' priorities really to be.
    lowered: tuple[Integers, Integers] = (NO_INTEGERS, NO_INTEGERS)
