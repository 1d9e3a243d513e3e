"""Rank the items outside the reserve, by what each pick alone would leave of their variance.

With ρ an item's correlation with one pick, that share is 1 − ρ², and the least of them gives the
*pair bound*. The *pair estimate* adds up precisions, as if the picks were independent measurements:
its share is 1 / (1 + Σ ρ² / (1 − ρ²)). The estimate finds good items; the bound limits the loss.
"""

from functools import partial

import numpy as np

from dpp_greedy.approximate.first_order import Tiles, item_estimates
from dpp_greedy.approximate.methods import ApproximateMethod
from dpp_greedy.approximate.reserve import Reserve, block_of, tighten
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.state import Floats, Integers, new_state
from submodular.core.checks.arrays import to_host
from submodular.core.constraints import allowed
from submodular.core.kernels import Kernel
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges

_TILE_ROWS, _TILE_ENTRIES = 32, 2**16
# Distances between rows this short are found many at a time, from a copy of their columns.
_SHORT_ROW, _MOST_LENGTHS, _CHUNK = 128, 1e4, 1024
# The best estimates crowd into the same few gaps, so leaders are drawn from so many times as many.
_DRAWN_FROM = 16
_LEAST_SHARE = 1e-12


class Ranking:
    """Every item's estimate and bound. Members and picks rank as DROPPED here.

    With a GPU the estimates stay there, and the host hears only of the leaders.

    Attributes
    ----------
    beyond : int
        No item outside the reserve has a higher priority.
    """

    def __init__(
        self, reserve: Reserve, method: ApproximateMethod, rng: np.random.Generator
    ) -> None:
        self._reserve, self._method, self._rng = reserve, method, rng
        kernel, scoring = self._kernel, self._scoring = reserve.kernel, reserve.scoring
        self._state = state = new_state(kernel.base_diagonal + kernel.ridge, 0)
        state.residual[:], state.priority[:], self._paired, self._dealt = np.inf, DROPPED, 0, 0
        free = np.flatnonzero(reserve.whole.free)
        tighten(state, scoring, free, state.variance[free])
        self.beyond = int(state.priority.max(initial=DROPPED))
        # In sorted data, items that tie would otherwise all be neighbours.
        self._jitter = 1 + 1e-9 * rng.random(kernel.n)
        # An item's weight over its precision estimates exp(gain). It is negative for a member.
        weight, xp = state.variance / scoring.unit * self._jitter, kernel.xp
        self._weight = xp.asarray(weight * np.exp(scoring.bonus) if scoring.bonus.size else weight)
        self._columns, self._merits = _short_columns(kernel), xp.empty(kernel.n)
        self._reach = 0.0 if self._columns is None else float(np.ptp(self._columns))
        # With columns, `_least` is the squared distance to the nearest pick, and not yet a share.
        # `_bounded` is what it was when the item's bound last took it in.
        self._precision: Floats = xp.ones(kernel.n, float if self._columns is None else "f4")
        self._least, self._bounded = np.inf * self._precision, np.inf * self._precision

    def take_back(self, items: Integers, residuals: Floats, priorities: Integers) -> None:
        """Each one's estimate is lowered by as much as it proved too high, beside the others'."""
        self._state.residual[items], self._state.priority[items] = residuals, priorities
        precisions = to_host(self._precision[items])
        ratios = np.fmax(residuals * precisions / self._state.variance[items], 1e-300)
        self._weight[items] *= self._kernel.xp.asarray(-ratios / ratios.max(initial=0))
        self.beyond = int(priorities.max(initial=self.beyond))

    def by_estimate(self, count: int) -> Integers:
        """Give up at most `count` items, drawn from the best with odds that fall with rank."""
        self._catch_up()
        merits = np.divide(self._weight, self._precision, out=self._merits)
        sample, rank = np.sort(np.fmax(merits[:: 1 + count // 2], 0)), 1 + 2 * _DRAWN_FROM
        items = to_host(np.flatnonzero(merits > (sample[-rank] if len(sample) >= rank else 0)))
        is_open = allowed(self._reserve.whole, items) & (self._state.priority[items] != DROPPED)
        self._weight[items[~is_open]] = 0
        items = items[is_open][np.argsort(-to_host(merits[items[is_open]]))]
        lots = np.arange(len(items)) ** 0.5 * self._rng.random(len(items))
        return self._give_up(items[lots.argsort()[:count]])

    def by_bound(self, count: int) -> Integers:
        """Give up the `count` items with the best bounds, and lower `beyond` to the next."""
        self._catch_up()
        state = self._state
        state.priority[~allowed(self._reserve.whole)] = DROPPED
        items = to_host(np.flatnonzero(self._least < self._bounded))
        items = items[state.priority[items] != DROPPED]
        self._bounded[items] = least = self._least[items]
        shares = to_host(least)
        if self._columns is not None:
            # The margin covers float32's rounding, on rows this short.
            farthest = np.sqrt(shares, dtype=float) * (1 + 1e-5) + 2e-6 * self._reach
            entries = self._kernel.profile.of_square(farthest**2)  # type: ignore[union-attr]
            shares = 1 - (entries / (1 + self._kernel.ridge)) ** 2
        tighten(state, self._scoring, items, state.variance[items] * shares)
        items = np.flatnonzero(state.priority != DROPPED)
        self.beyond, priority = DROPPED, state.priority[items]
        if count < len(items):
            self.beyond = int(np.partition(priority, -count - 1)[-count - 1])
            ahead, tied = items[priority > self.beyond], items[priority == self.beyond]
            if self._paired and self._method.max_loss:
                tied = tied[self._jitter[tied].argsort()]
            items = np.append(ahead, tied[: count - len(ahead)])
        return self._give_up(items)

    def _give_up(self, items: Integers) -> Integers:
        self._state.priority[items] = DROPPED
        self._weight[items] *= -1
        return np.sort(items)

    def _catch_up(self) -> None:
        kernel, state, picks = self._kernel, self._state, self._reserve.picks
        recent, self._paired = picks[self._paired :], len(picks)
        for some in (recent[top : top + _TILE_ROWS] for top in range(0, len(recent), _TILE_ROWS)):
            if self._columns is None:
                add_pairs(kernel, some, self._precision, self._least)
            else:
                self._add_distances(self._columns, some)
        redeal = self._method.redeal
        if redeal is not None and len(picks) > self._dealt * (1 + redeal):
            self._dealt, items = len(picks), np.flatnonzero(state.priority != DROPPED)
            if len(items):
                blocks = kernel.block(picks, picks), partial(_tiles, kernel, picks)
                bounds, _ = item_estimates(*blocks, state.variance, items, self._method, self._rng)
                tighten(state, self._scoring, items, bounds)
                precisions = kernel.xp.asarray(
                    np.where(bounds > 0, state.variance[items] / bounds, 0)
                )
                self._precision[items] = np.maximum(self._precision[items], precisions)

    def _add_distances(self, columns: Floats, picks: Integers) -> None:
        floor = np.float32(2 * self._kernel.ridge + _LEAST_SHARE)
        task = partial(_add_by_distance, columns, picks, floor, self._precision, self._least)
        work, n = 3 * columns.size * (len(picks) + 2), self._kernel.n
        map_ranges(lambda start, stop: task(start, stop, np.empty(_CHUNK, np.float32)), n, work)


def _short_columns(kernel: Kernel) -> Floats | None:
    """Return a radial kernel's columns in length scales, if they are few and float32 will do."""
    is_dense_on_host = kernel.n and not (kernel.is_cuda or kernel.is_sparse)
    if not (kernel.profile and is_dense_on_host and kernel.X.shape[1] <= _SHORT_ROW):
        return None
    (n, d), length = kernel.X.shape, kernel.distances[1] ** 0.5  # type: ignore[index]
    columns, origin = np.zeros((d + -d % 3, n), np.float32), kernel.X[:1].astype(np.float64)
    for start, rows in kernel.data.blocks(256 * d):
        if abs(points := (rows - origin) / length).max() > _MOST_LENGTHS:
            return None
        columns[:d, start : start + len(rows)] = points.T
    return columns


def add_pairs(kernel: Kernel, picks: Integers, precision: Floats, least: Floats) -> None:
    """Add the picks to every item's precision, and to the least share that one of them leaves."""
    xp, rows = kernel.xp, kernel.xp.asarray(picks)
    # A callback computes whole rows, however little of them is wanted.
    entries = 2**24 if kernel.is_cuda else _TILE_ENTRIES
    width = kernel.n if kernel.reads_by_row else entries // len(picks)

    def scales(items: Integers) -> Floats:
        variances = kernel.device_diagonal[items] + kernel.ridge
        return xp.where(variances > 0, variances, xp.inf) ** -0.5

    @np.errstate(invalid="ignore", over="ignore")  # Bad entries are refused later.
    def add(first: int, last: int) -> None:
        for left in range(first, last, width):
            span = slice(left, min(left + width, last))
            items = xp.arange(span.start, span.stop)
            shares = kernel.base_block(rows, items)
            shares *= scales(rows)[:, None]
            shares *= scales(items)
            xp.subtract(1, xp.square(shares, out=shares), out=shares)
            least[span] = np.fmin(least[span], shares.min(axis=0))
            xp.reciprocal(xp.maximum(shares, _LEAST_SHARE, out=shares), out=shares)
            precision[span] += shares.sum(axis=0) - len(picks)

    is_shared = not (kernel.reads_by_row or kernel.is_cuda)
    map_ranges(add, kernel.n, is_shared * kernel.n * len(picks) * (kernel.entry_cost + 30))


def _tiles(kernel: Kernel, picks: Integers) -> Tiles:
    width, everything = max(1, 16 * _TILE_ENTRIES // len(picks)), np.arange(kernel.n)
    for span in (slice(left, left + width) for left in range(0, kernel.n, width)):
        yield span, block_of(kernel, picks, everything[span])


@jit_in_place
def _add_by_distance(
    columns: Floats,
    picks: Integers,
    floor: np.float32,
    precision: Floats,
    nearest: Floats,
    start: int,
    stop: int,
    sums: Floats,
) -> None:
    """At s squared lengths, 1 / (s + s²) stands in for any profile's ρ² / (1 − ρ²).

    The columns go three to a loop, which is quicker than three loops.
    """
    for left in range(start, stop, _CHUNK):
        count, precisions, least = min(_CHUNK, stop - left), precision[left:], nearest[left:]
        for pick in picks:
            for first in range(0, len(columns), 3):
                x, y, z = (
                    columns[first, left:],
                    columns[first + 1, left:],
                    columns[first + 2, left:],
                )
                a, b, c = columns[first, pick], columns[first + 1, pick], columns[first + 2, pick]
                for i in range(count):
                    u, v, w = x[i] - a, y[i] - b, z[i] - c
                    sums[i] = u * u + v * v + w * w + (sums[i] if first else np.float32(0))
            for i in range(count):
                square, least[i] = sums[i] + floor, sums[i] if sums[i] < least[i] else least[i]
                precisions[i] += np.float32(1) / (square + square * square)
