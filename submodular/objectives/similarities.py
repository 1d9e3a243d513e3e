"""The matrix of similarities from items to the targets that they should cover."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from submodular.core.checks.arguments import as_choice, as_count
from submodular.core.checks.arrays import as_matrix, is_on_gpu, is_sparse, require_finite, to_host
from submodular.core.gpu.rows import GpuRows
from submodular.core.gpu.runtime import refuse_on_gpu, require_gpu_memory
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Array, Matrix, widened
from submodular.core.kernels.choosing import KERNEL_NAMES, build_kernel
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.repeats import find_repeats
from submodular.core.memory import require_memory
from submodular.core.native.engine import either
from submodular.core.native.ranking import best_in_rows
from submodular.core.native.threads import map_tasks

_ENTRIES_PER_BLOCK, _FEWEST_ROWS, _TRIANGLE_STEPS, _TILE = 2**20, 256, 8, 128
_LARGE_MATRIX = 2**25
# Products of rows whose squared lengths lie between these are safe in float32.
_NARROW_SQUARES = 1e-20, 1e30
_REMEDY = "pass n_neighbors or a sample as targets, or use dpp_greedy.cover"


def similarity_matrix(
    X: Any,
    kernel: str,
    length_scale: ArrayLike | None = None,
    targets: Any = None,
    n_neighbors: int | None = None,
    *,
    metric: str = "euclidean",
    on_gpu: bool = False,
) -> Matrix:
    """Return an (items, targets) array, or a CSR array. A precomputed one is not checked."""
    if is_on_gpu(X) and not on_gpu:
        as_matrix(X, "X")  # It refuses what is on a GPU.
    if on_gpu and n_neighbors is not None:
        refuse_on_gpu("n_neighbors")
    if as_choice(kernel, "kernel", KERNEL_NAMES) == "precomputed":
        options = {"length_scale": length_scale, "targets": targets, "n_neighbors": n_neighbors}
        for name in (name for name, option in options.items() if option is not None):
            raise ValueError(f"{name} does not apply to kernel='precomputed'")
        if isinstance(X, Kernel):
            raise TypeError(f"kernel='precomputed' needs an array, got {type(X).__name__}")
        return _held_on_gpu(GpuRows(X, "X")) if on_gpu else as_matrix(X, "X")
    if isinstance(X, Kernel):
        kernel, X = "auto" if kernel == "cosine" else kernel, X.on_device("cuda") if on_gpu else X
    elif on_gpu:
        X = GpuRows(X, "X")
    items = build_kernel(X, kernel, length_scale=length_scale, metric=metric, purpose="cover")
    with items.on_its_device():
        points = items if targets is None else kernel_on_targets(items, targets)
        dtype = np.float32 if _is_narrow(items) and _is_narrow(points) else np.float64
        if n_neighbors is not None:
            count = min(as_count(n_neighbors, "n_neighbors", minimum=1), items.n)
            return _neighbour_graph(items, points, count, dtype)
        matrix = kernel_matrix(items, points, dtype, _REMEDY)
        later, earliest = _repeats(items)
        for start in range(0, items.n if len(later) and points is items else 0, _FEWEST_ROWS):
            rows = matrix[start : start + _FEWEST_ROWS]
            rows[:, later] = rows[:, earliest]
        for start in range(0, len(later), _FEWEST_ROWS):
            span = slice(start, start + _FEWEST_ROWS)
            matrix[later[span]] = matrix[earliest[span]]
    return matrix


def kernel_on_targets(items: Kernel, targets: Any, name: str = "targets") -> Kernel:
    """Return the same kernel on other rows, in the same place and the same form."""
    if items.similarity is None or items.quality is not None or items.ridge:
        raise ValueError(
            f"{name} does not apply to precomputed similarities, or to a kernel object with "
            "quality or a ridge; pass the rows of features as X"
        )
    rows = as_targets(targets, items.is_cuda, name)
    if isinstance(items.data, GpuRows) and rows.device.id != items.data.device.id:
        raise ValueError(f"{name} must be on the same GPU as X")
    require_same_columns(items.given_shape, rows.shape, name)
    return FeatureKernel(same_form(rows, items.is_sparse), items.similarity, name=name)


def as_targets(rows: Any, on_gpu: bool, name: str = "targets") -> Matrix:
    if on_gpu:
        return rows if isinstance(rows, GpuRows) else GpuRows(rows, name)
    return as_matrix(to_host(rows), name)


def require_same_columns(items: tuple[int, ...], others: tuple[int, ...], name: str) -> None:
    if items[0] and others[0] and others[1] != items[1]:
        raise ValueError(f"{name} must have the {items[1]} columns of X, got shape {others}")


def same_form(rows: Matrix, sparse: bool) -> Matrix:
    """Return the rows as a CSR array, or as a dense one."""
    if is_sparse(rows) == sparse:
        return rows
    from scipy.sparse import csr_array

    return csr_array(widened(rows)) if sparse else rows.toarray()


def kernel_matrix(items: Kernel, points: Kernel, dtype: DTypeLike, remedy: str) -> Array:
    """Return the kernel between two sets of rows, where it lives."""
    size = items.n * points.n * np.dtype(dtype).itemsize
    require = require_gpu_memory if items.is_cuda else require_memory
    require(size, f"the {items.n:,} × {points.n:,} similarity matrix", remedy)
    matrix = items.xp.empty((items.n, points.n), dtype)
    is_halved = points is items and not (items.is_supplied or items.is_cuda)

    if not items.is_cuda and size > _LARGE_MATRIX:
        # The first touch of new memory takes as long as the products, so the threads share it.
        pages = np.array_split(matrix.reshape(-1)[:: 4096 // matrix.itemsize], 16)
        map_tasks(lambda part: pages[part].fill(0), len(pages))

    def fill() -> None:
        for span, block in _blocks(items, points, dtype, is_halved) if size else ():
            matrix[span, : block.shape[1]] = block

    either(fill, fill, matrix.size * (items.entry_cost + 200 * (not items.feature_count)) / 3e10)
    if is_halved:
        map_tasks(lambda strip: _mirror(matrix, strip * _TILE), -(-items.n // _TILE))
    return matrix


def stack_rows(blocks: list[Matrix]) -> Matrix:
    """Stack arrays and CSR arrays. The result is sparse if any of them is."""
    if not any(map(is_sparse, blocks)):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack([same_form(block, True) for block in blocks], format="csr")


def _blocks(
    items: Kernel, points: Kernel, dtype: DTypeLike, is_halved: bool = False
) -> Iterator[tuple[slice, Array]]:
    """Yield some items' rows of the matrix at a time; if it `is_halved`, up to the diagonal."""
    xp, n = items.xp, items.n
    everyone = xp.arange(points.n)
    # BLAS is the quickest at products. A kernel has its own ways for the rest.
    is_direct = points is items and not items.feature_count
    anchors = (
        None if is_direct else points.anchors(everyone, np.float64 if items.is_cuda else dtype)
    )
    step = min(_ENTRIES_PER_BLOCK // points.n, n // _TRIANGLE_STEPS)
    for start in range(0, n, step := max(step, _FEWEST_ROWS)):
        span, own = slice(start, min(start + step, n)), xp.arange(start, min(start + step, n))
        stop = span.stop if is_halved else points.n
        if anchors is None:
            block = items.base_block(own, everyone[:stop])
        else:
            block = items.against(items.data.take(own), own, anchors[:stop])
        if points is items and items.ridge:
            block[own - start, own] += items.ridge
        if items.quality is not None:
            quality = xp.asarray(items.quality)
            block *= quality[span][:, None] * quality[:stop]
        yield span, block


def _mirror(matrix: Array, top: int) -> None:
    """Copy a strip below the diagonal to its image, a tile at a time."""
    strip = slice(top, top + _TILE)
    for left in range(0, top, _TILE):
        matrix[left : left + _TILE, strip] = matrix[strip, left : left + _TILE].T
    corner = matrix[strip, strip]
    corner[:] = np.where(np.tri(len(corner), dtype=bool), corner, corner.T)


def _neighbour_graph(items: Kernel, points: Kernel, count: int, dtype: DTypeLike) -> Matrix:
    """Keep each target's `count` largest similarities. Ties go to the lowest item."""
    from scipy.sparse import csc_array

    require_memory(32 * count * points.n, "the neighbour graph", "lower n_neighbors")
    nearest, values = np.empty((points.n, count), np.int32), np.empty((points.n, count))
    later, earliest = _repeats(items)
    for span, block in _blocks(points, items, dtype) if count else ():
        if items.is_supplied:
            require_finite(block, "X", span.start)
        block[:, later] = block[:, earliest]
        nearest[span], values[span] = best_in_rows(block, count)
    starts = count * np.arange(points.n + 1)
    return csc_array((values.ravel(), nearest.ravel(), starts), (items.n, points.n)).tocsr()


def _repeats(kernel: Kernel) -> tuple[Array, Array]:
    """Return the rows that equal an earlier one, and those, if BLAS may round them apart.

    They would then not tie, and each would seem to gain a little on the other.
    """
    xp = kernel.xp
    if not kernel.feature_count or kernel.is_sparse or kernel.quality is not None or kernel.ridge:
        return xp.arange(0), xp.arange(0)
    rows = widened(kernel.data.take(np.arange(kernel.n))).get() if kernel.is_cuda else kernel.X
    later, earliest = find_repeats(rows)
    return xp.asarray(later), xp.asarray(earliest)


def _is_narrow(kernel: Kernel) -> bool:
    """Say whether float32 is as precise as the data, and has the range for the entries."""
    if kernel.X is None or kernel.is_sparse or kernel.quality is not None or kernel.ridge:
        return False
    low, high = _NARROW_SQUARES
    data = kernel.data
    is_coarse = data.precision > 1e-9 if isinstance(data, GpuRows) else data.dtype.char in "ef"
    return bool(is_coarse and low < kernel.base_diagonal.max(initial=0) < high)


def _held_on_gpu(rows: GpuRows) -> Array:
    """Every step may read any row, so similarities cannot stream."""
    if rows.held is None:
        what = f"the {rows.shape[0]:,} × {rows.shape[1]:,} similarity matrix"
        size = rows.shape[0] * rows.shape[1] * rows.dtype.itemsize
        require_gpu_memory(size, what, "pass device='cpu', or use dpp_greedy.cover")
        return rows.take(np.arange(rows.shape[0]))
    return rows.held
