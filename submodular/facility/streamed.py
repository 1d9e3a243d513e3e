"""Similarities that are worked out whenever they are needed, since all of them would not fit."""

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Constraints, restricted
from submodular.core.kernels.blocks import Matrix
from submodular.facility.cells import all_pairs, closest_of_all
from submodular.facility.comparing import Comparer, Floats, Part, closeness_at
from submodular.facility.graph import Graph
from submodular.facility.samples import Demand
from submodular.facility.space import Indices
from submodular.facility.swaps import swapped
from submodular.facility.totals import totals

_LINKS_PER_BATCH = 2**23
_NONE = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)


class Streamed:
    """The (items, targets) matrix of similarities, each times its target's weight."""

    def __init__(self, demand: Demand) -> None:
        self.demand, self.shape = demand, (demand.items.n, demand.targets.n)

    @property
    def ceilings(self) -> Floats:
        """A bound on each column."""
        items, targets, weights = self.demand
        return weights * np.sqrt(targets.diagonal) * np.sqrt(items.diagonal.max(initial=0))

    def covered(self, items: Indices) -> Floats:
        """Return each column's largest entry among these items, or 0, in float64."""
        return self.demand.weights * totals(self.demand, items).covered

    def above(self, items: Indices, bars: Floats) -> Matrix:
        """Return these items' entries that exceed their column's bar, as a float64 CSC array."""
        from scipy.sparse import csc_array

        space, targets, weights = self.demand
        wanted = np.flatnonzero(weights)
        near = closeness_at(space.similarity, bars[wanted] / weights[wanted])
        jobs = [
            (wanted[rows], items, targets.comparer, near[rows], weights[wanted[rows]])
            for rows, _ in all_pairs(len(wanted), len(items))
        ]
        found = [_NONE, *targets.compare(_worth_above, space, jobs)]
        counts, places, worth = map(np.concatenate, zip(*found, strict=True))
        starts = np.zeros(targets.n + 1, np.int32 if len(worth) < 2**31 else np.int64)
        starts[wanted + 1] = counts
        return csc_array((worth, places, starts.cumsum(out=starts)), (len(items), targets.n))

    def swap_pass(self, picks: Indices, constraints: Constraints) -> Indices:
        """Offer every eligible item once. Only entries above the second best pick's matter."""
        space, targets, weights = self.demand
        floors, items = self.covered(constraints.given), constraints.outsiders(picks)
        k, step = len(picks), 1 + _LINKS_PER_BATCH * (len(picks) + 3) // (4 * self.shape[1])
        for first in range(0, len(items), max(step, k)):
            pool = np.append(picks, items[first : first + max(step, k)])
            # This is an estimate, so it is lowered a little.
            near = closest_of_all(targets, np.arange(targets.n), space, picks, 2).values[:, -1]
            second = 0.99 * (k > 2) * weights * space.similarity.from_closeness(near)
            graph = Graph.of(self.above(pool, np.maximum(floors, second)), floors)
            better = pool[swapped(graph, np.arange(k), restricted(constraints.after(picks), pool))]
            picks = better if constraints.admits(better) else picks
        return picks


def _worth_above(
    part: Part, others: Part, comparer: Comparer, bars: Floats, weights: Floats
) -> tuple[Indices, NDArray[np.int32], Floats]:
    rows, places, closeness = comparer.above(part, others, bars)
    counts = np.diff(rows.searchsorted(np.arange(len(bars) + 1, dtype=rows.dtype)))
    worth = comparer.similarity.from_closeness(closeness) * weights.repeat(counts)
    return counts, places.astype(np.int32, copy=False), worth
