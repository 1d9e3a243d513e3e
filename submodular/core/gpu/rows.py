"""A matrix as the GPU reads it: held there if it fits, and otherwise streamed in blocks."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import as_matrix, is_on_gpu, is_sparse, to_host
from submodular.core.gpu.launching import STORED_TYPES, Routine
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

_measure_rows = Routine(__file__, "measure_rows", STORED_TYPES)
_widen_values = Routine(__file__, "widen_values", STORED_TYPES)

_WARP = 32
# What one block may take, of the host's memory in passing and of the GPU's as working space.
_UPLOAD_BYTES, _MOST_BLOCK_BYTES = 2**27, 2**31
# Host data stays on the GPU if it takes less than this share of the free memory.
_HELD_SHARE = 0.6


class GpuRows:
    """Rows from an array on the GPU or on the host, or from a source that has `blocks` and `take`.

    Attributes
    ----------
    shape : (int, int)
    dtype : numpy.dtype
        As stored on the GPU; see `runtime.BFLOAT16`.
    device : cupy.cuda.Device
    held : CuPy array or None
        All the rows, unless they stream.
    """

    is_cuda = True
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
        with running_on(self.device):
            if (
                self.shape[0] * self.shape[1] * self.dtype.itemsize
                < _HELD_SHARE * free_gpu_memory()
            ):
                held = cp.empty(self.shape, self.dtype)
                for start, block in self.blocks():
                    held[start : start + len(block)] = block
                self.held = held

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
        for start, whole in [(0, self.held)] if self.held is not None else self._uploads():
            for first in range(0, len(whole), step):
                yield start + first, whole[first : first + step]

    def take(self, items: Any) -> Any:
        """Return these rows."""
        with running_on(self.device):
            if self.held is not None:
                return self.held[cupy().asarray(items)]
            host, indices = self._host, to_host(items)
            return self._upload(host[indices] if type(host) is np.ndarray else host.take(indices))

    def mapped(self, function: Callable[[Any], Any]) -> "GpuRows":
        """Return the rows that a function makes of these, each on its own."""
        if self.held is not None:
            return GpuRows(cupy().ascontiguousarray(function(self.held)), self.name, is_stored=True)
        rows, example = copy.copy(self), function(self.take(np.arange(1)))
        rows._steps, rows.dtype = (*self._steps, function), example.dtype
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

    def _upload(self, block: NDArray[Any]) -> Any:
        rows = as_gpu_array(block, self.name)
        for step in self._steps:
            rows = cupy().ascontiguousarray(step(rows))
        return rows

    def _uploads(self) -> Iterator[tuple[int, Any]]:
        with closing(self._host_blocks()) as blocks:
            for start, block in blocks:
                yield start, self._upload(block)

    def _host_blocks(self) -> Any:
        host: NDArray[Any] = self._host
        if type(host) is not np.ndarray:
            return self._host.blocks()
        size = min(_UPLOAD_BYTES, free_gpu_memory() // 8)
        step = max(1, size // max(1, self.shape[1] * self.dtype.itemsize))
        return ((start, host[start : start + step]) for start in range(0, len(host), step))


def on_device(data: Any, name: str, device: object) -> Any:
    """Return a matrix as `GpuRows` if the call runs on the GPU, and otherwise on the host."""
    return GpuRows(data, name) if uses_gpu(device, data) else to_host(data)


def row_lengths(rows: Any) -> Any:
    """Return the float64 length of each stored row, which is not finite if any value is not."""
    lengths = cupy().empty(len(rows))
    _measure_rows.for_each(_WARP * len(rows), rows, len(rows), rows.shape[1], lengths)
    return lengths


def widened(values: Any, dtype: Any = np.float64) -> Any:
    """Return stored values as float64 or float32. If they already are, this is no copy."""
    if values.dtype == dtype:
        return values
    cp = cupy()
    values, out = cp.ascontiguousarray(values), cp.empty(values.shape, dtype)
    outputs = (out, None) if dtype == np.float32 else (None, out)
    _widen_values.for_each(values.size, values, values.size, *outputs)
    return out
