"""Find each row's nearest items without comparing all pairs.

k-means cuts the rows into *cells*. Each item is listed in the few cells that are nearest to it,
and each row is compared with its own cell's list. A row then costs the same whatever the number of
items. The nearest of many cells is found in the same way, through coarser cells.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.facility.comparing import Comparer, Links, Part, best_on_arrays, spans
from submodular.facility.space import ROWS_PER_JOB, Indices, Space, in_groups

# Each is a block of places among the rows, and the places among the items to compare them with.
Blocks = list[tuple[Indices, Indices]]

_SAMPLE_PER_CELL, _FEWEST_SAMPLED, _STEPS = 16, 4000, 2
# Up to so many centres are all compared with a row. Beyond, each coarser cell has so many.
_MOST_FLAT, _PER_COARSE_CELL, _CENTRES_COMPARED = 400, 20, 128
_FEWEST_LISTINGS, _MOST_LISTINGS = 2, 32
# A list may be so many times as long as planned. Only copies of one row go beyond.
_LONGEST = 6
_MOST_BORROWED_FROM, _ITEMS_PER_JOB = 2**14, 2**13


class Cells:
    """About `count` cells of a space. With one, or few items, all pairs are compared."""

    def __init__(
        self, space: Space, count: int, rng: "np.random.Generator", is_flat: bool = False
    ) -> None:
        self.space, self.count = space, min(count, space.n)
        self._is_whole = self.count <= 1
        if self.count > 1:
            coarse = 1 if is_flat or count <= _MOST_FLAT else count // _PER_COARSE_CELL
            self._coarse = Cells(space, coarse, rng)
            self.centres = self._k_means(rng)
            self._near = np.full((space.n, min(self.count, _FEWEST_LISTINGS)), -1, np.int32)

    def near(self, rows: Indices, count: int = 1) -> NDArray[np.int32]:
        """Return the `count` cells nearest to each row, of which it lies in the first."""
        if self.count <= 1:
            return np.zeros((len(rows), 1), np.int32)
        count = min(count, self.count)
        if count > self._near.shape[1]:
            return self._nearest(self.space, rows, count)
        near = self._near.take(rows, axis=0)
        if (is_new := near[:, 0] < 0).any():
            new = rows[is_new]
            _by_row(self._near)[new] = _by_row(self._nearest(self.space, new, near.shape[1]))
            near = self._near.take(rows, axis=0)
        return near[:, :count]

    def order(self, rows: Indices) -> Indices:
        """Return the order that goes cell by cell, so that neighbours lie close in memory too."""
        return in_groups(self.near(rows)[:, 0], self.count)

    def closest(
        self,
        rows: Indices,
        others: Space,
        items: Indices,
        count: int,
        effort: int,
        as_similarities: bool = False,
    ) -> Links:
        """Return each row's `count` closest items, as places, having compared about `effort`."""
        blocks = self.blocks(rows, others, items, effort, count)
        return closest_of_all(self.space, rows, others, items, count, blocks, as_similarities)

    def blocks(
        self, rows: Indices, others: Space, items: Indices, effort: int, fewest: int = 1
    ) -> Blocks:
        """Give each row a rising list of about `effort` items, and of `fewest` at least."""
        effort = max(effort, 4 * fewest)
        if self.is_exhaustive(len(items), effort):
            return all_pairs(len(rows), len(items))
        listings = math.ceil(effort * self.count / len(items))
        listings = min(max(listings, _FEWEST_LISTINGS), _MOST_LISTINGS, self.count)
        is_own = others is self.space
        near = self.near(items, listings) if is_own else self._nearest(others, items, listings)
        # Cells in the thick of the data would have long lists, so they drop the farther listings.
        longest = effort if is_own else max(effort, listings * len(items) // self.count)
        lists = [
            np.sort(places[: max(longest, np.searchsorted(places, len(items)))] % len(items))
            for places in members(near.T.ravel(), self.count)
        ]
        cells = members(self.near(rows)[:, 0], self.count)
        # A cell far from the items is in few of their lists, and so looks for its own.
        borrowed = max(fewest, effort // 8)
        poor = np.array([i for i, each in enumerate(lists) if len(each) < borrowed], np.int64)
        step = max(1, len(items) // max(_MOST_BORROWED_FROM, borrowed))
        found = closest_of_all(self.centres, poor, others, items[::step], borrowed).places
        for cell, places in zip(poor, found, strict=True):
            lists[cell] = np.union1d(lists[cell], step * places)
        return [
            (places[span], listed[:: 1 + len(listed) // (_LONGEST * longest)])
            for places, listed in zip(cells, lists, strict=True)
            for span in spans(len(places), ROWS_PER_JOB)
        ]

    def is_exhaustive(self, items: int, effort: float) -> bool:
        return self._is_whole or items <= 1.5 * effort

    def _nearest(self, space: Space, rows: Indices, count: int) -> NDArray[np.int32]:
        everyone = np.arange(self.centres.n)
        if space is not self.space:
            return closest_of_all(space, rows, self.centres, everyone, count).places
        return self._coarse.closest(rows, self.centres, everyone, count, _CENTRES_COMPARED).places

    def _k_means(self, rng: "np.random.Generator") -> Space:
        space = self.space
        size = min(max(_SAMPLE_PER_CELL * self.count, _FEWEST_SAMPLED, space.n // 50), space.n)
        rows = np.sort(rng.choice(space.n, size, False))
        self.centres = space.on(space.points(np.sort(rng.choice(rows, self.count, False))))
        for _ in range(_STEPS):
            # A centre that draws no row, such as a copy of another, is dropped.
            used, owners = np.unique(self._nearest(space, rows, 1)[:, 0], return_inverse=True)
            self.centres = space.means(rows, owners, np.ones(size), len(used))
        self.count = self.centres.n
        return self.centres


def members(labels: NDArray[np.integer], count: int) -> list[Indices]:
    """Return the places that hold each label."""
    return np.split(in_groups(labels, count), np.bincount(labels, minlength=count).cumsum()[:-1])


def all_pairs(rows: int, items: int) -> Blocks:
    step, everyone = min(ROWS_PER_JOB, max(240 + items, -(-rows // 4))), np.arange(items)
    return [(np.arange(span.start, span.stop), everyone) for span in spans(rows, step)]


def closest_of_all(
    space: Space,
    rows: Indices,
    others: Space,
    items: Indices,
    count: int,
    blocks: Blocks | None = None,
    as_similarities: bool = False,
) -> Links:
    """Return each row's `count` closest of all the items, or of those in its block."""
    blocks = all_pairs(len(rows), len(items)) if blocks is None else blocks
    shape, unit = (len(rows), min(count, len(items))), space.unit if as_similarities else 0.0
    links = Links(np.empty(shape, np.int32), np.empty(shape, np.float32 if unit else np.float64))
    pieces = [
        (places, listed[span], span.start > 0)
        for places, listed in blocks
        for span in spans(len(listed), max(_ITEMS_PER_JOB, count))
    ]
    rest = space.comparer, count, unit
    jobs = [(rows[places], items[listed], listed, *rest) for places, listed, _ in pieces]
    for (places, _, is_later), (near, values) in zip(
        pieces, space.compare(_links, others, jobs), strict=True
    ):
        if is_later:
            best, values = best_on_arrays(np.hstack([links.values[places], values]), shape[1])
            near = np.take_along_axis(np.hstack([links.places[places], near]), best, 1)
        for whole, part in zip(links, (near, values), strict=True):
            _by_row(whole)[places] = _by_row(part)
    return links


def _links(
    part: Part, others: Part, names: Indices, comparer: Comparer, count: int, unit: float
) -> Links:
    places, values = comparer.closest(part, others, min(count, len(others.rows)))
    if unit:
        values = np.maximum(comparer.similarity.from_closeness(values) / unit, 0).astype(np.float32)
    return Links(names.astype(np.int32)[places], values)


def _by_row(matrix: NDArray[Any]) -> NDArray[np.void]:
    """View each row as one entry, which NumPy scatters several times as fast."""
    return matrix.view(f"V{matrix.itemsize * matrix.shape[1]}")[:, 0]
