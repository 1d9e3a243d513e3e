"""Draw from a projection DPP by rejection (Barthelmé, Tremblay and Amblard 2022)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dpp_greedy.greedy.conditioning import Floats, Indices, selective_cholesky

_MOST_PER_ROUND = 96


class Projection(NamedTuple):
    """The DPP whose orthonormal eigenvectors are the columns of `points(all items, basis)`."""

    points: Callable[[Indices, Floats], Floats]  # some rows of a matrix, times a basis
    basis: Floats
    envelope: Floats  # for each item, no less than its row's squared length in the eigenvectors
    cumulative: Floats  # the envelope's running sum

    def draw(self, rng: np.random.Generator) -> Indices:
        """Pick each item in proportion to its squared length outside the span of the earlier ones.

        Items are proposed by their envelope, so only about its total × log(size) rows are read.
        """
        picks, basis = np.empty(0, np.int64), self.basis
        while left := basis.shape[1]:
            total = self.cumulative[-1]
            count = int(total / left * min(left + 0.618, _MOST_PER_ROUND) + 1.37)
            items = np.searchsorted(self.cumulative, total * rng.random(count))
            # The least threshold keeps a pick's own rounding from passing for a length.
            thresholds = self.envelope[items] * np.maximum(rng.random(count), 1e-10)
            points = self.points(items, basis)
            hopeful = np.flatnonzero(np.vecdot(points, points) > thresholds)
            hopeful = hopeful[(items[hopeful, None] != picks).all(axis=1)]
            points = points[hopeful]
            kept, _ = selective_cholesky(points @ points.T, thresholds[hopeful], left)
            picks = np.concatenate([picks, items[hopeful[kept]]])
            if len(kept) == left:
                break
            basis = basis @ np.linalg.qr(points[kept].T, mode="complete")[0][:, len(kept) :]
        return picks
