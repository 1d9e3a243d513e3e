"""A proven bound on Σ_j max_{i ∈ S} s_ij, which is facility location and also set cover.

Give each target j a level λ_j. A set covers j by at most λ_j plus what its members have above λ_j,
so no set is worth more than Σ λ_j plus the most that its members' surpluses can add up to. Any
levels give a proof, and subgradient steps find good ones.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Constraints, best_shares, fair_sample, open_items
from submodular.core.kernels.blocks import Matrix
from submodular.core.progress import Progress
from submodular.objectives.states import Floats, Indices

# Beyond so many pairs, the bound is only that no target is covered above its ceiling.
MOST_PAIRS = 150_000**2
_MOST_ENTRIES_KEPT, _ENTRIES_PER_BATCH, _ALWAYS_KEPT = 2**24, 2**21, 2**16
# Rounds, and contenders for each pick: where the entries are kept, and where a pass is dear.
_KEPT, _STREAMED = (9, 8), (4, 32)
_STEPS, _FIRST_PACE, _LAST_PACE = 180, 2.0, 0.1
_WORTH_HAVING = 0.03  # The rounds end once the last one took less than this share off the gap.
_ROUNDING = 1e-11


class Similarities(Protocol):
    """An (items, targets) matrix. What it returns is exact in float64."""

    shape: tuple[int, int]

    @property
    def ceilings(self) -> Floats:
        """A bound on each column."""

    def covered(self, items: Indices) -> Floats:
        """Return each column's largest entry among these items, or 0."""

    def above(self, items: Indices, bars: Floats) -> Matrix:
        """Return these items' entries that exceed their column's bar, as a sparse array."""


def upper_bound(
    matrix: Similarities, constraints: Constraints, picks: Indices, show: bool | None
) -> float:
    """Return a bound on the `value` of every selection that meets the constraints."""
    items, ceilings = open_items(constraints.start()), matrix.ceilings
    if not (len(items) and constraints.most_picks and len(ceilings)):
        return 0.0
    floors, bound = matrix.covered(constraints.given), ceilings.sum()
    if len(items) * len(ceilings) <= MOST_PAIRS:
        bound = min(bound, _Levels(matrix, constraints, picks, floors, ceilings).descend(show))
    return float(bound - floors.sum() + _ROUNDING * ceilings.sum())


class _Levels:
    """Each round passes over all the items, and then steps among those that contend for a place."""

    def __init__(
        self,
        matrix: Similarities,
        constraints: Constraints,
        picks: Indices,
        floors: Floats,
        ceilings: Floats,
    ) -> None:
        self.matrix, self.constraints, self.ceilings = matrix, constraints, ceilings
        self.items, self.size = open_items(constraints.start()), max(len(picks), 1)
        # A good level lies near the best two picks. Keeping it above the best of each third of the
        # picks makes all but about 5 / k of the entries irrelevant.
        thirds = [np.maximum(matrix.covered(picks[third::3]), floors) for third in range(3)]
        self.bars, second, best = np.sort(thirds, axis=0)
        self.levels, self.value = (second + best) / 2, best.sum()
        pairs = len(self.items) * len(ceilings)
        if pairs <= _ALWAYS_KEPT:
            self.bars = floors
        self.kept = self._keep(min(_MOST_ENTRIES_KEPT, max(pairs // 4, _ALWAYS_KEPT)))

    def descend(self, show: bool | None) -> float:
        """Return the least bound, with the given items' value in it."""
        rounds, per_pick = _STREAMED if self.kept is None else _KEPT
        bound, has_led = np.inf, np.zeros(len(self.items), np.bool_)
        with Progress((rounds + 1) * len(self.items), show, "row") as bar:
            for done, pace in enumerate(np.geomspace(_FIRST_PACE, _LAST_PACE, rounds + 1)):
                surpluses = self._pass(bar, done * len(self.items))
                shares = best_shares(self.constraints, self.items, surpluses)
                last, bound = bound, min(bound, self.levels.sum() + shares @ surpluses)
                gap = bound - self.value
                has_stalled = 0 < last - bound < _WORTH_HAVING * gap
                if done == rounds or has_stalled or gap <= 1e-5 * self.value:
                    break
                has_led |= shares > 0
                places = np.union1d(self._contenders(surpluses, per_pick), np.flatnonzero(has_led))
                has_led[places] |= self._step_among(places, pace, _STEPS // rounds)
        return bound

    def _contenders(self, surpluses: Floats, per_pick: int) -> Indices:
        constraints, items = self.constraints, self.items
        if constraints.budget is not None:
            surpluses = surpluses / constraints.relative_costs()[items]
        ranked = items[np.argsort(-surpluses, kind="stable")]
        leading = fair_sample(constraints.start(), ranked, per_pick * self.size, self.size)
        return np.searchsorted(items, leading)

    def _step_among(self, places: Indices, pace: float, steps: int) -> NDArray[np.bool_]:
        """Take Polyak's steps as if no other items existed. Say which of these ever led."""
        items, levels, ranges = self.items[places], self.levels, self.ceilings - self.bars
        rows = (
            self.matrix.above(items, self.bars).tocsr() if self.kept is None else self.kept[places]
        )
        least, has_led = np.inf, np.zeros(len(items), np.bool_)
        for _ in range(steps):
            surpluses = _surpluses(rows, levels)
            shares = best_shares(self.constraints, items, surpluses)
            bound, leaders = levels.sum() + shares @ surpluses, np.flatnonzero(shares)
            if bound < least:
                least, self.levels = bound, levels
            has_led[leaders], theirs = True, rows[leaders]
            theirs.data = theirs.data > levels[theirs.indices]
            slopes = 1 - shares[leaders] @ theirs
            slopes[(slopes > 0) & (levels <= self.bars)] = 0
            if bound <= self.value or not (length := slopes**2 @ ranges) > 0:
                break
            moves = pace * (bound - self.value) / length * ranges * slopes
            levels = np.maximum(np.minimum(levels - moves, self.ceilings), self.bars)
        return has_led

    def _pass(self, bar: Progress, earlier: int) -> Floats:
        """Return every item's surplus. The bar has counted so many rows `earlier`."""
        if self.kept is not None:
            return _surpluses(self.kept, self.levels)
        surpluses = np.empty(len(self.items))
        for span in self._batches():
            rows = self.matrix.above(self.items[span], self.levels).tocsr()
            surpluses[span] = _surpluses(rows, self.levels)
            bar.update(earlier + span.stop)
        return surpluses

    def _keep(self, most: int) -> Matrix | None:
        """Return all the entries above the bars, unless the first batches show too many."""
        from scipy.sparse import vstack

        parts, count = [], 0
        for span in self._batches():
            parts.append(self.matrix.above(self.items[span], self.bars).tocsr())
            count += parts[-1].nnz
            if count > most * min(1, 2 * span.stop / len(self.items)):
                return None
        return vstack(parts, "csr")

    def _batches(self) -> list[slice]:
        n, step = len(self.items), 64 + _ENTRIES_PER_BATCH * self.size // (5 * len(self.levels))
        return [slice(start, min(start + step, n)) for start in range(0, n, step)]


def _surpluses(rows: Matrix, levels: Floats) -> Floats:
    """Return what each row of a CSR array has above the levels."""
    rises = np.zeros(rows.nnz + 1)
    np.subtract(rows.data, levels.take(rows.indices, out=rises[:-1], mode="clip"), out=rises[:-1])
    sums = np.add.reduceat(np.maximum(rises, 0, out=rises), rows.indptr[:-1])
    return sums * (np.diff(rows.indptr) > 0)
