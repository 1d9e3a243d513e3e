"""The large sweeps for a `GpuSpace`. Scores stay on the GPU, and only what is kept comes back."""

from pathlib import Path
from typing import Any

import numpy as np

from submodular.core.constraints import Allowance
from submodular.core.gpu.launching import Routine
from submodular.core.gpu.runtime import cupy
from submodular.facility.gpu.similarities import repeated_rows
from submodular.facility.search import certificate, neighbours, totals
from submodular.facility.search.gpu.space import GpuSpace
from submodular.facility.search.neighbours import Links
from submodular.facility.search.space import Indices

_SOURCE = Path(__file__).with_suffix(".cu")
_keep_best = Routine(_SOURCE, "keep_best")
_turn_into_rises = Routine(_SOURCE, "turn_into_rises")

_WARP = 32
# One warp reads a whole line for each score that it keeps.
_LONGEST_LINE = 2**14
_TARGETS_PER_SWEEP = 2**13


@neighbours.closest_points.register
def _closest_points(space: GpuSpace, rows: Indices, points: Any, count: int) -> Links:
    return _points_above(space, rows, points, count, np.full(len(rows), space.least_closeness))


@neighbours.points_above.register
def _points_above(space: GpuSpace, rows: Indices, points: Any, count: int, bars: Any) -> Links:
    cp = cupy()
    found, closeness = _blank(space, len(rows), count)
    bars = cp.asarray(bars)
    for span, block in space.blocks(rows, len(points)) if len(points) else ():
        scores = space.scores(block, points, rank_only=True)
        _fill_best(scores, bars[span], found[span], closeness[span])
    return found.get(), closeness.get()


@neighbours.nearest_substitutes.register
def _nearest_substitutes(
    space: GpuSpace, rows: Indices, centres: Any, picks: Indices, allowance: Allowance, count: int
) -> Indices:
    cp, k, rows = cupy(), len(picks), rows[allowance.free[rows]]
    kept, closeness = cp.full((k, count), -1, np.int64), _blank(space, k, count)[1]
    for span, block in space.blocks(rows, k, _LONGEST_LINE):
        scores = space.scores(centres, block, rank_only=True)
        for is_barred in _barred(allowance, rows[span], picks):
            scores = cp.where(is_barred, space.least_closeness, scores)
        places, values = _blank(space, k, count)
        _fill_best(scores, closeness[:, -1].copy(), places, values)
        kept = cp.hstack([kept, places.astype(np.int64) + span.start])
        closeness = cp.hstack([closeness, values])
        places, values = _blank(space, k, count)
        _fill_best(closeness, values[:, 0].copy(), places, values)
        kept, closeness = cp.take_along_axis(kept, places, 1), values
    return np.unique(rows[kept.get()[closeness.get() > space.least_closeness]])


@totals.true_totals.register
def _true_totals(space: GpuSpace, given: Indices, picks: Indices) -> totals.Totals:
    cp, items = cupy(), np.append(given, picks)
    gains, covered = np.zeros(len(items)), cp.zeros(space.n)
    if len(items):
        # A copy of an earlier item gains nothing, however the product rounds.
        copies = repeated_rows(space.on_gpu.rows.take(cp.asarray(items)))[0]
        distinct = np.delete(np.arange(len(items)), copies)
        points, sums = space.points(items[distinct]), cp.zeros(len(distinct))
        for span, block in space.blocks(np.arange(space.n), len(points)):
            scores = space.scores(points, block)
            _turn_into_rises.for_each(len(block), scores, *scores.shape, covered[span])
            sums += scores.sum(axis=1)
        gains[distinct] = sums.get()
    return totals.Totals(picks, space.unit * gains[len(given) :], space.unit * covered.get())


@certificate.surpluses_over.register
def _surpluses_over(space: GpuSpace, items: Indices, levels: Any) -> Any:
    cp = cupy()
    levels, surpluses = cp.asarray(levels), cp.zeros((len(items), len(levels)))
    for targets, points in space.blocks(np.arange(space.n), 0, _TARGETS_PER_SWEEP):
        for span, block in space.blocks(items, len(points)):
            scores = space.scores(block, points)
            for kind in range(len(levels)):
                surpluses[span, kind] += cp.maximum(scores - levels[kind, targets], 0).sum(axis=1)
    return surpluses.get()


def _blank(space: GpuSpace, lines: int, count: int) -> tuple[Any, Any]:
    cp = cupy()
    return cp.zeros((lines, count), np.int32), cp.full((lines, count), space.least_closeness)


def _fill_best(scores: Any, bars: Any, places: Any, values: Any) -> None:
    lines, count = places.shape
    _keep_best.for_each(_WARP * lines, scores, *scores.shape, bars, count, places, values)


def _barred(allowance: Allowance, rows: Indices, picks: Indices) -> Any:
    """Yield a (picks, rows) mask for each limit in `Allowance.allows_instead`."""
    cp, group, costs = cupy(), allowance.group, allowance.costs
    if group.size:
        is_full = cp.asarray(allowance.room[group[rows]] <= 0)
        yield is_full & (cp.asarray(group[rows]) != cp.asarray(group[picks])[:, None])
    if costs.size:
        extra = cp.asarray(costs[rows]) - cp.asarray(costs[picks])[:, None]
        yield float(allowance.spent[0]) + extra > allowance.budget
