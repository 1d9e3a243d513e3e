"""What is reported about the picks, from one pass over all the targets."""

from typing import NamedTuple

import numpy as np

from submodular.core.native.engine import either
from submodular.facility.cells import Blocks, Cells, all_pairs
from submodular.facility.comparing import Comparer, Floats, Part
from submodular.facility.samples import Demand
from submodular.facility.space import Indices

# Every target meets every pick if that takes about half a second, in pairs times their columns.
_AFFORDABLE, _OVERHEAD_COLUMNS = 1.2e11, 200
_CLOSER = 4  # The given items are searched with so many times the effort.


class Totals(NamedTuple):
    """The worth of some items, in the kernel's own units."""

    gains: Floats  # (items,), each over those before it
    owners: Indices  # (targets,), the place of the most similar item; of equal ones, the first
    covered: Floats  # (targets,), that similarity, or 0
    is_exact: bool
    may_overstate: bool = False  # whether a target may have missed its best given item


def totals(
    demand: Demand, items: Indices, cells: Cells | None = None, effort: int = 0, given: int = 0
) -> Totals:
    """Add up each target's gains in float64, from all the items or, with cells, nearby ones.

    The `given` first then get a closer search of their own, or the others would be credited with
    what those cover from afar.
    """
    space, everyone = demand.targets, np.arange(demand.targets.n)
    work = space.n * len(items) * (_OVERHEAD_COLUMNS + space.width)
    is_exact = cells is None or work <= _AFFORDABLE or cells.is_exhaustive(len(items), effort)
    gains, owners, covered = np.zeros(len(items)), np.full(space.n, -1), np.zeros(space.n)
    if given := 0 if is_exact else given:
        before = totals(demand, items[:given], cells, _CLOSER * effort)
        gains[:given], owners, covered = before.gains, before.owners, before.covered
    later = items[given:]
    blocks: Blocks = all_pairs(space.n, len(later)) if len(later) else []
    if cells is not None and not is_exact and len(later):
        blocks = cells.blocks(everyone, demand.items, later, effort)
    jobs = [
        (rows, later[listed], space.comparer, demand.weights[rows], covered[rows], is_exact)
        for rows, listed in blocks
    ]
    for (rows, listed), part in zip(blocks, space.compare(_added, demand.items, jobs), strict=True):
        gains[given + listed] += part.gains
        is_taken = (owners[rows] < 0) | (part.covered > covered[rows])
        owners[rows[is_taken]], covered[rows] = given + listed[part.owners[is_taken]], part.covered
    if demand.covers_itself and space.similarity.is_normalised:
        # An item stands for itself, even where its copy came first.
        gains += 0 if is_exact else demand.weights[items] * (space.diagonal[items] - covered[items])
        owners[items], covered[items] = np.arange(len(items)), space.diagonal[items]
    return Totals(
        np.maximum(gains, 0), owners, covered, is_exact, given > 0 and not before.is_exact
    )


def nearest_items(demand: Demand, items: Indices) -> Indices:
    """Return the place of each target's most similar item. A small job compiles nothing."""
    space = demand.targets
    plain = space.with_comparer(Comparer(space.similarity))
    on_arrays = Demand(plain if demand.covers_itself else demand.items, plain, demand.weights)
    seconds = space.n * (len(items) + 100) * (_OVERHEAD_COLUMNS + space.width) / 4e10
    return either(lambda: totals(demand, items), lambda: totals(on_arrays, items), seconds).owners


def _added(
    part: Part, others: Part, comparer: Comparer, weights: Floats, floors: Floats, is_exact: bool
) -> Totals:
    rows, places, closeness = comparer.records(part, others, is_exact)
    values = np.maximum(comparer.similarity.from_closeness(closeness), floors[rows])
    is_last = np.append(rows[1:] != rows[:-1], True)
    rises = values - np.where(np.roll(is_last, 1), floors[rows], np.roll(values, 1))
    gains = np.bincount(places, rises * weights[rows], len(others.rows)).astype(np.float64)
    return Totals(gains, places[is_last], values[is_last], is_exact)
