"""Distances between rows, in the form of kernels, so that whatever reads a kernel reads them.

Cosine and Tanimoto distances are 1 − K for the kernels of those names. For the other metrics the
entries rise with the distance, and `to_distance` gives it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.arguments import as_choice
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Array, Matrix, stored_rows
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.precomputed import StoredDistances
from submodular.core.kernels.scales import Readable, as_length_scale, as_readable
from submodular.core.kernels.similarities import (
    EARTH_RADIUS,
    Cosine,
    LengthScale,
    Radial,
    Similarity,
)
from submodular.core.kernels.tanimoto import tanimoto_for
from submodular.core.native.compiling import compiled_methods

DISTANCE_NAMES = ("euclidean", "cosine", "tanimoto", "haversine", "precomputed")


def distance_kernel(X: Matrix, metric: str, length_scale: ArrayLike | None = None) -> Kernel:
    """Return the kernel for the rows of `X` or, under "precomputed", for the distances in it."""
    if metric == "precomputed":
        return StoredDistances(X)
    rows = stored_rows(X, "X")
    return FeatureKernel(rows, choose_distance(rows, metric, length_scale))


def choose_distance(
    rows: Readable | Matrix, metric: str, length_scale: ArrayLike | None = None
) -> Similarity:
    """Return what `distance_kernel` would use. The rows may be in files."""
    if as_choice(metric, "metric", DISTANCE_NAMES) == "precomputed":
        raise ValueError("metric='precomputed' needs a square matrix that is in memory")
    if metric == "tanimoto":
        return tanimoto_for(as_readable(rows))
    if length_scale is not None:  # As one for each column, so that the rows themselves are divided.
        d = rows.shape[1]
        return _SquaredDistance(metric, np.full(d, as_length_scale(length_scale, d, metric)))
    return Cosine() if metric == "cosine" else _SquaredDistance(metric)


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
    def __init__(self, metric: str, lengths: LengthScale = 1.0) -> None:
        super().__init__("rbf", lengths, metric)
        self.name, self.profile = metric, Square()

    @property
    def plain(self) -> Radial:
        return _SquaredDistance("euclidean")

    def diagonal(self, norms: Array) -> Array:
        return 0 * norms
