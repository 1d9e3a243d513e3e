"""Go through the rows in order, and keep each unless a kept one is closer than a bar.

The close pairs are found first, among all rows or within cells. A row with many close ones is
*crowded*: its pairs are not listed, and it is compared afresh only if it comes to be kept.
"""

import math

import numpy as np
from numpy.typing import NDArray

from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Indices, Matrix, squared_norms
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.similarities import Radial
from submodular.facility.cells import Cells, closest_of_all, members
from submodular.facility.comparing import Comparer, Floats, Links, Pairs, Part, spans
from submodular.facility.space import ROWS_PER_JOB, Space

# All pairs are compared if that takes a second or two, in pairs times their columns.
_AFFORDABLE, _OVERHEAD_COLUMNS = 6e11, 200
# So many of the pairs that are just at the bar must share a cell. Closer ones do so more often.
_RECALL, _PROBES = 0.993, 4000
# The most cells that a row is listed in, the cells for √n rows, and the fewest rows for a cell.
# The second plan is for a low bar among rows with little structure, where cells go by their rank.
_PLANS = (14, 3.5, 150, False), (64, 12, 30, True)
_FEWEST_SLABBED, _ROWS_PER_SLAB, _MOST_IN_SLAB = 4000, 256, 2000
_OTHERS_AT_ONCE, _GLIMPSE = 3000, 128
_PAIRS_LISTED, _FEWEST_IN_CROWD = 2**24, 64
# Random projections on so many columns stretch a squared distance more than this once in 2,000.
_STRETCH = {32: 2.03, 64: 1.69, 128: 1.46}
# A made-up pair differs partly in length, which hardly moves it between cells, so it is set wider.
_TRIAL_STRETCH = 1.4


def first_keepers(pairs: "ClosePairs | StoredPairs", given: int, keepers: int) -> Indices:
    """Return, for each place in the order, the first kept place that is close to it, or −1.

    The `given` first are always kept, and only the first `keepers` can be.
    """
    owners = np.full(len(pairs.order), -1)
    owners[:given] = np.arange(given)
    for place in pairs.starts[pairs.starts < keepers].tolist():
        if place < given or owners[place] < 0:
            close = pairs.later(place)
            owners[close[owners[close] < 0]] = place
    free = np.flatnonzero(owners[:keepers] < 0)
    owners[free] = free
    return owners


class StoredPairs:
    """Like `ClosePairs`, for a kernel whose entries times `sign` rise with closeness."""

    is_exact = True

    def __init__(self, kernel: Kernel, order: Indices, bar: float, sign: int) -> None:
        self._kernel, self._bar, self._sign = kernel, bar, sign
        self.order, self.starts = order, np.arange(len(order))
        if kernel.is_supplied:
            kernel.check()

    def later(self, place: int) -> Indices:
        entries = self._kernel.block(self.order[place : place + 1], self.order[place + 1 :])[0]
        return place + 1 + np.flatnonzero(self._sign * entries > self._sign * self._bar)


class ClosePairs:
    """The pairs of some rows that are closer than `bar`. Rows go by their place in `order`.

    Attributes
    ----------
    is_exact : bool
        Whether no close pair can have been missed.
    starts : int array
        The places that have later ones close to them.
    """

    def __init__(
        self,
        space: Space,
        order: Indices,
        bar: float,
        rng: "np.random.Generator",
        show: bool | None,
    ) -> None:
        self._space, self.order, self._bar = space, order, bar
        self._index, self._index_bar, self._trial_bar, n = space, bar, bar, len(order)
        self._near: NDArray[np.integer] = np.zeros((n, 1), np.int32)
        self.is_exact = True
        is_dear = n * n / 2 * (space.width + _OVERHEAD_COLUMNS) > _AFFORDABLE
        if n > _FEWEST_SLABBED and not self._list_in_slabs(rng) and is_dear:
            self._sketch(rng)
            has_cells = any(self._list_in_cells(rng, *plan) for plan in _PLANS)
            self.is_exact = self._index is space and not has_cells
        rows, listings = np.nonzero(self._near >= 0)
        cells = members(self._near[rows, listings], self._near.max(initial=0) + 1)
        self._cells = [rows[places] for places in cells]
        with self._index.showing_progress(sum(len(each) ** 2 for each in cells) / 2, show):
            self._find_pairs()

    def later(self, place: int) -> Indices:
        """Return the later places that are close to one that is kept."""
        if not self._is_crowded[place]:
            return self._later[self._start[place] : self._start[place + 1]]
        others = np.unique(
            np.concatenate([self._cells[cell] for cell in self._near[place] if cell >= 0])
        )
        others = others[(others > place) & ~self._is_taken[others]]
        own, bars = self.order[place : place + 1], np.array([self._index_bar])
        parts = [others[span] for span in spans(len(others), 2 * ROWS_PER_JOB)]
        jobs = [(own, self.order[part], bars) for part in parts]
        found = self._index.compare(self._index.comparer.above, self._index, jobs)
        close = np.concatenate(
            [others[:0], *(p[f.places] for p, f in zip(parts, found, strict=True))]
        )
        close = close[self._are_close(np.full(len(close), place), close)]
        self._is_taken[close] = True
        return close

    def _find_pairs(self) -> None:
        n, index = len(self.order), self._index
        blocks = [
            (cell[span], cell[span.start :])
            for cell in self._cells
            for span in spans(len(cell), _OTHERS_AT_ONCE)
        ]
        rest = index.comparer, self._index_bar, max(_FEWEST_IN_CROWD, _PAIRS_LISTED // max(n, 1))
        self._is_crowded, self._is_taken = np.zeros((2, n), np.bool_)
        keys = [np.empty(0, np.int64)]
        for batch in spans(len(blocks), 256):
            jobs = [(self.order[own], self.order[others], *rest) for own, others in blocks[batch]]
            for (own, others), (pairs, is_crowded) in zip(
                blocks[batch], index.compare(_later_pairs, index, jobs), strict=True
            ):
                self._is_crowded[own[is_crowded]] = True
                keys.append(own[pairs.rows] * n + others[pairs.places])
        found = np.sort(np.concatenate(keys))  # `np.unique` hashes, which is slower.
        first, second = np.divmod(found[np.diff(found, prepend=-1) > 0], max(n, 1))
        is_kept = ~self._is_crowded[first]
        is_kept[is_kept] = self._are_close(first[is_kept], second[is_kept])
        counts = np.bincount(first[is_kept], minlength=n)
        self._later, self._start = second[is_kept], np.append(0, counts.cumsum())
        self.starts = np.flatnonzero((counts > 0) | self._is_crowded)

    def _are_close(self, first: Indices, second: Indices) -> NDArray[np.bool_]:
        """Check on the rows themselves the pairs that a sketch has proposed."""
        space, order = self._space, self.order
        if self._index is space or not len(first):
            return np.ones(len(first), np.bool_)
        cuts = spans(len(first), 256)
        jobs = [(order[first[span]], order[second[span]], space.comparer) for span in cuts]
        return np.concatenate(list(space.compare(_squared_gaps, space, jobs))) < self._square()

    def _square(self) -> float:
        """Return the bar as a squared distance between points."""
        return 2 * (1 - self._bar) if self._space.similarity.is_product else -self._bar

    def _list_in_slabs(self, rng: "np.random.Generator") -> bool:
        """Cut the rows into slabs along one direction, if the bar is short beside their spread.

        No close pair is lost, since each row is also listed in the slab that its reach ends in.
        """
        space, n = self._space, len(self.order)
        if not (space.similarity.is_product or space.similarity.profile):
            return False
        some = space.points(rng.choice(self.order, 256))
        direction = rng.standard_normal((some.shape[1], 1))
        direction /= np.linalg.norm(direction)
        reach = math.sqrt(max(self._square(), 0) + 1e-13 * space.similarity.is_product)
        spots = np.sort((some @ direction)[:, 0])
        if (
            np.mean(spots.searchsorted(spots + reach) - spots.searchsorted(spots, "right"))
            > 256 * _MOST_IN_SLAB / n
        ):
            return False
        plain = Comparer(space.similarity)
        jobs = ((space.part(self.order[span]), plain, direction) for span in spans(n, ROWS_PER_JOB))
        spots, lengths = map(np.concatenate, zip(*space.run(_spots, jobs), strict=True))
        reach += 1e-11 * lengths.max() + 1e-300  # For the projection's rounding.
        order = spots.argsort()
        gaps = np.diff(spots[order], prepend=-np.inf, append=np.inf)
        rows = order[np.minimum(gaps[:-1], gaps[1:]) <= reach]  # The rest have no row in reach.
        spots = spots[rows]
        cuts = np.unique(np.floor(spots[::_ROWS_PER_SLAB] / (2 * reach))) * (2 * reach)
        own, later = cuts.searchsorted(spots, "right"), cuts.searchsorted(spots + reach, "right")
        self._near = np.full((n, 2), -1)
        self._near[rows] = np.column_stack([own, np.where(later > own, later, -1)])
        if np.square(np.bincount(own)).sum() > 4 * _MOST_IN_SLAB * n:
            self._near = np.zeros((n, 1), np.int32)
        return self._near.shape[1] > 1

    def _sketch(self, rng: "np.random.Generator") -> None:
        """Search among a few random projections of the rows, if close pairs stand out there too."""
        space = self._space
        if not (space.similarity.is_product or space.similarity.profile):
            return
        some = space.points(rng.choice(self.order, 256))
        typical = float(np.median(squared_norms(some[:128] - some[128:])))
        for columns, stretch in _STRETCH.items():
            if 2 * columns <= space.width and 2.5 * stretch**2 * self._square() < typical:
                directions = rng.standard_normal((some.shape[1], columns)) / math.sqrt(
                    columns * typical
                )
                rest = space.comparer, directions, (some[:1] @ directions)[0]
                jobs = ((space.part(np.arange(s.start, s.stop)), *rest) for s in space.spans())
                table = np.empty((space.n, columns), np.float32)
                for span, block in zip(space.spans(), space.run(_projected, jobs), strict=True):
                    table[span] = block
                self._index = Space.of(FeatureKernel(table, Radial("rbf", 1.0)))
                self._index_bar = -stretch * self._square() / typical - 1e-10
                self._trial_bar = self._index_bar * _TRIAL_STRETCH / stretch
                return

    def _list_in_cells(
        self, rng: "np.random.Generator", listings: int, per_root: float, fewest: int, by_rank: bool
    ) -> bool:
        """List each row in the cells nearly as close as its own, if made-up pairs then meet."""
        index, n = self._index, len(self.order)
        count = min(2 + n // fewest, int(per_root * math.sqrt(n)))
        centres = Cells(index, count, rng, is_flat=True).centres
        # Centres within one clump of copies would split it.
        places = np.arange(centres.n)
        bars = np.full(centres.n, self._index_bar)
        twins = index.comparer.above(centres.part(places), centres.part(places), bars)
        places = np.setdiff1d(places, twins.places[twins.rows < twins.places])

        def near(space: Space, rows: Indices) -> Links:
            """Return the nearest cells, and how much farther each is than the first."""
            cells, closeness = closest_of_all(space, rows, centres, places, listings)
            if by_rank:
                closeness[:] = -np.arange(cells.shape[1])
            return Links(cells, np.subtract(closeness[:, :1].copy(), closeness, out=closeness))

        rows = rng.choice(self.order, (_PROBES, 2))
        ours, theirs = near(index, rows[:, 0]), near(self._at_bar(rows), np.arange(_PROBES))
        gaps = np.maximum(ours.values[:, :, None], theirs.values[:, None])
        gaps[ours.places[:, :, None] != theirs.places[:, None]] = np.inf
        reach = np.quantile(gaps.min(axis=(1, 2)), _RECALL, method="higher")
        if reach == np.inf or np.mean((ours.values <= reach).sum(axis=1) ** 2) >= len(places) / 2:
            return False
        listings = int(reach) + 1 if by_rank else listings
        parts = (near(index, self.order[span]) for span in spans(n, 2**17))
        self._near = np.vstack([np.where(gaps <= reach, cells, -1) for cells, gaps in parts])
        return True

    def _at_bar(self, rows: Indices) -> Space:
        """Move the first row of each pair toward the second, as far as the bar."""
        index, count = self._index, len(rows)
        own, shares = index.points(rows[:, 0]), np.full(count, 0.5)
        for step in 0.5 ** np.arange(2, 16):
            weights = np.column_stack([1 - shares, shares]).ravel()
            moved = index.means(rows.ravel(), np.arange(count).repeat(2), weights, count)
            parts = (index.similarity.closeness(own[s], moved.table[s]) for s in spans(count, 50))
            closeness = np.concatenate([part.diagonal() for part in parts])
            shares += np.where(closeness > self._trial_bar, step, -step)
        return moved


def _later_pairs(
    part: Part, others: Part, comparer: Comparer, bar: float, room: int
) -> tuple[Pairs, NDArray[np.bool_]]:
    """Return the close pairs of rows with later `others`, which begin with the rows themselves.

    Also say which rows have more than `room`. Their pairs are left out.
    """
    size, found = len(part.rows), list[Pairs]()
    bars, counts = np.full(size, bar), np.zeros(size, np.int64)
    if (step := len(others.rows) // _GLIMPSE) > 24:  # Spare a great clump even one block.
        glimpse = comparer.above(part, others.cut(slice(None, None, step)), bars)
        counts += (np.bincount(glimpse.rows, minlength=size) > 8) * (room + 1)
    for span in spans(len(others.rows), _OTHERS_AT_ONCE):
        if not len(active := np.flatnonzero(counts <= room)):
            break
        firsts = np.minimum(np.maximum(active + 1, span.start), span.stop) - span.start
        pairs = comparer.above(part.cut(active), others.cut(span), bars[active], firsts)
        found.append(Pairs(active[pairs.rows], span.start + pairs.places, pairs.closeness))
        counts += np.bincount(found[-1].rows, minlength=size)
    pairs = Pairs.joined(found)
    return Pairs._make(each[counts[pairs.rows] <= room] for each in pairs), counts > room


def _projected(part: Part, comparer: Comparer, directions: Floats, origin: Floats) -> Matrix:
    return (comparer.projected(part, directions) - origin).astype(np.float32)


def _spots(part: Part, comparer: Comparer, direction: Floats) -> tuple[Floats, Floats]:
    points = comparer.points(part)
    return (points @ direction)[:, 0], np.sqrt(squared_norms(points))


def _squared_gaps(part: Part, others: Part, comparer: Comparer) -> Floats:
    return squared_norms(comparer.points(part) - comparer.points(others))
