"""Arithmetic on blocks of rows that needs no compiler: NumPy, CSR or CuPy arrays alike."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from submodular.core.checks.arrays import Indices, as_matrix, is_on_gpu, is_sparse
from submodular.core.gpu import rows as gpu
from submodular.core.gpu.runtime import cupy
from submodular.core.kernels.rows import Rows, as_rows
from submodular.core.kernels.rows import squared_norms as compiled_norms
from submodular.core.memory import fits_in_memory
from submodular.core.native.engine import either

# Neither CuPy nor scipy.sparse publishes types.
Array: TypeAlias = Any  # of NumPy or CuPy
Matrix: TypeAlias = Any  # a 2-D `Array`, or a CSR array

_CACHED_VALUES, _BLOCK_BYTES = 2**15, 2**23
_MOST_HALVES_KEPT = 2**26
_FEW_COLUMNS, _LONG_ROW = 4, 32
# A squared distance below this share of the squared lengths has lost too many digits.
_CANCELLED = 2**-6


class HostRows:
    """A matrix in memory, with the attributes and methods of `GpuRows`."""

    is_cuda, device = False, None
    _compiled: Rows | None = None
    _floats: Matrix = None
    # Row 0 is often the first pick, so the pass that measures long rows spares it another.
    first_products: NDArray[np.float64] | None = None

    def __init__(self, data: object, name: str) -> None:
        self.held, self.name = as_matrix(data, name), name
        self.shape, self.dtype = self.held.shape, self.held.dtype

    def __reduce__(self) -> tuple[type, tuple[Matrix, str]]:
        return HostRows, (self.held, self.name)

    @property
    def compiled(self) -> Rows:
        """The rows as compiled code reads them: a copy, unless they are in C order or sparse."""
        if self._compiled is None:
            self._compiled = as_rows(self.held)
        return self._compiled

    @property
    def _quick(self) -> Matrix:
        """NumPy is slow to widen float16, so up to a size that is done only once."""
        if self._floats is None:
            size = self.held.size
            is_kept = self.dtype == np.float16 and size <= _MOST_HALVES_KEPT
            is_kept = is_kept and fits_in_memory(4 * size)
            self._floats = _from_halves(self.held) if is_kept else self.held
        return self._floats

    def blocks(self, working_bytes: int = 0) -> Iterator[tuple[int, Matrix]]:
        """Yield (first row, block), with room for this much working space for each row."""
        n, whole = self.shape[0], self._quick
        step = max(1, _BLOCK_BYTES // working_bytes if working_bytes else n)
        for start in range(0, n, step):
            yield start, whole if step >= n else whole[start : start + step]

    def note_reading(self, count: int) -> None:
        """Hear that compiled code reads so many rows. Rows from a file keep count."""

    def take(self, items: Indices) -> Matrix:
        return (self.held if self._floats is None else self._floats)[items]

    def mapped(self, function: Callable[[Matrix], Matrix]) -> "HostRows":
        """Return the rows that a function makes of these, each on its own."""
        return HostRows(function(self.held), self.name)

    def squared_norms(self) -> NDArray[np.float64]:
        """Return every row's squared length, which is not finite if any of its values is not."""
        n, d = self.shape

        def compiled() -> NDArray[np.float64]:
            first = np.empty(n) if d >= _LONG_ROW and not is_sparse(self.held) else None
            norms, self.first_products = compiled_norms(self.compiled, n, first), first
            return norms

        return either(compiled, lambda: squared_norms(self._quick), self.held.size / 1e9)


StoredRows = HostRows | gpu.GpuRows


def stored_rows(data: object, name: str) -> StoredRows:
    """Wrap a matrix where it lives."""
    if isinstance(data, StoredRows):
        return data
    return gpu.GpuRows(data, name) if is_on_gpu(data) else HostRows(data, name)


def array_module(values: Matrix) -> ModuleType:
    return cupy() if is_on_gpu(values) else np


def widened(values: Matrix, dtype: DTypeLike = np.float64) -> Matrix:
    """Return stored values as float64 or float32. If they already are, this is no copy."""
    if is_on_gpu(values):
        return gpu.widened(values, dtype)
    is_half = values.dtype == np.float16 and values.ndim == 2 and values.size > _CACHED_VALUES
    return (_from_halves(values) if is_half else values).astype(dtype, copy=False)


def dense(values: Matrix) -> Array:
    return values.toarray() if is_sparse(values) else values


def scaled_rows(rows: Matrix, scale: Array) -> Matrix:
    """Return each row times its scale, in float64."""
    if not is_sparse(rows):
        return widened(rows) * scale[:, None]
    values = rows.data * scale.repeat(np.diff(rows.indptr))
    return type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)


def squared_norms(rows: Matrix) -> Array:
    """Return each row's squared length in float64. Equal rows get equal results."""
    if is_on_gpu(rows):
        return gpu.row_lengths(rows) ** 2
    if is_sparse(rows):
        with np.errstate(over="ignore"):
            return rows.multiply(rows).sum(axis=1)
    norms, step = np.empty(len(rows)), max(1, _CACHED_VALUES // max(1, rows.shape[1]))
    for start in range(0, len(rows), step):
        block = np.ascontiguousarray(rows[start : start + step], np.float64)
        np.einsum("ij,ij->i", block, block, out=norms[start : start + step])
    return norms


def products(left: Matrix, right: Matrix) -> Array:
    """Return the inner product of each row of `left` with each row of `right`."""
    if is_sparse(left) and is_sparse(right):
        left, right = without_empty_columns(left, right)
        right = dense(right) if right.shape[0] * right.shape[1] <= left.nnz else right
    return dense(left @ right.T)


def without_empty_columns(*matrices: Matrix) -> list[Matrix]:
    """Narrow CSR arrays alike. Hashed features have more columns than SciPy can index."""
    if matrices[0].shape[1] <= 2**16 + 8 * sum(each.nnz for each in matrices):
        return list(matrices)
    used = np.unique(np.concatenate([[0], *(each.indices for each in matrices)]))
    return [
        type(X)((X.data, used.searchsorted(X.indices), X.indptr), shape=(X.shape[0], len(used)))
        for X in matrices
    ]


def squared_distances(left: Matrix, right: Matrix) -> Array:
    """Return them for all pairs of rows, to float64's precision however far from the origin."""
    xp, count, step = array_module(left), left.shape[0], _rows_per_step(left)
    if count > step:  # Wide copies of all the rows might not fit.
        parts = [squared_distances(left[at : at + step], right) for at in range(0, count, step)]
        return xp.concatenate(parts)
    left, right = widened(left), widened(right)
    if is_sparse(left) and is_sparse(right):
        return _expanded_distances(left, right, left, right)
    left, right = dense(left), dense(right)
    if left.shape[1] > _FEW_COLUMNS and len(right):
        centre = right.mean(axis=0)
        return _expanded_distances(left, right, left - centre, right - centre)
    squares = xp.zeros((count, len(right)))
    for column in range(left.shape[1]):
        gaps = left[:, column, None] - xp.ascontiguousarray(right[:, column])
        squares += np.square(gaps, out=gaps)
    return squares


def _expanded_distances(left: Matrix, right: Matrix, a: Matrix, b: Matrix) -> Array:
    """Take ‖a‖² + ‖b‖² − 2 a · b for shifted rows, and subtract the rows where that cancels."""
    squares, both = products(a, b), squared_norms(a)[:, None] + squared_norms(b)
    squares *= -2
    squares += both
    both *= _CANCELLED
    close = np.flatnonzero(squares < both)
    step = _rows_per_step(left)
    for start in range(0, len(close), step):
        i, j = np.divmod(close[start : start + step], right.shape[0])
        squares[i, j] = squared_norms(left[i] - right[j])
    return squares


def _rows_per_step(rows: Matrix) -> int:
    return max(64, (2**25 if is_on_gpu(rows) else 2**18) * rows.shape[0] // max(1, rows.size))


def _from_halves(halves: NDArray[np.float16]) -> NDArray[np.float32]:
    """Shift the bits into place, which takes a third of the time of NumPy's own cast."""
    floats = np.empty(halves.shape, np.float32)
    step = max(1, _CACHED_VALUES // max(1, halves.shape[1]))
    for start in range(0, len(halves), step):
        source, block = halves[start : start + step], floats[start : start + step]
        bits = block.view(np.int32)
        np.copyto(bits, source.view(np.int16))
        bits <<= 13
        bits &= np.int32(-0x70000001)  # Clear the three copies of the sign.
        block *= np.float32(2.0**112)
        if block.size and max(block.max(), -block.min()) >= 2**16:  # Infinity or NaN.
            block[:] = source
    return floats
