"""Memory-mapped arrays and .npy files."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.paths import Stamp, naming
from dpp_greedy.files.sources.base import RowSource
from dpp_greedy.files.sources.guard import guarded_map
from dpp_greedy.files.sources.pieces import BLOCK_BYTES, Arrays, even_spans
from submodular.core.checks.arrays import Indices, read_only
from submodular.core.memory import fits_in_memory

_VIEW_BYTES = 2**25
MOST_COPIED_BYTES = 2**28
# The system maps about this much around a page that is touched.
_TOUCH_BYTES = 2**16


class MappedArray(RowSource):
    """A memory map. It is copied, a block at a time, only if its layout is not NumPy's usual."""

    def __init__(self, array: NDArray[Any], name: str) -> None:
        super().__init__(array.shape, array.dtype, name)
        is_by_rows = array.flags.c_contiguous and array.flags.aligned
        self.is_mapped = self.is_one_array = is_by_rows and array.dtype == self.dtype
        self._array, most = np.asarray(array), _VIEW_BYTES if self.is_mapped else BLOCK_BYTES
        self._spans = even_spans(0, self.shape[0], most // self.row_bytes)

    def array(self) -> NDArray[Any]:
        """Return all the rows as they are stored."""
        return self._array

    def gather(self, rows: Indices, out: NDArray[Any], places: Indices) -> None:
        array = self.array()
        for start, stop in even_spans(0, len(rows), BLOCK_BYTES // self.row_bytes):
            out[places[start:stop]] = array[rows[start:stop]]
        self.require_unchanged()

    def load(self) -> NDArray[Any]:
        return self.array() if self.is_mapped else self.copy()

    def _read(self, start: int, stop: int) -> Arrays:
        block = read_only(self.array()[start:stop].astype(self.dtype, copy=False))
        if self.is_mapped:
            # This thread waits for the disk, so that the arithmetic does not. MADV_WILLNEED would
            # fetch only one read-ahead window.
            block.reshape(-1).view(np.uint8)[::_TOUCH_BYTES].max()
        yield block


class NpyFile(MappedArray):
    """A .npy file. A map holds its file open, so it is kept only with `stays_open`."""

    def __init__(self, path: Path, stays_open: bool = True) -> None:
        with naming(path), path.open("rb") as file:
            self._stamp, formats = Stamp(path), np.lib.format
            is_first = formats.read_magic(file)[0] < 2
            read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
            shape, by_columns, dtype = read(file)
            if dtype.hasobject:
                raise ValueError("it holds pickled objects, which are not read; save numbers")
            self._offset, size = file.tell(), os.fstat(file.fileno()).st_size
            if size != (expected := self._offset + math.prod(shape) * dtype.itemsize):
                fault = "it is truncated" if size < expected else "something was appended to it"
                raise ValueError(
                    f"{fault}: it has {size:,} bytes, and shape {shape} takes {expected:,}"
                )
        self._layout: Any = (0, 0) if shape == (0,) else shape, dtype, "F" if by_columns else "C"
        super().__init__(self._mapped(), str(path))
        if not stays_open:
            del self._array

    def require_unchanged(self) -> None:
        self._stamp.check()

    def load(self) -> NDArray[Any]:
        is_small = self.nbytes <= MOST_COPIED_BYTES and fits_in_memory(4 * self.nbytes)
        return self.copy() if is_small else super().load()

    def array(self) -> NDArray[Any]:
        self._stamp.check()
        return self._array if hasattr(self, "_array") else self._mapped()

    def _mapped(self) -> NDArray[Any]:
        shape, dtype, order = self._layout
        return np.ndarray(shape, dtype, guarded_map(self._stamp), self._offset, order=order)
