"""The matrix of similarities, made and held on the GPU."""

from typing import Any

import numpy as np

from submodular.core.gpu.rows import GpuRows, widened
from submodular.core.gpu.runtime import cupy, refuse_on_gpu, require_gpu_memory, running_on
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.features import kernel_by_name
from submodular.core.kernels.gpu import GpuFeatureKernel, GpuKernel, on_gpu
from submodular.core.kernels.rows import as_rows
from submodular.objectives.copies import Repeats, find_repeats
from submodular.objectives.similarities import NARROW_SQUARES, kernel_of, require_same_columns

_REMEDY = "pass a sample as targets, or use dpp_greedy.cover"
_ENTRIES_PER_COPY = 2**24


def gpu_similarity_matrix(
    X: Any,
    kernel: str = "cosine",
    *,
    length_scale: float | None = None,
    targets: Any = None,
    n_neighbors: int | None = None,
) -> Any:
    """Return an (items, points) array. A precomputed one is not checked."""
    if n_neighbors is not None:
        refuse_on_gpu("n_neighbors")
    if not isinstance(X, Kernel):
        X = GpuRows(X, "X")
    found = kernel_of(X, kernel, length_scale, targets, n_neighbors)
    if found is None:
        if isinstance(X, Kernel):
            raise TypeError(f"kernel='precomputed' needs an array, got {type(X).__name__}")
        return _whole(X)
    items = points = on_gpu(found)
    with running_on(items.rows.device):
        if targets is not None:
            points = _on_targets(items, kernel, GpuRows(targets, "targets"))
        dtype = np.float32 if _is_narrow(items) and _is_narrow(points) else np.float64
        return all_entries(items, points, dtype, _REMEDY)


def all_entries(items: GpuKernel, points: GpuKernel, dtype: Any, remedy: str) -> Any:
    """Return the kernel between two sets of rows. Products are taken in float64."""
    cp, matrix = cupy(), _empty((items.n, points.n), dtype, remedy)
    if not matrix.size:
        return matrix
    anchors, (later, earliest) = points.anchors(cp.arange(points.n)), _repeats(items)
    quality = None if items.quality is None else cp.asarray(items.quality)
    for start, rows in items.rows.blocks(24 * points.n + 16 * items.rows.shape[1]):
        span = slice(start, start + len(rows))
        block = items.gpu_entries(rows, span, anchors)
        if items.ridge:
            block[:, span] += items.ridge * cp.eye(len(rows))
        if len(later) and points is items:
            block[:, later] = block[:, earliest]
        matrix[span] = block if quality is None else block * quality[span][:, None] * quality
    step = 1 + _ENTRIES_PER_COPY // points.n
    for first in range(0, len(later), step):
        matrix[later[first : first + step]] = matrix[earliest[first : first + step]]
    return matrix


def repeated_rows(rows: Any) -> Repeats:
    """Return `find_repeats` for stored rows on the GPU. The results are on the host."""
    values = widened(rows, np.float64 if rows.dtype == np.float64 else np.float32)
    return find_repeats(as_rows(values.get()), len(rows))


def _repeats(kernel: GpuKernel) -> Any:
    """Only a matrix product rounds equal rows differently. See `objectives.copies`."""
    cp = cupy()
    is_product = isinstance(kernel, GpuFeatureKernel) and kernel.nu is None
    if not is_product or kernel.quality is not None or kernel.ridge:
        return (), ()
    rows = kernel.rows.take(cp.arange(kernel.n)) if kernel.rows.held is None else kernel.rows.held
    return map(cp.asarray, repeated_rows(rows))


def _whole(rows: GpuRows) -> Any:
    """Every step may read any row, so similarities cannot stream."""
    if rows.held is not None:
        return rows.held
    with running_on(rows.device):
        matrix = _empty(rows.shape, rows.dtype, "pass device='cpu', or use dpp_greedy.cover")
        for start, block in rows.blocks():
            matrix[start : start + len(block)] = block
    return matrix


def _empty(shape: tuple[int, int], dtype: Any, remedy: str) -> Any:
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    require_gpu_memory(size, f"the {shape[0]:,} × {shape[1]:,} similarity matrix", remedy)
    return cupy().empty(shape, dtype)


def _on_targets(items: Any, name: str, targets: GpuRows) -> Any:
    require_same_columns(items.rows.shape, targets.shape)
    if targets.device.id != items.rows.device.id:
        raise ValueError("targets must be on the same GPU as X")
    return kernel_by_name(targets, name, getattr(items, "length_scale", None))


def _is_narrow(kernel: GpuKernel) -> bool:
    """Say whether float32 is as precise as the data, and has the range for the entries."""
    if not isinstance(kernel, GpuFeatureKernel) or kernel.quality is not None or kernel.ridge:
        return False
    low, high = NARROW_SQUARES
    is_coarse = kernel.rows.precision > kernel.precision
    return bool(is_coarse and low < kernel.base_diagonal.max(initial=0) < high)
