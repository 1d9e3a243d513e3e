"""A matrix as the GPU reads it: what fits is held there, and the rest streams in blocks."""

import copy
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import as_matrix, is_on_gpu, is_sparse, to_host
from submodular.core.gpu.launching import STORED_TYPES, WARP, Routine
from submodular.core.gpu.runtime import (
    BFLOAT16,
    as_gpu_array,
    cupy,
    free_gpu_memory,
    refuse_on_gpu,
    running_on,
    stored_dtype,
    uses_gpu,
)
from submodular.core.native.threads import map_ranges

_measure_rows = Routine(__file__, "measure_rows", STORED_TYPES)
_widen_values = Routine(__file__, "widen_values", STORED_TYPES)
_multiply_rows = Routine(__file__, "multiply_rows", STORED_TYPES[1:])

_TILE_THREADS, _TILE_ROWS, _TILE_VECTORS = 128, 256, 32  # as in rows.cu
# What one block may take, of the host's memory in passing and of the GPU's as working space.
_UPLOAD_BYTES, _MOST_BLOCK_BYTES = 2**27, 2**31
# What a kernel and a run keep for each row, at the most.
_BYTES_PER_ROW = 256


class GpuRows:
    """Rows from an array on the GPU or on the host, or from a source that has `blocks` and `take`.

    Attributes
    ----------
    shape : (int, int)
    dtype : numpy.dtype
        As stored on the GPU; see `runtime.BFLOAT16`.
    device : cupy.cuda.Device
    held : CuPy array or None
        All the rows, unless some stream.
    """

    is_cuda = True
    _front: Any = ()  # the first rows, held while the others stream
    _steps: tuple[Callable[[Any], Any], ...] = ()  # what `mapped` does to rows that stream

    def __init__(self, data: Any, name: str, *, is_stored: bool = False) -> None:
        """With `is_stored`, the data has been through `as_gpu_array` already."""
        cp = cupy()
        self.name, self.held = name, None
        if is_on_gpu(data):
            self.held = held = data if is_stored else as_gpu_array(data, name)
            # The host's check of the shape, on an array that takes no memory.
            self.shape = as_matrix(np.broadcast_to(0.0, held.shape), name).shape
            self.held, self.dtype, self.device = held.reshape(self.shape), held.dtype, held.device
            return
        if is_sparse(data):
            refuse_on_gpu(f"a sparse {name}")
        self._host = data if hasattr(data, "pieces") else as_matrix(data, name)
        self.shape, self.dtype = self._host.shape, stored_dtype(self._host.dtype, name)
        self.device = cp.cuda.Device()
        n, d = self.shape
        with running_on(self.device):
            # A square matrix may have to leave room for its Cholesky factor.
            if self._rows_that_fit(4 * n * n if n == d else _BYTES_PER_ROW * n) == n:
                self._hold(n)

    @property
    def row_bytes(self) -> int:
        return max(1, self.shape[1] * self.dtype.itemsize)

    def hold_what_fits(self, spare: float) -> None:
        """Keep as many rows on the GPU as leave so many bytes free, before a job of many passes."""
        if self.held is None:
            self._front = ()
            self._hold(self._rows_that_fit(spare))

    @property
    def precision(self) -> float:
        """The relative rounding error in a stored number."""
        if self.dtype == BFLOAT16:
            return 2.0**-7
        return float(np.finfo(self.dtype if self.dtype.kind == "f" else np.float64).eps)

    def blocks(self, working_bytes: int = 0) -> Iterator[tuple[int, Any]]:
        """Yield (first row, block), with room for this much working space for each row."""
        room = min(_MOST_BLOCK_BYTES, free_gpu_memory() // 8)
        step = max(1, room // max(1, working_bytes))
        kept = self._front if self.held is None else self.held
        for start, whole in chain([(0, kept)], self._streamed(len(kept), self.shape[0])):
            for first in range(0, len(whole), step):
                yield start + first, whole[first : first + step]

    def take(self, items: Any) -> Any:
        """Return these rows."""
        with running_on(self.device):
            if self.held is not None:
                return self.held[cupy().asarray(items)]
            cp, indices = cupy(), to_host(items)
            is_there = indices < len(self._front)
            if not is_there.any():
                return self._fetch(indices)
            rows = self._front[cp.asarray(indices * is_there)]
            if len(missing := np.flatnonzero(~is_there)):
                rows[cp.asarray(missing)] = self._fetch(indices[missing])
            return rows

    def mapped(self, function: Callable[[Any], Any]) -> "GpuRows":
        """Return the rows that a function makes of these, each on its own."""
        if self.held is not None:
            return GpuRows(cupy().ascontiguousarray(function(self.held)), self.name, is_stored=True)
        rows, example = copy.copy(self), function(self.take(np.arange(1)))
        rows._steps, rows.dtype, rows._front = (*self._steps, function), example.dtype, ()
        rows.shape = self.shape[0], example.shape[1]
        return rows

    def squared_norms(self) -> Any:
        """Return every row's squared length, which is not finite if any of its values is not."""
        norms = cupy().empty(self.shape[0])
        for start, block in self.blocks():
            norms[start : start + len(block)] = row_lengths(block) ** 2
        return norms

    @property
    def compiled(self) -> NoReturn:
        refuse_on_gpu("what was asked of this kernel")

    def _rows_that_fit(self, spare: float) -> int:
        """An eighth of the free memory is left as working space."""
        room = 7 / 8 * free_gpu_memory() - spare
        return min(max(int(room // self.row_bytes), 0), self.shape[0])

    def _hold(self, count: int) -> None:
        rows = cupy().empty((count, self.shape[1]), self.dtype)
        for start, block in self._streamed(0, count):
            rows[start : start + len(block)] = block
        self.held, self._front = (rows, ()) if count == self.shape[0] else (None, rows)

    def _fetch(self, indices: NDArray[np.int64]) -> Any:
        block = self._host[indices] if type(self._host) is np.ndarray else self._host.take(indices)
        return self._prepared(as_gpu_array(block, self.name))

    def _prepared(self, rows: Any) -> Any:
        for step in self._steps:
            rows = cupy().ascontiguousarray(step(rows))
        return rows

    def _streamed(self, first: int, last: int) -> Iterator[tuple[int, Any]]:
        return ((start, self._prepared(rows)) for start, rows in self._uploads(first, last))

    def _uploads(self, first: int, last: int) -> Iterator[tuple[int, Any]]:
        """Yield these rows in blocks. Each crosses while the GPU works on the one before."""
        if first == last:
            return
        stream, crossing = cupy().cuda.Stream(non_blocking=True), []
        dtype = stored_dtype(self._host.dtype, self.name)
        try:
            with closing(self._host_blocks(first, last)) as blocks:
                for start, block in blocks:
                    crossing.append(_Upload(block, dtype, stream, start))
                    if len(crossing) == 2:
                        yield crossing.pop(0).wait()
            yield crossing.pop(0).wait()
        finally:
            stream.synchronize()  # No memory may be freed while a copy uses it.

    def _host_blocks(self, first: int, last: int) -> Generator[tuple[int, Any], None, None]:
        host, size = self._host, min(_UPLOAD_BYTES, free_gpu_memory() // 8)
        step = max(1, size // max(self.row_bytes, host.shape[1] * host.dtype.itemsize))
        if type(host) is np.ndarray:
            pieces: Any = (piece for piece in [(0, host)])
        else:
            pieces = host.blocks(lambda start, stop: start < last and stop > first)
        with closing(pieces):
            for top, piece in pieces:
                for start in range(max(top, first), min(top + len(piece), last), step):
                    yield start, piece[start - top : min(start + step, last) - top]


class _Upload:
    """A copy to the GPU that is under way. Only one from pinned memory overlaps other work."""

    def __init__(self, block: NDArray[Any], dtype: np.dtype[Any], stream: Any, start: int) -> None:
        from cupyx import empty_pinned

        cp, self._pinned = cupy(), empty_pinned(block.shape, dtype)
        map_ranges(lambda a, b: np.copyto(self._pinned[a:b], block[a:b]), len(block), block.nbytes)
        self._rows = cp.empty(block.shape, dtype)
        # Work that is still queued may read what this memory last held.
        stream.wait_event(cp.cuda.get_current_stream().record())
        self._rows.set(self._pinned, stream=stream)
        self._start, self._arrival = start, stream.record()

    def wait(self) -> tuple[int, Any]:
        self._arrival.synchronize()
        return self._start, self._rows


def on_device(data: Any, name: str, device: object) -> Any:
    """Return a matrix as `GpuRows` if the call runs on the GPU, and otherwise on the host."""
    return GpuRows(data, name) if uses_gpu(device, data) else to_host(data)


def row_lengths(rows: Any) -> Any:
    """Return the float64 length of each stored row, which is not finite if any value is not."""
    rows, lengths = cupy().ascontiguousarray(rows), cupy().empty(len(rows))
    _measure_rows.for_each(WARP * len(rows), rows, len(rows), rows.shape[1], lengths)
    return lengths


def narrow_products(vectors: Any, rows: Any) -> Any:
    """Return `vectors @ rows.T` in float32, for rows of any stored dtype but float64.

    cuBLAS would need a float32 copy of the rows, and CuPy can be set to let it drop 13 bits.
    """
    cp, count, (n, d) = cupy(), len(vectors), rows.shape
    vectors, out = cp.ascontiguousarray(vectors, np.float32), cp.empty((count, n), np.float32)
    tiles = -(-count // _TILE_VECTORS) * -(-n // _TILE_ROWS)
    _multiply_rows(tiles, _TILE_THREADS, vectors, count, cp.ascontiguousarray(rows), n, d, out)
    return out


def widened(values: Any, dtype: Any = np.float64) -> Any:
    """Return stored values as float64 or float32. If they already are, this is no copy."""
    if values.dtype == dtype:
        return values
    cp = cupy()
    values, out = cp.ascontiguousarray(values), cp.empty(values.shape, dtype)
    outputs = (out, None) if dtype == np.float32 else (None, out)
    _widen_values.for_each(values.size, values, values.size, *outputs)
    return out
