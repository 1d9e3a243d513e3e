"""Tanimoto's similarity of fingerprints: what two rows share, as a share of what either has."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from submodular.core.checks.arrays import is_on_gpu, is_sparse
from submodular.core.kernels.blocks import (
    Array,
    Matrix,
    StoredRows,
    array_module,
    dense,
    products,
    stored_rows,
    widened,
)
from submodular.core.kernels.entries import Entries
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.rows import Rows
from submodular.core.kernels.scales import Readable, sample_of
from submodular.core.kernels.similarities import Similarity
from submodular.core.memory import require_memory
from submodular.core.native.bits import BYTES_PER_STEP, shared_bits
from submodular.core.native.compiling import compiled_methods, jitable_in_place
from submodular.core.native.simd import widen

_TINY = float(np.finfo(np.float64).tiny)
_VALUES_PER_BLOCK = 2**20


class Tanimoto(Similarity):
    """Σ min(x, y) / Σ max(x, y), for counts. A row's `row_scale` is its total."""

    name, prepares = "tanimoto", True

    def prepare(self, rows: Matrix) -> Matrix:
        if is_sparse(rows):
            size = 8.0 * rows.shape[0] * rows.shape[1]
            require_memory(size, "a dense copy of the counts", "fold them into fewer columns")
        return dense(rows)

    def measure(self, data: StoredRows) -> Array:
        totals = array_module(data).empty(data.shape[0])
        for start, rows in data.blocks(16 * data.shape[1]):
            values = widened(rows)
            if bool((is_negative := values.min(axis=1) < 0).any()):
                raise ValueError(
                    f"{data.name} has a negative value in row {start + int(is_negative.argmax())}, "
                    "but 'tanimoto' compares bits or counts; for embeddings use 'cosine'"
                )
            totals[start : start + len(rows)] = values.sum(axis=1)
        return totals

    def row_scale(self, norms: Array) -> Array:
        return norms

    def diagonal(self, norms: Array) -> Array:
        return np.sign(norms)

    def closeness(self, left: Matrix, right: Matrix) -> Array:
        shared = _shared(left, right)
        either = left.sum(axis=1)[:, None] + right.sum(axis=1) - shared
        return shared / np.maximum(either, _TINY)

    def entries(self, rows: Rows, row_scale: NDArray[np.float64]) -> Entries:
        return CountEntries(rows, row_scale)


class BitTanimoto(Tanimoto):
    """The same for bits, which it keeps packed. The caller's come packed, or one to a column."""

    def __init__(self, comes_packed: bool) -> None:
        self._comes_packed = comes_packed

    def prepare(self, rows: Matrix) -> Array:
        xp, (n, d) = array_module(rows), rows.shape
        if self._comes_packed:
            if rows.dtype.kind != "u" or is_sparse(rows):
                raise ValueError(f"rows must be packed bits like the others, got {rows.dtype}")
            rows = xp.ascontiguousarray(rows).view(np.uint8)
            spare = -rows.shape[1] % BYTES_PER_STEP
            return xp.concatenate([rows, xp.zeros((n, spare), np.uint8)], axis=1) if spare else rows
        packed = xp.empty((n, -(-d // (8 * BYTES_PER_STEP)) * BYTES_PER_STEP), np.uint8)
        step = max(1, _VALUES_PER_BLOCK // max(1, d))
        for start in range(0, n, step):
            block = dense(rows[start : start + step])
            bits = xp.zeros((len(block), 8 * packed.shape[1]), np.bool_)
            bits[:, :d] = block
            if not bool((bits[:, :d] == block).all()):
                raise ValueError("rows must hold only 0 and 1, like the others")
            packed[start : start + step] = xp.packbits(bits).reshape(len(block), -1)
        return packed

    @property
    def plain(self) -> "BitTanimoto":
        return BitTanimoto(comes_packed=True)

    def coordinates(self, rows: Array, row_scale: Array, dtype: DTypeLike) -> Array:
        bits = array_module(rows).unpackbits(rows.ravel())
        return bits.reshape(len(rows), 8 * rows.shape[1]).astype(dtype)

    def against(self, rows: Array, row_scale: Array, anchors: Array) -> Array:
        out = array_module(rows).empty((len(rows), len(anchors)))
        step = max(1, _VALUES_PER_BLOCK // (8 * rows.shape[1]))
        narrow, totals = anchors.astype(np.float32), anchors.sum(axis=1)  # It counts exactly.
        for start in range(0, len(rows), step):
            span = slice(start, start + step)
            shared = products(self.coordinates(rows[span], None, np.float32), narrow)
            out[span] = shared / np.maximum(row_scale[span][:, None] + totals - shared, _TINY)
        return out

    def measure(self, data: StoredRows) -> Array:
        totals = array_module(data).empty(data.shape[0])
        for start, rows in data.blocks(16 * data.shape[1]):
            counts = (
                self.coordinates(rows, None, np.uint8)
                if is_on_gpu(rows)
                else np.bitwise_count(rows.view(np.uint64))
            )
            totals[start : start + len(rows)] = counts.sum(axis=1, dtype=np.int32)
        return totals

    def entries(self, rows: Rows, row_scale: NDArray[np.float64]) -> Entries:
        return BitEntries(rows, row_scale)


class TanimotoKernel(FeatureKernel):
    """K_ij = Σ min(x_i, x_j) / Σ max(x_i, x_j), which for bits is Jaccard's index.

    `X` holds 0 and 1, counts, or bits that are packed into unsigned integers, as by `np.packbits`.
    A zero row is similar to nothing. The other parameters are those of `LinearKernel`.

    Examples
    --------
    >>> TanimotoKernel([[1, 1, 0], [0, 1, 1], [2, 1, 1]]).block([0]).round(2)
    array([[1.  , 0.33, 0.5 ]])
    """

    def __init__(self, X: Matrix, *, quality: ArrayLike | None = None, ridge: float = 0.0) -> None:
        rows = stored_rows(X, "X")
        super().__init__(rows, tanimoto_for(rows), quality=quality, ridge=ridge)


def tanimoto_for(rows: Readable) -> Tanimoto:
    """Tell packed bits, plain bits and counts apart, and return the similarity for that form."""
    dtype, held = rows.dtype, getattr(rows, "held", None)
    if dtype.kind == "u":
        # An eighth of the bits lie in the top eighth of their words, which counts hardly reach.
        sample = sample_of(rows, 1024)
        high = np.count_nonzero(sample >= 2.0 ** (7 * dtype.itemsize))
        if 32 * high > np.count_nonzero(sample):
            return BitTanimoto(comes_packed=True)
    if dtype.kind == "b" or (held is not None and _are_bits(held)):
        return BitTanimoto(comes_packed=False)
    return Tanimoto()  # They give the same values for bits, but more slowly.


def _are_bits(rows: Matrix) -> bool:
    values = rows.data if is_sparse(rows) else rows
    step = max(1, _VALUES_PER_BLOCK * len(values) // max(1, values.size))
    blocks = (values[start : start + step] for start in range(0, len(values), step))
    return all(bool(((block == 0) | (block == 1)).all()) for block in blocks)


def _shared(left: Array, right: Array) -> Array:
    """Return Σ min(x, y) for all pairs of rows."""
    for bits, other in (left, right), (right, left):
        if not other.size or (_are_bits(bits) and float(other.max()) <= 1):
            return products(left, right)
    xp = array_module(left)
    shared, by_column = xp.zeros((len(left), len(right))), xp.ascontiguousarray(right.T)
    for column in xp.flatnonzero(left.any(axis=0) & right.any(axis=0)).tolist():
        some = xp.flatnonzero(left[:, column])
        shared[some] += xp.minimum(left[some, column][:, None], by_column[column])
    return shared


@compiled_methods
class CountEntries(NamedTuple):
    rows: Any  # `DenseRows`
    row_scale: NDArray[np.float64]

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        self.fill_between(items, self, others, out)

    def fill_between(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        for i in range(len(items)):
            ours = self.rows.table[items[i]]
            for j in range(len(others)):
                other, shared = theirs.rows.table[others[j]], 0.0
                for column in range(len(ours)):
                    shared += min(widen(ours[column]), widen(other[column]))
                out[j, i] = shared
        _to_shares(self, items, theirs, others, out)


@compiled_methods
class BitEntries(NamedTuple):
    rows: Any  # `DenseRows`
    row_scale: NDArray[np.float64]

    def fill_block(self, items: Any, others: Any, out: Any) -> None:
        self.fill_between(items, self, others, out)

    def fill_between(self, items: Any, theirs: Any, others: Any, out: Any) -> None:
        for i in range(len(items)):
            for j in range(len(others)):
                out[j, i] = shared_bits(self.rows.table, items[i], theirs.rows.table, others[j])
        _to_shares(self, items, theirs, others, out)


@jitable_in_place
def _to_shares(ours: Any, items: Any, theirs: Any, others: Any, out: Any) -> None:
    for j in range(len(others)):
        row, total = out[j], theirs.row_scale[others[j]]
        for i in range(len(items)):
            row[i] /= max(total + ours.row_scale[np.uint64(items[i])] - row[i], _TINY)
