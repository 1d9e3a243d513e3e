"""The routines of steps.cu, behind arguments that are easier to read."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpp_greedy.greedy.scoring import Scoring
from submodular.core.gpu.launching import STORED_TYPES, Routine
from submodular.core.gpu.runtime import cupy

_SOURCE = Path(__file__).with_suffix(".cu")
lower_residuals = Routine(_SOURCE, "lower_residuals", ("double", "float"))
mark_repeats = Routine(_SOURCE, "mark_repeats", STORED_TYPES)
_rank_items = Routine(_SOURCE, "rank_items")
_pick_items = Routine(_SOURCE, "pick_items", STORED_TYPES)


class Rules(NamedTuple):
    """The first five are those of `Scoring`."""

    unit: float
    ridge: float
    rank_floor: float
    negative_floor: float
    baseline: float = 0.0
    stops_at_baseline: bool = False
    budget: float = math.inf
    screening_error: float = 0.0
    drops_repeats: bool = False
    keeps_order: bool = False  # the items are picked as they come, and are not charged for

    @classmethod
    def of(cls, scoring: Scoring, budget: float) -> "Rules":
        has_baseline = scoring.stops_at_baseline or scoring.per_cost.size
        floors = scoring.rank_floor, scoring.negative_floor
        baseline = scoring.baseline if has_baseline else 0.0
        return cls(
            scoring.unit, scoring.ridge, *floors, baseline, scoring.stops_at_baseline, budget
        )

    def packed(self) -> Any:
        return cupy().asarray(np.array(self, np.float64))


class Items(NamedTuple):
    """Arrays on the GPU, in the routines' order. None stands for an option that is not in use."""

    residual: Any
    variance: Any
    bonus: Any
    per_cost: Any
    costs: Any
    group: Any
    room: Any  # (groups,)
    spent: Any  # (1,)

    def subset(self, members: Any) -> "Items":
        """The room and the outlay stay shared."""
        own = (None if array is None else array[members] for array in self[:-2])
        return Items._make([*own, self.room, self.spent])

    def priorities(self, rules: Rules, is_open: Any = None) -> Any:
        count = len(self.residual)
        priority = cupy().empty(count)
        _rank_items.for_each(count, rules.packed(), count, is_open, *self, priority)
        return priority


class Entries(NamedTuple):
    """Where the pool step finds its entries: in `gram` or, without it, in the rows."""

    gram: Any
    rows: Any
    d: int
    lengths: Any
    least: Any = None


class Rival(NamedTuple):
    priority: float = -math.inf
    place: int = 0
    trusts_first: bool = False  # the first pick need not outrank it


class Picked(NamedTuple):
    """Arrays on the GPU, with a first axis for the lists. Only `counts` steps of each are set."""

    factor: Any  # (lists, most, size)
    picks: Any
    pivots: Any
    counts: Any


def pick_items(
    rules: Rules,
    items: Items,
    priority: Any,
    entries: Entries,
    places: Any,
    rival: Rival,
    most: int,
) -> Picked:
    """Run greedy in one launch on each row of `priority`. It, the residuals and the room change."""
    cp, (lists, size) = cupy(), priority.shape
    picked = Picked(
        cp.empty((lists, most, size)),
        cp.zeros((lists, most), np.int64),
        cp.ones((lists, most)),
        cp.empty(lists, np.int64),
    )
    threads = min(1024, 32 * -(-size // (64 if entries.gram is None else 32)))
    seen = cp.zeros(priority.size, np.int32)
    sizes = rules.packed(), size, most
    _pick_items(lists, threads, *sizes, *entries, places, *rival, *items, priority, seen, *picked)
    return picked
