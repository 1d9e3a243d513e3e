"""What is reported about the picks, from one pass over all the targets."""

from typing import NamedTuple

import numpy as np

from submodular.core.native.engine import either
from submodular.facility.cells import Cells, all_pairs
from submodular.facility.comparing import Comparer, Floats, Part
from submodular.facility.samples import Demand
from submodular.facility.space import Indices

# Every target meets every pick if that takes about half a second, in pairs times their columns.
_AFFORDABLE, _OVERHEAD_COLUMNS = 1.2e11, 200
# Making sure of a gain over the given items may take so many times that, or so many pairs a target.
_CHECK_SHARE, _CHECKED_PER_TARGET = 40, 4000


class Totals(NamedTuple):
    """The worth of some items, in the kernel's own units."""

    gains: Floats  # (items,), each over those before it
    owners: Indices  # (targets,), the place of the most similar item; of equal ones, the first
    covered: Floats  # (targets,), that similarity, or 0
    is_exact: bool


def totals(demand: Demand, items: Indices, cells: Cells | None = None, effort: int = 0) -> Totals:
    """Add up each target's gains in float64, from all the items or, with cells, nearby ones."""
    n = demand.targets.n
    if cells is not None and n * len(items) <= _affordable_pairs(demand):
        cells = None
    return _over(demand, np.arange(n), items, np.zeros(n), cells, effort)


def beyond_given(
    demand: Demand, given: Indices, picks: Indices, found: Totals, cells: Cells, effort: int
) -> Totals:
    """Let no pick be credited with what a given item covers from afar.

    The targets that picks have won meet every given item. If they are too many for that, those
    with the least to gain count for nothing.
    """
    if found.is_exact or not len(given):
        return found
    n, rows = demand.targets.n, np.flatnonzero(found.owners >= len(given))
    pairs = max(_CHECK_SHARE * _affordable_pairs(demand), _CHECKED_PER_TARGET * n)
    if len(rows) > (most := int(pairs / len(given))):
        leads = found.covered - _over(demand, rows, given, np.zeros(n), cells, effort).covered
        rows = np.sort(rows[(-leads * demand.weights)[rows].argsort(kind="stable")[:most]])
    before = _over(demand, rows, given, np.zeros(n))
    after = _over(demand, rows, picks, before.covered, cells, effort)
    owners = np.where(after.covered > before.covered, len(given) + after.owners, before.owners)
    found.owners[rows], found.covered[rows] = owners[rows], after.covered[rows]
    found.gains[len(given) :] = after.gains
    if demand.covers_itself and demand.targets.similarity.is_normalised:
        found.owners[picks] = len(given) + np.arange(len(picks))
    return found


def nearest_items(demand: Demand, items: Indices) -> Indices:
    """Return the place of each target's most similar item. A small job compiles nothing."""
    space, on_arrays = demand.targets, demand.on_arrays()
    seconds = space.n * (len(items) + 100) * (_OVERHEAD_COLUMNS + space.width) / 4e10
    return either(lambda: totals(demand, items), lambda: totals(on_arrays, items), seconds).owners


def _affordable_pairs(demand: Demand) -> float:
    return _AFFORDABLE / (_OVERHEAD_COLUMNS + demand.targets.width)


def _over(
    demand: Demand,
    rows: Indices,
    items: Indices,
    floors: Floats,
    cells: Cells | None = None,
    effort: int = 0,
) -> Totals:
    """Add up what the items are worth above the floors, for these targets alone."""
    space, weights = demand.targets, demand.weights
    gains, owners, covered = np.zeros(len(items)), np.full(space.n, -1), floors.copy()
    is_exact = cells is None or cells.is_exhaustive(len(items), effort)
    if not len(items):
        return Totals(gains, owners, covered, True)
    if cells is None:
        blocks = all_pairs(len(rows), len(items))
    else:
        blocks = cells.blocks(rows, demand.items, items, effort)
    jobs = [
        (some := rows[places], items[listed], space.comparer, weights[some], floors[some], is_exact)
        for places, listed in blocks
    ]
    parts = space.compare(_added, demand.items, jobs)
    for (some, *_), (_, listed), part in zip(jobs, blocks, parts, strict=True):
        gains[listed] += part.gains
        owners[some], covered[some] = listed[part.owners], part.covered
    if demand.covers_itself and space.similarity.is_normalised:
        # An item stands for itself, even where its copy came first.
        is_missed = (owners[items] >= 0) & (not is_exact)
        gains += is_missed * weights[items] * (space.diagonal[items] - covered[items])
        owners[items], covered[items] = np.arange(len(items)), space.diagonal[items]
    return Totals(np.maximum(gains, 0), owners, covered, is_exact)


def _added(
    part: Part, others: Part, comparer: Comparer, weights: Floats, floors: Floats, is_exact: bool
) -> Totals:
    rows, places, closeness = comparer.records(part, others, is_exact)
    values = np.maximum(comparer.similarity.from_closeness(closeness), floors[rows])
    lasts = np.append(np.flatnonzero(rows[1:] != rows[:-1]), len(rows) - 1)
    before = np.append(floors[0], values[:-1])
    before[lasts[:-1] + 1] = floors[1:]
    gains = np.bincount(places, (values - before) * weights[rows], len(others.rows))
    return Totals(gains.astype(np.float64), places[lasts], values[lasts], is_exact)
