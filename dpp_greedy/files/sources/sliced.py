"""Any array that can be sliced by rows: Zarr, HDF5, Dask, or the caller's own class."""

import math
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.pieces import BLOCK_BYTES, Arrays, Piece, even_spans, joined_spans
from submodular.core.checks.arrays import Indices, as_real_array

# A taller band of chunks is read in parts, although each part then decodes all of it.
_MOST_BAND_BYTES = 6 * BLOCK_BYTES
# Reading through a gap this small costs less than another call does.
_GAP_BYTES = 2**17
# These may be sliced from several threads at once, and return arrays that nothing else writes to.
_TRUSTED = ("dask", "h5py", "numpy", "zarr")


class Sliced(RowSource):
    """An object with `shape`, `dtype` and `array[start:stop]`, read along its chunks."""

    def __init__(self, array: Any, name: str) -> None:
        shape = tuple(array.shape)
        if any(map(math.isnan, shape)):
            raise ValueError(f"{name} has an unknown shape; call {name}.compute_chunk_sizes()")
        super().__init__(shape, array.dtype, name)
        self._array = array
        self._is_trusted = type(array).__module__.partition(".")[0] in _TRUSTED
        self._lock = nullcontext() if self._is_trusted else threading.Lock()
        self._edges, self._spans = self._layout()
        tallest = max((stop - start for start, stop in self._spans), default=1)
        if tallest * self.row_bytes >= 1.5 * BLOCK_BYTES:
            self.readers = 2

    def pieces_holding(self, rows: Indices) -> Iterator[Piece]:
        is_apart = np.diff(rows) > _GAP_BYTES // self.row_bytes + 1
        if self._edges:
            is_apart &= np.diff(np.searchsorted(self._edges, rows, "right")) > 0
        is_apart |= np.diff(np.searchsorted([stop for _, stop in self._spans], rows, "right")) > 0
        for run in np.split(rows, np.flatnonzero(is_apart) + 1):
            span = int(run[0]), int(run[-1]) + 1
            yield Piece(*span, partial(self._read, *span))

    def _layout(self) -> tuple[list[int], list[tuple[int, int]]]:
        """Return the rows at which chunks start, and the spans to read at once."""
        n, block = self.shape[0], BLOCK_BYTES // self.row_bytes
        chunks = getattr(self._array, "chunks", None)
        heights = chunks[0] if isinstance(chunks, tuple) and chunks else None
        if isinstance(heights, tuple):  # Dask computes a whole chunk for any part of it.
            edges = list(accumulate(heights, initial=0))
            return edges, joined_spans(edges, block)
        if not isinstance(heights, int) or heights < 1:
            return [], even_spans(0, n, block)
        # Chunks lower than a gap need no edges of their own.
        edges = [*range(0, n, heights * max(1, _GAP_BYTES // (heights * self.row_bytes))), n]
        most = _MOST_BAND_BYTES // self.row_bytes
        return edges, [s for band in joined_spans(edges, block) for s in even_spans(*band, most)]

    def _require_stored(self, rows: NDArray[Any], start: int) -> None:
        """Zarr reads a lost chunk as its fill value. A whole band of that is no data."""
        height, fill = self._array.chunks[0], self._array.fill_value or 0
        blank = np.flatnonzero(rows[:, 0] == fill)
        blank = blank[(rows[blank] == fill).all(axis=1)]
        bands, counts = np.unique((start + blank) // height, return_counts=True)
        heights = np.minimum(height, self.shape[0] - bands * height)
        is_part = len(blank) == len(rows) and (start, start + len(rows)) in self._spans
        lost = bands[(counts == heights) | is_part] * height  # A tall band is read in parts.
        if len(lost) and self._array.nchunks_initialized < self._array.nchunks:
            raise ValueError(
                f"{self.name} has no chunk stored for rows {lost[0]} to "
                f"{min(lost[0] + height, self.shape[0]) - 1}; restore them or, if they are meant "
                f"to be {fill}, write the array with write_empty_chunks=True"
            )

    def _read(self, start: int, stop: int) -> Arrays:
        name = f"{self.name}[{start}:{stop}]"
        try:
            with self._lock:
                band = as_real_array(self._array[start:stop], name)
                band = band if self._is_trusted else band.copy()
        except Exception as error:
            store = getattr(self._array, "store_path", None) or getattr(self._array, "file", "")
            error.add_note(f"while reading {name} {getattr(store, 'filename', store)}".rstrip())
            raise
        if band.shape != (stop - start, self.shape[1]):
            raise ValueError(f"{name} has shape {band.shape}, but {self.name} has {self.shape}")
        if not np.can_cast(band.dtype, self.dtype):
            raise ValueError(f"{name} has dtype {band.dtype}, but {self.name} has {self.dtype}")
        if hasattr(type(self._array), "nchunks_initialized"):
            self._require_stored(band, start)
        for first, last in even_spans(0, len(band), 3 * BLOCK_BYTES // (2 * self.row_bytes)):
            yield np.ascontiguousarray(band[first:last], self.dtype)
