"""Distances between rows, in the form of kernels, so that whatever reads a kernel reads them.

The entries are not similarities: they rise with the distance, and `to_distance` gives it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import as_choice
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Array, Matrix, stored_rows
from submodular.core.kernels.entries import Entries
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.precomputed import StoredDistances
from submodular.core.kernels.rows import Rows
from submodular.core.kernels.scales import Readable, as_readable
from submodular.core.kernels.similarities import EARTH_RADIUS, Cosine, Radial, Similarity
from submodular.core.kernels.tanimoto import BitTanimoto, Tanimoto, tanimoto_for
from submodular.core.native.compiling import compiled_methods

DISTANCE_NAMES = ("euclidean", "cosine", "tanimoto", "haversine", "precomputed")


def distance_kernel(X: Matrix, metric: str) -> Kernel:
    """Return the distances between the rows of `X` or, for "precomputed", those in it."""
    if as_choice(metric, "metric", DISTANCE_NAMES) == "precomputed":
        return StoredDistances(X)
    rows = stored_rows(X, "X")
    return FeatureKernel(rows, choose_distance(rows, metric))


def choose_distance(rows: Readable | Matrix, metric: str) -> Similarity:
    """Return what `distance_kernel` would use. The rows may be in files."""
    if as_choice(metric, "metric", DISTANCE_NAMES) == "precomputed":
        raise ValueError("metric='precomputed' needs a square matrix that is in memory")
    if metric == "tanimoto":
        return tanimoto_for(as_readable(rows), _CountDistance, _BitDistance)
    return _CosineDistance() if metric == "cosine" else _SquaredDistance(metric)


def to_distance(entries: Array, metric: str) -> Array:
    """Turn entries into distances. On the globe they are kilometres along its surface."""
    if metric == "haversine":
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(np.sqrt(entries) / (2 * EARTH_RADIUS), 1))
    return np.sqrt(entries) if metric == "euclidean" else entries


def from_distance(distance: float, metric: str) -> float:
    """The inverse of `to_distance`."""
    if metric == "haversine":
        angle = distance / (2 * EARTH_RADIUS)
        return float(2 * EARTH_RADIUS * np.sin(angle)) ** 2 if angle <= np.pi / 2 else np.inf
    return distance * distance if metric == "euclidean" else distance


@compiled_methods
class Square(NamedTuple):
    factor: float = 1.0

    def of_square(self, square):  # type: ignore[no-untyped-def]
        return self.factor * square


class _SquaredDistance(Radial):
    def __init__(self, metric: str) -> None:
        super().__init__("rbf", 1.0, metric)
        self.name, self.profile = metric, Square()

    @property
    def plain(self) -> Radial:
        return _SquaredDistance("euclidean")

    def diagonal(self, norms: Array) -> Array:
        return 0 * norms


@compiled_methods
class ComplementEntries(NamedTuple):
    rows: Rows
    row_scale: NDArray[np.float64]
    similarities: Any

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        self.fill_between(items, self, others, out)

    def fill_between(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        self.similarities.fill_between(items, theirs.similarities, others, out)
        for j in range(len(others)):
            row = out[j]
            for i in range(len(items)):
                row[i] = max(1 - row[i], 0.0)


class _Complement(Similarity):
    """One less the similarity that follows it among the bases."""

    is_product = False

    def from_closeness(self, closeness: Array) -> Array:
        return np.maximum(1 - closeness, 0)

    def diagonal(self, norms: Array) -> Array:
        return 0 * norms

    def entries(self, rows: Rows, row_scale: NDArray[np.float64]) -> Entries:
        similarities = super().entries(rows, row_scale)  # type: ignore[safe-super]
        return ComplementEntries(rows, row_scale, similarities)


class _CosineDistance(_Complement, Cosine): ...


class _CountDistance(_Complement, Tanimoto): ...


class _BitDistance(_Complement, BitTanimoto): ...
