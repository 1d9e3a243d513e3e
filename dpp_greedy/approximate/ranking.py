"""Rank the items outside the reserve by upper bounds that cost far less than their residuals do.

The *pair bound* is an item's least residual after just one of the picks, which exposes near-copies.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.approximate.first_order import Tiles, item_estimates
from dpp_greedy.approximate.methods import ApproximateMethod
from dpp_greedy.approximate.reserve import Reserve, block_of, tighten
from dpp_greedy.greedy.leaders import leaders
from dpp_greedy.greedy.scoring import DROPPED
from dpp_greedy.greedy.state import Floats, Integers, new_state
from submodular.core.checks.arrays import to_host
from submodular.core.kernels import Kernel
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges

_TILE_ROWS, _TILE_ENTRIES = 32, 2**16
# Distances between rows this short are found many at a time, from a copy of their columns.
_SHORT_ROW, _CHUNK = 32, 512


class Ranking:
    """Every item's bound. Members and picks rank as DROPPED here."""

    def __init__(
        self, reserve: Reserve, method: ApproximateMethod, rng: np.random.Generator
    ) -> None:
        self._reserve, self._method, self._rng = reserve, method, rng
        kernel = self._kernel = reserve.kernel
        self._state = state = new_state(kernel.base_diagonal + kernel.ridge, 0)
        self._everything, self._found = np.arange(kernel.n), np.empty(kernel.n, np.int64)
        self._scoring = self._shuffled = reserve.scoring
        if method.max_loss:  # In sorted data, items that tie would otherwise all be neighbours.
            self._shuffled = reserve.scoring._replace(precedence=rng.permutation(kernel.n))
        state.residual[:], state.priority[:], self._paired, self._dealt = np.inf, DROPPED, 0, 0
        self._columns, self._nearest = None, np.full(kernel.n, np.inf)
        if (
            kernel.profile
            and not (kernel.is_cuda or kernel.is_sparse)
            and kernel.X.shape[1] <= _SHORT_ROW
        ):
            self._columns = np.ascontiguousarray(kernel.X.T, np.float64)
        free = np.flatnonzero(reserve.whole.free)
        tighten(state, self._scoring, free, state.variance[free])

    def take_back(self, items: Integers, residuals: Floats, priorities: Integers) -> None:
        self._state.residual[items], self._state.priority[items] = residuals, priorities

    def leaders(self, count: int) -> tuple[Integers, int]:
        """Give up the `count` best items. Return them, and the best priority of the rest."""
        self._tighten()
        priority, scoring = self._state.priority, self._shuffled if self._paired else self._scoring
        whole, everything = self._reserve.whole, self._everything
        found, _, beyond = leaders(
            priority, scoring, whole, everything, count * 3 // 2, 0, DROPPED, self._found
        )
        items = self._found[:found]
        if found > count:
            places = scoring.precedence[items] if scoring.precedence.size else items
            items = items[np.lexsort((places, -priority[items]))]
            beyond = priority[items[count]]
        priority[items[:count]] = DROPPED
        return np.sort(items[:count]), int(beyond)

    def _tighten(self) -> None:
        kernel, state, picks = self._kernel, self._state, self._reserve.picks
        recent, self._paired = picks[self._paired :], len(picks)
        for some in (recent[top : top + _TILE_ROWS] for top in range(0, len(recent), _TILE_ROWS)):
            if self._columns is not None:
                tighten(state, self._scoring, *self._by_distance(self._columns, some))
            elif len(items := np.flatnonzero(state.priority != DROPPED)):
                tighten(state, self._scoring, items, pair_bounds(kernel, some, items))
        redeal = self._method.redeal
        if redeal is not None and len(picks) > self._dealt * (1 + redeal):
            self._dealt, items = len(picks), np.flatnonzero(state.priority != DROPPED)
            between, tiles = kernel.block(picks, picks), partial(_tiles, kernel, picks, items)
            if len(items):
                found = item_estimates(
                    between, tiles, state.variance[items], self._method, self._rng
                )
                tighten(state, self._scoring, items, found[0])

    def _by_distance(self, columns: Floats, picks: Integers) -> tuple[Integers, Floats]:
        """Return the pair bounds that these picks lower. The nearest pick gives the least."""
        kernel, is_nearer = self._kernel, np.empty(self._kernel.n, bool)
        task = partial(_lower_to_nearest, columns, picks, self._nearest, is_nearer)
        map_ranges(
            lambda a, b: task(a, b, np.empty((2, _CHUNK + 8))),
            kernel.n,
            8 * columns.size * (len(picks) + 2),
        )
        items = np.flatnonzero(is_nearer)
        items = items[self._state.priority[items] != DROPPED]
        entries = kernel.similarity.from_closeness(-self._nearest[items])  # type: ignore[union-attr]
        return items, 1 + kernel.ridge - entries**2 / (1 + kernel.ridge)


def pair_bounds(kernel: Kernel, picks: Integers, items: Integers) -> Floats:
    variances = kernel.base_diagonal[picks] + kernel.ridge
    scales = np.where(variances > 0, variances, np.inf) ** -0.5
    bounds = np.zeros(len(items))
    # A callback computes whole rows, however little of them is wanted.
    width = len(items) if kernel.reads_by_row else _TILE_ENTRIES // len(picks)

    def explain(first: int, last: int) -> None:
        for left in range(first, last, width):
            span = slice(left, min(left + width, last))
            _raise_to_squares(kernel.base_block(picks, items[span]), scales, bounds[span])
            bounds[span] = kernel.base_diagonal[items[span]] + kernel.ridge - bounds[span]

    if kernel.is_cuda:  # Only one number for each item comes back.
        xp = kernel.xp
        for span, tile in kernel.base_tiles(xp.asarray(picks), xp.asarray(items)):
            bounds[span] = to_host(xp.square(xp.asarray(scales)[:, None] * tile).max(axis=0))
        return kernel.base_diagonal[items] + kernel.ridge - bounds
    work = 0 if kernel.reads_by_row else len(items) * (len(picks) + 4) * kernel.entry_cost
    map_ranges(explain, len(items), work)
    return bounds


def _tiles(kernel: Kernel, picks: Integers, items: Integers) -> Tiles:
    width = max(1, 16 * _TILE_ENTRIES // len(picks))
    for left in range(0, len(items), width):
        yield slice(left, left + width), block_of(kernel, picks, items[left : left + width])


@jit_in_place
def _lower_to_nearest(
    columns: Floats,
    picks: Integers,
    nearest: Floats,
    is_nearer: NDArray[np.bool_],
    start: int,
    stop: int,
    scratch: Floats,
) -> None:
    for left in range(start, stop, _CHUNK):
        count, last = min(_CHUNK, stop - left), columns[-1, left:]
        sums, least, known = scratch[0], scratch[1], nearest[left:]
        for i in range(count):
            sums[i], least[i] = 0.0, known[i]
        for pick in picks:
            for column in range(len(columns) - 1):
                own, values = columns[column, pick], columns[column, left:]
                for i in range(count):
                    sums[i] += (values[i] - own) * (values[i] - own)
            own = columns[-1, pick]
            for i in range(count):
                square = sums[i] + (last[i] - own) * (last[i] - own)
                sums[i], least[i] = 0.0, square if square < least[i] else least[i]
        flags = is_nearer[left:]
        for i in range(count):
            flags[i], known[i] = least[i] < known[i], least[i]


@jit_in_place
def _raise_to_squares(tile: Floats, scales: Floats, largest: Floats) -> None:
    for j in range(len(tile)):
        for i in range(len(largest)):
            square = (scales[j] * tile[j, i]) ** 2
            largest[i] = square if square > largest[i] else largest[i]
