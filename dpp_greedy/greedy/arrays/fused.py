"""The routines of fused.cu, behind arguments that are easier to read."""

from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.arrays.candidates import Candidates, Cutoff
from dpp_greedy.greedy.scoring import Scoring
from submodular.core.constraints import gpu_arguments
from submodular.core.gpu.launching import STORED_TYPES, Routine
from submodular.core.gpu.runtime import cupy
from submodular.core.kernels.blocks import Array

lower_residuals = Routine(__file__, "lower_residuals", ("double", "float"))
add_up_rows = Routine(__file__, "add_up_rows", STORED_TYPES)
_pick_items = Routine(__file__, "pick_items", STORED_TYPES)


class PoolEntries(NamedTuple):
    """Where the pool step finds its entries: in `gram` or, without it, as cosines of the rows."""

    gram: Array | None = None
    rows: Array | None = None
    squared_norms: Array | None = None
    cosines: Array | None = None  # beside a `gram`, for `max_similarity`
    max_similarity: Array | None = None  # one for each list
    drops_repeats: bool = False
    are_distances: bool = False  # Then a residual is the least of an item's entries with the picks.
    squares: Array | None = None  # the squared distances that lower `remoteness`


class Picked(NamedTuple):
    """Arrays with a first axis for the lists. Only `counts` steps of each are set."""

    columns: Array  # (lists, most, size)
    picks: Array
    pivots: Array
    counts: Array


def pick_items(
    scoring: Scoring,
    pool: Candidates,
    priority: Array,
    entries: PoolEntries,
    most: int,
    least: Array | None,
    cutoff: Cutoff,
    trusts_first: bool,
) -> Picked:
    """Run greedy in one launch on each row of `priority`. It and the pool change."""
    cp, (lists, size) = cupy(), priority.shape
    picked = Picked(
        cp.empty((lists, most, size)),
        cp.zeros((lists, most), np.int64),
        cp.ones((lists, most)),
        cp.empty(lists, np.int64),
    )
    has_baseline = scoring.stops_at_baseline or pool.per_cost is not None
    floors = scoring.ridge, scoring.rank_floor, scoring.negative_floor
    baseline = (scoring.baseline if has_baseline else 0.0), scoring.stops_at_baseline
    rule = scoring.unit, *floors, *baseline, scoring.is_linear, scoring.tie_scale
    sizes = size, most, 0 if entries.rows is None else entries.rows.shape[1]
    own = pool.places, pool.variance, pool.residual, pool.bonus, pool.per_cost, pool.remoteness
    ends = least, *cutoff, trusts_first, *gpu_arguments(pool.allowance)
    threads = min(1024, 32 * -(-size // (64 if entries.gram is None else 32)))
    seen = cp.zeros(priority.size, np.int32)
    _pick_items(lists, threads, *rule, *sizes, *entries, *own, *ends, priority, seen, *picked)
    return picked
