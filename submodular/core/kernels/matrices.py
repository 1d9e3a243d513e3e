"""Kernels whose entries the caller supplies: as a matrix, or row by row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arrays import as_matrix, as_real_array, as_vector, is_sparse
from submodular.core.kernels.base import DataKernel, Kernel
from submodular.core.kernels.checks import (
    check_diagonal,
    check_rows,
    check_sparse,
    refuse_entry,
    seems_sound,
)
from submodular.core.kernels.entries import Entries, SparseEntries, StoredEntries
from submodular.core.kernels.rows import compiled_view, sparse_rows

CHECKED_WHOLE = 256


class MatrixKernel(DataKernel):
    """A dense or sparse positive semidefinite matrix K, with qualities or a ridge.

    The diagonal is checked at once, and so is all of a sparse matrix. A dense one is checked
    row by row through `check`, since reading it whole can cost more than a selection does.

    Parameters
    ----------
    matrix : (n, n) array or sparse matrix
        K. A contiguous array is not copied.
    quality : (n,) array, optional
        Non-negative weights q, giving L_ij = q_i q_j (K_ij + ridge · [i = j]).
    ridge : float
        What to add to K's diagonal.
    name : str
        What errors call the matrix.
    """

    def __init__(
        self, matrix: Any, *, quality: ArrayLike | None = None, ridge: float = 0.0, name: str = "L"
    ) -> None:
        is_dense = not is_sparse(matrix)
        matrix = as_real_array(matrix, name) if is_dense else matrix
        self.name = name
        self.precision = _precision(matrix.dtype)
        self.matrix = matrix = as_matrix(matrix, name)
        require_square(matrix.shape, name)
        diagonal = check_diagonal(matrix.diagonal().astype(np.float64), name, self.precision)
        super().__init__(diagonal, quality, ridge)
        if not is_dense:
            check_sparse(self, sparse_rows(matrix))
        elif not matrix.flags.forc:
            self.matrix = matrix.copy()

    def entries(self) -> Entries:
        if is_sparse(self.matrix):
            return SparseEntries(sparse_rows(self.matrix))
        by_rows = self.matrix if self.matrix.flags.c_contiguous else self.matrix.T
        return StoredEntries(compiled_view(by_rows), np.arange(self.n))

    def check(self, items: NDArray[np.int64] | None = None) -> None:
        """Raise `ValueError` unless these items' rows are finite, and could be a kernel's.

        The block between the items must be symmetric. None means every item.
        """
        entries = self.entries()
        if isinstance(entries, StoredEntries) and not (
            items is None and seems_sound(self, entries.table)
        ):
            check_rows(self, entries, np.arange(self.n) if items is None else items)

    def check_for(self, picks: NDArray[np.int64]) -> None:
        """Check what a selection of `picks` rests on, and all of a small matrix."""
        self.check(None if self.n <= CHECKED_WHOLE else picks)

    def _base_product(self, vectors: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.matrix.dtype == np.float64:
            return self.matrix @ vectors
        return super()._base_product(vectors)


class CallableKernel(Kernel):
    """A kernel that the caller computes, one row at a time.

    Parameters
    ----------
    diagonal : (n,) array, or a function of no arguments that returns one
        The diagonal of K.
    row : callable
        `row(i)` returns K[i, :], of shape (n,). Exact greedy calls it once for each pick.
    quality, ridge
        As for `MatrixKernel`.

    Examples
    --------
    >>> times = np.arange(1.0, 5.0)
    >>> brownian = CallableKernel(times, lambda i: np.minimum(times, times[i]))
    >>> brownian.block([1])
    array([[1., 2., 2., 2.]])
    """

    name = "the callable kernel"

    def __init__(
        self,
        diagonal: ArrayLike | Callable[[], ArrayLike],
        row: Callable[[int], ArrayLike],
        *,
        quality: ArrayLike | None = None,
        ridge: float = 0.0,
    ) -> None:
        if not callable(row):
            raise TypeError(f"row must be a function of an index, got {type(row).__name__}")
        values = as_real_array(diagonal() if callable(diagonal) else diagonal, "diagonal")
        if values.ndim != 1:
            raise ValueError(f"diagonal must be 1-D, got shape {values.shape}")
        self._row = row
        self.precision = _precision(values.dtype)
        diagonal = check_diagonal(values.astype(np.float64), self.name, self.precision)
        super().__init__(diagonal, quality, ridge)

    def entries(self) -> Entries:
        raise TypeError("a CallableKernel has no compiled form; read it through row or block")

    def row(self, item: int) -> NDArray[np.float64]:
        """Call back for one row of K, and check it. A narrow dtype lowers `precision`."""
        name = f"row({item})"
        returned = as_real_array(self._row(item), name)
        self.precision = max(self.precision, _precision(returned.dtype))
        values = as_vector(returned, name, self.n)
        finite = np.isfinite(values)
        if not finite.all():
            column = int(finite.argmin())
            refuse_entry(self, item, column, values[column], values[column])
        stated = self.base_diagonal[item]
        if abs(values[item] - stated) > 0.1 * np.sqrt(max(self.precision, 1e-7)) * stated:
            raise ValueError(
                f"{name} gives K[{item}, {item}] = {values[item]}, but diagonal gives {stated}"
            )
        return values

    def _base_block(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[Any]:
        block = np.empty((len(rows), len(columns)))
        for position, item in enumerate(rows.tolist()):
            block[position] = self.row(item)[columns]
        return block


def require_square(shape: tuple[int, ...], name: str) -> None:
    if shape[0] != shape[1]:
        raise ValueError(
            f"{name} must be a square matrix, got shape {shape}; "
            "for rows of features use select, or a kernel such as LinearKernel"
        )


def as_kernel(kernel: Any, name: str = "L") -> Kernel:
    """Return a kernel object unchanged, and wrap a dense or sparse matrix."""
    return kernel if isinstance(kernel, Kernel) else MatrixKernel(kernel, name=name)


@functools.cache
def _precision(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)
