"""The steps of the sampled route. Each takes picks, and returns picks within the constraints."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Constraints, open_items
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.facility.objective import FacilityLocation
from submodular.facility.search.neighbours import (
    closest_points,
    covered_by,
    nearest_points,
    nearest_substitutes,
    points_above,
)
from submodular.facility.search.samples import Sampler
from submodular.facility.search.space import Indices, Space
from submodular.facility.search.swaps import swap_until_stable
from submodular.optimisers.lazy import lazy_greedy
from submodular.optimisers.run import Run, rankings

PICKS_PER_STAGE, STAGE_POOL, STAGE_TARGETS = 512, 2048, 8192
LLOYD_STEPS = 2
# So many rows near each cell's centre are candidates for swaps.
CENTRAL_ROWS = 3
# Each target's links in the graph. With no more candidates than FEWEST_LINKS, none is lost.
_LINKS_TO_PICKS, FEWEST_LINKS, _MOST_LINKS = 3, 16, 32
_LINKS_IN_ALL = 2**23
# Later passes over a sample's graph mostly fit its noise.
_PATIENCE = 0.1


def stage_size(k: int) -> tuple[int, int]:
    """Return how many candidates and targets greedy gets for k picks.

    Given items count in k: the more there are, the smaller the gaps to be found.
    """
    return min(384 + 3 * k, STAGE_POOL), min(1536 + 12 * k, STAGE_TARGETS)


def draw_count(n: int, k: int, given: int = 0) -> int:
    """Return how many rows a round draws as candidates for k picks among n rows."""
    usual = 128 + int((k + given) * min(2 + n / 100_000, 12))
    return FEWEST_LINKS + max(k, min(usual, STAGE_POOL))


class Search:
    """One call's data, constraints and random numbers."""

    def __init__(self, space: Space, constraints: Constraints, rng: np.random.Generator) -> None:
        self.space, self.constraints = space, constraints
        self.sampler = Sampler(space, constraints, rng)
        # Caps and budgets allow few swaps, so more depends on greedy's first choice.
        self.is_choosy = bool(constraints.group.size or constraints.costs.size)

    def grow(self, picks: Indices, need: NDArray[np.float64] | None = None) -> Indices:
        """Add picks while any fits. Under a budget, rank by gain per cost and also by gain."""
        return self._best([self._grow(picks, need, each) for each in rankings(self.constraints)])

    def regrow(self, picks: Indices, targets: int, scanned: int) -> Indices:
        """Start again with the rows near the cells' centres in the pool.

        Tight caps or budgets allow few swaps, so greedy has to see those rows itself.
        """
        k, n, start = len(picks), self.space.n, self.constraints.start()
        centres = self._centres(picks, targets)[0]
        rows = self.sampler.candidates(open_items(start), scanned, start, k)
        count, unlimited = max(CENTRAL_ROWS, STAGE_POOL // 2 // k), Constraints(n, k).start()
        need = np.zeros(n)
        need[nearest_substitutes(self.space, rows, centres, picks, unlimited, count)] = 1
        need[picks] = 1
        return self._best([picks, self.grow(picks[:0], need)])

    def improve(self, picks: Indices, targets: int, scanned: int) -> Indices:
        """Gather rows that could do better than the picks, and swap them in where they do.

        They are the best placed of `scanned` rows, and some that are badly covered.
        """
        k, start, allowance = len(picks), self.constraints.start(), self.constraints.after(picks)
        items = open_items(start._replace(free=allowance.free))
        draws = draw_count(self.space.n, k, len(self.constraints.given))
        if len(items) <= draws + (CENTRAL_ROWS + 1) * k:
            return self.swap(picks, items, targets)
        centres, need = self._centres(picks, targets)
        rows = self.sampler.candidates(items, scanned, start, k)
        count = max(CENTRAL_ROWS, FEWEST_LINKS // k)
        central = nearest_substitutes(self.space, rows, centres, picks, allowance, count)
        drawn = self.sampler.candidates(items, draws, start, k, need)
        return self.swap(picks, np.union1d(central, drawn), targets)

    def swap(
        self, picks: Indices, candidates: Indices, targets: int, patience: float = _PATIENCE
    ) -> Indices:
        """Swap on a graph that links each target to its nearest picks and candidates.

        The picks keep their full worth there and no set is overvalued, so the swaps together
        help on the targets. Then spend whatever budget they have freed.
        """
        if not len(candidates):
            return picks
        space, k, pool = self.space, len(picks), np.append(picks, candidates)
        rows, weights, floors = self.sampler.targets(targets, pool, self.constraints.given)
        near_picks, by_picks = closest_points(space, rows, space.points(picks), _LINKS_TO_PICKS)
        # A candidate that is below the last of those picks would seldom come to matter.
        bars = by_picks[:, -1].copy()
        usual = _LINKS_TO_PICKS * len(candidates) // k
        count = max(FEWEST_LINKS, min(usual, _MOST_LINKS, _LINKS_IN_ALL // len(rows)))
        near, by_near = points_above(space, rows, space.points(candidates), count, bars)
        worth = space.similarities(np.hstack([by_picks, by_near]))
        worth -= floors[:, None]
        np.maximum(worth, 0, out=worth)
        worth *= weights[:, None]
        links = np.hstack([near_picks, k + near])
        swapped = swap_until_stable(pool, k, links, worth, self.constraints.after(picks), patience)
        return self.grow(swapped) if self.constraints.admits(swapped) else picks

    def order(self, picks: Indices) -> Indices:
        """Put the leading picks in greedy's order, so that the first few are a good choice too."""
        head = np.sort(picks[:STAGE_POOL])
        stage = self._greedy(head, Constraints(self.space.n, len(head), self.constraints.given))
        ordered = np.append(head[stage.indices], picks[len(head) :])
        return ordered if self.constraints.admits(ordered) else picks

    def _grow(self, picks: Indices, need: NDArray[np.float64] | None, per_cost: bool) -> Indices:
        """Run greedy in stages, each on new samples."""
        while most := (left := self.constraints.continued(picks)).most_picks:
            count, allowance = min(most, PICKS_PER_STAGE), self.constraints.after(picks)
            if not len(items := open_items(allowance)):
                break
            is_full = self.is_choosy or need is not None or len(items) <= STAGE_POOL
            size = STAGE_POOL if is_full else stage_size(count + len(left.given))[0]
            pool = self.sampler.candidates(items, size, allowance, count, need)
            stage, added = self._greedy(pool, left._replace(k=count), per_cost), []
            # Without a k, greedy ends at the first pick that adds nothing.
            least = 0.0 if left.k is None else -np.inf
            for item in pool[stage.indices[stage.gains > least]]:
                if allowance.allows(item):  # The stage's own sum of costs may round otherwise.
                    allowance.take(item)
                    added.append(item)
            if not added:
                break
            picks = np.append(picks, added)
        return picks

    def _best(self, choices: list[Indices]) -> Indices:
        """Return the picks that cover a sample best; of equal ones, the first."""
        if all(np.array_equal(choices[0], other) for other in choices[1:]):
            return choices[0]
        pool = np.unique(np.concatenate(choices))
        rows, weights, floors = self.sampler.targets(
            4 * STAGE_TARGETS, pool, self.constraints.given
        )
        return max(
            choices,
            key=lambda picks: (
                weights * np.maximum(covered_by(self.space, rows, picks), floors)
            ).sum(),
        )

    def _greedy(self, pool: Indices, left: Constraints, per_cost: bool = False) -> Selection:
        """Run exact greedy on the pool for a sample of targets. Indices count within the pool."""
        count = (
            STAGE_TARGETS if self.is_choosy else stage_size(left.most_picks + len(left.given))[1]
        )
        rows, weights, floors = self.sampler.targets(count, pool, left.given)
        worth = self.space.matrix(
            pool,
            self.space.points(rows),
            lambda scores, out: np.multiply(np.subtract(scores, floors, out=scores), weights, out),
        )
        within = Constraints(
            len(pool),
            left.k,
            group=left.group[pool] if left.group.size else left.group,
            room=left.room,
            costs=left.costs[pool] if left.costs.size else left.costs,
            budget=left.budget,
        )
        run = Run(FacilityLocation(worth, "precomputed"), within, per_cost, pads=True)
        lazy_greedy(run, Progress(None, False))
        return run.selection()

    def _centres(self, picks: Indices, targets: int) -> tuple[Any, NDArray[np.float64]]:
        """Move each pick to its cell's centre, as k-means does.

        Also returns how far each row that was looked at falls short of being covered.
        """
        space, centres, need = self.space, self.space.points(picks), np.zeros(self.space.n)
        for _ in range(LLOYD_STEPS):
            rows, _weights, floors = self.sampler.targets(
                targets, picks[:0], self.constraints.given
            )
            cells, nearest = nearest_points(space, rows, centres, 1, floors)
            best = nearest.ravel()
            need[rows] = np.maximum(space.ceilings[rows] - best, 0)
            # A sum of decaying similarities peaks at a mean that is weighted by them.
            pulls = (best > floors) * (best if space.by_distance else 1.0)
            centres = space.centres(rows, cells.ravel(), pulls, len(picks))
        return centres, need
