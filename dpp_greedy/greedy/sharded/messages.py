"""What the driver and the shards tell each other. Indices are the caller's unless marked."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.ledger import DROPPED, Scoring
from submodular.core.checks.arrays import NO_INTEGERS


class Rival(NamedTuple):
    """The best item that was left out. Ties go to the lowest index."""

    priority: int = DROPPED
    item: int = 0

    def is_outranked_by(self, priority: NDArray[np.int64], items: Any) -> NDArray[np.bool_]:
        ties_win = (items < self.item) & (self.priority != DROPPED)
        return (priority > self.priority) | ((priority == self.priority) & ties_win)

    def better(self, *others: "Rival") -> "Rival":
        return max([self, *others], key=lambda rival: (rival.priority, -rival.item))


def rival_at(rank: int, priority: NDArray[np.int64], items: NDArray[np.int64]) -> Rival:
    """Return the item that exactly `rank` others outrank, if there are so many."""
    if len(items) <= rank:
        return Rival()
    bar = np.partition(priority, -1 - rank)[-1 - rank]
    place = rank - np.count_nonzero(priority > bar)
    return Rival(int(bar), int(np.partition(items[priority == bar], place)[place]))


class Summary(NamedTuple):
    """What a shard learns from its first pass."""

    diagonal_sum: float
    diagonal_max: float
    fits_float32: bool
    fault: tuple[int, ValueError] | None  # the first block that was refused, and why


class Candidates(NamedTuple):
    """Items with up-to-date gains. No other item ranks above the rival."""

    items: NDArray[np.int64]
    priority: NDArray[np.int64]
    residual: NDArray[np.float64]
    variance: NDArray[np.float64]
    row_scale: NDArray[np.float64]
    rows: NDArray[Any]
    rival: Rival


@dataclass(frozen=True)
class Terms:
    """What holds for a whole run. Arrays with one entry per item cover one shard's items."""

    scoring: Scoring
    most_picks: int
    capacity: int  # rows of the factor
    barred: NDArray[np.int64]
    group: NDArray[np.int64]
    costs: NDArray[np.float64]
    budget: float
    drops_repeats: bool


@dataclass(frozen=True)
class FactorRows:
    """New directions, or new rows of the picks' inverse factor."""

    first: int
    rows: NDArray[np.float64]
    folded: int = 0  # how many picks have been merged into the rows of others
    screens: bool = False  # whether products may be taken in float32


@dataclass(frozen=True)
class News:
    """What happened since the last round or, along with `Terms`, since the start."""

    round: int
    picks: NDArray[np.int64]
    rows: NDArray[Any]
    factor: FactorRows
    full_groups: NDArray[np.int64]
    spent: float
    # After a round without a pick: what the pool found the items' priorities really to be.
    lowered: tuple[NDArray[np.int64], NDArray[np.int64]] = (NO_INTEGERS, NO_INTEGERS)
