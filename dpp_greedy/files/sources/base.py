"""What every source of rows offers."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from dpp_greedy.files.sources.pieces import Arrays, Blocks, Piece, read_ahead
from submodular.core.checks.arrays import Indices, as_real_array, require_finite
from submodular.core.memory import require_memory


class RowSource:
    """A real matrix that need not fit in memory. A subclass sets `_spans` and defines `_read`.

    Attributes
    ----------
    shape : (int, int)
    dtype : numpy.dtype
        As stored, so float16 and int8 stay narrow, but in native byte order.
    is_mapped : bool
        Whether blocks are views of mapped files, so that a pass is cheap.
    is_one_array : bool
        Whether `array` reads in place, however large the source.
    is_encoded : bool
        Whether reading a pass costs more than all the arithmetic on it.
    name : str
        What errors call it.
    """

    is_mapped = is_one_array = is_encoded = False
    readers = 4
    _spans: list[tuple[int, int]]  # Ranges that tile the rows, and can be read apart.

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, name: str) -> None:
        if len(shape) != 2:
            raise ValueError(f"{name} must be 2-D with one row per item, got shape {shape}")
        if shape[0] and not shape[1]:
            raise ValueError(f"{name} must have at least one column, got shape {shape}")
        self.shape, self.name = (int(shape[0]), int(shape[1])), name
        self.dtype = as_real_array(np.empty(0, dtype), name).dtype
        self.row_bytes = max(1, self.shape[1] * self.dtype.itemsize)

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.row_bytes

    def pieces(self) -> Iterator[Piece]:
        return (Piece(*span, partial(self._read, *span)) for span in self._spans)

    def _read(self, start: int, stop: int) -> Arrays:
        raise NotImplementedError

    def blocks(self, wanted: Callable[[int, int], bool] | None = None) -> Blocks:
        """Yield (first row, C-ordered block) in order, while threads read the next few.

        A block may be skipped if `wanted(start, stop)` is false for a range that holds it. Blocks
        stay valid. Closing the generator stops the readers.
        """
        pieces = (p for p in self.pieces() if wanted is None or wanted(p.start, p.stop))
        return read_ahead(pieces, self.readers)

    def take(self, indices: ArrayLike) -> NDArray[Any]:
        """Return these rows, in the order asked."""
        rows = np.asarray(indices, np.int64)
        if rows.size and not 0 <= rows.min() <= rows.max() < self.shape[0]:
            raise IndexError(
                f"an index is out of range for the {self.shape[0]} rows of {self.name}"
            )
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        if rows.size:
            order = np.argsort(rows)
            self.gather(rows[order], out, order)
        return out

    def gather(self, rows: Indices, out: NDArray[Any], places: Indices) -> None:
        """Copy some rows, which are sorted, to `out[places]`."""
        with closing(read_ahead(self.pieces_holding(rows), self.readers)) as blocks:
            for first, block in blocks:
                span = slice(*np.searchsorted(rows, [first, first + len(block)]))
                out[places[span]] = block[rows[span] - first]

    def pieces_holding(self, rows: Indices) -> Iterator[Piece]:
        """Yield pieces that hold these sorted rows, and as few others as can be."""
        for piece in self.pieces():
            low, high = np.searchsorted(rows, [piece.start, piece.stop])
            if low < high:
                yield piece._replace(stop=int(rows[high - 1]) + 1)

    def load(self) -> NDArray[Any]:
        """Return all the rows, perhaps in place. Call `require_unchanged` after using them."""
        return self.copy()

    def array(self) -> NDArray[Any]:
        """Like `load`, but a mapped file is read in place even if it is small."""
        return self.copy()

    def copy(self) -> NDArray[Any]:
        require_memory(self.nbytes, f"loading {self.name}", "save it as one C-ordered .npy file")
        out = np.empty(self.shape, self.dtype)
        with closing(self.blocks()) as blocks:
            for first, block in blocks:
                out[first : first + len(block)] = block
        self.require_unchanged()
        return out

    def require_unchanged(self) -> None:
        """Raise `ValueError` if a file has changed since it was opened."""

    def origin(self, row: int) -> str:
        """Say which shard holds a row, in words that can end an error message."""
        return ""

    def require_finite(self) -> None:
        """Raise `ValueError` naming the first row with a NaN or infinity, and its shard."""
        with closing(self.blocks()) as blocks:
            for first, block in blocks:
                self.require_finite_block(block, first, self.name, first)

    def require_finite_block(self, block: NDArray[Any], start: int, name: str, first: int) -> None:
        """Check the rows from `start` on. The caller knows them as `name`, from row `first` on."""
        try:
            require_finite(block, name, first)
        except ValueError as error:
            row = start + int(np.isfinite(block).all(axis=1).argmin())
            raise ValueError(f"{error}{self.origin(row)}") from None
