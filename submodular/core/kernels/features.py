"""Kernels that are computed from the items' feature vectors."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arguments import as_choice, as_number, as_positive
from submodular.core.checks.arrays import as_matrix, is_sparse, largest, require_finite, smallest
from submodular.core.kernels.base import DataKernel
from submodular.core.kernels.entries import DistanceEntries, ProductEntries
from submodular.core.kernels.pairs import pair_buffer
from submodular.core.kernels.rows import Rows, as_rows, squared_norms
from submodular.core.kernels.transposed import is_by_columns, transposed_norms, transposed_rows
from submodular.core.native.compiling import jit_in_place, jitable_in_place

KERNEL_NAMES = ("cosine", "linear", "rbf", "matern32", "matern52")

# Squared lengths beyond these leave no room for arithmetic in float64.
SMALLEST_SQUARE, LARGEST_SQUARE = 1e-280, 1e280
_MEDIAN_SAMPLE = 256
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class FeatureKernel(DataKernel):
    """A kernel on the rows of `X`, which may be dense or sparse.

    Attributes
    ----------
    X : (n, d) array or CSR array
        The data, in its own dtype.
    squared_norms : (n,) array
        Each row's squared length.
    fits_float32 : bool
        Whether all those lengths are well inside float32's range, or 0.
    """

    def __init__(self, X: Any, quality: ArrayLike | None, ridge: float, name: str = "X") -> None:
        self._read(as_matrix(X, name))
        n, d = self.X.shape
        if n and not d:
            raise ValueError(f"{name} must have at least one column, got shape {self.X.shape}")
        norms = self.squared_norms
        self.fits_float32 = not n or (is_moderate(smallest(norms)) and is_moderate(largest(norms)))
        if not self.fits_float32:
            if not np.isfinite(norms).all():
                require_finite(self.X, name)
            self._handle_extremes(name)
            self.fits_float32 = bool(np.all(is_moderate(norms) | (norms == 0)))
        self.entry_cost = 16.0 + (40 * self.X.nnz / max(n, 1) if is_sparse(self.X) else d)
        super().__init__(self._base_diagonal(), quality, ridge)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}

    @cached_property
    def rows(self) -> Rows:
        """The data as compiled code reads it: a copy, unless it is in C order or sparse."""
        return as_rows(self.X)

    def transposed(self) -> Self:
        """Return this dense kernel with `TransposedRows` for its rows."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), rows=transposed_rows(self.X))
        return twin

    def _read(self, matrix: Any) -> None:
        self.X = matrix
        if is_by_columns(matrix):  # A caller may have no need of the copy.
            vars(self).pop("rows", None)
            self.squared_norms = transposed_norms(transposed_rows(matrix))
        else:
            self.rows = as_rows(matrix)
            self.squared_norms = squared_norms(self.rows, matrix.shape[0])

    def _base_diagonal(self) -> NDArray[np.float64]:
        return np.ones(len(self.squared_norms))

    def _handle_extremes(self, name: str) -> None:
        row = int(self.squared_norms.argmax())
        if self.squared_norms[row] >= LARGEST_SQUARE:
            raise ValueError(f"{name} has a length above 1e140 in row {row}; rescale it")
        if self.squared_norms[row] <= SMALLEST_SQUARE and self.X.min() < self.X.max():
            raise ValueError(f"every row of {name} has a length below 1e-140; rescale it")


class ProductKernel(FeatureKernel):
    """K_ij = s_i s_j x_i · x_j, where s is `row_scale`."""

    row_scale: NDArray[np.float64]

    def entries(self) -> ProductEntries:
        return ProductEntries(self.rows, self.row_scale)

    def _base_product(self, vectors: NDArray[np.float64]) -> NDArray[np.float64]:
        # NumPy would widen all of X at once.
        step = max(1, self.n if is_sparse(self.X) else 2**21 // max(1, self.X.shape[1]))
        spans = [slice(start, start + step) for start in range(0, self.n, step)]
        scale = self.row_scale[:, None]
        inner = sum(self.X[span].T @ (scale[span] * vectors[span]) for span in spans)
        product = np.empty(vectors.shape)
        for span in spans:
            product[span] = scale[span] * (self.X[span] @ inner)
        return product


class LinearKernel(ProductKernel):
    """K = X Xᵀ.

    Parameters
    ----------
    X : (n, d) array or sparse matrix
        One row per item.
    quality : (n,) array, optional
        Non-negative weights q, giving L_ij = q_i q_j (K_ij + ridge · [i = j]).
    ridge : float
        What to add to K's diagonal.
    """

    def __init__(self, X: Any, *, quality: ArrayLike | None = None, ridge: float = 0.0) -> None:
        super().__init__(X, quality, ridge)
        self.row_scale = np.ones(self.n)

    def _base_diagonal(self) -> NDArray[np.float64]:
        return self.squared_norms


class CosineKernel(ProductKernel):
    """The signed cosine between rows. A zero row is similar to nothing, itself included.

    The parameters are those of `LinearKernel`; errors call the data `name`.
    """

    def __init__(
        self, X: Any, *, quality: ArrayLike | None = None, ridge: float = 0.0, name: str = "X"
    ) -> None:
        super().__init__(X, quality, ridge, name)
        lengths = np.sqrt(self.squared_norms)
        self.row_scale = np.reciprocal(
            lengths, out=lengths, where=smallest(lengths) > 0 or lengths > 0
        )

    def _base_diagonal(self) -> NDArray[np.float64]:
        return np.sign(self.squared_norms)

    def _handle_extremes(self, name: str) -> None:
        """Rescale rows whose squares leave float64's range. Their cosines do not change."""
        if self.X.dtype != np.float64:
            return
        norms = self.squared_norms
        extreme = np.flatnonzero((norms <= SMALLEST_SQUARE) | (norms >= LARGEST_SQUARE))
        peaks = abs(self.X[extreme]).max(axis=1)
        peaks = peaks.toarray().ravel() if is_sparse(peaks) else peaks
        if not peaks.any():
            return
        shifts = np.zeros(len(norms), np.int32)
        shifts[extreme] = -np.frexp(peaks)[1]
        if is_sparse(self.X):
            scaled = self.X.copy()
            scaled.data = np.ldexp(scaled.data, shifts.repeat(np.diff(scaled.indptr)))
        else:
            scaled = np.ldexp(self.X, shifts[:, None])
        self._read(scaled)


class DistanceKernel(FeatureKernel):
    """A kernel that depends on the distance between rows, in units of `length_scale`."""

    def __init__(
        self, X: Any, length_scale: float | None, nu: float, quality: ArrayLike | None, ridge: float
    ) -> None:
        if length_scale is not None:
            length_scale = as_positive(length_scale, "length_scale")
            as_number(length_scale, "length_scale", minimum=1e-140, maximum=1e140)
        super().__init__(X, quality, ridge)
        self.nu = nu
        self.length_scale = self._median_distance() if length_scale is None else length_scale
        self.entry_cost += 32

    def entries(self) -> DistanceEntries:
        return DistanceEntries(self.rows, self.length_scale**-2, self.nu)

    def _median_distance(self) -> float:
        sample = median_sample(self.n)
        if is_by_columns(self.X):
            rows, within = as_rows(self.X[sample]), np.arange(len(sample))
        else:
            rows, within = self.rows, sample
        squares = squared_distances(rows, within, within)
        if not squares.any():
            squares = squared_distances(self.rows, sample[:1], np.arange(self.n))
        return median_distance(squares)


class RBFKernel(DistanceKernel):
    """K_ij = exp(−‖x_i − x_j‖² / (2 · length_scale²)).

    Without `length_scale` it takes the median distance between unequal rows. The other
    parameters are those of `LinearKernel`.
    """

    def __init__(
        self,
        X: Any,
        length_scale: float | None = None,
        *,
        quality: ArrayLike | None = None,
        ridge: float = 0.0,
    ) -> None:
        super().__init__(X, length_scale, math.inf, quality, ridge)


class MaternKernel(DistanceKernel):
    """The Matérn kernel of smoothness `nu`: 0.5, 1.5 or 2.5. Otherwise like `RBFKernel`."""

    def __init__(
        self,
        X: Any,
        length_scale: float | None = None,
        nu: float = 2.5,
        *,
        quality: ArrayLike | None = None,
        ridge: float = 0.0,
    ) -> None:
        if as_number(nu, "nu") not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be one of 0.5, 1.5, 2.5; got {nu!r}")
        super().__init__(X, length_scale, float(nu), quality, ridge)


def kernel_by_name(
    X: Any, kernel: str, length_scale: float | None = None, quality: ArrayLike | None = None
) -> FeatureKernel:
    """Build the kernel that `select` and `cover` call `kernel`."""
    if as_choice(kernel, "kernel", KERNEL_NAMES) == "rbf":
        return RBFKernel(X, length_scale, quality=quality)
    if kernel.startswith("matern"):
        return MaternKernel(X, length_scale, 1.5 if kernel == "matern32" else 2.5, quality=quality)
    if length_scale is not None:
        raise ValueError(f"length_scale applies to 'rbf' and Matérn kernels, not to {kernel!r}")
    return (CosineKernel if kernel == "cosine" else LinearKernel)(X, quality=quality)


def median_sample(n: int) -> NDArray[np.int64]:
    """Return the fixed sample of rows that the default length scale comes from."""
    sample = np.arange(min(n, _MEDIAN_SAMPLE))
    if n > _MEDIAN_SAMPLE:  # These steps spread evenly, and follow no period in the data.
        sample = np.unique((sample * _GOLDEN_RATIO % 1 * n).astype(np.int64))
    return sample


def median_distance(squares: NDArray[np.float64]) -> float:
    """Return the median distance between unequal rows, given squared distances."""
    squares = squares[squares > SMALLEST_SQUARE]
    if not squares.size:
        return 1.0
    # If each pair stands twice, the middle two are still those of the distinct pairs.
    squares.sort()
    return float(np.sqrt(squares[[(len(squares) - 1) // 2, len(squares) // 2]]).mean())


def squared_distances(rows: Rows, others: Any, items: Any) -> NDArray[np.float64]:
    """Return an (others, items) array."""
    out = pair_buffer(len(others), len(items))
    _fill_distances(rows, items, others, out)
    return out[: len(others), : len(items)]


@jitable_in_place
def is_moderate(squared_norm: Any) -> Any:
    """Say whether products with a row of this squared length are safe in float32."""
    return (squared_norm > 1e-56) & (squared_norm < 1e56)


@jit_in_place
def _fill_distances(rows: Rows, items: Any, others: Any, out: Any) -> None:
    rows.distances_squared(items, others, out)
