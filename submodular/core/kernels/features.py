"""Kernels that are computed from the items' feature vectors."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from submodular.core.checks.arguments import as_number
from submodular.core.checks.arrays import is_sparse, require_finite
from submodular.core.gpu.rows import GpuRows
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Array, Matrix, squared_norms, stored_rows, widened
from submodular.core.kernels.entries import Entries
from submodular.core.kernels.scales import radial_similarity
from submodular.core.kernels.similarities import (
    LARGEST_SQUARE,
    SMALLEST_SQUARE,
    Cosine,
    LengthScale,
    Linear,
    Settings,
    Similarity,
    tame,
)
from submodular.core.native.compiling import jitable_in_place

_MATERN_NAMES = {0.5: "matern12", 1.5: "matern32", 2.5: "matern52"}


class FeatureKernel(Kernel):
    """A similarity between the rows of `X`, which may be dense, sparse or on a GPU."""

    is_supplied = False
    similarity: Similarity

    def __init__(
        self,
        X: Matrix,
        similarity: Similarity,
        *,
        quality: ArrayLike | None = None,
        ridge: float = 0.0,
        name: str = "X",
    ) -> None:
        self._given = self.data = data = stored_rows(X, name)
        self.name, self.is_cuda = data.name, data.is_cuda
        self.similarity, self.profile = similarity, similarity.profile
        self.is_normalised = similarity.is_normalised
        if data.shape[0] and not data.shape[1]:
            raise ValueError(f"{self.name} must have at least one column, got shape {data.shape}")
        with self.on_its_device():
            if similarity.prepares and data.shape[1]:
                self.data = data.mapped(similarity.prepare)
            self._measure()
            self.row_scale = similarity.row_scale(self.squared_norms)
            super().__init__(similarity.diagonal(self.squared_norms), quality, ridge)
        n, d = self.data.shape
        self.X = self.data if self.is_cuda else self.data.held
        self.is_sparse = is_sparse(self.X)
        self.feature_count = d if similarity.is_product else None
        self.entry_cost = 16.0 if similarity.is_product else 48.0
        self.entry_cost += 40 * self.X.nnz / max(n, 1) if self.is_sparse else d

    @property
    def length_scale(self) -> LengthScale | None:
        return self.similarity.length_scale

    @property
    def given_shape(self) -> tuple[int, ...]:
        return self._given.shape

    @property
    def distances(self) -> tuple[Kernel, float] | None:
        length = self.similarity.plain.length_scale
        return None if length is None else (self, float(length) ** 2)

    @property
    def settings(self) -> Settings:
        return self.similarity.settings

    def entries(self) -> Entries:
        return self.similarity.entries(self.rows, self.row_scale)

    def points(self, rows: Matrix, items: Array | slice, dtype: DTypeLike = np.float64) -> Matrix:
        return self.similarity.coordinates(rows, self.row_scale[items], dtype)

    def anchors(self, items: Array, dtype: DTypeLike = np.float64) -> Matrix:
        is_product = self.similarity.is_product
        return self.points(self.data.take(items), items, dtype if is_product else np.float64)

    def against(self, rows: Matrix, items: Array | slice, anchors: Matrix) -> Array:
        return self.similarity.against(rows, self.row_scale[items], anchors)

    def base_product(self, vectors: Array) -> Array:
        if self.feature_count is None:
            return super().base_product(vectors)
        inner = sum(points.T @ vectors[span] for span, points in self.feature_blocks())
        product = self.xp.empty(vectors.shape)
        for span, points in self.feature_blocks():
            product[span] = points @ inner
        return product

    def _on_gpu(self) -> Kernel:
        rows = GpuRows(self._given.held, self.name)
        return FeatureKernel(rows, self.similarity, quality=self.quality, ridge=self.ridge)

    def _measure(self) -> None:
        """Find the rows' lengths, and refuse rows that float64 cannot compare."""
        self.squared_norms = norms = self.similarity.measure(self.data)
        least, most = (float(norms.min()), float(norms.max())) if len(norms) else (1.0, 1.0)
        self.fits_float32 = bool(is_moderate(least) and is_moderate(most))
        if self.fits_float32:
            return
        if not most < np.inf:
            self._require_finite()
        if self.similarity.ignores_length:
            if self.data.held is None or tame(self.data.held, norms) is not self.data.held:
                self.data = self.data.mapped(lambda rows: tame(rows, squared_norms(rows)))
                self.squared_norms = norms = self.data.squared_norms()
        elif most >= LARGEST_SQUARE:
            row = int(norms.argmax())
            raise ValueError(f"{self.name} has a length above 1e140 in row {row}; rescale it")
        elif most <= SMALLEST_SQUARE and self._has_unequal_values():
            raise ValueError(f"every row of {self.name} has a length below 1e-140; rescale it")
        self.fits_float32 = bool((is_moderate(norms) | (norms == 0)).all())

    def _require_finite(self) -> None:
        for start, rows in self.data.blocks(8 * self.data.shape[1] if self.is_cuda else 0):
            require_finite(widened(rows).get() if self.is_cuda else rows, self.name, start)

    def _has_unequal_values(self) -> bool:
        blocks = self.data.blocks() if self.data.dtype == np.float64 else ()
        return any(bool(rows.min() < rows.max()) for _, rows in blocks)


class LinearKernel(FeatureKernel):
    """K = X Xᵀ.

    Parameters
    ----------
    X : (n, d) array or sparse matrix
        One row per item. A kernel on an array that is on a GPU lives there.
    quality : (n,) array, optional
        Non-negative weights q, giving L_ij = q_i q_j (K_ij + ridge · [i = j]).
    ridge : float
        What to add to K's diagonal.
    """

    def __init__(self, X: Matrix, *, quality: ArrayLike | None = None, ridge: float = 0.0) -> None:
        super().__init__(X, Linear(), quality=quality, ridge=ridge)


class CosineKernel(FeatureKernel):
    """The signed cosine between rows. A zero row is similar to nothing, itself included.

    The parameters are those of `LinearKernel`; errors call the data `name`.
    """

    def __init__(
        self, X: Matrix, *, quality: ArrayLike | None = None, ridge: float = 0.0, name: str = "X"
    ) -> None:
        super().__init__(X, Cosine(), quality=quality, ridge=ridge, name=name)


class RBFKernel(FeatureKernel):
    """K_ij = exp(−‖x_i − x_j‖² / (2 · length_scale²)).

    Parameters
    ----------
    length_scale : float or (d,) array, optional
        One length, or one for each column. By default, the median distance between unequal rows.
    metric : {"euclidean", "haversine"}
        With "haversine", the columns are latitude and longitude in degrees, the length scale is
        in kilometres, and the distance is the chord through the Earth.
    X, quality, ridge
        As for `LinearKernel`.
    """

    def __init__(
        self,
        X: Matrix,
        length_scale: ArrayLike | None = None,
        *,
        metric: str = "euclidean",
        quality: ArrayLike | None = None,
        ridge: float = 0.0,
    ) -> None:
        rows = stored_rows(X, "X")
        similarity = radial_similarity(rows, "rbf", length_scale, metric)
        super().__init__(rows, similarity, quality=quality, ridge=ridge)


class MaternKernel(FeatureKernel):
    """The Matérn kernel of smoothness `nu`: 0.5, 1.5 or 2.5. Otherwise like `RBFKernel`."""

    def __init__(
        self,
        X: Matrix,
        length_scale: ArrayLike | None = None,
        nu: float = 2.5,
        *,
        metric: str = "euclidean",
        quality: ArrayLike | None = None,
        ridge: float = 0.0,
    ) -> None:
        if as_number(nu, "nu") not in _MATERN_NAMES:
            raise ValueError(f"nu must be one of 0.5, 1.5, 2.5; got {nu!r}")
        rows = stored_rows(X, "X")
        similarity = radial_similarity(rows, _MATERN_NAMES[nu], length_scale, metric)
        super().__init__(rows, similarity, quality=quality, ridge=ridge)


@jitable_in_place
def is_moderate(squared_norm: Array) -> Array:
    """Say whether products with a row of this squared length are safe in float32."""
    return (squared_norm > 1e-56) & (squared_norm < 1e56)
