"""Similarities that are worked out whenever they are needed, since all of them would not fit."""

import numpy as np

from submodular.core.constraints import Constraints, restricted
from submodular.core.kernels.blocks import Matrix
from submodular.facility.cells import all_pairs, closest_of_all
from submodular.facility.comparing import Floats, Pairs, closeness_at
from submodular.facility.graph import Graph
from submodular.facility.samples import Demand
from submodular.facility.space import Indices
from submodular.facility.swaps import swapped
from submodular.facility.totals import totals

_LINKS_PER_BATCH = 2**23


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

    def best(self, items: Indices, count: int) -> Floats:
        """Estimate each column's `count` largest entries among these items, best first."""
        space, targets, weights = self.demand
        links = closest_of_all(targets, np.arange(targets.n), space, items, count)
        return weights[:, None] * np.maximum(space.similarity.from_closeness(links.values), 0)

    def above(self, items: Indices, bars: Floats) -> Matrix:
        """Return these items' entries that exceed their column's bar, as a float64 CSC array."""
        from scipy.sparse import csc_array

        space, targets, weights = self.demand
        wanted = np.flatnonzero(weights)
        near = closeness_at(space.similarity, bars[wanted] / weights[wanted])
        blocks = [rows for rows, _ in all_pairs(len(wanted), len(items))]
        jobs = [(wanted[rows], items, near[rows]) for rows in blocks]
        found = zip(jobs, targets.compare(targets.comparer.above, space, jobs), strict=True)
        rows, places, closeness = Pairs.joined(
            [pairs._replace(rows=job[0][pairs.rows]) for job, pairs in found]
        )
        worth = weights[rows] * space.similarity.from_closeness(closeness)
        starts = np.append(0, np.bincount(rows, minlength=targets.n).cumsum())
        return csc_array((worth, places, starts), (len(items), targets.n))

    def swap_pass(self, picks: Indices, constraints: Constraints) -> Indices:
        """Offer every eligible item once. Only entries above the third best pick's matter."""
        floors, items = self.covered(constraints.given), constraints.outsiders(picks)
        k, step = len(picks), 1 + _LINKS_PER_BATCH * (len(picks) + 3) // (4 * self.shape[1])
        for first in range(0, len(items), max(step, k)):
            pool = np.append(picks, items[first : first + max(step, k)])
            bars = np.maximum(floors, 0.99 * self.best(picks, 3)[:, -1] if k > 3 else 0)
            graph = Graph.of(self.above(pool, bars), floors)
            better = pool[swapped(graph, np.arange(k), restricted(constraints.after(picks), pool))]
            picks = better if constraints.admits(better) else picks
        return picks
