"""The ways to compare two rows of features. They hold no rows, so they can travel to them."""

from abc import ABC, abstractmethod
from typing import TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

from submodular.core.checks.arrays import is_sparse
from submodular.core.kernels.blocks import (
    Array,
    Matrix,
    StoredRows,
    array_module,
    dense,
    products,
    scaled_rows,
    squared_distances,
    squared_norms,
    widened,
)
from submodular.core.kernels.entries import Entries, ProductEntries, RadialEntries
from submodular.core.kernels.profiles import PROFILES, Profile
from submodular.core.kernels.rows import Rows

LengthScale = float | NDArray[np.float64]

# Squared lengths beyond these leave no room for arithmetic in float64.
SMALLEST_SQUARE, LARGEST_SQUARE = 1e-280, 1e280
EARTH_RADIUS = 6371.0088  # The mean, in kilometres.


class Settings(TypedDict):
    kernel: str
    length_scale: LengthScale | None
    metric: str


class Similarity(ABC):
    """K_ij as a function of rows i and j.

    Attributes
    ----------
    name, length_scale, metric
        The arguments `kernel`, `length_scale` and `metric` that ask for it.
    profile : Profile or None
        The function of the distance between points, if it is one.
    is_product : bool
        Whether it is the inner product of two points.
    is_normalised : bool
        Whether a row's similarity to itself is 1, zero rows apart.
    ignores_length : bool
        Whether rescaling one row changes nothing.
    prepares : bool
        Whether `prepare` changes the rows.
    """

    name: str
    length_scale: LengthScale | None = None
    metric = "euclidean"
    profile: Profile | None = None
    is_product = ignores_length = prepares = False
    is_normalised = True

    @property
    def settings(self) -> Settings:
        return Settings(kernel=self.name, length_scale=self.length_scale, metric=self.metric)

    def prepare(self, rows: Matrix) -> Matrix:
        """Return the caller's rows as a kernel keeps them. Each row is treated on its own."""
        return rows

    @property
    def plain(self) -> "Similarity":
        """The same similarity, for rows that are prepared already."""
        return self

    def points(self, rows: Matrix) -> Matrix:
        """Return the caller's rows as the float64 coordinates that `closeness` compares."""
        return self.coordinates(self.prepare(rows), None, np.float64)

    def closeness(self, left: Matrix, right: Matrix) -> Array:
        """Return a number for each pair of points that rises with K, and never underflows."""
        return products(left, right)

    def from_closeness(self, closeness: Array) -> Array:
        """Return K."""
        return closeness

    # The rest serves `FeatureKernel`, and takes prepared rows.

    def measure(self, data: StoredRows) -> Array:
        """Return the rows' squared lengths."""
        return data.squared_norms()

    def row_scale(self, norms: Array) -> Array:
        """Return the number that entries need for each row, given its squared length."""
        return array_module(norms).ones(len(norms))

    def coordinates(self, rows: Matrix, row_scale: Array, dtype: DTypeLike) -> Matrix:
        """Return the rows as points. It may be no copy."""
        return widened(rows, dtype)

    def against(self, rows: Matrix, row_scale: Array, anchors: Matrix) -> Array:
        """Return K between the rows and points."""
        points = self.coordinates(rows, row_scale, anchors.dtype)
        return self.from_closeness(self.closeness(points, anchors))

    @abstractmethod
    def diagonal(self, norms: Array) -> Array:
        """Return K_ii for rows of these squared lengths."""

    @abstractmethod
    def entries(self, rows: Rows, row_scale: NDArray[np.float64]) -> Entries:
        """Return K in the form that compiled code reads."""


class Linear(Similarity):
    name, is_product, is_normalised = "linear", True, False

    def diagonal(self, norms: Array) -> Array:
        return norms

    def entries(self, rows: Rows, row_scale: NDArray[np.float64]) -> Entries:
        return ProductEntries(rows, row_scale)


class Cosine(Linear):
    name, is_normalised, ignores_length = "cosine", True, True

    def points(self, rows: Matrix) -> Matrix:
        norms = squared_norms(rows)
        if (tamed := tame(rows, norms)) is not rows:
            norms = squared_norms(tamed)
        return scaled_rows(tamed, self.row_scale(norms))

    def row_scale(self, norms: Array) -> Array:
        return (norms > 0) / np.sqrt(norms + (norms == 0))

    def coordinates(self, rows: Matrix, row_scale: Array, dtype: DTypeLike) -> Matrix:
        return widened(scaled_rows(rows, row_scale), dtype)

    def diagonal(self, norms: Array) -> Array:
        return np.sign(norms)


class Radial(Similarity):
    """The profile called `name`, at the distance between two rows in length scales."""

    profile: Profile
    length_scale: LengthScale

    def __init__(self, name: str, length_scale: LengthScale, metric: str = "euclidean") -> None:
        self.name, self.profile = name, PROFILES[name]
        self._by_column, self.metric = isinstance(length_scale, np.ndarray), metric
        self._length = 1.0 if self._by_column else float(length_scale)
        self.length_scale = length_scale if self._by_column else self._length
        self.prepares = self._by_column or metric == "haversine"

    def prepare(self, rows: Matrix) -> Matrix:
        if self.metric == "haversine":
            return on_the_globe(rows)
        if not self._by_column:
            return rows
        if is_sparse(rows):
            values = rows.data / np.asarray(self.length_scale)[rows.indices]
            return type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)
        return widened(rows) / array_module(rows).asarray(self.length_scale)

    @property
    def plain(self) -> "Radial":
        return Radial(self.name, self._length)

    def closeness(self, left: Matrix, right: Matrix) -> Array:
        squares = squared_distances(left, right)
        return np.negative(squares, out=squares)

    def from_closeness(self, closeness: Array) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            return self.profile.of_square(closeness * -(self._length**-2))

    def against(self, rows: Matrix, row_scale: Array, anchors: Matrix) -> Array:
        return self.from_closeness(self.closeness(rows, anchors))  # It widens them in steps.

    def diagonal(self, norms: Array) -> Array:
        return array_module(norms).ones(len(norms))

    def entries(self, rows: Rows, row_scale: NDArray[np.float64]) -> Entries:
        return RadialEntries(rows, self._length**-2, self.profile)


def on_the_globe(rows: Matrix) -> Array:
    """Turn latitudes and longitudes, in degrees, into kilometres from the Earth's centre."""
    xp = array_module(rows)
    if rows.shape[1] != 2:
        raise ValueError(
            "metric='haversine' needs two columns, latitude and longitude in degrees; "
            f"got {rows.shape[1]}"
        )
    latitude, longitude = dense(widened(rows)).T
    if len(latitude) and 90 < (extreme := float(abs(latitude).max())) < np.inf:
        raise ValueError(
            f"metric='haversine' needs latitudes from -90 to 90 in the first column, got one of "
            f"size {extreme:g}; if longitude comes first, swap the columns"
        )
    with np.errstate(invalid="ignore"):  # The kernel names a row that is not finite.
        latitude, longitude = xp.deg2rad(latitude), xp.deg2rad((longitude + 180) % 360 - 180)
        ring = xp.cos(latitude)
        axes = ring * xp.cos(longitude), ring * xp.sin(longitude), xp.sin(latitude)
    return EARTH_RADIUS * xp.stack(axes, axis=1)


def tame(rows: Matrix, norms: Array) -> Matrix:
    """Rescale the rows whose squares leave float64's range, if any do. No cosine changes."""
    xp = array_module(rows)
    extreme = xp.flatnonzero((norms <= SMALLEST_SQUARE) | (norms >= LARGEST_SQUARE))
    if rows.dtype != np.float64 or not len(extreme):
        return rows
    peaks = dense(abs(rows[extreme]).max(axis=1)).ravel()
    if not bool(peaks.any()):
        return rows
    scale = xp.ones(len(norms))
    scale[extreme] = xp.ldexp(scale[extreme], xp.minimum(-xp.frexp(peaks)[1], 1000))
    return scaled_rows(rows, scale)
