"""The steps of the search. Each takes picks, and returns picks within the constraints."""

import itertools

import numpy as np

from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import (
    Constraints,
    allowed_instead,
    best_run,
    open_items,
    restricted,
    unlimited,
)
from submodular.facility.cells import Cells
from submodular.facility.comparing import Floats, Links
from submodular.facility.graph import Graph, greedy
from submodular.facility.samples import Demand, Sampler
from submodular.facility.space import Indices, Space
from submodular.facility.swaps import swapped

# Greedy starts from so many candidates for each pick, or from all the items if that is near.
POOL_PER_PICK, WHOLE_POOL_PER_PICK, _FEWEST_IN_POOL, _FULL_POOL = 15, 25, 400, 2048
# A cell holds so many candidates. A row is compared with so many picks, and more candidates.
_ROWS_PER_CELL, _EFFORT = 360, 270
# A job with fewer numbers than this takes under a second, and so spends twice as much.
_SMALL_JOB = 2e7
# A target's links should reach about so many picks.
_PICKS_IN_REACH, _FEWEST_LINKS, _MOST_LINKS, _CHEAP_LINKS = 1.3, 10, 256, 2**20
# A target whose links hold no pick counts as this far from a stranger toward its last link.
_UNLINKED = 0.8
_CENTRAL_ROWS = 3
# Later passes over a sample's graph mostly fit its noise.
_PATIENCE = 0.25
_ORDERED = 2048
# Cells may lose this share of what a row's nearest item has over a stranger. Each time that they
# lose more, the effort doubles.
_LOST_TO_CELLS, _PROBES, _PROBED_CELLS, _MOST_PROBED = (0.04, 0.01, 0.01), 400, 50, 4000
_NO_GAIN, _MOST_STAGES = 1e-12, 4


class Search:
    """One call's rows, constraints and random numbers."""

    def __init__(
        self, demand: Demand, constraints: Constraints, rng: "np.random.Generator"
    ) -> None:
        self.demand, self.constraints = demand, constraints
        self.sampler = Sampler(demand, constraints, rng)
        self.compiles = demand.targets.comparer.compiles
        pool = self.pool_size(constraints.most_picks + len(constraints.given))
        rows = min(pool, demand.targets.n)
        self.is_small = demand.targets.n * max(demand.targets.width, 200) < _SMALL_JOB
        self.effort = _EFFORT * (2 if self.is_small else 1)
        # Every target has to find its cell, so with few candidates fewer cells are worth having.
        count = int(rows / _ROWS_PER_CELL / (1 if 3 * rows > demand.targets.n else 1.6))
        self.cells = Cells(demand.targets, count if rows > _FULL_POOL else 1, rng)
        self._fit_effort(constraints.most_picks + len(constraints.given))

    def pool_size(self, k: int) -> int:
        n = self.demand.items.n
        fewest = _FULL_POOL if self.constraints.has_limits else _FEWEST_IN_POOL
        size = max(POOL_PER_PICK * k, fewest)
        return n if n <= size or self.demand.targets.n <= WHOLE_POOL_PER_PICK * k else size

    def grow(self, picks: Indices, need: Floats | None = None) -> Indices:
        """Add picks by greedy and swaps while any fits, from a pool that favours those in need."""
        constraints = self.constraints
        for stage in itertools.count():
            most = (left := constraints.continued(picks)).most_picks
            if not (most and len(items := open_items(allowance := constraints.after(picks)))):
                break
            size = self.pool_size(most + min(len(left.given), _FULL_POOL))
            size = size if need is None else max(size, _FULL_POOL)
            pool = self._ordered(self.sampler.candidates(items, size, allowance, most, need))
            graph = self._open_graph(pool, left.given, most)
            # Among copies, rounding would keep offering a few false gains at each stage.
            is_late = stage >= _MOST_STAGES
            added = NO_INTEGERS if is_late else self._greedy(graph, pool, picks, _NO_GAIN)
            if not len(added) and left.k is not None:
                added = self._greedy(graph, pool, picks, -1.0)
            if not len(added):
                break
            if constraints.filling(whole := np.append(picks, pool[added])) is None:
                allowance = restricted(constraints.after(whole), pool)
                better = swapped(graph, added, allowance, _PATIENCE, self.compiles)
                added = better if constraints.admits(np.append(picks, pool[better])) else added
            picks = np.append(picks, pool[added])
        return picks

    def improve(self, picks: Indices, targets: int, scanned: int, is_free: bool = False) -> Indices:
        """Gather rows that could do better than the picks, and swap them in where they do.

        They are the most central of `scanned` rows, and some that are badly covered. If the
        search `is_free`, greedy starts again among them all, since tight limits allow few swaps.
        """
        constraints, k = self.constraints, len(picks)
        start, items = constraints.start(), constraints.outsiders(picks)
        rows, weights = self._targets(targets, NO_INTEGERS)
        own, floors = self._links(rows, picks, 3), self._covered(rows, constraints.given)
        draws = 128 + k + min(len(constraints.given), _FULL_POOL // 2)
        if len(items) > draws + _CENTRAL_ROWS * k:
            centres, need = self._centres(rows, weights, own, floors, k)
            scan = self.sampler.candidates(items, scanned, start, k)
            central = self._central(scan, centres, picks, is_free)
            items = np.union1d(central, self.sampler.candidates(items, draws, start, k, need))
        if not len(items):
            return picks
        pool, places = np.append(picks, self._ordered(items)), np.arange(k)
        if self.demand.covers_itself:  # The pool's rows join the targets, each for itself alone.
            kept = ~np.isin(rows, pool, kind="table")
            near, before = self._links(pool, picks, 3), self._covered(pool, constraints.given)
            rows, floors = np.append(rows[kept], pool), np.append(floors[kept], before)
            weights = np.append(weights[kept], self.sampler.weights[pool])
            own = Links._make(np.vstack([a[kept], b]) for a, b in zip(own, near, strict=True))
        # The picks keep their full worth and no set is overvalued, so swaps help on the targets.
        rivals = self._links(rows, pool[k:], self._link_count(len(items), k, len(rows)), 1.5)
        if k > 3 and not is_free:  # A candidate below those picks would seldom come to matter.
            rivals.values[rivals.values <= own.values[:, -1:]] = 0
        links = Links(
            np.hstack([own.places, k + rivals.places]), np.hstack([own.values, rivals.values])
        )
        graph = _graph(links, weights, floors, len(pool))
        if is_free:
            choices = places, self._greedy(graph, pool, NO_INTEGERS, _NO_GAIN)
            finished = [each for each in choices if constraints.filling(pool[each]) is None]
            places = max(finished, key=graph.value)
        allowance = restricted(constraints.after(pool[places]), pool)
        places = swapped(
            graph, places, allowance, _PATIENCE / (5 if self.is_small else 1), self.compiles
        )
        return self.grow(pool[places]) if constraints.admits(pool[places]) else picks

    def order(self, picks: Indices) -> Indices:
        """Put the leading picks in greedy's order, so that the first few are a good choice too."""
        head = picks[:_ORDERED]
        rows, weights = self.sampler.targets(_ORDERED, head)
        links = self._links(rows, head, 32, _ORDERED)
        graph = _graph(links, weights, self._covered(rows, self.constraints.given), len(head))
        everyone = unlimited(np.ones(len(head), np.bool_))
        order = greedy(graph, everyone, len(head), np.ones(len(head)), -1.0, self.compiles)
        ordered = np.append(head[order], picks[_ORDERED:])
        return ordered if self.constraints.admits(ordered) else picks

    def _fit_effort(self, k: int) -> None:
        """Compare more where cells say little, as among many clusters in random directions."""
        items, targets, _ = self.demand
        if self.cells.is_exhaustive(k, self.effort):
            return
        step = 1 + self.cells.count // _PROBED_CELLS  # Each cell's list has to be read.
        rows = self.sampler.rng.choice(targets.n, min(targets.n, step * _PROBES), False)
        cells = self.cells.near(rows)[:, 0]
        rows = rows[cells % step == cells[0] % step]
        some = np.sort(self.sampler.rng.choice(items.n, min(k, items.n, _MOST_PROBED), False))
        best = self._links(rows, some, 1, len(some)).values.mean()
        lead = best - self._stranger(rows, some)
        for lost in _LOST_TO_CELLS:
            if best - self._links(rows, some, 1).values.mean() <= lost * lead:
                break
            self.effort *= 2

    def _stranger(self, rows: Indices, items: Indices) -> float:
        """Return the mean similarity of a row to an item."""
        rows, items = (each[:: 1 + len(each) // 32] for each in (rows, items))
        return float(self._links(rows, items, len(items)).values.mean())

    def _greedy(self, graph: Graph, pool: Indices, picks: Indices, least: float) -> Indices:
        """Return places in the pool, for picks to follow `picks`."""
        left = self.constraints.continued(picks)

        def run(by_cost: bool) -> Indices:
            costs = left.relative_costs()[pool] if by_cost else np.ones(len(pool))
            allowance = restricted(self.constraints.after(picks), pool)
            return greedy(graph, allowance, left.most_picks, costs, least, self.compiles)

        return best_run(left.renumbered(pool), run, lambda runs: list(map(graph.value, runs)))

    def _open_graph(self, pool: Indices, chosen: Indices, k: int) -> Graph:
        """Link targets to their nearest candidates, before anything is known of the picks."""
        rows, weights = self._targets(4 * _FEWEST_IN_POOL + len(pool), pool)
        rivals = min(len(pool), self.demand.targets.n)
        count = self._link_count(rivals, k + len(chosen), len(rows))
        links = self._links(rows, pool, count, 1.4 if len(pool) == self.demand.items.n else 2)
        floors = self._covered(rows, chosen)
        if links.places.shape[1] < len(pool) and self.constraints.budget is None:
            last = links.values[:, -1]
            stranger = np.minimum(self._stranger(rows, pool), last)
            floors = np.maximum(floors, stranger + _UNLINKED * (last - stranger))
        return _graph(links, weights, floors, len(pool))

    def _centres(
        self, rows: Indices, weights: Floats, nearest: Links, floors: Floats, k: int
    ) -> tuple[Space, Floats | None]:
        """Return the centre of each pick's targets, and how far each target is from covered."""
        space, best = self.demand.targets, np.maximum(nearest.values[:, 0], floors)
        need = np.zeros(space.n)
        need[rows] = np.maximum(space.diagonal[rows] / space.unit - best, 0)
        # A sum of decaying similarities peaks at a mean that is weighted by them.
        pulls = weights * (best > floors) * (1.0 if space.similarity.is_product else best)
        centres = space.means(rows, nearest.places[:, 0], pulls, k)
        return centres, need if self.demand.covers_itself else None

    def _central(self, rows: Indices, centres: Space, picks: Indices, is_free: bool) -> Indices:
        """Return a few of the rows that are nearest to each centre, and may replace its pick."""
        k, items = len(picks), self.demand.items
        cells = self.cells if self.demand.covers_itself else Cells(items, 1, self.sampler.rng)
        links = cells.closest(rows, centres, np.arange(k), 1, self.effort // 2)
        owners, closeness = links.places.ravel(), links.values.ravel()
        if not is_free:
            fits = allowed_instead(self.constraints.after(picks), rows, picks[owners])
            closeness[~np.broadcast_to(fits, rows.shape)] = -np.inf
        found = []
        for _ in range(max(_CENTRAL_ROWS, (_FULL_POOL // 2 if is_free else 16) // k)):
            best, first = np.full(k, -np.inf), np.full(k, -1)
            np.maximum.at(best, owners, closeness)
            tops = np.flatnonzero((closeness == best[owners]) & (closeness > -np.inf))
            first[owners[tops]], closeness[tops] = tops, -np.inf  # Copies go together.
            found.append(rows[first[first >= 0]])
        return np.concatenate(found)

    def _targets(self, count: int, pool: Indices) -> tuple[Indices, Floats]:
        rows, weights = self.sampler.targets(count, pool)
        order = self.cells.order(rows)
        return rows[order], weights[order]

    def _ordered(self, items: Indices) -> Indices:
        return items[self.cells.order(items)] if self.demand.covers_itself else items

    def _link_count(self, candidates: int, k: int, targets: int) -> int:
        count = max(_FEWEST_LINKS, int(_PICKS_IN_REACH * candidates / k))
        if self.constraints.has_limits:  # Many of a target's nearest may be barred.
            count = max(count, _CHEAP_LINKS // max(targets, 1))
        elif self.is_small:
            count = max(count, _CHEAP_LINKS // 4 // max(targets, 1))
        return min(count, _MOST_LINKS)

    def _links(self, rows: Indices, items: Indices, count: int, efforts: float = 1) -> Links:
        return self.cells.closest(
            rows, self.demand.items, items, count, int(efforts * self.effort), True
        )

    def _covered(self, rows: Indices, items: Indices) -> Floats:
        if not len(items):
            return np.zeros(len(rows))
        return self._links(rows, items, 1).values.ravel().astype(np.float64)


def _graph(links: Links, weights: Floats, floors: Floats, candidates: int) -> Graph:
    from scipy.sparse import csc_array

    (places, worth), narrow = links, weights.astype(np.float32)
    worth *= narrow[:, None]
    starts = np.arange(len(worth) + 1) * worth.shape[1]
    starts = starts.astype(np.int32) if worth.size < 2**31 else starts  # Or SciPy widens them all.
    matrix = csc_array((worth.ravel(), places.ravel(), starts), (candidates, len(worth)))
    matrix.eliminate_zeros()
    return Graph.of(matrix, (narrow * floors.astype(np.float32)).astype(np.float64))
