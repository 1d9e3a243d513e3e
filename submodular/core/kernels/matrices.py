"""Kernels whose entries the caller supplies: as a matrix, or row by row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from submodular.core.checks.arrays import as_real_array, as_vector, is_on_gpu, is_sparse, to_host
from submodular.core.gpu.rows import GpuRows
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Array, Indices, Matrix, dense, stored_rows, widened
from submodular.core.kernels.checks import (
    check_diagonal,
    check_rows,
    check_rows_on_arrays,
    check_sparse,
    refuse_distances,
    refuse_entry,
)
from submodular.core.kernels.entries import Entries, SparseEntries, StoredEntries
from submodular.core.kernels.rows import compiled_view, sparse_rows
from submodular.core.native.engine import either

CHECKED_WHOLE = 256


class MatrixKernel(Kernel):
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
        self,
        matrix: Matrix,
        *,
        quality: ArrayLike | None = None,
        ridge: float = 0.0,
        name: str = "L",
    ) -> None:
        diagonal = self._store(matrix, name)
        refuse_distances(self.data)
        diagonal = check_diagonal(diagonal, name, self.precision)
        with self.on_its_device():
            super().__init__(self.xp.asarray(diagonal), quality, ridge)
        if self.is_sparse:
            check_sparse(self)

    def _store(self, matrix: Matrix, name: str) -> NDArray[np.float64]:
        """Take a square matrix in, and return its diagonal."""
        self.name, self.is_cuda, self.is_sparse = name, is_on_gpu(matrix), is_sparse(matrix)
        if not (self.is_cuda or self.is_sparse):
            matrix = as_real_array(matrix, name)
        self.data = data = stored_rows(matrix, name)
        require_square(data.shape, name)
        if isinstance(data, GpuRows):
            self.matrix, self.precision = data, data.precision
            with self.on_its_device():
                parts = [widened(rows.diagonal(start)).get() for start, rows in data.blocks()]
            return np.concatenate([np.empty(0), *parts])
        if not (self.is_sparse or data.held.flags.forc):
            self.data = stored_rows(data.held.copy(), name)
        self.matrix, self.precision = self.data.held, _precision(matrix.dtype)
        return self.matrix.diagonal().astype(np.float64)

    def entries(self) -> Entries:
        if self.is_cuda:
            refuse_on_gpu("what was asked of this kernel")
        return SparseEntries(sparse_rows(self.matrix)) if self.is_sparse else self._stored()

    def _stored(self) -> StoredEntries:
        by_rows = self.matrix if self.matrix.flags.c_contiguous else self.matrix.T
        return StoredEntries(compiled_view(by_rows), np.arange(self.n))

    def anchors(self, items: Array, dtype: DTypeLike = np.float64) -> Array:
        return items

    def against(self, rows: Matrix, items: Array | slice, anchors: Array) -> Array:
        return dense(widened(rows[:, anchors]))

    def base_product(self, vectors: Array) -> Array:
        product = self.xp.empty(vectors.shape)
        for start, rows in self.data.blocks(0 if self.data.dtype == np.float64 else 8 * self.n):
            product[start : start + rows.shape[0]] = widened(rows) @ vectors
        return product

    def check(self, items: Indices | None = None) -> None:
        """Raise `ValueError` unless these items' rows are finite, and could be a kernel's.

        The block between the items must be symmetric. None means every item.
        """
        everyone = np.arange(self.n) if items is None else np.sort(to_host(items))
        on_arrays = functools.partial(check_rows_on_arrays, self, everyone)
        if self.is_cuda:
            on_arrays()
        elif not self.is_sparse:
            seconds = len(everyone) * self.n / 1e8
            either(lambda: check_rows(self, self._stored(), everyone), on_arrays, seconds)

    def check_for(self, picks: Indices) -> None:
        """Check what a selection of `picks` rests on, or all if the matrix is small or all 0."""
        self.check(None if self.n <= CHECKED_WHOLE or not self.base_diagonal.any() else picks)

    def _array_block(self, items: Array, others: Array) -> Array:
        if self.data.held is None or self.is_sparse:
            return super()._array_block(items, others)
        return widened(self.data.held[items[:, None], others[None, :]])

    def _on_gpu(self) -> Kernel:
        rows = GpuRows(self.matrix, self.name)
        return MatrixKernel(rows, quality=self.quality, ridge=self.ridge, name=self.name)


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

    name, reads_by_row = "the callable kernel", True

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

    def base_block(self, items: Indices, others: Indices) -> NDArray[np.float64]:
        block = np.empty((len(items), len(others)))
        for position, item in enumerate(items.tolist()):
            block[position] = self.row(item)[others]
        return block

    def check(self, items: Indices | None = None) -> None:
        """Call back for these rows and check them. For None, `row` checks what is read."""
        if items is not None:
            check_rows_on_arrays(self, np.sort(items))


def require_square(shape: tuple[int, ...], name: str) -> None:
    if shape[0] != shape[1]:
        raise ValueError(
            f"{name} must be a square matrix, got shape {shape}; for rows of features use select "
            "without 'precomputed', or a kernel such as LinearKernel"
        )


def as_kernel(kernel: Any, name: str = "L") -> Kernel:
    """Return a kernel object unchanged, and wrap a dense or sparse matrix."""
    return kernel if isinstance(kernel, Kernel) else MatrixKernel(kernel, name=name)


@functools.cache
def _precision(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)
