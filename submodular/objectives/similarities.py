"""The matrix of similarities from items to the points that they should cover."""

from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import as_choice, as_count
from submodular.core.checks.arrays import (
    NO_INTEGERS,
    as_matrix,
    is_on_gpu,
    is_sparse,
    require_finite,
)
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.features import (
    KERNEL_NAMES,
    DistanceKernel,
    FeatureKernel,
    ProductKernel,
    kernel_by_name,
)
from submodular.core.memory import require_memory
from submodular.objectives.copies import (
    Repeats,
    copy_columns,
    copy_rows,
    find_repeats,
    mirror,
)
from submodular.objectives.neighbours import neighbour_graph

_ENTRIES_PER_BLOCK = 2**23
_TRIANGLE_STEPS, _FEWEST_ROWS = 8, 64
# Products of rows whose squared lengths lie between these are safe in float32.
NARROW_SQUARES = 1e-20, 1e30

Block = Callable[[slice, slice, NDArray[Any]], object]


def similarity_matrix(
    X: Any,
    kernel: str,
    length_scale: float | None = None,
    targets: Any = None,
    n_neighbors: int | None = None,
) -> Any:
    """Return an (items, points) array, or a CSR array. A precomputed one is not checked."""
    joint = None if is_on_gpu(X) else kernel_of(X, kernel, length_scale, targets, n_neighbors)
    if joint is None:
        return as_matrix(X, "X")  # It refuses what is on a GPU.
    items = points = range(joint.n)
    if targets is not None:
        joint = _with_targets(joint, kernel, targets)
        points = range(len(items), joint.n)
    if n_neighbors is not None:
        count = min(as_count(n_neighbors, "n_neighbors", minimum=1), len(items))
        return neighbour_graph(_blocks(joint, items, points), len(items), len(points), count)
    fill, dtype = _block_filler(joint)
    require_memory(
        len(items) * len(points) * np.dtype(dtype).itemsize,
        f"the {len(items):,} × {len(points):,} similarity matrix",
        "pass n_neighbors or a sample as targets, or use dpp_greedy.cover",
    )
    matrix: NDArray[Any] = np.empty((len(items), len(points)), dtype)
    # A product of sparse rows cannot be written into part of a row, and is symmetric anyway.
    is_sparse_product = _is_plain_product(joint) and is_sparse(joint.X)
    if targets is None and isinstance(joint, FeatureKernel) and not is_sparse_product:
        for span in _spans(items, len(items), _TRIANGLE_STEPS):
            fill(span, slice(span.start, len(items)), matrix[span, span.start :])
        mirror(matrix)
    else:
        for span in _spans(items, len(points)):
            fill(span, slice(points.start, points.stop), matrix[span])
    repeats = _repeats(joint, len(items))
    if targets is None:
        copy_columns(matrix, repeats)
    copy_rows(matrix, repeats)
    return matrix


def kernel_of(
    X: Any, kernel: str, length_scale: float | None, targets: Any, n_neighbors: int | None
) -> Kernel | None:
    """Check that the options go together. Return the items' kernel, or None for "precomputed"."""
    if as_choice(kernel, "kernel", (*KERNEL_NAMES, "precomputed")) == "precomputed":
        _refuse(
            "kernel='precomputed'",
            length_scale=length_scale,
            targets=targets,
            n_neighbors=n_neighbors,
        )
        return None
    if not isinstance(X, Kernel):
        return kernel_by_name(X, kernel, length_scale)
    named = None if kernel == "cosine" else kernel
    _refuse("a kernel object", kernel=named, length_scale=length_scale, targets=targets)
    return X


def require_same_columns(items: tuple[int, ...], targets: tuple[int, ...]) -> None:
    """Compare the shapes of `X` and `targets`."""
    if items[0] and targets[1] != items[1]:
        raise ValueError(f"targets must have the {items[1]} columns of X, got shape {targets}")


def stack_rows(blocks: list[Any]) -> Any:
    """Stack arrays and CSR arrays. The result is sparse if any of them is."""
    if not any(map(is_sparse, blocks)):
        return np.concatenate(blocks)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(block.astype(np.float64)) for block in blocks], format="csr")


def _refuse(situation: str, **options: Any) -> None:
    for name, option in options.items():
        if option is not None:
            raise ValueError(f"{name} does not apply to {situation}")


def _with_targets(kernel: Any, name: str, targets: Any) -> FeatureKernel:
    """Return the same kernel on the items followed by the targets."""
    targets = as_matrix(targets, "targets")
    require_finite(targets, "targets")
    require_same_columns(kernel.X.shape, targets.shape)
    length_scale = kernel.length_scale if isinstance(kernel, DistanceKernel) else None
    rows = stack_rows([kernel.X, targets]) if kernel.n else targets
    return kernel_by_name(rows, name, length_scale)


def _block_filler(kernel: Kernel) -> tuple[Block, type]:
    """Return a function that writes a block of the kernel, and the precision to keep it in."""
    narrow = isinstance(kernel, FeatureKernel) and kernel.X.dtype in (np.float16, np.float32)
    if not _is_plain_product(kernel):
        narrow = narrow and isinstance(kernel, DistanceKernel) and kernel.quality is None
        index = np.arange(kernel.n)
        return (
            lambda rows, columns, out: np.copyto(out, kernel.block(index[rows], index[columns]))
        ), np.float32 if narrow else np.float64
    if is_sparse(kernel.X):
        sparse = kernel.X.multiply(kernel.row_scale[:, None]).tocsr()
        return (
            lambda rows, columns, out: (sparse[rows] @ sparse[columns].T).toarray(out=out)
        ), np.float64
    low, high = NARROW_SQUARES
    dtype = (
        np.float32 if narrow and low < kernel.base_diagonal.max(initial=0) < high else np.float64
    )
    scaled = np.multiply(kernel.X, kernel.row_scale[:, None], out=np.empty(kernel.X.shape, dtype))
    return (lambda rows, columns, out: np.matmul(scaled[rows], scaled[columns].T, out=out)), dtype


def _is_plain_product(kernel: Kernel) -> TypeGuard[ProductKernel]:
    """Say whether a block of the kernel is one matrix product."""
    return isinstance(kernel, ProductKernel) and kernel.quality is None and not kernel.ridge


def _repeats(kernel: Kernel, items: int) -> Repeats:
    if _is_plain_product(kernel) and not is_sparse(kernel.X):
        return find_repeats(kernel.rows, items)
    return NO_INTEGERS, NO_INTEGERS  # Without BLAS, equal rows get equal entries anyway.


def _spans(rows: range, width: int, fewest: int = 1) -> list[slice]:
    step = max(_FEWEST_ROWS, min(_ENTRIES_PER_BLOCK // max(width, 1), -(-len(rows) // fewest)))
    return [slice(start, min(start + step, rows.stop)) for start in rows[::step]]


def _blocks(kernel: Kernel, items: range, points: range) -> Iterator[NDArray[Any]]:
    """Yield the similarities of a few points at a time, one row for each, in a reused buffer."""
    fill, dtype = _block_filler(kernel)
    repeats = _repeats(kernel, len(items))
    buffer: NDArray[Any] = np.empty((0, 0))
    for span in _spans(points, len(items)):
        rows = span.stop - span.start
        buffer = buffer[:rows] if len(buffer) else np.empty((rows, len(items)), dtype)
        fill(span, slice(0, len(items)), buffer)
        if not isinstance(kernel, FeatureKernel):
            require_finite(buffer, "X", span.start)
        copy_columns(buffer, repeats)
        yield buffer
